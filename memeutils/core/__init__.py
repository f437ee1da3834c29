"""Plumbing: errors and notices, files, the cache, weights, devices, images and boxes."""

from memeutils.core.assets import find_asset
from memeutils.core.files import shipped
from memeutils.core.options import listed
from memeutils.core.weights import pretrained
