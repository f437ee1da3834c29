"""Writing tables as CSV, Markdown and LaTeX, and predictions as submission files. In each format, text stays text."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from memeutils.core.files import write_text
from memeutils.core.outputs import write_output
from memeutils.evaluation.run import Run

FORMULA_STARTS = ("=", "+", "-", "@", "'", "\t", "\r")  # A spreadsheet would run a cell that starts with one of these.
LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}


# Escaping


def quote(text: str) -> str:
    """Keep a spreadsheet from reading a cell as a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def unquote(text: str) -> str:
    return text.removeprefix("'")


def markdown_text(value: Any) -> str:
    """Escape Markdown's signs. A closing bracket is escaped only where it would make a link."""
    return re.sub(r"[\\`*_|<>$&~]|\](?=[(\[])", r"\\\g<0>", _one_line(value))


def latex_text(value: Any) -> str:
    text = _one_line(value).translate(str.maketrans(LATEX_ESCAPES))
    if text.startswith(("[", "*")):  # The line break before a row would take either sign as its own argument.
        return "{}" + text
    return text


def _one_line(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())


# Tables


def export_table(table: pd.DataFrame, stem: Path) -> None:
    """Write `stem`.csv, .md and .tex. The LaTeX needs the package booktabs."""
    for suffix, convert in {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}.items():
        write_output(stem.with_name(stem.name + suffix), convert(table))


def as_csv(table: pd.DataFrame, index: bool = True) -> str:
    escaped = _escaped(table, lambda value: quote(value) if isinstance(value, str) else value)
    if not index:
        escaped = escaped.iloc[:, table.index.nlevels :]
    return escaped.to_csv(index=False, lineterminator="\n")


def as_markdown(table: pd.DataFrame) -> str:
    return _escaped(table, markdown_text).to_markdown(index=False, disable_numparse=True) + "\n"


def as_latex(table: pd.DataFrame) -> str:
    return _escaped(table, latex_text).to_latex(index=False)


def _escaped(table: pd.DataFrame, escape: Callable[[Any], Any]) -> pd.DataFrame:
    """Turn the index into columns, and escape every heading and cell."""
    # pandas wants a distinct name for each level, so an unnamed level gets spaces, which are stripped below.
    index_names = [name or " " * (level + 1) for level, name in enumerate(table.index.names)]
    flat = table.reset_index(names=index_names)
    cells = flat.astype(object).where(flat.notna(), "").map(escape)
    return cells.rename(columns=lambda heading: escape(str(heading).strip()))


# Predictions for memes that have no labels


def as_submission(ids: Sequence[str], scores: np.ndarray, predicted: np.ndarray) -> str:
    """Return a CSV for Facebook's challenge: `id`, the probability of harm as `proba`, and a `label` of 0 or 1."""
    columns = {"id": list(map(quote, ids)), "proba": scores[:, 1].round(8), "label": predicted[:, 1].astype(int)}
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n")


def write_unlabelled(run: Run, folder: Path) -> None:
    """Write a CSV for each unlabelled split. With more than two classes, it has a probability for each class."""
    for split in run.predictions["split"].unique():
        if not split.startswith("unlabelled:"):
            continue
        if run.binary:
            text = as_submission(run.ids(split), run.scores(split), run.decisions(split))
        else:
            table = pd.DataFrame(run.scores(split), index=run.ids(split), columns=run.classes)
            text = table.rename(index=quote, columns=quote).to_csv(index_label="id", lineterminator="\n")
        write_text(folder / f"{split.removeprefix('unlabelled:')}.csv", text)
