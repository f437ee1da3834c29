"""The parameters of a notebook or a command, checked and turned into a data set, settings and runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from memeutils import _compat
from memeutils.core.assets import name_unused
from memeutils.core.messages import UserError, each_notice_once, notice, some, unknown
from memeutils.core.options import as_text, listed, truth
from memeutils.data import Audit, Dataset, audit_dataset, load_dataset
from memeutils.data.splits import subsample
from memeutils.evaluation import Experiment, Run
from memeutils.evaluation.export import export_table
from memeutils.models.systems import SYSTEMS
from memeutils.settings import FIELDS, Settings, resolve
from memeutils.training.checks import check_complete, check_output_folder
from memeutils.training.names import named_for
from memeutils.training.own import IN_A_FILE, systems_named
from memeutils.training.stand_ins import check_stand_ins, find_files
from memeutils.training.sweep import Sweep, plan_all, sweep

__all__ = ["Session", "skip_the_rest", "start"]  # noqa: F822 (`_compat.py` has the last two)

WITH_TARGETS = {"demo": "demo-targets", "multi3hate": "multi3hate-targets"}


@dataclass(frozen=True)
class Session:
    """The fields are the notebooks' parameters; `docs/parameters.md` describes them."""

    dataset: str = ""
    data_dir: str = ""
    profile: str = ""
    out_dir: str = ""
    systems: str = ""
    seeds: str = ""
    reveal: bool = False
    allow_stand_ins: bool = False
    ray: str = ""
    query: str = ""
    top: int = 3
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Any name that is not a field must be a setting. Everything is checked now, before any work."""
        own = {item.name: item.type for item in fields(Session) if item.name != "overrides"}
        overrides = parameters.get("overrides") or {}
        if not isinstance(overrides, Mapping):
            raise UserError("overrides must be a dictionary. On a command line, give each setting as -p NAME VALUE.")
        values: dict[str, Any] = {"overrides": dict(overrides)}
        for name, value in parameters.items():
            if name in own:
                text = as_text(value)
                if own[name] is int and not (text.isdecimal() and 1 <= int(text) <= 6):
                    raise UserError(f"{name} cannot be {value!r}. Give a whole number from 1 to 6.")
                values[name] = truth(name, value) if own[name] is bool else int(text) if own[name] is int else text
            elif name in FIELDS:
                values["overrides"][name] = value
            elif name != "overrides":
                raise unknown("parameter", name, [*own, *FIELDS])
        values["profile"] = values.get("profile") or ("cpu" if values.get("data_dir") else "quick")
        session = cls(**values)
        resolve(session.profile, session.overrides)
        if not all(seed.isdecimal() and int(seed) < 2**32 for seed in _items(session.seeds)):
            raise UserError(f"seeds cannot be {session.seeds!r}. Give whole numbers joined by commas, such as 0,1,2.")
        return session

    @cached_property
    def settings(self) -> Settings:
        return resolve(self.profile, self.overrides)

    @property
    def out(self) -> Path:
        """`outputs`, beside the notebooks' folder whether we start in it or above it."""
        here = Path.cwd()
        default = (here.parent if here.name == "notebooks" else here) / "outputs"
        return Path(self.out_dir).expanduser().resolve() if self.out_dir else default

    @cached_property
    def audit(self) -> Audit:
        return audit_dataset(self.dataset, self.data_dir, self.settings)

    @cached_property
    def data(self) -> Dataset:
        check_output_folder(self.out, self.audit.dataset)
        check_complete(usable := self.audit.usable(), self.settings)
        return named_for(subsample(usable, self.settings.limit), self.out)

    @cached_property
    def targets(self) -> Dataset:
        """The same memes with their targets as labels, where the data set has both kinds."""
        name = WITH_TARGETS.get(self.data.name)
        return load_dataset(name, self.data_dir, self.settings) if name else self.data

    @property
    def may_show(self) -> bool:
        return self.reveal or self.data.generated

    def chosen(self, default: Sequence[str], family: Sequence[str] | None = None) -> list[str]:
        """The systems that the user asked for (those of one notebook's `family`), or else the default ones."""
        asked = list(SYSTEMS) if self.systems == "all" else systems_named(_systems(self.systems))
        return [name for name in asked if family is None or name in family] if asked else list(default)

    def plan(self, systems: Sequence[str], dataset: Dataset, **more: Any) -> list[Experiment]:
        """The experiments for every seed and fold, in the order that they run. `more` are further settings."""
        seeds: list[int | None] = [int(seed) for seed in _items(self.seeds)]
        return plan_all(systems, dataset, self.profile, seeds or [None], {**self.overrides, **more})

    def check_stand_ins(self, systems: Sequence[str]) -> None:
        check_stand_ins(self.plan(systems, self.data), self.data, self.allow_stand_ins)

    @each_notice_once()
    def sweep(self, systems: Sequence[str], dataset: Dataset, **more: Any) -> Sweep:
        """Train the systems, or reuse their finished runs. The result lists what failed or needs a checkpoint."""
        experiments = self.plan(systems, dataset, **more)
        idle = [name for name in {**self.overrides, **more} if all(name in item.ignored for item in experiments)]
        if idle and experiments:
            notice(f"{some(idle)}: not read by {some(systems, 4)} on this data, so it changes nothing.")
        check_stand_ins(experiments, dataset, self.allow_stand_ins)
        if self.settings.assets:
            find_files(experiments, dataset)
            name_unused(self.settings.assets)
        return sweep(experiments, dataset, self.out, self.ray)

    def run(self, systems: Sequence[str], dataset: Dataset, **more: Any) -> list[Run]:
        """A sweep's runs. If any could not be made, it raises, but only once the others are done."""
        done = self.sweep(systems, dataset, **more)
        done.check()
        if done.waiting:
            raise UserError("\n".join(done.waiting.values()))
        return done.runs

    def run_one(self, dataset: Dataset) -> Run:
        """The run of the one system that was asked for."""
        systems = self.chosen([])
        if len(systems) != 1 or len(_items(self.seeds)) > 1 or (self.settings.folds and not self.settings.fold):
            raise UserError("train takes one system, one seed and one fold. For more, use `memeutils sweep`.")
        return self.run(systems, dataset)[-1]  # an ensemble comes after its members

    def own_files(self) -> list[str]:
        """The systems that were asked for as `FILE.py:Class`."""
        return [name for name in _systems(self.systems) if IN_A_FILE.fullmatch(name)]

    def refuse_folds(self) -> None:
        if self.settings.folds:
            raise UserError("The notebooks use the data set's own splits. For folds, use `memeutils sweep --folds K`.")

    def model_folder(self, run: Run) -> Path:
        return run.experiment.path(self.out / "models", run.record["data"]["name"])

    def save(self, figure: Any, name: str) -> None:
        """Show a figure in the notebook, and keep a copy under `figures/` of the output folder."""
        from memeutils.viz.style import show_and_save

        show_and_save(figure, self.out / "figures" / f"{name}.png")

    def export(self, table: Any, name: str) -> Any:
        """Keep a table as CSV, Markdown and LaTeX under `tables/` of the output folder, and hand it back."""
        export_table(table, self.out / "tables" / name)
        return table


def _items(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _systems(text: str) -> list[str]:
    """Names are parted by commas or spaces, but the path of a model's file may hold spaces."""
    names = []
    for part in listed(text):
        found = IN_A_FILE.fullmatch(part)
        names += [part] if found and Path(found[1]).expanduser().is_file() else part.split()
    return names


def __getattr__(name: str) -> Any:
    return _compat.once_in(__name__, name)
