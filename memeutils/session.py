"""The parameters of a notebook, a command or a call, checked and turned into a data set, settings and runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from memeutils.core.assets import name_unused
from memeutils.core.messages import UserError, each_notice_once, notice, some, unknown
from memeutils.core.options import as_text, converted, listed, number
from memeutils.data import Audit, Dataset, audit_dataset
from memeutils.data.splits import subsample
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import RunSpec
from memeutils.evaluation.store import with_free_name
from memeutils.models.systems import SYSTEMS
from memeutils.settings import FIELDS, NOT_STORED, Data, Settings, names_in, resolve
from memeutils.training.checks import check_complete, check_output_folder, check_stand_ins, find_files
from memeutils.training.custom import IN_A_FILE, own_setting_names, systems_named
from memeutils.training.plan import plan_grid
from memeutils.training.sweep import Sweep, sweep

Grid = Mapping[str, Any] | None  # the values of each setting, of which every combination is trained


@dataclass(frozen=True)
class Session:
    """The parameters that every notebook and command has. Any setting may be given beside them."""

    dataset: str = ""
    """`--dataset`: the name of a known data set. By default it is detected."""
    data_dir: str | tuple[str, ...] = ""
    """`--data-dir`: your copy of the data. Without it, the harmless demo set is used."""
    profile: str = ""
    """`--profile`: `quick`, `cpu` or `paper`. By default it is `quick` for the demo set, and otherwise `cpu`."""
    out_dir: str = ""
    """`--out`: the output folder. By default it is `outputs`."""
    systems: str = ""
    """`--system`: names or `FILE.py:Class`, joined by commas, or `all`."""
    seeds: str = ""
    """`--seed`: whole numbers, joined by commas."""
    reveal: bool = False
    """Show real memes and their words."""
    allow_stand_ins: bool = False
    """`--allow-stand-ins`: let `paper` run without the papers' own files."""
    ray: str = ""
    """`--ray`: the address of a Ray cluster to train on."""
    query: str = ""
    """What notebook 07 searches for."""
    top: int = number(3, low=1, high=6)
    """How many memes that search shows."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Any other parameters and settings, as a dictionary."""

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Any name that is not a field must be a setting. Everything is checked now, before any work."""
        given = parameters.get("overrides") or {}
        if not isinstance(given, Mapping):
            raise UserError("overrides must be a dictionary. On a command line, give each setting as -p NAME VALUE.")
        # A notebook's parameters cell always sets its few variables, so one of those that is in `overrides` wins.
        given = {**given, **parameters, **{name: given[name] for name in given if name in PARAMETERS}}
        values: dict[str, Any] = {}
        overrides = {}
        for name, value in given.items():
            if name == "data_dir" and isinstance(value, list | tuple) and len(value) > 1:
                values[name] = tuple(map(str, value))
            elif name in PARAMETERS:
                values[name] = converted(name, value, PARAMETERS[name].type, PARAMETERS[name].metadata)
            elif name != "overrides":
                overrides[name] = value
        values["profile"] = values.get("profile") or ("cpu" if values.get("data_dir") else "quick")
        session = cls(**values, overrides=overrides)

        # A model's file may bring settings of its own, so it is run first.
        systems_named([name for name in _split_systems(session.systems) if IN_A_FILE.fullmatch(name)])
        known = [*PARAMETERS, *FIELDS, *own_setting_names()]
        for name in overrides:
            if name not in known:
                raise unknown("parameter", name, known)
        for name in own_setting_names() & values.keys():
            if values[name] != PARAMETERS[name].default:
                raise UserError(f"{name} is both a parameter of the kit and a setting of your model. Rename yours.")
        _ = session.settings, session.seed_numbers  # each refuses a wrong value
        return session

    def _values_in(self, grid: Mapping[str, Any]) -> dict[str, list[Any]]:
        """A grid gives the values of each setting as a list, or joined by commas. A wrong name is refused."""
        known = [*FIELDS, *own_setting_names()]
        values = {}
        for name, given in grid.items():
            if name in NOT_STORED | names_in(Data) | PARAMETERS.keys():
                raise UserError(
                    f"A grid varies settings of the model, and {name} is not one. Give it outside the grid."
                )
            if name not in known:
                raise unknown("parameter", name, known)
            if name in self.overrides:
                raise UserError(f"{name} is given both in the grid and by itself. Leave out one of them.")
            is_list = isinstance(given, Iterable) and not isinstance(given, str)
            values[name] = list(given) if is_list else listed(as_text(given))
            if not values[name]:
                raise UserError(f"The grid has no values for {name}. Give some, as in --grid {name}=V1,V2.")
        return values

    @cached_property
    def settings(self) -> Settings:
        """The profile with the user's values. Each system's own are added when its run is planned."""
        general = FIELDS.keys() - own_setting_names()
        return resolve(self.profile, {name: value for name, value in self.overrides.items() if name in general})

    @property
    def seed_numbers(self) -> list[int]:
        seeds = listed(self.seeds.replace(" ", ","))
        if not all(seed.isdecimal() and int(seed) < 2**32 for seed in seeds):
            raise UserError(f"seeds cannot be {self.seeds!r}. Give whole numbers joined by commas, such as 0,1,2.")
        return list(dict.fromkeys(map(int, seeds)))

    @property
    def out(self) -> Path:
        """By default it is `outputs`, beside the notebooks' folder, whether we start in that or above it."""
        if self.out_dir:
            return Path(self.out_dir).expanduser().resolve()
        here = Path.cwd()
        return (here.parent if here.name == "notebooks" else here) / "outputs"

    @cached_property
    def audit(self) -> Audit:
        return audit_dataset(self.dataset, self.data_dir, self.settings)

    @cached_property
    def data(self) -> Dataset:
        check_output_folder(self.out, self.audit.dataset)
        usable = self.audit.usable()
        check_complete(usable, self.settings)
        return with_free_name(subsample(usable, self.settings.limit), self.out)

    def chosen(self, default: Sequence[str] = (), family: Sequence[str] | None = None) -> list[str]:
        """The systems that the user asked for (those of one notebook's `family`), or else the default ones."""
        asked = list(SYSTEMS) if self.systems == "all" else systems_named(_split_systems(self.systems))
        if not asked:
            return list(default)
        others = [name for name in asked if family is not None and name not in family]
        if others and self.systems != "all":
            notice(f"this notebook does not train {some(others)}. It trains only {', '.join(family or ())}.")
        return [name for name in asked if name not in others]

    def plan(self, systems: Sequence[str], dataset: Dataset, grid: Grid = None, /, **settings: Any) -> list[RunSpec]:
        """The specs for every seed, fold and cell of the grid, in the order that they run."""
        overrides = {**self.overrides, **settings}
        return plan_grid(
            systems, dataset, self.profile, self.seed_numbers or [None], overrides, self._values_in(grid or {})
        )

    def check_stand_ins(self, systems: Sequence[str]) -> None:
        check_stand_ins(self.plan(systems, self.data), self.data, self.allow_stand_ins)

    @each_notice_once()
    def sweep(self, systems: Sequence[str], dataset: Dataset, grid: Grid = None, /, **settings: Any) -> Sweep:
        """Train the systems, or reuse their finished runs. The result lists what failed or needs a checkpoint."""
        specs = self.plan(systems, dataset, grid, **settings)
        read = NOT_STORED.union(*(spec.settings_read for spec in specs))
        unread = [name for name in {**self.overrides, **(grid or {}), **settings} if name not in read]
        if unread and specs:
            notice(f"{some(unread)}: not read by {some(systems, 4)}, so it changes nothing.")
        validation_is_from_train = dataset.made_validation_split and not self.settings.folds
        if validation_is_from_train and any(spec.grid and spec.settings.all_of_train for spec in specs):
            raise UserError("A grid is chosen on the validation memes, which all_of_train trains on. Set it to false.")
        check_stand_ins(specs, dataset, self.allow_stand_ins)
        if self.settings.assets:
            find_files(specs, dataset)
            name_unused(self.settings.assets)
        return sweep(specs, dataset, self.out, self.ray)

    def run(self, systems: Sequence[str], dataset: Dataset, **settings: Any) -> list[Run]:
        """A sweep's runs. If any could not be trained it raises, but only once the others are done."""
        return self.sweep(systems, dataset, **settings).all_runs()

    def run_one(self, dataset: Dataset) -> Run:
        """The run of the one system that was asked for."""
        systems = self.chosen()
        if len(systems) != 1 or len(self.seed_numbers) > 1 or (self.settings.folds and not self.settings.fold):
            raise UserError("train takes one system, one seed and one fold. For more, use `memeutils sweep`.")
        return self.run(systems, dataset)[-1]  # an ensemble comes after its members


PARAMETERS = {parameter.name: parameter for parameter in fields(Session) if parameter.name != "overrides"}


def _split_systems(text: str) -> list[str]:
    """Names are parted by commas or spaces, but the path of a model's file may hold spaces."""
    names = []
    for part in listed(text):
        found = IN_A_FILE.fullmatch(part)
        names += [part] if found and Path(found[1]).expanduser().is_file() else part.split()
    return names
