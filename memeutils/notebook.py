"""Starting a notebook, and what its session does beyond a command's."""

import sys
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from memeutils.core.cells import injected, typed_parameters
from memeutils.core.devices import pick_device
from memeutils.core.messages import UserError, notice, some
from memeutils.core.options import truth
from memeutils.data import Audit, Dataset, load_dataset
from memeutils.evaluation.export import export_table
from memeutils.evaluation.names import titled
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import RunSpec
from memeutils.evaluation.store import DamagedRun, Store
from memeutils.models.systems import SYSTEMS
from memeutils.session import PARAMETERS, Grid, Session
from memeutils.settings import FIELDS, Data, Machine, names_in
from memeutils.training.lesson import Lesson
from memeutils.training.network import Network
from memeutils.training.record import CODE_VERSION
from memeutils.training.saved import load_model
from memeutils.training.sweep import Sweep
from memeutils.viz.style import show_and_save, use_style

USUAL = ("data_dir", "dataset", "profile", "out_dir", "reveal", "systems", "seeds", "overrides")
HELD_REAL_MEMES = "_has_held_real_memes"  # a variable of the notebook, so that it lasts as long as its others do
WITH_TARGETS = {"demo": "demo-targets", "multi3hate": "multi3hate-targets"}


class Skipped(Exception):
    """The rest of a notebook does not apply. Jupyter stops at this, and shows no traceback."""

    def _render_traceback_(self) -> list[str]:
        return ["Skipped."]


Skipped.__name__ = "SystemExit"  # papermill takes an exception of that name, with no text, for a normal end


@dataclass(frozen=True)
class NotebookSession(Session):
    variables: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)  # the notebook's own
    typed: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)  # its parameters, at the start

    def __post_init__(self) -> None:
        if str(self.overrides.get("folds", 0)) != "0":
            raise UserError("The notebooks use the data set's own splits. For folds, use `memeutils sweep --folds K`.")
        if not isinstance(self.data_dir, str):
            raise UserError("The notebooks take one data_dir. To train on several, use `memeutils train` or `sweep`.")

    @cached_property
    def audit(self) -> Audit:
        audit = super().audit
        if not audit.dataset.generated:
            self.variables[HELD_REAL_MEMES] = True
        return audit

    @property
    def may_show(self) -> bool:
        """It follows `reveal` at once. After real data the demo set is hidden too: an old variable may hold a meme."""
        reveal = truth("reveal", self.variables.get("reveal", self.reveal))
        return reveal or (self.data.generated and not self.variables.get(HELD_REAL_MEMES))

    @cached_property
    def targets(self) -> Dataset:
        """The same memes with their targets as labels, where the data set has both kinds."""
        name = WITH_TARGETS.get(self.data.name)
        return load_dataset(name, self.data_dir, self.settings) if name else self.data

    def skip_unless(self, condition: object, reason: str) -> None:
        if not condition:
            notice(f"the rest of this notebook is skipped. {reason}")
            raise Skipped

    def sweep(self, systems: Sequence[str], dataset: Dataset, grid: Grid = None, /, **settings: Any) -> Sweep:
        now = _typed(self.variables)
        if late := [name for name in now if name != "reveal" and now[name] != self.typed.get(name)]:
            notice(f"your change to {some(late)} has no effect until you run the cell with `start` again.")
        done = super().sweep(systems, dataset, grid, **settings)
        return replace(done, runs=[titled(run) for run in done.runs])

    def train(self, systems: Sequence[str], dataset: Dataset, seeds: str = "") -> list[Run]:
        """The runs of these systems, and after them the stored runs of the same systems without your settings.

        On the demo set, where that takes seconds, the first system's is trained if it is missing.
        `seeds` serve unless the parameters give some.
        """
        if seeds and not self.seeds:
            return replace(self, seeds=seeds).train(systems, dataset)
        done = self.sweep(systems, dataset)
        done.check()
        for reason in done.waiting.values():
            notice(reason)
        self.skip_unless(done.runs, "There is no system to train.")

        kept = {name: value for name, value in self.overrides.items() if name in names_in(Data, Machine)}
        plain = replace(self, overrides=kept)
        trained = list(dict.fromkeys(run.experiment.system for run in done.runs))
        shown = {run.experiment.name for run in done.runs}
        defaults = []
        for spec in plain.plan(trained, dataset):
            if spec.name in shown:
                continue
            if spec.system == trained[0] and dataset.generated:
                defaults += replace(plain, seeds=str(spec.seed)).run([spec.system], dataset)
            elif stored := self._stored(spec, dataset):
                defaults.append(titled(stored))
            elif spec.system == trained[0]:
                notice(f"to see {spec.system} beside its default run, run this once without your settings.")
        return [*done.runs, *defaults]

    def _stored(self, spec: RunSpec, dataset: Dataset) -> Run | None:
        """The finished run, if today's code made one on these very memes."""
        try:
            run = Store(self.out, dataset.name).load(spec)
        except DamagedRun:
            return None
        code = SYSTEMS[spec.system].model.code_version
        wanted = {"kit's code": CODE_VERSION, "model's code": code, "data": dataset.fingerprint}
        return run if wanted.items() <= run.record["made_from"].items() else None

    def load(self, run: Run) -> Network:
        """A run's saved model, on the GPU if there is one."""
        machine = {name: getattr(self.settings, name) for name in names_in(Machine)}
        folder = Store(self.out, run.record["data"]["name"]).path("models", run.experiment)
        network = load_model(folder, **machine)
        network.model.to(pick_device(self.settings.device))
        return network

    def lesson(self, system: str, dataset: str, takes: Sequence[str]) -> Lesson:
        """A demo set for a model that is written in the notebook. Of your settings, it has those that it `takes`."""
        taken = {*takes, *names_in(Machine)} - {"assets"}
        if others := [name for name in self.overrides if name not in taken]:
            notice(f"{some(others)}: this applies under 'Results', and not to the model that is written here.")
        return Lesson(system, dataset, {name: value for name, value in self.overrides.items() if name in taken})

    def save(self, figure: Figure, name: str) -> None:
        """Show a figure in the notebook, and keep a copy under `figures/` of the output folder."""
        show_and_save(figure, self.out / "figures" / f"{name}.png")

    def export(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Keep a table as CSV, Markdown and LaTeX under `tables/` of the output folder, and hand it back."""
        export_table(table, self.out / "tables" / name)
        return table


def start(notebook: dict[str, Any] | None = None, /, **parameters: Any) -> NotebookSession:
    """Begin a notebook: `session = start(globals())`. Or give the parameters by name.

    A setting counts if it is typed into the parameters cell or passed with papermill's `-p`. A misspelling is refused.

    >>> session = memeutils.start(dataset="demo", epochs=2)
    >>> session.data, session.settings.epochs
    (<Dataset demo: 57 train, 15 val, 27 test; classes benign, teasing>, 2)
    """
    use_style()
    if notebook is None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        variables = shell.user_ns if shell else {}
        return NotebookSession.from_parameters(injected(variables.get("In", []), variables) | parameters)
    typed = _typed(notebook)
    session = replace(NotebookSession.from_parameters(typed | parameters), variables=notebook, typed=deepcopy(typed))
    notebook["reveal"] = session.reveal  # it may still be true from a line that has since been removed
    data = "your memes" if session.data_dir else "the demo set, whose scores are no result"
    changed = ", ".join(f"{name} = {value}" for name, value in session.overrides.items()) or "none"
    print(f"Data: {data}. Profile: {session.profile}. Changed settings: {changed}.")
    return session


def _typed(notebook: dict[str, Any]) -> dict[str, Any]:
    return typed_parameters(notebook, USUAL, [*FIELDS, *PARAMETERS, "overrides"])
