"""Many runs as one sweep, here or on Ray. Finished runs are skipped, and a failed one does not stop the rest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from memeutils.core.messages import UserError, notice
from memeutils.data import Dataset
from memeutils.evaluation.ensemble import MEMBERS, best_on_validation, ensemble
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import RunSpec
from memeutils.evaluation.store import Store
from memeutils.models.systems import SYSTEMS
from memeutils.training.build import NeedsCheckpoint, checkpoint_file
from memeutils.training.checks import check_output_folder, check_run
from memeutils.training.cluster import on_ray
from memeutils.training.saved import save_ensemble
from memeutils.training.train import train_or_reuse
from memeutils.training.user_code import blaming_own_files


@dataclass
class Sweep:
    runs: list[Run] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)  # by system: the checkpoint that it needs
    failed: dict[str, Exception] = field(default_factory=dict)  # by the run's name and seed

    def check(self) -> None:
        """Raise if any run failed. It is the user's mistake only if every failure is."""
        causes = "\n".join(f"- {name}: {error}" for name, error in self.failed.items())
        message = f"{len(self.failed)} runs failed, and the {len(self.runs)} finished ones are kept:\n{causes}"
        for error in self.failed.values():
            if not isinstance(error, UserError):
                raise RuntimeError(message) from error
        if self.failed:
            raise UserError(message if self.runs or len(self.failed) > 1 else str(*self.failed.values()))

    def all_runs(self) -> list[Run]:
        """The runs. It raises if any failed or needs a checkpoint."""
        self.check()
        if self.waiting:
            raise UserError("\n".join(self.waiting.values()))
        return self.runs


def sweep(specs: Sequence[RunSpec], dataset: Dataset, out: str | Path, ray: str = "") -> Sweep:
    """Train every spec, here or on the Ray cluster at the address `ray`. Ensembles come last."""
    out, result = Path(out).resolve(), Sweep()
    check_output_folder(out, dataset)
    for spec in specs:
        try:
            checkpoint_file(spec.system, spec.settings)
        except NeedsCheckpoint as error:
            result.waiting[spec.system] = str(error)

    def collect(spec: RunSpec, finish: Callable[[], Run]) -> None:
        try:
            with blaming_own_files():
                result.runs.append(finish())
        except Exception as error:
            name = f"{spec.name}, seed {spec.seed}"
            result.failed[name] = error
            if len(specs) > 1:
                notice(f"{name} failed, and the others go on. {type(error).__name__}: {error}")

    single = [spec for spec in specs if spec.system not in result.waiting and not SYSTEMS[spec.system].members]
    with blaming_own_files():
        for spec in {spec.name: spec for spec in single if spec.grid}.values():
            check_run(spec, dataset, out)  # a wrong value in the last cell is refused before the first is trained
    jobs: Iterable[Any]  # for each spec, a function that gives its run
    if ray:
        jobs = on_ray(single, dataset, out, ray)
    else:
        jobs = [partial(train_or_reuse, spec, dataset, out) for spec in single]
    for spec, finish in zip(single, jobs, strict=True):
        collect(spec, finish)
    for spec in specs:
        if SYSTEMS[spec.system].members:
            collect(spec, partial(_store_ensemble, spec, specs, result.runs, out))
    return result


def _store_ensemble(spec: RunSpec, planned: Sequence[RunSpec], runs: Sequence[Run], out: Path) -> Run:
    """Its members share its fold and its cell of a grid, and have its place in their system's list of seeds."""
    cell = {name: value for name, value in spec.settings_read.items() if name in spec.grid}

    def place_of_seed(item: RunSpec) -> int:
        return list(dict.fromkeys(other.seed for other in planned if other.system == item.system)).index(item.seed)

    members = [
        run
        for run in runs
        if run.experiment.system in SYSTEMS[spec.system].members
        and place_of_seed(run.experiment) == place_of_seed(spec)
        and run.experiment.settings.fold == spec.settings.fold
        and all(run.experiment.settings_read.get(name, value) == value for name, value in cell.items())
    ]
    voted = ensemble(members, spec)
    folders = [run.model_folder for run in best_on_validation(members)[:MEMBERS] if run.model_folder]
    store = Store(out, voted.record["data"]["name"])
    with store.locked(spec):
        finished = store.find(spec, voted.record["made_from"])
        return finished or store.save(voted, lambda folder: save_ensemble(folders, folder, voted))
