"""All the preprocessing and augmentation that a run needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from memeutils.augment import Augmenter, undersample
from memeutils.core.backend import Backend
from memeutils.core.messages import UserError, some
from memeutils.data import Dataset, Meme
from memeutils.data.splits import fold_of
from memeutils.evaluation.spec import RunSpec
from memeutils.models import Model
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import Settings
from memeutils.training.plan import needs_pipeline
from memeutils.training.vectors import vectors_for


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset  # the run's fold, if it has one, without the memes that a stage failed on
    train: list[Meme]  # after augmentation and undersampling
    prepared: Mapping[str, Prepared]  # by id
    backends: dict[str, Backend]  # by stage
    added: int = 0  # to the training memes by augmentation, less those that undersampling dropped
    includes_validation: bool = False  # then nothing may be chosen on the validation memes


def training_data(spec: RunSpec, dataset: Dataset) -> TrainingData:
    settings, model = spec.settings, SYSTEMS[spec.system].model
    dataset = fold_of(dataset, settings.folds, settings.fold, settings.spare_test)
    prepared, backends = prepare_for(model, dataset.used, settings)
    dataset = _without_failed(dataset, prepared, settings)
    if not model.learns():
        return TrainingData(dataset, list(dataset.splits["train"]), prepared, backends)

    augmented = dataset
    if settings.augment != "none":
        augmenter = Augmenter(dataset, prepared, Pipeline(settings), spec.seed)
        augmented, prepared = augmenter.augment(settings.augment)
        augmented = augmented.with_train(_embeddable(model, augmented.splits["train"], settings))
        backends |= augmenter.backends(settings.augment)
    if settings.undersample:
        augmented = undersample(augmented, settings.undersample, spec.seed)
    train = list(augmented.splits["train"])
    added = len(train) - len(dataset.splits["train"])
    includes_validation = settings.all_of_train and dataset.made_validation_split
    if includes_validation:
        train += dataset.splits["val"]
    return TrainingData(dataset, train, prepared, backends, added, includes_validation)


def prepare_for(
    model: type[Model], memes: Sequence[Meme], settings: Settings
) -> tuple[dict[str, Prepared], dict[str, Backend]]:
    """The memes as a model needs them, by id, and the back ends behind that. Those that a stage fails on are absent."""
    pipeline, vectors = Pipeline(settings), vectors_for(model, settings)
    pipeline.backends.check_reader(memes)
    vector_backends = vectors.backends() if vectors else {}
    memes = _embeddable(model, memes, settings)
    if needs_pipeline(model, settings):
        prepared, backends = pipeline.prepare_all(memes), pipeline.backends.by_stage(memes)
    else:
        prepared, backends = pipeline.read_all(memes)
    return prepared, backends | vector_backends


def _embeddable(model: type[Model], memes: Sequence[Meme], settings: Settings) -> Sequence[Meme]:
    """The memes whose pictures the model's frozen network can embed. The cache keeps their vectors for the batches."""
    vectors = vectors_for(model, settings)
    if vectors is None or not vectors.width:
        return memes
    found = vectors.pipeline.for_each_usable(memes, lambda meme: vectors.of_file(meme.image), "embedding")
    return [meme for meme in memes if meme.id in found]


def _without_failed(dataset: Dataset, prepared: Mapping[str, Prepared], settings: Settings) -> Dataset:
    """The memes that could not be prepared are left out and counted, just like those whose image is unreadable."""
    failed = {meme.id: meme.image.name for meme in dataset.used if meme.id not in prepared}
    if not failed:
        return dataset

    def usable(parts: Mapping[str, tuple[Meme, ...]]) -> dict[str, tuple[Meme, ...]]:
        return {name: tuple(meme for meme in memes if meme.id not in failed) for name, memes in parts.items()}

    names, splits = sorted(failed.values()), usable(dataset.splits)
    left_out = (*(f"{name} (cannot be preprocessed)" for name in names), *dataset.left_out)
    lost = dataset.lost[0] + sum(meme.id in failed for meme in dataset.memes)
    listed = dataset.lost[1] or len(dataset.memes)
    if lost > listed / 10 and not settings.allow_missing:
        raise UserError(
            f"{lost} of {listed} images are missing or cannot be preprocessed: {some(left_out, 3)}. "
            "Replace them, or go on without those memes with -p allow_missing true."
        )
    for split, memes in splits.items():
        if dataset.splits[split] and not memes:
            raise UserError(f"No meme of the {split} split can be preprocessed ({some(names, 3)}). Replace the images.")
    if len({meme.labels for meme in splits["train"]}) == 1:
        raise UserError(f"Without {some(names, 3)}, every training meme has the same label. Replace those images.")
    groups = [tuple(name for name in group if name not in failed) for group in dataset.duplicates]
    return replace(
        dataset,
        splits=splits,
        unlabelled=usable(dataset.unlabelled),
        duplicates=tuple(group for group in groups if len(group) > 1),
        left_out=left_out,
        lost=(lost, listed),
    )
