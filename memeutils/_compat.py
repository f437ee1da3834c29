"""Every released name that has moved or gone. Nothing in the kit uses them, and nothing else belongs here.

An old module path imports as a view of the new module, with any renamed functions added.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "memeutils.assets": "memeutils.core.assets",
    "memeutils.cli": "memeutils.app.cli",
    "memeutils.evaluation.compare": "memeutils.evaluation.comparisons",
    "memeutils.images": "memeutils.core.images",
    "memeutils.training.systems": "memeutils.models.systems",
    "memeutils.training.tokens": "memeutils.models.tokens",
    "memeutils.viz.plots": "memeutils.viz.charts",
    "memeutils.weights": "memeutils.core.weights",
}


def _new(old: str) -> Any:
    return import_module(MOVED[f"memeutils.{old}"])


def _differences(pairs: Mapping[str, Any], metric: str, split: str = "test") -> Any:
    return _new("evaluation.compare").differences(pairs, metric, split).rename(columns={"difference": "lead"})


def _leads(systems: Mapping[str, Sequence[Any]], reference: str, metric: str) -> Any:
    table = _new("evaluation.compare").differences_from(systems, reference, metric)
    return table.rename(columns={"difference": "lead"})


def _plot_leads(table: Any, title: str) -> Any:
    return _new("viz.plots").forest(table.rename(columns={"lead": "difference"}), title)


def _truncation(all_tokens: Any) -> Any:
    return import_module("memeutils.models").truncation(all_tokens)


RENAMED: dict[str, dict[str, Any]] = {
    "memeutils.evaluation.compare": {"differences": _differences, "leads": _leads},
    "memeutils.training.tokens": {"truncation": _truncation},
    "memeutils.viz.plots": {"leads": _plot_leads},
}


def _skip_the_rest(reason: str) -> None:
    """Say why a notebook of 0.1.0 does not apply. Its later cells do nothing until it is started again."""
    print(f"Skipped: {reason}")
    shell = sys.modules["IPython"].get_ipython()

    def skip(lines: list[str]) -> list[str]:
        if any(line.startswith("session = start(") for line in lines):
            shell.input_transformers_cleanup = [step for step in shell.input_transformers_cleanup if step is not skip]
        return lines if any(line.startswith(("dataset = ", "session = start(")) for line in lines) else []

    shell.input_transformers_cleanup.append(skip)


def once_in(module: str, name: str) -> Any:
    """A name that has left `memeutils.session`."""
    if name not in ("start", "skip_the_rest"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return import_module("memeutils").start if name == "start" else _skip_the_rest


class _OldPaths:
    """A finder and loader, as `importlib` defines them. It is asked last, so it never hides a real file."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = vars(import_module(MOVED[module.__name__]))
        vars(module).update({name: value for name, value in new.items() if not name.startswith("__")})
        vars(module).update(RENAMED.get(module.__name__, {}))


def install() -> None:
    sys.meta_path.append(_OldPaths())
