"""Plumbing: errors and notices, files, the cache, weights, devices, images and boxes."""

from memeutils.core.files import shipped
from memeutils.core.weights import pretrained
