"""From a system's name and some overrides to an experiment: its settings, those that it ignores, and its name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from memeutils.core import groups
from memeutils.core.files import digest
from memeutils.core.messages import UserError
from memeutils.core.options import in_effect
from memeutils.core.weights import NO_ENCODER
from memeutils.data import Dataset, targets_of
from memeutils.data.load import BINARY, READERS
from memeutils.evaluation import Experiment
from memeutils.models import Model, caption_layout, dismultihate_layout
from memeutils.models.systems import BY_DATASET, PAPER_BY_DATASET, SYSTEMS
from memeutils.settings import STORED, Settings, resolve
from memeutils.training.own import system_named

OF_LAYOUTS: dict[Any, type] = {caption_layout: groups.Text, dismultihate_layout: groups.TaggedText}


def plan(
    system: str,
    dataset: str | Dataset,
    profile: str = "cpu",
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Experiment:
    """The experiment for a system on a data set. Without a seed it has the authors' under `paper`, else 0.

    The data set's name will do, but only the data set itself tells all the settings that cannot matter on it.
    """
    system, name = system_named(system), dataset if isinstance(dataset, str) else dataset.name
    if seed is not None and not 0 <= seed < 2**32:
        raise UserError(f"The seed cannot be {seed}. Give a whole number from 0 to {2**32 - 1}.")
    row, paper = SYSTEMS[system], profile == "paper"
    layers: list[Mapping[str, Any]] = [_own_targets(dataset)]
    layers += [BY_DATASET.get(key, {}) for key in (name.partition("-")[0], name)]
    layers += [row.model.default_settings, row.settings, row.quick if profile == "quick" else {}]
    layers += [row.by_dataset.get(name, {})] + [row.paper, PAPER_BY_DATASET.get(name, {})] * paper
    if _starts_from_a_checkpoint(row.model, resolve(profile, *layers, overrides or {})):
        layers.append({"picture_encoder": NO_ENCODER})
    elif not paper:
        layers.insert(0, row.model.small_data)
    plain, settings = resolve(profile, *layers), resolve(profile, *layers, overrides or {})

    ignored = set(STORED) - settings_read(row.model, settings, dataset)
    for member in row.members:
        ignored &= plan(member, dataset, profile, seed, overrides).ignored
    changed = [name for name in sorted(set(STORED) - ignored) if getattr(settings, name) != getattr(plain, name)]
    slug = ",".join(f"{name}={_in_a_name(getattr(settings, name))}" for name in changed)
    seed = (row.paper_seed if paper else 0) if seed is None else seed
    return Experiment(system, profile, seed, settings, slug, frozenset(ignored))


def _starts_from_a_checkpoint(model: type[Model], settings: Settings) -> bool:
    """One that was pre-trained on a detector's regions. A path that is wrong is reported when it is to be trained."""
    with suppress(UserError):
        known = model.published
        return bool(known and known.knows_regions and known.find(settings.checkpoint, settings.assets))
    return False


def _own_targets(dataset: str | Dataset) -> dict[str, Any]:
    """The names for `dismultihate-named`. It learns nothing of which meme has which."""
    if isinstance(dataset, str):
        return {}
    names = sorted({name for meme in dataset.memes for name in targets_of(dataset, meme)})
    return {"target_names": [name.replace("_", " ").replace(",", " ") for name in names]} if len(names) > 1 else {}


def _in_a_name(value: Any) -> Any:
    return value if re.fullmatch(r"[a-z0-9._-]{1,20}", str(value).lower()) else digest(value)[:6]


def learns(model: type[Model]) -> bool:
    return issubclass(model.Config, groups.Learning)


def declared_settings(model: type[Model]) -> set[str]:
    return {item.name for item in fields(model.Config)} | model.also_reads


def _reads_emotion(model: type[Model], settings: Settings) -> bool:
    """DisMultiHate's layout has it only as a part of a person's demographics."""
    return settings.use_demographics or model.reads.text not in (None, dismultihate_layout)


def needs_pipeline(model: type[Model], settings: Settings) -> bool:
    """Whether it reads regions or tags. Otherwise only a meme without a caption has to be preprocessed."""
    takes_tags = model.reads.text not in (None, caption_layout) or issubclass(model.Config, groups.Tags)
    uses_tags = (
        settings.use_entities or settings.use_demographics or (settings.use_emotion and _reads_emotion(model, settings))
    )
    return model.reads.sees(settings) or (takes_tags and uses_tags) or (learns(model) and "i" in settings.augment)


def settings_read(model: type[Model], settings: Settings, dataset: str | Dataset) -> set[str]:
    """The settings that decide a model's result: its `Config`, and those behind what it `reads`."""
    reads = model.reads
    if isinstance(dataset, str):
        name, binary, captioned, carved = dataset, dataset in BINARY, dataset.startswith("demo"), True
    else:
        name, binary, carved = dataset.name, dataset.binary, dataset.carved_validation
        captioned = all(meme.caption is not None for meme in dataset.used)

    read = [groups.Data, model.Config]
    read += [OF_LAYOUTS.get(reads.text, groups.LinkedText)] if reads.text else []
    read += [groups.Regions] if reads.regions else []
    read += [groups.Ocr] if learns(model) and not captioned else []
    read += [groups.Preprocessing] if needs_pipeline(model, settings) else []
    names = {setting for group in read for setting in in_effect(group, settings)}
    names |= model.also_reads
    names |= {"shuffle_regions"} if reads.vectors else set()
    names |= {"checkpoint"} if model.published else set()

    idle = {
        "loss": binary,  # one output always has a sigmoid
        "weigh_classes": settings.loss == "softmax" and not binary,
        "choose_threshold": settings.loss == "softmax" and not binary,
        "all_of_train": not carved or settings.folds,
        "positive_label": name in READERS and name != "folder" and not settings.label_column,
        "tag_segment": not reads.segments,
        "use_emotion": not _reads_emotion(model, settings),
    }
    return {setting for setting in names.intersection(STORED) if not idle.get(setting)}
