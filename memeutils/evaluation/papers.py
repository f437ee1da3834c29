"""The papers' own figures. None of them was measured by this kit."""

import pandas as pd

DISMULTIHATE = "Lee et al. 2021"
VLBERT_PLUS = "Aggarwal et al. 2021"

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
SCORES: dict[str, dict[str, dict[str, float]]] = {  # in percent, by data set and system
    "fhm": {  # DisMultiHate, Table 2
        "bert": {"accuracy": 58.3, "auroc": 64.7},
        "visualbert": {"accuracy": 62.1, "auroc": 70.6},
        "dismultihate-no-disentangle": {"accuracy": 73.6, "auroc": 81.4},
        **dict.fromkeys(["dismultihate", "dismultihate-released"], {"accuracy": 75.8, "auroc": 82.8}),
    },
    "multioff": {  # DisMultiHate, Table 3
        "bert": {"f1": 56.4, "precision": 56.1, "recall": 57.7},
        "dismultihate-no-disentangle": {"f1": 60.8, "precision": 61.4, "recall": 62.7},
        **dict.fromkeys(["dismultihate", "dismultihate-released"], {"f1": 64.6, "precision": 64.5, "recall": 65.1}),
    },
    "woah": {system: {"f1": f1, "auroc": auroc} for system, (f1, auroc) in _WOAH.items()},
}
_COUNTS = {  # DisMultiHate, Table 1: negatives and positives
    "fhm": {"train (ours: train and val)": (5450, 3050), "validation (ours: test)": (250, 250)},
    "multioff": {"train": (258, 187), "val": (91, 58), "test": (91, 58)},
}


def paper_counts(dataset: str) -> pd.DataFrame | None:
    """DisMultiHate's Table 1, for the data sets that it covers."""
    if dataset not in _COUNTS:
        return None
    return pd.DataFrame.from_dict(_COUNTS[dataset], orient="index", columns=["negative", "positive"])
