"""All the preprocessing and augmentation that an experiment needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from memeutils.augment import Augmenter, undersample
from memeutils.core.backend import Backend
from memeutils.data import Dataset, Meme
from memeutils.data.splits import fold_of
from memeutils.evaluation import Experiment
from memeutils.models import Model
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import Settings
from memeutils.training.plans import learns, needs_pipeline


class Inputs(NamedTuple):
    dataset: Dataset  # the experiment's fold, if it has one
    train: list[Meme]  # after augmentation and undersampling
    prepared: Mapping[str, Prepared]
    backends: dict[str, Backend]
    settings: Settings  # to train with
    added: int = 0  # to the training memes, by augmentation and undersampling


def gather(experiment: Experiment, dataset: Dataset) -> Inputs:
    settings, model = experiment.settings, SYSTEMS[experiment.system].model
    training = dataset = fold_of(dataset, settings.folds, settings.fold, settings.spare_test)
    prepared, backends = prepare_for(model, dataset.used, settings)
    if not learns(model):
        return Inputs(dataset, list(dataset.splits["train"]), prepared, backends, settings)
    if settings.augment != "none":
        augmenter = Augmenter(dataset, prepared, Pipeline(settings), experiment.seed)
        training, prepared = augmenter.augment(settings.augment)
        backends |= augmenter.backends(settings.augment)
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
    """The memes as a model needs them, by id, and the back ends behind that."""
    pipeline, vectors = Pipeline(settings), model.reads.vectors
    if needs_pipeline(model, settings):
        prepared, backends = pipeline.prepare_all(memes), pipeline.backends.by_stage(memes)
    else:
        prepared, backends = pipeline.read_all(memes)
    return prepared, backends | (vectors(settings).backends() if vectors else {})
