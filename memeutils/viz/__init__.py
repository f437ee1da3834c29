"""The plots, meme galleries and controls that several notebooks share, and the report."""

from memeutils.viz import report, sections
from memeutils.viz.charts import (
    confusion_matrices,
    forest,
    learning_curves,
    roc_curves,
    scores_beside_baseline,
    units_by_target,
)
from memeutils.viz.gallery import HIDDEN, draw, memes, outline, pictures
from memeutils.viz.widgets import View, explore
