"""From a `RunSpec` and a data set to a run and a saved model, and from a saved model to scores. Start at `train.py`."""
