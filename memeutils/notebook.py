"""Starting a notebook, and what its session does beyond a command's."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from memeutils.core.cells import injected, typed_parameters
from memeutils.core.devices import pick_device
from memeutils.core.groups import Data, Machine
from memeutils.core.messages import notice
from memeutils.core.options import truth
from memeutils.data import Dataset
from memeutils.evaluation import Run
from memeutils.evaluation.names import titled
from memeutils.session import Session
from memeutils.settings import FIELDS
from memeutils.training.lesson import Lesson
from memeutils.training.network import Network
from memeutils.training.own import systems_named
from memeutils.training.saved import load_model
from memeutils.training.store import Place
from memeutils.training.sweep import Sweep
from memeutils.viz.style import use_style

__all__ = ["start"]

USUAL = [item.name for item in fields(Session) if item.name not in ("ray", "query", "top")]  # every notebook has them
REAL = "_has_held_real_memes"  # a variable of the notebook, so that it lasts as long as its other variables do


@dataclass(frozen=True)
class NotebookSession(Session):
    variables: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)  # the notebook's own

    @property
    def may_show(self) -> bool:
        """It follows `reveal` at once. After real data the demo set is hidden too: an old variable may hold a meme."""
        reveal = truth("reveal", self.variables.get("reveal", self.reveal))
        return reveal or (self.data.generated and not self.variables.get(REAL))

    def sweep(self, systems: Sequence[str], dataset: Dataset, **more: Any) -> Sweep:
        done = super().sweep(systems, dataset, **more)
        return replace(done, runs=list(map(titled, done.runs)))

    def beside_defaults(self, runs: Sequence[Run], dataset: Dataset, main: Run) -> list[Run]:
        """The runs, and after them the stored runs of the same systems without your settings.

        On the demo set, where that takes seconds, `main`'s is trained if it is missing.
        """
        kept = {name: x for name, x in self.overrides.items() if hasattr(Data, name) or hasattr(Machine, name)}
        plain, names = replace(self, overrides=kept), [run.experiment.name for run in runs]
        systems = list(dict.fromkeys(run.experiment.system for run in runs))
        wanted = [item for item in plain.plan(systems, dataset) if item.name not in names and item.system in systems]
        found: dict[str, list[Run]] = {item.system: [] for item in wanted}
        for item in wanted:
            if stored := Place(item, dataset.name, self.out).stored(dataset):
                found[item.system].append(titled(stored))
        if (system := main.experiment.system) in found and dataset.generated and "members" not in main.record:
            found[system] = plain.run([system], dataset)
        elif system in found and not found[system]:
            notice(f"to see {main.name} beside the default run, run this once without your settings.")
        return [*runs, *(run for seeds in found.values() for run in seeds)]

    def load(self, run: Run) -> Network:
        """A run's saved model, on the GPU if there is one."""
        network = load_model(self.model_folder(run), **self._machine("assets"))
        network.model.to(pick_device(self.settings.device))
        return network

    def lesson(self, system: str, dataset: str) -> Lesson:
        """A demo set for a model that is written in the notebook. Your settings do not apply to it."""
        return Lesson(system, dataset, self._machine())

    def _machine(self, *more: str) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in ("device", "precision", "workers", *more)}


def start(notebook: dict[str, Any] | None = None, /, **parameters: Any) -> Session:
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
        session = Session.from_parameters(injected(variables.get("In", []), variables) | parameters)
    else:
        typed = typed_parameters(notebook, USUAL, [*FIELDS, *(item.name for item in fields(Session))])
        session = replace(NotebookSession.from_parameters(typed | parameters), variables=notebook)
        notebook["reveal"] = session.reveal  # it may still be true from a line that has since been removed
        notebook[REAL] = notebook.get(REAL) or bool(session.data_dir)
    session.refuse_folds()
    systems_named(session.own_files())
    return session
