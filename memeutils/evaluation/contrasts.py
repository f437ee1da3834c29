"""What differs between the two sides of a comparison, from their records. A fair one differs in one thing."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from memeutils.core.groups import Preprocessing, TaggedText
from memeutils.core.migrations import stored_backends
from memeutils.evaluation.experiment import Experiment
from memeutils.evaluation.runs import take_experiment
from memeutils.evaluation.types import Run


def contrast(first: Sequence[Run], second: Sequence[Run]) -> str:
    """Each fact that both sides have and do not share, such as `max_tokens 64 vs 128`."""
    ours, theirs = _facts(first), _facts(second)
    differing = [name for name in ours if name in theirs and ours[name] != theirs[name]]
    return "; ".join(f"{name} {' or '.join(ours[name])} vs {' or '.join(theirs[name])}" for name in differing)


def _facts(seeds: Sequence[Run]) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for run in seeds:
        for name, value in [*_settings(run), *_made_with(run).items()]:
            found.setdefault(name, set()).add(str(value))
    return {name: sorted(values) for name, values in found.items()}


def _settings(run: Run) -> Iterator[tuple[str, Any]]:
    """Those that it reads. An ensemble's are its members'."""
    from memeutils.settings import portable

    members = [take_experiment(dict(stored)) for stored in run.record.get("member_experiments", [])]
    for experiment in members if "members" in run.record else [as_trained(run.experiment, run.record)]:
        unread = {*experiment.ignored, "choose_threshold"}  # `_made_with` has how that took effect
        yield from (item for item in portable(experiment.settings).items() if item[0] not in unread)


def _made_with(run: Run) -> dict[str, Any]:
    record = run.record
    facts = {f"back end for {stage}": backend.revision for stage, backend in stored_backends(record).items()}
    facts |= {"precision": precision_of(record)} if precision_of(record) else {}
    if not record["single_label"] or "votes" in run.arrays:
        chosen = "a chosen threshold" if record.get("threshold_chosen") else "0.5"
        facts["deciding by"] = "a vote" if "votes" in run.arrays else chosen
    return facts | {"version": record.get("software", {}).get("memeutils")}


def precision_of(record: dict[str, Any]) -> str:
    """Empty for a model that neither trains a network nor runs one."""
    matters = record.get("curves") or "members" in record or "precision" in record.get("made_from", {})
    return ("bfloat16" if "bfloat16" in record["device"] else "float32") if matters else ""


def as_trained(experiment: Experiment, record: dict[str, Any]) -> Experiment:
    """Version 0.1.0 did not store which settings a model read, and some models have come to read more since."""
    from memeutils.models.systems import SYSTEMS

    settings, row = experiment.settings, SYSTEMS.get(experiment.system)
    if "made_from" in record or experiment.ignored or row is None:
        return experiment
    then: dict[str, Any] = {"trained_layers": 0} if row.model.reads.jointly else {}
    if hasattr(row.model.Config, "latent_rate"):
        then = {"region_rate": settings.new_layer_rate, "latent_rate": settings.new_layer_rate}
    of_models = {item.name for other in SYSTEMS.values() for item in fields(other.model.Config)}
    unread = {
        name for name in of_models if not any(hasattr(x, name) for x in (row.model.Config, Preprocessing, TaggedText))
    }
    return replace(experiment, settings=replace(settings, **then), ignored=unread)
