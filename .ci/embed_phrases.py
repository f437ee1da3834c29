"""Embed the default vocabulary, the faces' prompts and the demo set's words, which spares SigLIP's text tower."""

import numpy as np

from memeutils.core.files import digest
from memeutils.core.weights import SIGLIP, revision
from memeutils.data import load_dataset
from memeutils.preprocess import entities, people, siglip

phrases = [f"a photo of {phrase}." for phrase in entities.read_vocabulary(entities.VOCABULARY)]
for prompts in [*people.RACE_PROMPTS.values(), *people.GENDER_PROMPTS.values()]:
    phrases += prompts
demo = load_dataset("demo-targets")
phrases += sorted({meme.caption or "" for meme in demo.memes})
phrases += [f"a meme about {name}." for name in demo.classes[1:]]
keys = [digest(revision(SIGLIP), phrase) for phrase in phrases]
np.savez_compressed(siglip.SHIPPED, keys=keys, vectors=siglip.embed_phrases(tuple(phrases), "cpu"))
