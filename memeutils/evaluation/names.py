"""What metrics, systems, encoders, data sets and runs are called in tables and figures."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from memeutils.core.backend import backends_in
from memeutils.core.options import listed
from memeutils.evaluation.run import Run
from memeutils.settings import Data, names_in

BINARY = {"f1": "weighted F1", "precision": "precision", "recall": "recall", "auroc": "AUROC", "accuracy": "accuracy"}
MULTILABEL = {"f1": "micro F1", "auroc": "micro AUROC", "macro_auroc": "macro AUROC"}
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
    "hate_clipper.HateClipper": "Hate-CLIPper example",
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
TRAINED_ON = {"u": "undersampled", "i": "extra pictures", "t": "extra texts", "it": "extra pictures and texts"}
TITLES |= {
    f"{prefix}-{system}": f"{TITLES[system]}, {what}"
    for prefix, what in TRAINED_ON.items()
    for system in ("vlbert-w", "vlbert-w-rg")
}
DATA = {
    "multioff": "MultiOFF",
    "harmeme": "Harm-C",
    "harmeme-targets": "Harm-C's targets",
    "harmeme-official-targets": "Harm-C's own target task",
    "harmeme-targets-binary": "Harm-C, any target",
    "multi3hate": "Multi3Hate",
    "multi3hate-targets": "Multi3Hate's categories",
    "hatecheck": "HateCheck",
    "fhm": "Facebook's memes",
    "woah": "WOAH",
}


def titles_for(run: Run) -> dict[str, str]:
    """Return the title of each metric that a run's task has."""
    return BINARY if run.binary else MULTILABEL


def changed_settings(run: Run) -> list[str]:
    """List the settings that the user changed, such as `epochs=2`, without those that say how the data is read."""
    about_the_data = names_in(Data) - {"limit"}
    return [change for change in listed(run.experiment.slug) if change.partition("=")[0] not in about_the_data]


def short_name(run: Run, without: Collection[str] = ()) -> str:
    """Name a run by its system and its changed settings, such as `bert@epochs=2`."""
    changes = ",".join(change for change in changed_settings(run) if change.partition("=")[0] not in without)
    return f"{run.experiment.system}@{changes}" if changes else run.experiment.system


def titled(run: Run) -> Run:
    """Return the run with its short name as its title."""
    return replace(run, title=short_name(run))


def readable(name: str, without: str = "", title: str = "") -> str:
    """Turn a short name into words, and leave out the setting `without`. A user's own system keeps its name."""
    system, _, changes = name.partition("@")
    notes = [change for change in listed(changes) if change.partition("=")[0] != without]
    title = title or TITLES.get(system, system)
    return f"{title} ({', '.join(notes)})" if notes else title


def marked(title: str, run: Run) -> str:
    """Add what no title may hide: that the scores come from outside, or from other training data."""
    if "outside" in run.record:
        return f"{title} (from outside)"
    if "trained_on_data" in run.record and "trained_on=" not in title:
        title += f" (trained on {run.record['trained_on_data']})"
    return title


def full_titles(systems: Mapping[str, Sequence[Run]]) -> dict[str, str]:
    """Give each short name a readable title that names the encoder, such as `DisMultiHate on roberta-base`."""
    titles: dict[str, str] = {}
    for name, seeds in systems.items():
        encoder = encoder_of(seeds[0])
        picture_encoder = PurePath(seeds[0].experiment.settings.picture_encoder).name
        setting = "picture_encoder" if encoder == picture_encoder else "encoder"  # The title need not name it twice.
        title = f"{readable(name, without=setting)} on {encoder}" if encoder else readable(name)
        if title in titles.values():  # Two encoders lie in folders of the same name.
            title = f"{readable(name)} on {encoder}"
        titles[name] = title
    return titles


def encoder_of(run: Run) -> str:
    """Name the pretrained network that a run started from. The name is empty if it has none."""
    backends = backends_in(run.record)
    if "weights" not in backends or run.experiment.system == "tfidf":
        return ""
    if backends["weights"].id == "checkpoint":
        return backends["weights"].revision.partition("@")[0]
    if run.experiment.system == "fusion" or "encoder" in run.experiment.ignored:  # it reads no tokens
        embeddings = backends.get("embeddings")
        return PurePath(embeddings.revision.partition("@")[0]).name if embeddings else ""
    settings = run.experiment.settings
    name = PurePath(settings.encoder).name
    return f"{name}, first {settings.layers} layers" if settings.layers else name


def encoders_note(runs: Iterable[Run]) -> str:
    """Name the runs' encoders in a line for a figure's title."""
    names = sorted({encoder_of(run) for run in runs} - {""})
    return f"encoder: {'; '.join(names) or 'none'}"


def data_title(run: Run) -> str:
    """Say what a run was tested on, such as `MultiOFF, 5 folds`."""
    name = run.record["data"]["name"]
    parts = [DATA.get(name, name)]
    if run.experiment.settings.folds:
        parts.append(f"{run.experiment.settings.folds} folds")
    if run.experiment.profile != "cpu":
        parts.append(f"{run.experiment.profile} profile")
    return ", ".join(parts)


def heading(run: Run, split: str) -> str:
    """Say which memes a table or figure is about, such as `MultiOFF: 149 test memes`."""
    title = f"{data_title(run)}: {len(set(run.ids(split)))} {'validation' if split == 'val' else split} memes"
    if run.experiment.settings.spare_test and split == "test":
        title += " from train and validation"
    if run.record["data"]["generated"]:
        title += " (generated: no result)"
    return title
