"""What a saved model's scores depend on: for one meme by occlusion, and for a test split by shuffling."""

from memeutils.explain.shuffling import shuffled
