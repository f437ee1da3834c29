"""Reading published checkpoints into our models. None of this runs pickled code."""
