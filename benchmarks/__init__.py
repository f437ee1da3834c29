"""Measurements: how well each stage works (`memeutils measure`), and how fast (`memeutils benchmark`)."""
