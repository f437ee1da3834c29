"""Systems x seeds x folds as one sweep. Finished runs are skipped, and a failed one does not stop the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from memeutils.core.messages import UserError, notice
from memeutils.data import Dataset
from memeutils.evaluation import Experiment, Run
from memeutils.evaluation.ensemble import MEMBERS, best_on_validation, ensemble
from memeutils.models.systems import SYSTEMS
from memeutils.settings import resolve
from memeutils.training.building import NeedsCheckpoint, checkpoint_file
from memeutils.training.checks import check_output_folder
from memeutils.training.cluster import on_ray
from memeutils.training.experiment import run_experiment
from memeutils.training.own import blaming_own_files, systems_named
from memeutils.training.plans import plan
from memeutils.training.saved import save_ensemble
from memeutils.training.store import Place, Recipe


@dataclass
class Sweep:
    runs: list[Run] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)  # by system: the checkpoint that it needs
    failed: dict[str, Exception] = field(default_factory=dict)

    def check(self) -> None:
        """Raise if any run failed. It is the user's mistake only if every failure is."""
        causes = "\n".join(f"- {name}: {error}" for name, error in self.failed.items())
        message = f"{len(self.failed)} runs failed, and the {len(self.runs)} finished ones are kept:\n{causes}"
        for error in self.failed.values():
            if not isinstance(error, UserError):
                raise RuntimeError(message) from error
        if self.failed:
            raise UserError(message if self.runs or len(self.failed) > 1 else str(*self.failed.values()))


def plan_all(
    systems: Sequence[str],
    dataset: str | Dataset,
    profile: str,
    seeds: Sequence[int | None],
    overrides: Mapping[str, Any],
) -> list[Experiment]:
    """One seed of everything comes first. An ensemble chooses among the rows named beside it, or among all twelve."""
    names = dict.fromkeys(systems_named(systems))
    for members in [SYSTEMS[name].members for name in names]:
        if len(names.keys() & members) < MEMBERS:
            names |= dict.fromkeys(members)
    settings = resolve(profile, overrides)
    folds = [{"fold": fold} for fold in range(1, settings.folds + 1) if not settings.fold] or [{}]
    return [
        plan(name, dataset, profile, seed, {**overrides, **fold}) for seed in seeds for name in names for fold in folds
    ]


def sweep(experiments: Sequence[Experiment], dataset: Dataset, out: str | Path, ray: str = "") -> Sweep:
    """Run every experiment, here or on the Ray cluster at the address `ray`."""
    out, result = Path(out).resolve(), Sweep()
    check_output_folder(out, dataset)
    for experiment in experiments:
        try:
            checkpoint_file(experiment.system, experiment.settings)
        except NeedsCheckpoint as error:
            result.waiting[experiment.system] = str(error)
    single = [item for item in experiments if item.system not in result.waiting and not SYSTEMS[item.system].members]

    def collect(experiment: Experiment, finish: Callable[[], Run]) -> None:
        try:
            with blaming_own_files():
                result.runs.append(finish())
        except Exception as error:
            name = f"{experiment.name}, seed {experiment.seed}"
            result.failed[name] = error
            if len(experiments) > 1:
                notice(f"{name} failed, and the others go on. {type(error).__name__}: {error}")

    for experiment, finish in zip(
        single, on_ray(single, dataset, out, ray) if ray else _here(single, dataset, out), strict=True
    ):
        collect(experiment, finish)
    for experiment in experiments:
        if SYSTEMS[experiment.system].members:
            collect(experiment, partial(_vote, experiment, experiments, result.runs, out))
    return result


def _here(experiments: Sequence[Experiment], dataset: Dataset, out: Path) -> Iterator[Callable[[], Run]]:
    return (partial(run_experiment, experiment, dataset, out) for experiment in experiments)


def _vote(experiment: Experiment, planned: Sequence[Experiment], runs: Sequence[Run], out: Path) -> Run:
    """Its members share its fold, and come at the same place in their system's list of seeds as it does."""

    def seeds(system: str) -> list[int]:
        return list(dict.fromkeys(item.seed for item in planned if item.system == system))

    turn = seeds(experiment.system).index(experiment.seed)
    members = [
        run
        for run in runs
        if run.experiment.system in SYSTEMS[experiment.system].members
        and seeds(run.experiment.system).index(run.experiment.seed) == turn
        and run.experiment.settings.fold == experiment.settings.fold
    ]
    voted = ensemble(members, experiment)
    place = Place(experiment, voted.record["data"]["name"], out)
    with place.locked():
        if not place.holds(Recipe({}, voted.record["made_from"])):
            place.make_room()
            folders = [run.model_folder for run in best_on_validation(members)[:MEMBERS] if run.model_folder]
            save_ensemble(folders, place.model, voted.record)
            place.save_run(voted)
        return place.load()
