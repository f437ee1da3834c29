"""Measuring how well each preprocessing stage works: `memeutils measure`."""
