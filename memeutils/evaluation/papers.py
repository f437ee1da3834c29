"""The papers' own figures. None of them was measured by this kit."""

from memeutils.evaluation.run import Run

_WOAH = {  # VL-BERT+, Table 2: micro F1 and micro AUROC
    "visualbert": (62, 85),  # on the 500 memes of dev_seen; every other row is on 640
    "vlbert-w": (64, 91),
    "vlbert-w-rg": (70, 92),
    "vlbert-w-e": (68, 91),
    "vlbert-w-rg-e": (70, 92),
    "u-vlbert-w": (60, 87),
    "u-vlbert-w-rg": (62, 90),
    "i-vlbert-w": (67, 91),
    "i-vlbert-w-rg": (68, 92),
    "t-vlbert-w": (70, 91),
    "t-vlbert-w-rg": (70, 90),
    "it-vlbert-w": (70, 88),
    "it-vlbert-w-rg": (68, 90),
    "ensemble": (71, 92),
}
_FHM = {  # DisMultiHate, Tables 2 and 4: accuracy and AUROC
    "bert": (58.3, 64.7),
    "vilbert": (62.2, 71.1),
    "visualbert": (62.1, 70.6),
    "vilbert-cc": (61.4, 70.1),
    "visualbert-coco": (65.1, 74.0),
    "ernie-vil": (69.0, 78.7),
    "uniter": (68.6, 78.0),
    "villa": (71.2, 78.5),
    "vlbert": (71.4, 78.8),
    "dismultihate-no-disentangle": (73.6, 81.4),
    "dismultihate": (75.8, 82.8),
    "dismultihate-released": (75.8, 82.8),
}
_FHM_ABLATIONS = {"dismultihate-no-entity": 68.2, "dismultihate-no-demo": 80.8, "dismultihate-no-tags": 70.3}
_MULTIOFF = {  # DisMultiHate, Tables 3 and 5: weighted F1, precision and recall
    "bert": (56.4, 56.1, 57.7),
    "stacked-lstm": (46.3, 37.3, 61.1),
    "bilstm": (48.0, 48.6, 58.4),
    "cnn-text": (46.3, 37.3, 61.1),
    "ernie-vil": (53.1, 54.3, 63.7),
    "uniter": (58.1, 57.8, 58.4),
    "villa": (57.3, 57.1, 57.6),
    "vlbert": (58.9, 59.5, 58.5),
    "dismultihate-no-disentangle": (60.8, 61.4, 62.7),
    "dismultihate-no-entity": (62.0, 64.0, 63.8),
    "dismultihate-no-demo": (60.5, 61.0, 61.1),
    "dismultihate-no-tags": (62.0, 62.4, 63.1),
    "dismultihate": (64.6, 64.5, 65.1),
    "dismultihate-released": (64.6, 64.5, 65.1),
}
SCORES: dict[str, dict[str, dict[str, float]]] = {  # in percent, by data set and system
    "fhm": {system: {"accuracy": accuracy, "auroc": auroc} for system, (accuracy, auroc) in _FHM.items()}
    | {system: {"auroc": auroc} for system, auroc in _FHM_ABLATIONS.items()},
    "multioff": {
        system: dict(zip(("f1", "precision", "recall"), row, strict=True)) for system, row in _MULTIOFF.items()
    },
    "woah": {system: {"f1": f1, "auroc": auroc} for system, (f1, auroc) in _WOAH.items()},
}


def figures_for(run: Run) -> dict[str, float]:
    """Return the paper's figures for a run's system and data. They are for training and testing on one fixed split."""
    if run.experiment.settings.folds or "trained_on_data" in run.record:
        return {}
    return SCORES.get(run.record["data"]["name"], {}).get(run.experiment.system, {})
