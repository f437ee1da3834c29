"""The list of stand-ins imports this from here. It is defined in `picture_encoder.py`."""

from memeutils.preprocess.picture_encoder import VGG16_FILE as FILE

__all__ = ["FILE"]
