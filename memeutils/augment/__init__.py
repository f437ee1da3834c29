"""VL-BERT+'s augmentation and undersampling (its section 3.4). It only ever touches the training split."""

from memeutils.augment.augmenter import Augmenter
from memeutils.augment.images import add_effects
from memeutils.augment.sampling import undersample
from memeutils.augment.texts import TextAugmenter, is_protected

__all__ = ["Augmenter", "TextAugmenter", "add_effects", "is_protected", "undersample"]
