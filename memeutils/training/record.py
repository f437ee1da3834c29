"""What a run stores: its table of predictions, what it was made from, and how its training went."""

import platform
import subprocess
import time
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.groups import Loop
from memeutils.core.messages import notice
from memeutils.data import Dataset
from memeutils.data.splits import together
from memeutils.evaluation import Experiment
from memeutils.evaluation.units import name_units
from memeutils.models import tokenize, truncation
from memeutils.models.dismultihate_named import NamedDisMultiHate
from memeutils.preprocess import Prepared
from memeutils.preprocess.layout import is_unread
from memeutils.training.batches import Example
from memeutils.training.building import checkpoint_file, starting_weights
from memeutils.training.inputs import Inputs
from memeutils.training.network import Network
from memeutils.training.plans import learns
from memeutils.training.resume import History
from memeutils.training.store import Recipe

PACKAGES = ("memeutils", "torch", "torchvision", "transformers", "numpy", "pandas", "pillow", "scikit-learn")
NAMING_MEMES = 600  # at most this many training memes give the latent units their names


def describe_run(
    experiment: Experiment,
    recipe: Recipe,
    inputs: Inputs,
    network: Network,
    examples: Sequence[Example],
    history: History,
    start: float,
) -> dict[str, Any]:
    system, settings = experiment.system, experiment.settings
    weights, cut = starting_weights(system, settings), truncation(example.tokens for example in examples)
    if lost := max(cut[kind]["wholly cut"] for kind in ("entities", "people")):
        notice(f"{system}: {network.settings.max_tokens} tokens cut a whole kind of tag from {lost} training memes.")
    details = inputs.backends | ({"weights": weights} if weights else {})
    return {
        "key": recipe.key,
        "made_from": recipe.made_from,
        "data": _describe_data(inputs.dataset, recipe.made_from["data"]),
        "started_from": str(weights or ""),
        "backends": {stage: str(backend) for stage, backend in inputs.backends.items()},
        "backend_details": {stage: asdict(backend) for stage, backend in details.items()},
        "single_label": network.softmax or not learns(network.kind),
        "smoke": experiment.profile == "quick" and bool(settings.epoch_steps) and issubclass(network.kind.Config, Loop),
        "trained_on": len(inputs.train),
        "token_limit": network.settings.max_tokens,  # it is below the setting if the encoder has few positions
        "truncation": cut,
        "curves": history.curves,
        "chosen_epoch": history.chosen or None,
        "notes": _notes(network, inputs),
        "software": software(),
        "device": network.device + ", bfloat16" * (recipe.made_from.get("precision") == "bfloat16"),
        "seconds": round(time.perf_counter() - start, 1),
    }


def stored_predictions(network: Network, inputs: Inputs, seed: int) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """A row for each meme that is scored, and its latents."""
    dataset, rows, scores, latents = inputs.dataset, [], [], []
    for split, memes in dataset.held_out.items():
        for meme in memes:
            gold = str(int(dataset.classes[1] in meme.labels)) if dataset.binary else "|".join(meme.labels)
            rows.append((meme.id, split, gold))
        found = network.predict([inputs.prepared[meme.id] for meme in memes], seed)
        scores.append(found[0])
        latents.append(found[1])
    table = pd.DataFrame(np.vstack(scores).round(8), columns=_score_columns(dataset))
    arrays = {name: np.concatenate([part[name] for part in latents]) for name in latents[0]}
    return pd.concat([pd.DataFrame(rows, columns=["id", "split", "gold"]), table], axis=1), arrays


def _score_columns(dataset: Dataset) -> list[str]:
    """Of the predictions, after their first three."""
    return ["score"] if dataset.binary else ["class " * (x in ("id", "split", "gold")) + x for x in dataset.classes]


def unit_names(network: Network, inputs: Inputs, examples: Sequence[Example]) -> list[str]:
    """The model's own names for its latent units, or else the entities that fit them on the training memes."""
    if isinstance(network.model, NamedDisMultiHate):
        return network.model.unit_names()
    every = slice(None, None, 1 + len(inputs.train) // NAMING_MEMES)
    tags = [{tag for patch in inputs.prepared[meme.id].entities for tag in patch} for meme in inputs.train[every]]
    return name_units(network.outputs(examples[every])[1]["visual_latent"], tags)["name"].tolist()


def _describe_data(dataset: Dataset, fingerprint: str) -> dict[str, Any]:
    """For a fold, the fingerprint is the whole data set's."""
    return {
        "name": dataset.name,
        "release": dataset.release,
        "fingerprint": fingerprint,
        "generated": dataset.generated,
        "binary": dataset.binary,
        "classes": dataset.classes,
        "frequencies": dataset.frequencies,
        "memes": {split: len(memes) for split, memes in dataset.splits.items()},
        "left_out": dataset.left_out,
        "duplicates": dataset.duplicates,
        "groups": together(dataset),
        "harmless": dataset.harmless,
        "targets": {meme.id: meme.targets for meme in dataset.memes if meme.targets},
    }


def _notes(network: Network, inputs: Inputs) -> list[str]:
    notes, memes = [], [(meme, inputs.prepared[meme.id]) for meme in inputs.dataset.used]
    if unread := sum(meme.caption is None and is_unread(found.lines) for meme, found in memes):
        notes.append(f"In {unread} of {len(memes)} memes, text was found that could not be read.")
    if network.kind.reads.text and (unknown := _unknown_words(network, [found.caption for _, found in memes])):
        notes.append(unknown)
    if cut := _cut_captions(network, [found for _, found in memes]):
        notes.append(f"{cut} of {len(memes)} captions are cut, to fit in {network.settings.max_tokens} tokens.")
    if set(inputs.train).intersection(inputs.dataset.splits["val"]):
        notes.append(
            "It trained on the validation memes too, so they chose no epoch or threshold, and are not held out."
        )
    reads_regions = network.kind.published and network.kind.published.knows_regions and not network.shape.end_to_end
    if checkpoint_file(network.architecture, network.settings) and reads_regions and "regions" in inputs.backends:
        are_not = "may not be" if inputs.backends["regions"].id == "npy" else "are not"
        notes.append(f"Its region features {are_not} from the detector that the checkpoint was pre-trained with.")
    for note in notes:
        notice(f"{network.architecture}: {note}")
    return notes


def _cut_captions(network: Network, memes: Sequence[Prepared]) -> int:
    layout, settings = network.kind.reads.text, network.settings
    if layout is None:
        return 0
    counts = truncation(tokenize(layout(meme, settings), network.tokenizer, settings) for meme in memes)["caption"]
    return counts["partly cut"] + counts["wholly cut"]


def _unknown_words(network: Network, captions: list[str]) -> str:
    """A vocabulary for another language has no token for a word, or spells it out letter by letter."""
    words = " ".join(word for text in captions[:500] for word in text.split() if any(map(str.isalpha, word)))
    tokens = network.tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"]
    unknown = tokens.count(network.tokenizer.unk_token_id)
    spelt_out = network.settings.language == "en" and sum(map(str.isalpha, words)) < 1.5 * len(tokens)
    if not (unknown > len(tokens) / 4 or spelt_out):
        return ""
    how = f"{unknown / len(tokens):.0%} of the tokens are {network.tokenizer.unk_token}"
    how = how if unknown > len(tokens) / 4 else "it spells them out"
    return f"The encoder does not know the captions' words ({how}). Set language, or choose another encoder."


def software() -> dict[str, str | None]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}, "commit": _commit()}


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
