"""All the preprocessing and augmentation that an experiment needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from memeutils.augment import Augmenter, undersample
from memeutils.core.backend import Backend
from memeutils.core.messages import UserError, some
from memeutils.data import Dataset, Meme
from memeutils.data.splits import fold_of
from memeutils.evaluation import Experiment
from memeutils.models import Model
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import Settings
from memeutils.training.plans import learns, needs_pipeline


class Inputs(NamedTuple):
    dataset: Dataset  # the experiment's fold, if it has one, without the memes that a stage failed on
    train: list[Meme]  # after augmentation and undersampling
    prepared: Mapping[str, Prepared]
    backends: dict[str, Backend]
    settings: Settings  # to train with
    added: int = 0  # to the training memes, by augmentation and undersampling


def gather(experiment: Experiment, dataset: Dataset) -> Inputs:
    settings, model = experiment.settings, SYSTEMS[experiment.system].model
    dataset = fold_of(dataset, settings.folds, settings.fold, settings.spare_test)
    prepared, backends = prepare_for(model, dataset.used, settings)
    training = dataset = _without_failed(dataset, prepared, settings)
    if not learns(model):
        return Inputs(dataset, list(dataset.splits["train"]), prepared, backends, settings)
    if settings.augment != "none":
        augmenter = Augmenter(dataset, prepared, Pipeline(settings), experiment.seed)
        training, prepared = augmenter.augment(settings.augment)
        backends |= augmenter.backends(settings.augment)
        embedded = {meme.id for meme in _embeddable(model, training.splits["train"], settings)}
        training = training.with_train(meme for meme in training.splits["train"] if meme.id in embedded)
    if settings.undersample:
        training = undersample(training, settings.undersample, experiment.seed)
    also = dataset.splits["val"] if settings.all_of_train and dataset.carved_validation else ()
    if also:  # nothing is chosen on memes that were trained on
        settings = replace(settings, choose_epoch="last", choose_threshold=False)
    added = len(training.splits["train"]) - len(dataset.splits["train"])
    return Inputs(dataset, [*training.splits["train"], *also], prepared, backends, settings, added)


def prepare_for(
    model: type[Model], memes: Sequence[Meme], settings: Settings
) -> tuple[dict[str, Prepared], dict[str, Backend]]:
    """The memes as a model needs them, by id, and the back ends behind that. Those that a stage fails on are absent."""
    pipeline, vectors = Pipeline(settings), model.reads.vectors
    pipeline.backends.check_reader(memes)
    of_vectors = vectors(settings).backends() if vectors else {}
    memes = _embeddable(model, memes, settings)
    if needs_pipeline(model, settings):
        prepared, backends = pipeline.prepare_all(memes), pipeline.backends.by_stage(memes)
    else:
        prepared, backends = pipeline.read_all(memes)
    return prepared, backends | of_vectors


def _embeddable(model: type[Model], memes: Sequence[Meme], settings: Settings) -> Sequence[Meme]:
    """The memes whose pictures the model's frozen network can embed. The cache keeps their vectors for the batches."""
    vectors = model.reads.vectors(settings) if model.reads.vectors else None
    if vectors is None or not vectors.width:
        return memes
    found = vectors.pipeline.for_each_usable(memes, lambda meme: vectors.of_file(meme.image), "embedding")
    return [meme for meme in memes if meme.id in found]


def _without_failed(dataset: Dataset, prepared: Mapping[str, Prepared], settings: Settings) -> Dataset:
    """The memes that could not be prepared are left out and counted, just like those whose image is unreadable."""
    failed = [meme for meme in dataset.used if meme.id not in prepared]
    if not failed:
        return dataset

    def usable(parts: Mapping[str, tuple[Meme, ...]]) -> dict[str, tuple[Meme, ...]]:
        return {name: tuple(meme for meme in memes if meme.id in prepared) for name, memes in parts.items()}

    names = sorted(meme.image.name for meme in failed)
    left_out = tuple(sorted([*dataset.left_out, *names]))
    lost = dataset.lost[0] + sum(meme.id not in prepared for meme in dataset.memes)
    listed = dataset.lost[1] or len(dataset.memes)
    if lost > listed / 10 and not settings.allow_missing:
        raise UserError(
            f"{lost} of {listed} images are missing or cannot be preprocessed ({some(left_out, 3)}). "
            "Replace them, or go on without those memes with -p allow_missing true."
        )
    splits = usable(dataset.splits)
    for name, memes in splits.items():
        if dataset.splits[name] and not memes:
            raise UserError(f"No meme of the {name} split can be preprocessed ({some(names, 3)}). Replace the images.")
    if len({meme.labels for meme in splits["train"]}) == 1:
        raise UserError(f"Without {some(names, 3)}, every training meme has the same label. Replace those images.")
    gone = {meme.id for meme in failed}
    groups = [tuple(name for name in group if name not in gone) for group in dataset.duplicates]
    return replace(
        dataset,
        splits=splits,
        unlabelled=usable(dataset.unlabelled),
        duplicates=tuple(group for group in groups if len(group) > 1),
        left_out=left_out,
        lost=(lost, listed),
    )
