"""Embed the default vocabulary and the faces' prompts, which spares every new machine SigLIP's text tower."""

import numpy as np

from memeutils.core.files import digest
from memeutils.core.weights import SIGLIP, revision
from memeutils.preprocess import demographics, entities, siglip

phrases = [f"a photo of {phrase}." for phrase in entities.read_vocabulary(entities.VOCABULARY)]
phrases += sum([*demographics.RACE_PROMPTS.values(), *demographics.GENDER_PROMPTS.values()], [])
keys = [digest(revision(SIGLIP), phrase) for phrase in phrases]
np.savez_compressed(siglip.SHIPPED, keys=keys, vectors=siglip.embed_phrases(tuple(phrases), "cpu"))
