"""VL-BERT+'s augmentation and undersampling (its section 3.4). It only ever touches the training split."""

from memeutils.augment.combine import Augmenter
from memeutils.augment.sampling import undersample
from memeutils.augment.similar import add_effects

__all__ = ["Augmenter", "add_effects", "undersample"]
