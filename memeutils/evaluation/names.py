"""What a system, its encoder or a data set is called in a table, and a run in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from memeutils.core.backend import backends_in
from memeutils.core.options import listed
from memeutils.evaluation.run import Run
from memeutils.settings import Data

SMOKE = " (smoke run)"
TITLES = {
    "constant": "Constant",
    "tfidf": "TF-IDF",
    "bert": "Text-only classifier",
    "fusion": "Linear fusion",
    "stacked-lstm": "Stacked LSTM",
    "bilstm": "BiLSTM",
    "cnn-text": "CNN-Text",
    "visualbert": "VisualBERT",
    "visualbert-coco": "VisualBERT-COCO",
    "vilbert": "ViLBERT",
    "vilbert-cc": "ViLBERT-CC",
    "ernie-vil": "ERNIE-ViL",
    "uniter": "UNITER",
    "villa": "VILLA",
    "ensemble": "VL-BERT+ ensemble",
    "dismultihate": "DisMultiHate",
    "dismultihate-released": "DisMultiHate, as released",
    "dismultihate-balanced": "DisMultiHate, balanced",
    "dismultihate-named": "DisMultiHate, named dimensions",
    "dismultihate-no-disentangle": "DisMultiHate without disentangling",
    "dismultihate-no-entity": "DisMultiHate without entities",
    "dismultihate-no-demo": "DisMultiHate without demographics",
    "dismultihate-no-tags": "DisMultiHate without tags",
    "dismultihate-text-only": "DisMultiHate, text only",
    "dismultihate-picture-only": "DisMultiHate, picture only",
    "vlbert": "VL-BERT",
    "vlbert-w": "VL-BERT +W",
    "vlbert-w-e": "VL-BERT +W+E",
    "vlbert-w-rg": "VL-BERT +W+RG",
    "vlbert-w-rg-e": "VL-BERT +W+RG+E",
}
TRAINED_ON = {"u": "undersampled", "i": "new pictures", "t": "new texts", "it": "new pictures and texts"}
TITLES |= {
    f"{prefix}-{system}": f"{TITLES[system]}, {what}"
    for prefix, what in TRAINED_ON.items()
    for system in ("vlbert-w", "vlbert-w-rg")
}
DATA = {
    "multioff": "MultiOFF",
    "harmeme": "Harm-C",
    "harmeme-targets": "Harm-C's targets",
    "harmeme-targets-binary": "Harm-C, any target",
    "multi3hate": "Multi3Hate",
    "multi3hate-targets": "Multi3Hate's categories",
    "hatecheck": "HateCheck",
    "fhm": "Facebook's memes",
    "woah": "WOAH",
}


def readable(name: str, without: str = "") -> str:
    """From a short name, such as `bert@epochs=2`. A system that is not known here keeps its own.

    The setting `without` is not named.
    """
    system, _, overrides = name.removesuffix(SMOKE).partition("@")
    notes = [part for part in listed(overrides) if part.partition("=")[0] != without]
    if name.endswith(SMOKE):
        notes.append("smoke run")
    title = TITLES.get(system, system)
    return f"{title} ({', '.join(notes)})" if notes else title


def encoder_of(run: Run) -> str:
    """The pretrained network that a run started from, or nothing if it has none."""
    settings, backends = run.experiment.settings, backends_in(run.record)
    if "weights" not in backends or run.experiment.system == "tfidf":
        return ""
    if backends["weights"].id == "checkpoint":
        return backends["weights"].revision.partition("@")[0]
    if run.experiment.system == "fusion" and "embeddings" in backends:
        return PurePath(backends["embeddings"].revision.partition("@")[0]).name
    name = PurePath(settings.encoder).name
    return f"{name}, first {settings.layers} layers" if settings.layers else name


def encoders_note(runs: Iterable[Run]) -> str:
    """A line for a figure's title."""
    names = sorted({encoder_of(run) for run in runs} - {""})
    return f"encoder: {'; '.join(names) or 'none'}"


def full_titles(systems: Mapping[str, Sequence[Run]]) -> dict[str, str]:
    """For each short name, the readable one with the encoder, such as `DisMultiHate on roberta-base`."""
    found: dict[str, str] = {}
    for name, seeds in systems.items():
        encoder = encoder_of(seeds[0])
        title = f"{readable(name, without='encoder')} on {encoder}" if encoder else readable(name)
        if title in found.values():  # two encoders lie in folders of the same name
            title = f"{readable(name)} on {encoder}"
        found[name] = title
    return found


def data_title(run: Run) -> str:
    """What a run was tested on."""
    name, experiment = run.record["data"]["name"], run.experiment
    parts = [DATA.get(name, name)]
    if experiment.settings.folds:
        parts.append(f"{experiment.settings.folds} folds")
    if experiment.profile != "cpu":
        parts.append(f"{experiment.profile} profile")
    return ", ".join(parts)


def titled(run: Run) -> Run:
    """Named with every setting that was changed, except those that only say how the data is read and split."""
    settings = {part: part.partition("=")[0] for part in listed(run.experiment.slug)}
    changed = ",".join(part for part, name in settings.items() if name == "limit" or not hasattr(Data, name))
    return replace(run, title=f"{run.experiment.system}@{changed}" if changed else run.experiment.system)
