"""The plots, meme galleries and controls that several notebooks share, and the report."""

from memeutils.viz import report, sections
from memeutils.viz.charts import (
    confusion_matrices,
    forest,
    learning_curves,
    named_scores,
    roc_curves,
    units_by_target,
)
from memeutils.viz.gallery import HIDDEN, draw, memes, outline, pictures
from memeutils.viz.widgets import View, explore
