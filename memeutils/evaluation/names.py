"""What a system or a data set is called in a paper, and a run in a notebook."""

import re
from dataclasses import replace

from memeutils.core.groups import Data
from memeutils.core.options import listed
from memeutils.evaluation.types import Run

TITLES = {
    "constant": "Constant",
    "tfidf": "TF-IDF",
    "bert": "BERT (text only)",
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
    "dismultihate-named": "DisMultiHate, named units",
    "dismultihate-no-disentangle": "DisMultiHate without disentangling",
    "dismultihate-no-entity": "DisMultiHate without entities",
    "dismultihate-no-demo": "DisMultiHate without demographics",
    "dismultihate-no-tags": "DisMultiHate without tags",
    "dismultihate-text-only": "DisMultiHate, text only",
    "dismultihate-picture-only": "DisMultiHate, picture only",
}
DATA = {"multioff": "MultiOFF", "harmeme": "Harm-C", "harmeme-targets": "Harm-C's targets", "multi3hate": "Multi3Hate"}
DATA |= {"multi3hate-targets": "Multi3Hate's categories", "harmeme-targets-binary": "Harm-C, any target"}
TRAINED_ON = {"u": "undersampled", "i": "new pictures", "t": "new texts", "it": "new pictures and texts"}


def readable(name: str) -> str:
    """From a short name, such as `bert@epochs=2`. A system that is not known here keeps its own."""
    system, smoke = name.removesuffix(" (smoke run)"), name.endswith(" (smoke run)")
    system, _, overrides = system.partition("@")
    notes = [overrides.replace(",", ", ").replace("plain", "defaults")] + ["smoke run"] * smoke
    if row := re.fullmatch(r"(?:(u|i|t|it)-)?vlbert((?:-w|-rg|-e)*)", system):
        system = f"VL-BERT {row[2].upper().replace('-', '+')}".strip()
        notes.insert(0, TRAINED_ON.get(row[1], ""))
    return TITLES.get(system, system) + f" ({', '.join(filter(None, notes))})" * any(notes)


def data_title(run: Run) -> str:
    """What a run was tested on."""
    name, experiment = run.record["data"]["name"], run.experiment
    notes = [f"{experiment.settings.folds} folds"] * bool(experiment.settings.folds)
    notes += [f"{experiment.profile} profile"] * (experiment.profile != "cpu")
    return ", ".join([DATA.get(name, name), *notes]) + if_old(run)


def if_old(run: Run) -> str:
    """A mark for a run of version 0.1.0, whose models were other ones."""
    return " (0.1.0)" * ("made_from" not in run.record)


def titled(run: Run) -> Run:
    """Named with every setting that was changed, except those that only say how the data is read and split."""
    settings = {part: part.partition("=")[0] for part in listed(run.experiment.slug)}
    changed = ",".join(part for part, name in settings.items() if name == "limit" or not hasattr(Data, name))
    return replace(run, title=run.experiment.system + f"@{changed}" * bool(changed))
