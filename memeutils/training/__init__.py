"""From an experiment and a data set to a run."""

from memeutils.training.experiment import run_experiment
from memeutils.training.own import add_system
from memeutils.training.plans import plan
from memeutils.training.saved import describe_model, load_model

__all__ = ["add_system", "load_model", "plan", "run_experiment"]
