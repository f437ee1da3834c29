"""Writing down a run: what it is made from, its table of predictions, and how its training went."""

import platform
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from memeutils import __version__
from memeutils.core.devices import pick_precision
from memeutils.core.files import digest, file_digest
from memeutils.core.messages import notice
from memeutils.data import Dataset, Meme
from memeutils.data.splits import groups_of
from memeutils.evaluation.latents import name_dimensions
from memeutils.evaluation.metrics import THRESHOLD
from memeutils.evaluation.run import Run, with_best_threshold
from memeutils.evaluation.spec import DataRecord, Record, RunSpec
from memeutils.models import tokenize, truncation
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Prepared
from memeutils.preprocess.layout import is_unread
from memeutils.training.batches import Example
from memeutils.training.build import checkpoint_file, starting_weights, tokenizer_source
from memeutils.training.inputs import TrainingData
from memeutils.training.loop import History
from memeutils.training.network import Network

CODE_VERSION = "4"  # raise it when a change to augmentation or the loop makes finished runs stale
PACKAGES = ("torch", "torchvision", "transformers", "numpy", "pandas", "pillow", "scikit-learn")
NAMING_MEMES = 600  # at most this many training memes give the latent dimensions their names


def made_from(spec: RunSpec, dataset: Dataset, data: TrainingData) -> dict[str, str]:
    """All that decides a run's result beside its settings, mostly as hashes. A run is reused only if all agree."""
    system, settings, model = spec.system, spec.settings, SYSTEMS[spec.system].model
    found = {
        "kit's code": CODE_VERSION,
        "model's code": model.code_version,
        "seed": str(spec.seed),
        "data": dataset.fingerprint,
    }
    if targets := _targets(dataset):
        found["targets"] = digest(targets)  # no model trains on them, but the run holds them
    if model.learns():
        backends = {stage: str(backend) for stage, backend in data.backends.items()}
        found["preprocessing"] = digest(backends, [meme.key for meme in data.prepared.values()])
        found["weights"] = digest(str(starting_weights(system, settings)))
    tokenizer = Path(tokenizer_source(system, settings))
    if model.reads.text and tokenizer.is_dir():
        files = sorted(file for file in tokenizer.iterdir() if file.suffix in (".json", ".txt", ".model"))
        found["tokenizer"] = digest([file_digest(file) for file in files])
    if model.uses_gradients() or model.reads.vectors:
        found["precision"] = pick_precision(settings.precision, settings.device)
    return found


def key_of(spec: RunSpec, sources: Mapping[str, str]) -> str:
    return digest(spec.settings_read, sources)


def describe_run(
    spec: RunSpec,
    sources: dict[str, str],
    data: TrainingData,
    network: Network,
    examples: Sequence[Example],
    history: History,
    start: float,
) -> Run:
    """The run of a network that has just been trained on these examples."""
    settings, weights = network.settings, starting_weights(spec.system, spec.settings)
    predictions, latents = _predictions(network, data, spec.seed)
    cut = truncation(example.tokens for example in examples)
    if lost := max(cut[kind]["wholly cut"] for kind in ("entities", "people")):
        notice(f"{spec.system}: {settings.max_tokens} tokens cut a whole kind of tag from {lost} training memes.")
    details = data.backends | {"weights": weights} if weights else data.backends
    record = Record(
        key=key_of(spec, sources),
        made_from=sources,
        data=describe_data(data.dataset, sources["data"], data.dataset.frequencies),
        started_from=str(weights or ""),
        backends={stage: str(backend) for stage, backend in data.backends.items()},
        backend_details={stage: asdict(backend) for stage, backend in details.items()},
        single_label=network.single_label,
        threshold=THRESHOLD,
        threshold_chosen=False,
        trained_on=len(data.train),
        token_limit=settings.max_tokens,
        truncation=cut,
        curves=history.curves,
        chosen_epoch=history.chosen or None,
        notes=_notes(network, data),
        software=dict(software()),
        device=f"{network.device}, bfloat16" if sources.get("precision") == "bfloat16" else network.device,
        threads=torch.get_num_threads(),
        seconds=round(time.perf_counter() - start, 1),
    )
    run = Run(spec, predictions, record, latents)
    return with_best_threshold(run) if settings.choose_threshold and not network.single_label else run


def _predictions(network: Network, data: TrainingData, seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """A row for each meme that is scored, and its latents."""
    dataset, scores, latents = data.dataset, [], []
    for memes in dataset.held_out.values():
        split_scores, split_latents = network.predict([data.prepared[meme.id] for meme in memes], seed)
        scores.append(split_scores)
        latents.append(split_latents)
    table = prediction_table(dataset, dataset.held_out, np.vstack(scores))
    return table, {name: np.concatenate([part[name] for part in latents]) for name in latents[0]}


def prediction_table(dataset: Dataset, splits: Mapping[str, Sequence[Meme]], scores: np.ndarray) -> pd.DataFrame:
    """A run's table, from the memes of each split and their scores, which are (memes, outputs)."""
    rows = []
    for split, memes in splits.items():
        for meme in memes:
            gold = str(int(dataset.classes[1] in meme.labels)) if dataset.binary else "|".join(meme.labels)
            rows.append({"id": meme.id, "split": split, "gold": gold})
    columns = ["score"] if dataset.binary else [f"class {x}" if x in rows[0] else x for x in dataset.classes]
    return pd.concat([pd.DataFrame(rows), pd.DataFrame(scores.round(8), columns=columns)], axis=1)


def latent_names(network: Network, data: TrainingData, examples: Sequence[Example]) -> list[str]:
    """The model's own names for its latent dimensions, or else the entities that fit them on the training memes."""
    if names := getattr(network.model, "latent_names", None):
        return list(names)
    step = 1 + len(data.train) // NAMING_MEMES
    tags = [{tag for patch in data.prepared[meme.id].entities for tag in patch} for meme in data.train[::step]]
    return name_dimensions(network.outputs(examples[::step])[1]["visual_latent"], tags)["name"].tolist()


def describe_data(dataset: Dataset, fingerprint: str, priors: Sequence[float]) -> DataRecord:
    return DataRecord(
        name=dataset.name,
        release=dataset.release,
        fingerprint=fingerprint,
        generated=dataset.generated,
        binary=dataset.binary,
        harmless=dataset.harmless,
        classes=dataset.classes,
        frequencies=priors,
        memes={split: len(memes) for split, memes in dataset.splits.items()},
        left_out=dataset.left_out,
        duplicates=dataset.duplicates,
        groups=groups_of(dataset),
        targets=_targets(dataset),
        parts=dataset.parts,
    )


def _targets(dataset: Dataset) -> dict[str, tuple[str, ...]]:
    return {meme.id: meme.targets for meme in dataset.memes if meme.targets}


def _notes(network: Network, data: TrainingData) -> list[str]:
    """What a reader of the scores should know. Each note is also given as a notice."""
    notes, model, memes = [], network.model_class, data.dataset.used
    prepared = [data.prepared[meme.id] for meme in memes]
    if unread := sum(meme.caption is None and is_unread(data.prepared[meme.id].lines) for meme in memes):
        notes.append(f"In {unread} of {len(memes)} memes, text was found that could not be read.")
    if cut := _cut_captions(network, prepared):
        notes.append(f"{cut} of {len(memes)} captions are cut, to fit in {network.settings.max_tokens} tokens.")
    if model.reads.text and (reason := _unknown_words(network, [meme.caption for meme in prepared])):
        notes.append(
            f"The encoder does not know the captions' words ({reason}). Set language, or choose another encoder."
        )
    if data.includes_validation:
        notes.append("It trained on the validation memes too, so they chose no epoch or threshold.")
    from_checkpoint = checkpoint_file(network.architecture, network.settings)
    if from_checkpoint and model.published and model.published.knows_regions and network.region_backend:
        are_not = "may not be" if network.region_backend.id == "npy" else "are not"
        notes.append(f"Its region features {are_not} from the detector that the checkpoint was pre-trained with.")
    for note in notes:
        notice(f"{network.architecture}: {note}")
    return notes


def _cut_captions(network: Network, memes: Sequence[Prepared]) -> int:
    layout, settings = network.model_class.reads.text, network.settings
    if layout is None:
        return 0
    counts = truncation(tokenize(layout(meme, settings), network.tokenizer, settings) for meme in memes)["caption"]
    return counts["partly cut"] + counts["wholly cut"]


def _unknown_words(network: Network, captions: list[str]) -> str:
    """The sign, if any, that the vocabulary is another language's: it has no token for a word, or spells it out."""
    words = " ".join(word for text in captions[:500] for word in text.split() if any(map(str.isalpha, word)))
    tokens = network.tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"]
    unknown = tokens.count(network.tokenizer.unk_token_id)
    if unknown > len(tokens) / 4:
        return f"{unknown / len(tokens):.0%} of the tokens are {network.tokenizer.unk_token}"
    if network.settings.language == "en" and sum(map(str.isalpha, words)) < 1.5 * len(tokens):
        return "it spells them out"
    return ""


@cache
def software() -> dict[str, str | None]:
    """The versions of what this process runs. They are looked up once, since imported code does not change."""
    packages = {name: version(name) for name in PACKAGES}
    # The kit's own metadata would be that of its installation, which a later `git pull` does not change.
    return {"python": platform.python_version(), "memeutils": __version__, **packages, "commit": _commit()}


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
