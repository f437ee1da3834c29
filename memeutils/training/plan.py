"""From a system's name and the user's settings to a `RunSpec`: its settings, those that it ignores, and its name."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from memeutils.core.files import digest
from memeutils.core.messages import UserError
from memeutils.core.weights import NO_ENCODER
from memeutils.data import Dataset, targets_of
from memeutils.evaluation.ensemble import MEMBERS
from memeutils.evaluation.spec import RunSpec
from memeutils.models import Model, caption_layout
from memeutils.models.systems import PAPER_MU, SYSTEMS
from memeutils.settings import STORED, Data, Preprocessing, Settings, Tags, Text, names_in, resolve
from memeutils.training.custom import own_settings, system_named, systems_named
from memeutils.training.vectors import kind_of

READING = {"min_side", "max_side", "ocr", "reading_canvas"}  # all that it takes to read a caption off a picture


def plan(
    system: str,
    dataset: str | Dataset,
    profile: str = "cpu",
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> RunSpec:
    """The spec for a system on a data set, or on its name. Without a seed it has the authors' under `paper`, else 0."""
    system = system_named(system)
    row = SYSTEMS[system]
    if seed is None:
        seed = row.paper_seed if profile == "paper" else 0
    if not 0 <= seed < 2**32:
        raise UserError(f"The seed cannot be {seed}. Give a whole number from 0 to {2**32 - 1}.")

    own, general = own_settings(system, overrides or {})
    layers = [_target_names(dataset), row.model.default_settings, row.settings]
    if profile == "quick":
        layers.append(row.quick)
    if profile == "paper":
        layers += [row.paper, _paper_mu(dataset)]
    if _starts_from_a_checkpoint(row.model, resolve(profile, *layers, general)):
        layers.append({"picture_encoder": NO_ENCODER})  # the checkpoint knows a detector's regions
    elif profile != "paper":
        layers.insert(0, row.model.small_data)
    settings = replace(resolve(profile, *layers, general), own=own)

    read = settings_read(row.model, settings)
    for member in row.members:
        read |= plan(member, dataset, profile, seed, overrides).settings_read.keys()
    spec = RunSpec(system, profile, seed, settings, ignored=frozenset(STORED) - read)

    defaults = replace(spec, settings=replace(resolve(profile, *layers), own=own_settings(system, {})[0])).settings_read
    changed = {name: value for name, value in spec.settings_read.items() if value != defaults[name]}
    return replace(spec, slug=slug_of(changed))


def plan_all(
    systems: Sequence[str],
    dataset: str | Dataset,
    profile: str,
    seeds: Sequence[int | None],
    overrides: Mapping[str, Any],
) -> list[RunSpec]:
    """A spec for every system, seed and fold. One seed of everything comes first."""
    names = systems_named(systems)
    for members in [SYSTEMS[name].members for name in names]:
        if len(set(names) & set(members)) < MEMBERS:  # an ensemble chooses among the systems beside it, or among all
            names += [member for member in members if member not in names]
    splitting = resolve(profile, {name: overrides[name] for name in ("folds", "fold") if name in overrides})
    folds: list[dict[str, int]] = [{}]
    if splitting.folds and not splitting.fold:
        folds = [{"fold": fold} for fold in range(1, splitting.folds + 1)]
    return [
        plan(name, dataset, profile, seed, {**overrides, **fold}) for seed in seeds for name in names for fold in folds
    ]


def plan_grid(
    systems: Sequence[str],
    dataset: str | Dataset,
    profile: str,
    seeds: Sequence[int | None],
    overrides: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
) -> list[RunSpec]:
    """The specs of every cell of a grid. Cells that differ only in what a system ignores are one run of it."""
    cells = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    specs: dict[tuple[str, int], RunSpec] = {}
    for seed, cell in itertools.product(seeds, cells):
        for spec in plan_all(systems, dataset, profile, [seed], {**overrides, **cell}):
            specs.setdefault((spec.name, spec.seed), spec)
    read = {(spec.system, name) for spec in specs.values() for name in spec.settings_read}
    return [replace(spec, grid=tuple(name for name in grid if (spec.system, name) in read)) for spec in specs.values()]


def settings_read(model: type[Model], settings: Settings) -> set[str]:
    """The settings that may decide a model's result: those that it lists, and those behind what it is shown."""
    names = set(names_in(Data) | model.setting_names)
    if model.reads.text:
        names |= names_in(Text)
    if _reads_tags(model):
        names |= names_in(Tags)
    if model.reads.regions:
        names.add("use_regions")
        names.add("shuffle_regions")
    if vectors := kind_of(model):
        names |= vectors.setting_names | {"shuffle_regions"}
    if model.published:
        names.add("checkpoint")
    if model.learns():
        names |= names_in(Preprocessing) if needs_pipeline(model, settings) else READING
    return names


def needs_pipeline(model: type[Model], settings: Settings) -> bool:
    """Whether the pictures have to be preprocessed. Otherwise only a meme without a caption is, to read its text."""
    uses_tags = settings.use_entities or settings.use_demographics or settings.use_emotion
    augments_pictures = model.learns() and "i" in settings.augment
    return model.reads.sees(settings) or (_reads_tags(model) and uses_tags) or augments_pictures


def _reads_tags(model: type[Model]) -> bool:
    return model.reads.text not in (None, caption_layout) or model.reads.vectors == "embeddings"


def _target_names(dataset: str | Dataset) -> Mapping[str, Any]:
    """The data set's own list of targets, for `dismultihate-named`. That learns nothing of which meme has which."""
    if isinstance(dataset, str):
        return {}
    names = sorted({name for meme in dataset.memes for name in targets_of(dataset, meme)})
    if len(names) < 2:
        return {}
    return {"target_names": [name.replace("_", " ").replace(",", " ") for name in names]}


def _paper_mu(dataset: str | Dataset) -> Mapping[str, Any]:
    name = dataset if isinstance(dataset, str) else dataset.name
    return {"mu": PAPER_MU[name]} if name in PAPER_MU else {}


def _starts_from_a_checkpoint(model: type[Model], settings: Settings) -> bool:
    if not (model.published and model.published.knows_regions):
        return False
    try:
        return model.published.find(settings.checkpoint, settings.assets) is not None
    except UserError:  # a wrong path is reported when the model is to be trained
        return False


def slug_of(changed: Mapping[str, Any]) -> str:
    return ",".join(f"{name}={_in_a_name(changed[name])}" for name in sorted(changed))


def _in_a_name(value: Any) -> str:
    """A value that would not do in a file's name is given by its hash."""
    return str(value) if re.fullmatch(r"[a-z0-9._-]{1,20}", str(value).lower()) else digest(value)[:6]
