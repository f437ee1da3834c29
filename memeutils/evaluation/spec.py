"""The two descriptions of a run: a `RunSpec` says what is to be trained, and a `Record` says what came of it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from memeutils.core.files import digest
from memeutils.settings import STORED, Settings, portable


@dataclass(frozen=True)
class RunSpec:
    system: str
    profile: str
    seed: int
    settings: Settings
    slug: str = ""  # the settings that the user changed and that the system reads, such as `epochs=2,mu=0.5`
    ignored: Set[str] = field(default=frozenset(), compare=False, repr=False)  # the settings that it does not read
    grid: tuple[str, ...] = field(default=(), compare=False)  # those that a grid varied, if it is a cell of one

    @property
    def name(self) -> str:
        slug = self.slug if len(self.slug) <= 80 else f"{self.slug[:70]}~{digest(self.slug)[:8]}"
        return f"{self.system}@{slug}" if slug else self.system

    @property
    def settings_read(self) -> dict[str, Any]:
        """The settings that decide its result, with those of a user's own model."""
        values = {name: getattr(self.settings, name) for name in STORED if name not in self.ignored}
        return values | dict(self.settings.own)

    def as_json(self) -> dict[str, Any]:
        spec = {"system": self.system, "profile": self.profile, "seed": self.seed, "slug": self.slug}
        spec["settings"] = portable(self.settings)
        return {"experiment": spec, "ignored": sorted(self.ignored), "grid": list(self.grid)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "RunSpec":
        spec = stored["experiment"] | {"settings": Settings(**stored["experiment"]["settings"])}
        return cls(**spec, ignored=frozenset(stored["ignored"]), grid=tuple(stored["grid"]))


class DataRecord(TypedDict):
    """The data that a run was made on. It holds ids and labels, and no caption or picture."""

    name: str
    release: str  # which labels these are
    fingerprint: str  # of the whole data set, even in the record of one fold
    generated: bool
    binary: bool
    harmless: bool  # whether the first class is a harmless one
    classes: Sequence[str]
    frequencies: Sequence[float]  # of each class, in training
    memes: Mapping[str, int]  # in each split
    left_out: Sequence[str]
    duplicates: Sequence[Sequence[str]]
    groups: Sequence[Sequence[str]]  # duplicates and named groups, which the bootstrap draws together
    targets: Mapping[str, Sequence[str]]  # by id
    parts: NotRequired[Sequence[str]]  # the data sets that were joined, if several were. Then an id is PART/ID


class Record(TypedDict):
    """What a run was made from, and how its training went."""

    key: str  # a hash of the settings that it reads, and of `made_from`
    made_from: dict[str, str]  # all else that decides its result: code, data, preprocessing, weights, seed
    data: DataRecord
    started_from: str  # its pre-trained weights, in words. Empty for a model that learns nothing
    backends: dict[str, str]  # for each stage, in words
    backend_details: dict[str, dict[str, Any]]  # the fields of each `Backend`, and of the starting weights
    single_label: bool  # it gives its likeliest class, and not every class above the threshold
    threshold: float
    threshold_chosen: bool  # on validation
    smoke: NotRequired[bool]  # of an earlier release: it took only a few steps, to show that the code works
    trained_on: int  # memes, after augmentation
    trained_on_data: NotRequired[str]  # of a run that `evaluate` stored: the data that its model was trained on
    token_limit: NotRequired[int]
    truncation: dict[str, dict[str, int]]  # what that limit cut from the training memes
    curves: list[dict[str, float]]  # the losses and the validation AUROC of each epoch
    chosen_epoch: int | None
    notes: list[str]
    software: dict[str, str | None]
    device: str
    threads: NotRequired[int]  # their number changes the rounding, and so the predictions
    seconds: float
    members: NotRequired[list[str]]  # of an ensemble: its members' names
    member_experiments: NotRequired[list[dict[str, Any]]]  # and their specs, as JSON
    shared_memes: NotRequired[str]  # a note, once a comparison has cut it down to the memes that all runs have
    outside: NotRequired[str]  # a note, if it was read from someone's table of predictions
