"""Declaring which values a setting may have, and checking a value that a user gave for it."""

import math
import re
from collections.abc import Mapping
from dataclasses import Field, field
from typing import Any

from memeutils.core.messages import UserError, unknown

YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def choice(*values: str) -> Any:
    """A setting with a few possible values, of which the first is the default."""
    return field(default=values[0], metadata={"choices": values})


def number(default: float, low: float = -math.inf, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def code(default: str, pattern: str, wanted: str) -> Any:
    """A setting whose value matches a pattern. `wanted` says that in words."""
    return field(default=default, metadata={"pattern": pattern, "wanted": wanted})


def checked(known: Mapping[str, Field[Any]], name: str, value: Any) -> Any:
    """A value in the type of its setting."""
    if name not in known:
        raise unknown("parameter", name, known)
    return converted(name, value, known[name].type, known[name].metadata)


def converted(name: str, value: Any, kind: Any, limits: Mapping[str, Any]) -> Any:
    """A value, which may be text from a command line, as a bool, int, float or str within a field's limits."""
    text = as_text(value).strip()
    if kind is bool:
        return truth(name, value)
    if kind in (int, float):
        return _number(name, value, kind, *limits.get("range", (-math.inf, math.inf)))
    if "choices" in limits:
        text = "off" if value is False else text.lower()  # YAML reads a bare `off` as False
        if text not in limits["choices"]:
            raise unknown(f"value for {name}:", value, limits["choices"])
    if "pattern" in limits:
        text = text.lower()
        if not re.fullmatch(limits["pattern"], text):
            raise UserError(f"{name} cannot be {value!r}. Give {limits['wanted']}.")
    return text


def _number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    try:
        amount = kind(str(value))
    except ValueError:
        amount = math.nan
    if low <= amount <= high and math.isfinite(amount):
        return amount
    wanted = "a whole number" if kind is int else "a number"
    if high < math.inf:
        wanted += f" from {low} to {high}"
    elif low > -math.inf:
        wanted += f" of at least {low}"
    raise UserError(f"{name} cannot be {value!r}. Give {wanted}.")


def truth(name: str, value: Any) -> bool:
    text = str(value).strip().lower()
    if text not in YES + NO:
        raise UserError(f"{name} cannot be {value!r}. Give true or false.")
    return text in YES


def as_text(value: Any) -> str:
    """A list is joined by commas, as it would be typed."""
    if isinstance(value, list | tuple | range):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def listed(text: str) -> list[str]:
    """The names in a setting that joins them by commas."""
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
