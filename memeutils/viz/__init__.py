"""Plots, meme galleries and the report. The notebooks import its modules by name."""
