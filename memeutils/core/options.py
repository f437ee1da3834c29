"""Declaring a setting as a field of a dataclass, and checking a value for it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import Field, field, fields
from typing import Any

from memeutils.core.messages import UserError, unknown

When = Callable[[Any], object] | None  # given all the settings: whether this one has any effect


def option(default: Any, when: When = None) -> Any:
    return field(default=default, metadata={"when": when})


def choice(*values: str, when: When = None) -> Any:
    """A setting with a few possible values, of which the first is the default."""
    return field(default=values[0], metadata={"choices": values, "when": when})


def number(default: float, low: float, high: float = math.inf, when: When = None) -> Any:
    return field(default=default, metadata={"range": (low, high), "when": when})


def code(default: str, pattern: str, wanted: str) -> Any:
    return field(default=default, metadata={"pattern": pattern, "wanted": wanted})


def in_effect(group: type, settings: Any) -> set[str]:
    """The names in a group, less those that the other settings switch off."""
    return {item.name for item in fields(group) if not (when := item.metadata.get("when")) or when(settings)}


def checked(known: Mapping[str, Field[Any]], name: str, value: Any) -> Any:
    """A value in its setting's type. Text from a command line is converted."""
    if name not in known:
        raise unknown("parameter", name, known)
    setting, text = known[name], str(value).strip()
    if setting.type is bool:
        return truth(name, value)
    if "choices" in setting.metadata:
        text = "off" if value is False else text.lower()  # YAML reads a bare `off` as False
        if text not in setting.metadata["choices"]:
            raise unknown(f"value for {name}:", value, setting.metadata["choices"])
        return text
    if "pattern" in setting.metadata:
        if not re.fullmatch(setting.metadata["pattern"], text.lower()):
            raise UserError(f"{name} cannot be {value!r}. Give {setting.metadata['wanted']}.")
        return text.lower()
    if setting.type not in (int, float):
        return as_text(value).strip()
    low, high = setting.metadata.get("range", (0, math.inf))
    try:
        amount = int(text) if setting.type is int else float(text)
    except ValueError:
        amount = math.nan
    if not (low <= amount <= high and math.isfinite(amount)):
        kind = "a whole number" if setting.type is int else "a number"
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise UserError(f"{name} cannot be {value!r}. Give {kind} {span}.")
    return amount


def truth(name: str, value: Any) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise UserError(f"{name} cannot be {value!r}. Give true or false.")
    return text in ("true", "yes", "on", "1")


def as_text(value: Any) -> str:
    """A list is joined by commas, as it would be typed."""
    if isinstance(value, list | tuple | range):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def listed(text: str) -> list[str]:
    """The names in a setting that joins them by commas."""
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
