"""Published checkpoints: for each model, its files' tensors under our names. None runs pickled code."""
