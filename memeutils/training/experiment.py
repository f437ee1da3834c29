"""The one function from an experiment and a data set to a run. Notebooks and the command line both call it."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from memeutils.augment import Augmenter, undersample
from memeutils.data import Dataset, Meme
from memeutils.evaluation import Experiment, Run, load_run
from memeutils.evaluation.woah import write_submissions
from memeutils.files import digest
from memeutils.messages import UserError, notice
from memeutils.preprocess import Pipeline, Prepared
from memeutils.settings import portable
from memeutils.training.architectures import ARCHITECTURES, Network, checkpoint_file, new_network, starting_weights
from memeutils.training.loop import Labelled, fit, predict, probabilities
from memeutils.training.record import describe_data, describe_software
from memeutils.training.saved import save_model
from memeutils.training.systems import SYSTEMS
from memeutils.training.tokens import truncation
from memeutils.weights import pick_device

VERSION = 1  # raise it when a change to augmentation, a model or the loop makes finished runs stale
Texts = Mapping[str, Prepared]


def run_experiment(experiment: Experiment, dataset: Dataset, out: str | Path) -> Run:
    """Preprocess, train, predict and store, under `out`. A finished run with the same settings and data is reused."""
    if SYSTEMS[experiment.system].members:
        raise UserError(
            f"{experiment.system} is made of other systems' runs. Train it with `memeutils train`, or in notebook 04."
        )
    out, settings, architecture = Path(out), experiment.settings, SYSTEMS[experiment.system].architecture
    check_output_folder(out, dataset)
    pipeline, started_from = Pipeline(settings), starting_weights(architecture, settings)
    if checkpoint_file(architecture, settings):
        new_network(architecture, settings, [0.5])  # a file that does not fit is refused before the long work

    prepared, backends = _prepare(dataset, pipeline, ARCHITECTURES[architecture].sees or "i" in settings.augment)
    training = dataset
    if settings.augment != "none":
        augmenter = Augmenter(dataset, prepared, pipeline, experiment.seed)
        (training, prepared), backends = (
            augmenter.augment(settings.augment),
            backends | augmenter.describe(settings.augment),
        )
    if settings.undersample:
        training = undersample(training, settings.undersample, experiment.seed)
    uses_validation = settings.all_of_train and dataset.carved_validation
    train = [*training.splits["train"], *(dataset.splits["val"] if uses_validation else ())]

    inputs = [item.key for item in prepared.values()]
    key = digest(VERSION, architecture, experiment.seed, portable(settings), dataset.fingerprint, started_from, inputs)
    stored, folder = (experiment.path(out / kind, dataset.name) for kind in ("results", "models"))
    if stored.with_suffix(".json").exists() and (folder / "model.json").exists():
        finished = load_run(stored.with_suffix(".json"))
        if finished.record["key"] == key and key in (folder / "model.json").read_text(encoding="utf-8"):
            notice(f"reusing the finished run {experiment.name}, seed {experiment.seed}, on {dataset.name}.")
            return replace(finished, experiment=experiment)

    start, device, data = time.perf_counter(), pick_device(settings.device), describe_data(dataset)
    torch.manual_seed(experiment.seed)
    network = new_network(architecture, settings, data["frequencies"][-len(dataset.outputs) :])
    network.model.to(device)
    parts = [_labelled(network, dataset, memes, prepared, experiment.seed) for memes in (train, dataset.splits["val"])]
    cut = truncation(example.tokens for example in parts[0].examples)
    if lost := max(cut[kind]["wholly cut"] for kind in ("entities", "people")):
        notice(f"{experiment.system}: {settings.max_tokens} tokens cut a whole kind of tag from {lost} training memes.")
    curves: list[dict[str, float]] = []
    chosen = None
    if ARCHITECTURES[architecture].learns:
        curves, chosen = fit(
            network.model,
            network.parameter_groups(),
            network.batcher,
            *parts,
            softmax=network.softmax,
            seed=experiment.seed,
            device=device,
            label=experiment.system,
        )
    predictions, latents = _predictions(network, dataset, prepared, experiment.seed, device)

    notes = ["It trained on the validation memes too, so only its test scores are held out."] * uses_validation
    if checkpoint_file(architecture, settings) and not network.shape.end_to_end:
        doubt = "may not be" if pipeline.precomputed else "are not"
        notes.append(f"Its region features {doubt} from the detector that the checkpoint was pre-trained with.")
        notice(notes[-1])
    record = {
        "key": key,
        "data": data,
        "backends": backends,
        "started_from": started_from,
        "single_label": network.softmax or not ARCHITECTURES[architecture].learns,
        "trained_on": len(train),
        "truncation": cut,
        "curves": curves,
        "chosen_epoch": chosen,
        "notes": notes,
        "software": describe_software(),
        "device": device,
        "seconds": round(time.perf_counter() - start, 1),
    }
    save_model(network, folder, dataset.classes, backends, key)
    store(Run(experiment, predictions, record, latents), out)
    return replace(load_run(stored.with_suffix(".json")), experiment=experiment)


def store(run: Run, out: Path) -> None:
    """A run on WOAH's task also leaves submission files."""
    if run.record["data"]["name"] == "woah":
        write_submissions(run, run.experiment.path(out / "submissions", "woah"))
    labelled = run.rows("val") | run.rows("test")
    arrays = {name: values[labelled] for name, values in run.arrays.items()}
    replace(run, predictions=run.predictions[labelled], arrays=arrays).save(out / "results")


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


def _prepare(dataset: Dataset, pipeline: Pipeline, sees: bool) -> tuple[dict[str, Prepared], dict[str, str]]:
    """A model that reads only text needs the pipeline only for memes without a caption."""
    memes = _everything(dataset)
    needed = memes if sees else [meme for meme in memes if meme.caption is None]
    prepared = pipeline.prepare_all(needed) if needed else {}
    everything = {
        meme.id: prepared.get(meme.id) or Prepared.of_caption(meme.image, meme.caption or "") for meme in memes
    }
    return everything, pipeline.describe(needed) if needed else {}


def _labelled(network: Network, dataset: Dataset, memes: Sequence[Meme], prepared: Texts, seed: int) -> Labelled:
    first = torch.tensor([dataset.classes.index(meme.labels[0]) for meme in memes])
    return Labelled(
        network.batcher.examples([prepared[meme.id] for meme in memes], seed),
        torch.from_numpy(dataset.targets(memes)),
        first,
    )


def _predictions(
    network: Network, dataset: Dataset, prepared: Texts, seed: int, device: str
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    splits = {split: dataset.splits[split] for split in ("val", "test")}
    splits |= {f"unlabelled:{name}": memes for name, memes in dataset.unlabelled.items() if not dataset.binary}
    examples = [
        example
        for memes in splits.values()
        for example in network.batcher.examples([prepared[meme.id] for meme in memes], seed)
    ]
    logits, latents = predict(network.model, network.batcher, examples, device)
    rows = [
        (meme.id, split, str(int(dataset.classes[1] in meme.labels)) if dataset.binary else "|".join(meme.labels))
        for split, memes in splits.items()
        for meme in memes
    ]
    scores = pd.DataFrame(
        probabilities(logits, network.softmax).round(8), columns=["score"] if dataset.binary else list(dataset.classes)
    )
    return pd.concat([pd.DataFrame(rows, columns=["id", "split", "gold"]), scores], axis=1), latents
