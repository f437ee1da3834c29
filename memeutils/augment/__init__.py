"""VL-BERT+'s augmentation and undersampling (its section 3.4). It only ever touches the training split."""

from memeutils.augment.combine import Augmenter
from memeutils.augment.image import add_effects
from memeutils.augment.sampling import undersample

__all__ = ["Augmenter", "undersample"]
