"""Stored runs, and everything that is computed from them."""

from memeutils.evaluation.runs import Experiment, Run, load_run, load_runs

__all__ = ["Experiment", "Run", "load_run", "load_runs"]
