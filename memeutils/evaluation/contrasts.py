"""What a run was made from, and what differs between the two sides of a comparison."""

from collections.abc import Sequence
from typing import Any

from memeutils.core.backend import backends_in
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import Record, RunSpec

INPUTS = {  # the setting that switches each on, in a model that reads that setting
    "use_caption": "caption",
    "use_entities": "entity tags",
    "use_demographics": "race and gender tags",
    "use_emotion": "emotion tags",
    "use_regions": "regions",
}


def origin(run: Run) -> dict[str, Any]:
    """What runs must share to count as seeds of one system: code, data, preprocessing, weights and settings."""
    record = run.record
    found = record.get("made_from", {}) | run.experiment.settings_read | {"data": record["data"]["fingerprint"]}
    if "members" not in record:  # an ensemble's members, and so its back ends, are chosen anew under each seed
        found |= _backends(run)
    if run.experiment.settings.augment != "none":  # this hash covers the new memes, which the seed chooses
        found.pop("preprocessing", None)
    return {name: value for name, value in found.items() if name not in ("seed", "fold", "members", "precision")}


def contrast(first: Sequence[Run], second: Sequence[Run]) -> str:
    """Each fact that the sides do not share, such as `max_tokens 64 vs 128`, and then those that only one has."""
    ours, theirs = _facts(first), _facts(second)
    expected = []  # hashes that differ as a matter of course
    if first[0].experiment.system != second[0].experiment.system:
        expected += ["model's code", "weights", "tokenizer"]
    if first[0].record["backends"] != second[0].record["backends"]:
        expected.append("preprocessing")
    for name in expected:
        ours.pop(name, None)
        theirs.pop(name, None)
    parts = [f"{name} {ours[name]} vs {theirs[name]}" for name in ours if theirs.get(name, ours[name]) != ours[name]]
    for side, own, other in (("first", ours, theirs), ("second", theirs, ours)):
        only = [f"{name}={value}" for name, value in own.items() if name not in other]
        if only:
            parts.append(f"only the {side} has: {', '.join(only)}")
    return "; ".join(parts)


def _facts(seeds: Sequence[Run]) -> dict[str, str]:
    """An ensemble's settings are its members'."""
    found: dict[str, set[str]] = {}
    for run in seeds:
        members = [RunSpec.from_json(stored) for stored in run.record.get("member_experiments", [])]
        for experiment in members or [run.experiment]:
            settings = experiment.settings_read
            inputs = [name for setting, name in INPUTS.items() if settings.pop(setting, False)]
            if {"embeddings", "picture vector"} & set(run.record["backends"]):
                inputs.append("frozen embeddings")
            settings.pop("choose_threshold", None)  # `_made_with` has how that took effect
            for name, value in ({"inputs": f"({', '.join(inputs) or 'none'})"} | settings | _made_with(run)).items():
                found.setdefault(name, set()).add(str(value))
    return {name: " or ".join(sorted(values)) for name, values in found.items()}


def _backends(run: Run) -> dict[str, str]:
    return {
        "starting weights" if stage == "weights" else f"back end for {stage}": backend.revision
        for stage, backend in backends_in(run.record).items()
    }


def _made_with(run: Run) -> dict[str, Any]:
    record, facts = run.record, _backends(run)
    for name, value in origin(run).items():
        if name in record.get("made_from", {}):
            facts[name] = str(value)[:8]
    if precision_of(record):
        facts["precision"] = precision_of(record)
    if "votes" in run.arrays:
        facts["deciding by"] = "a vote"
    elif not record["single_label"]:
        facts["deciding by"] = "a chosen threshold" if record.get("threshold_chosen") else "0.5"
    return facts | {"version": record.get("software", {}).get("memeutils")}


def precision_of(record: Record) -> str:
    """Empty for a model that neither trains a network nor runs one."""
    matters = record.get("curves") or "members" in record or "precision" in record.get("made_from", {})
    return ("bfloat16" if "bfloat16" in record["device"] else "float32") if matters else ""
