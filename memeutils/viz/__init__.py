"""Plots, meme galleries and the report. These names are the ones that the notebooks draw with."""

from memeutils.viz import report, sections
from memeutils.viz.charts import (
    confusion_matrices,
    forest,
    label_counts,
    learning_curves,
    roc_curves,
    scores_beside_floor,
    sweeps,
)
from memeutils.viz.controls import View, explore
from memeutils.viz.diagrams import dismultihate as dismultihate_diagram
from memeutils.viz.diagrams import vlbert as vlbert_diagram
from memeutils.viz.explain import attention_map, calibration, mistakes, retrieved, units_by_target
from memeutils.viz.gallery import HIDDEN, memes, overlay, pictures, text_removal
from memeutils.viz.lessons import token_links, unit_shares
