"""The one function from an experiment and a data set to a run. Notebooks, commands, sweeps and Ray all call it."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from memeutils.augment import Augmenter, undersample
from memeutils.data import Dataset, Meme
from memeutils.data.splits import fold_of
from memeutils.evaluation import Experiment, Run, load_run
from memeutils.evaluation.units import name_units
from memeutils.evaluation.woah import write_submissions
from memeutils.files import digest, locked, remove_drafts
from memeutils.hardware import pick_device, use_bfloat16
from memeutils.messages import UserError, notice
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import Settings, listed, portable
from memeutils.training.architectures import ARCHITECTURES
from memeutils.training.loop import Labelled, fit
from memeutils.training.networks import Network, checkpoint_file, needs_pipeline, new_network, starting_weights
from memeutils.training.record import describe_data, describe_software
from memeutils.training.resume import Bookmark, History
from memeutils.training.saved import is_saved, save_model
from memeutils.training.systems import SYSTEMS
from memeutils.training.tokens import truncation

VERSION = 1  # raise it when a change to augmentation, a model or the loop makes finished runs stale
NAMING_MEMES = 600  # at most this many training memes give the latent units their names
Texts = Mapping[str, Prepared]


class Inputs(NamedTuple):
    dataset: Dataset  # the experiment's fold, if it has one
    train: list[Meme]  # after augmentation and undersampling
    prepared: Texts
    backends: dict[str, str]


def run_experiment(experiment: Experiment, dataset: Dataset, out: str | Path) -> Run:
    """Preprocess, train, predict and store, under `out`. A finished run with the same settings and data is reused."""
    if SYSTEMS[experiment.system].members:
        raise UserError(
            f"{experiment.system} is made of other systems' runs. Train it with `memeutils train`, or in notebook 04."
        )
    out, settings, architecture = Path(out), experiment.settings, SYSTEMS[experiment.system].architecture
    check_output_folder(out, dataset)
    started_from = starting_weights(architecture, settings)
    if checkpoint_file(architecture, settings):
        new_network(architecture, settings, [0.5])  # a file that does not fit is refused before the long work

    inputs = gather(experiment, dataset)
    made_from = [dataset.fingerprint, started_from, inputs.backends, [item.key for item in inputs.prepared.values()]]
    code = [VERSION, architecture, ARCHITECTURES[architecture].version]
    key = digest(code, experiment.seed, portable(settings), made_from)
    stored, folder = (experiment.path(out / kind, dataset.name) for kind in ("results", "models"))
    with locked(folder):  # a second process that wants this very run waits, and then reuses it
        remove_drafts(folder)
        remove_drafts(stored)
        if _is_finished(stored.with_suffix(".json"), key) and is_saved(folder, key):
            notice(f"reusing the finished run {experiment.name}, seed {experiment.seed}, on {dataset.name}.")
        else:
            record = {"key": key, "data": describe_data(inputs.dataset, dataset), "started_from": started_from}
            store(_train(experiment, inputs, record, folder), out)
        folder.with_suffix(".partial").unlink(missing_ok=True)
        return replace(load_run(stored.with_suffix(".json")), experiment=experiment)


def gather(experiment: Experiment, dataset: Dataset) -> Inputs:
    """All the preprocessing that an experiment needs."""
    settings, architecture = experiment.settings, SYSTEMS[experiment.system].architecture
    training = dataset = fold_of(dataset, settings.folds, settings.fold)
    prepared, backends = prepare(_everything(dataset), architecture, settings)
    if settings.augment != "none":
        augmenter = Augmenter(dataset, prepared, Pipeline(settings), experiment.seed)
        training, prepared = augmenter.augment(settings.augment)
        backends |= augmenter.describe(settings.augment)
    if settings.undersample:
        training = undersample(training, settings.undersample, experiment.seed)
    also = dataset.splits["val"] if settings.all_of_train and dataset.carved_validation else ()
    return Inputs(dataset, [*training.splits["train"], *also], prepared, backends)


def prepare(memes: Sequence[Meme], architecture: str, settings: Settings) -> tuple[dict[str, Prepared], dict[str, str]]:
    """The memes as an architecture needs them, by id, and the back ends behind that."""
    pipeline, vectors = Pipeline(settings), ARCHITECTURES[architecture].vectors
    if needs_pipeline(architecture, settings):
        prepared, backends = pipeline.prepare_all(memes), pipeline.describe(memes)
    else:
        prepared = pipeline.for_each(memes, lambda meme: pipeline.text_only(meme.image, meme.caption), "reading")
        unread = [meme for meme in memes if meme.caption is None]
        backends = {"ocr": pipeline.describe(unread)["ocr"]} if unread else {}
    return prepared, backends | (vectors(settings).backends if vectors else {})


def _is_finished(record: Path, key: str) -> bool:
    return record.exists() and load_run(record).record["key"] == key


def _train(experiment: Experiment, inputs: Inputs, record: dict[str, Any], folder: Path) -> Run:
    settings, architecture = experiment.settings, SYSTEMS[experiment.system].architecture
    start, device, dataset = time.perf_counter(), pick_device(settings.device), inputs.dataset
    torch.manual_seed(experiment.seed)
    network = new_network(
        architecture, settings, record["data"]["frequencies"][-len(dataset.outputs) :], len(inputs.train)
    )
    network.model.to(device)
    train, val = (labelled(network, inputs, memes, experiment.seed) for memes in (inputs.train, dataset.splits["val"]))
    cut = truncation(example.tokens for example in train.examples)
    if lost := max(cut[kind]["wholly cut"] for kind in ("entities", "people")):
        notice(f"{experiment.system}: {settings.max_tokens} tokens cut a whole kind of tag from {lost} training memes.")
    history, learns = History(), ARCHITECTURES[architecture].learns
    if learns:
        bookmark = Bookmark(folder.with_suffix(".partial"), record["key"])
        history = fit(network, train, val, experiment.seed, experiment.system, bookmark)
    predictions, latents = _predictions(network, dataset, inputs.prepared, experiment.seed)

    units: list[str] = []
    if "visual_latent" in latents:
        every = slice(None, None, 1 + len(inputs.train) // NAMING_MEMES)
        tags = [{tag for patch in inputs.prepared[meme.id].entities for tag in patch} for meme in inputs.train[every]]
        fitted = name_units(network.outputs(train.examples[every])[1]["visual_latent"], tags)["name"].tolist()
        units = listed(settings.target_names) if hasattr(network.model, "names") else fitted
    save_model(network, folder, dataset.classes, inputs.backends, record["key"], units)
    record = record | {
        "backends": inputs.backends,
        "single_label": network.softmax or not learns,
        "smoke": experiment.profile == "quick" and bool(settings.epoch_steps),
        "trained_on": len(inputs.train),
        "truncation": cut,
        "curves": history.curves,
        "chosen_epoch": history.chosen or None,
        "notes": _notes(network, dataset),
        "software": describe_software(),
        "device": device + ", bfloat16" * use_bfloat16(settings.precision, device),
        "seconds": round(time.perf_counter() - start, 1),
    }
    return Run(experiment, predictions, record, latents)


def _notes(network: Network, dataset: Dataset) -> list[str]:
    settings, notes = network.settings, []
    if settings.all_of_train and dataset.carved_validation:
        notes.append("It trained on the validation memes too, so only its test scores are held out.")
    reads_regions = network.config.num_hidden_layers and not network.shape.end_to_end  # GloVe's table has no layers
    if checkpoint_file(network.architecture, settings) and reads_regions:
        doubt = "may not be" if Pipeline(settings).precomputed else "are not"
        notes.append(f"Its region features {doubt} from the detector that the checkpoint was pre-trained with.")
        notice(notes[-1])
    return notes


def store(run: Run, out: Path) -> None:
    """A run on WOAH's task also leaves submission files."""
    if run.record["data"]["name"] == "woah":
        write_submissions(run, run.experiment.path(out / "submissions", "woah"))
    run.only(run.rows("val") | run.rows("test")).save(out / "results")


def check_output_folder(out: Path, dataset: Dataset) -> None:
    if out.resolve().is_relative_to(dataset.root.resolve()):
        raise UserError(
            f"The output folder {out} lies inside the data folder, which is never changed. Choose another --out."
        )
    nearest = next(folder for folder in (out.resolve(), *out.resolve().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write to {out}, since {nearest} is a file or is read-only. Choose another --out.")


def _everything(dataset: Dataset) -> list[Meme]:
    """The labelled memes and, for a task with a submission format, the unlabelled ones."""
    return [*dataset.memes, *(meme for memes in dataset.unlabelled.values() for meme in memes if not dataset.binary)]


def labelled(network: Network, inputs: Inputs, memes: Sequence[Meme], seed: int) -> Labelled:
    return Labelled(
        network.batcher.examples([inputs.prepared[meme.id] for meme in memes], seed),
        torch.from_numpy(inputs.dataset.targets(memes)),
        torch.tensor([inputs.dataset.classes.index(meme.labels[0]) for meme in memes]),
    )


def _predictions(
    network: Network, dataset: Dataset, prepared: Texts, seed: int
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    splits = {split: dataset.splits[split] for split in ("val", "test")}
    splits |= {
        f"unlabelled:{name}": memes for name, memes in dataset.unlabelled.items() if memes and not dataset.binary
    }
    scores, latents = zip(
        *(network.predict([prepared[meme.id] for meme in memes], seed) for memes in splits.values()), strict=True
    )
    rows = [
        (meme.id, split, str(int(dataset.classes[1] in meme.labels)) if dataset.binary else "|".join(meme.labels))
        for split, memes in splits.items()
        for meme in memes
    ]
    table = pd.DataFrame(np.vstack(scores).round(8), columns=["score"] if dataset.binary else list(dataset.classes))
    arrays = {name: np.concatenate([part[name] for part in latents]) for name in latents[0]}
    return pd.concat([pd.DataFrame(rows, columns=["id", "split", "gold"]), table], axis=1), arrays
