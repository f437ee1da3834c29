"""A table as CSV, Markdown and LaTeX. In each, text stays text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from memeutils.core.outputs import write_output

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", **{sign: f"\\{sign}" for sign in "&%$#_{}"}}
FORMULA = ("=", "+", "-", "@", "'", "\t", "\r")  # a spreadsheet would run a cell that starts with one of these


def quote(text: str) -> str:
    return f"'{text}" if text.startswith(FORMULA) else text


def unquote(text: str) -> str:
    return text.removeprefix("'")


def export_table(table: pd.DataFrame, stem: Path) -> None:
    """Write `stem`.csv, .md and .tex. The LaTeX needs the package booktabs."""
    for suffix, write in {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}.items():
        write_output(stem.with_name(stem.name + suffix), write(table))


def _flat(table: pd.DataFrame, escape: Callable[[Any], Any]) -> pd.DataFrame:
    """The index as columns, and every heading and cell escaped."""
    flat = table.reset_index(names=[name or " " * (level + 1) for level, name in enumerate(table.index.names)])
    return flat.astype(object).where(flat.notna(), "").map(escape).rename(columns=lambda x: escape(str(x).strip()))


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())


def as_csv(table: pd.DataFrame, index: bool = True) -> str:
    flat = _flat(table, lambda x: quote(x) if isinstance(x, str) else x)
    return flat.iloc[:, 0 if index else table.index.nlevels :].to_csv(index=False, lineterminator="\n")


def markdown_text(value: Any) -> str:
    return re.sub(r"[\\`*_|<>$&~]|\](?=[(\[])", r"\\\g<0>", _text(value))


def latex_text(value: Any) -> str:
    return re.sub(r"^[\[*]", r"{}\g<0>", _text(value).translate(str.maketrans(LATEX)))  # `\\` would take a [ or *


def as_markdown(table: pd.DataFrame) -> str:
    return _flat(table, markdown_text).to_markdown(index=False, disable_numparse=True) + "\n"


def as_latex(table: pd.DataFrame) -> str:
    return _flat(table, latex_text).to_latex(index=False)
