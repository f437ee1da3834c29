"""Several systems on one data set: run one after another."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from memeutils.data import Dataset
from memeutils.evaluation import Experiment, Run
from memeutils.evaluation.ensemble import MEMBERS, ensemble
from memeutils.training.experiment import run_experiment, store
from memeutils.training.systems import SYSTEMS, plan


def plan_all(
    systems: Sequence[str], dataset: str, profile: str, seed: int | None, overrides: Mapping[str, Any]
) -> list[Experiment]:
    """Ensembles come last. One chooses among the rows named beside it, or among all twelve if those are too few."""
    experiments = {system: plan(system, dataset, profile, seed, overrides) for system in systems}
    for system in systems:
        members = SYSTEMS[system].members
        if members and len(experiments.keys() & members) < MEMBERS:
            experiments |= {member: plan(member, dataset, profile, seed, overrides) for member in members}
    return sorted(experiments.values(), key=lambda experiment: bool(SYSTEMS[experiment.system].members))


def run_all(experiments: Sequence[Experiment], dataset: Dataset, out: Path) -> list[Run]:
    runs: list[Run] = []
    for experiment in experiments:
        if members := SYSTEMS[experiment.system].members:
            runs.append(ensemble([run for run in runs if run.experiment.system in members], experiment))
            store(runs[-1], out)
        else:
            runs.append(run_experiment(experiment, dataset, out))
    return runs
