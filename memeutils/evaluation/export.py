"""A table as CSV, Markdown and LaTeX. In each, text stays text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from memeutils.evaluation.runs import quote
from memeutils.files import write_text

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", **{sign: f"\\{sign}" for sign in "&%$#_{}"}}


def export_table(table: pd.DataFrame, stem: Path) -> None:
    """Write `stem`.csv, .md and .tex. The LaTeX needs the package booktabs."""
    for suffix, write in {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}.items():
        write_text(stem.with_name(stem.name + suffix), write(table))


def _rows(table: pd.DataFrame) -> list[list[Any]]:
    flat = table.reset_index(names=[name or " " * (level + 1) for level, name in enumerate(table.index.names)])
    return [
        [str(name).strip() for name in flat.columns],
        *flat.astype(object).where(flat.notna(), "").to_numpy().tolist(),
    ]


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())


def as_csv(table: pd.DataFrame) -> str:
    rows = [[quote(x) if isinstance(x, str) else x for x in row] for row in _rows(table)]
    return pd.DataFrame(rows).to_csv(index=False, header=False, lineterminator="\n")


def as_markdown(table: pd.DataFrame) -> str:
    rows = [[re.sub(r"[\\`*_|<>$&~]|\](?=[(\[])", r"\\\g<0>", _text(x)) for x in row] for row in _rows(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def as_latex(table: pd.DataFrame) -> str:
    rows = [["".join(LATEX.get(sign, sign) for sign in _text(x)) for x in row] for row in _rows(table)]
    head, *body = ("{}" + " & ".join(row) + r" \\" for row in rows)  # the braces keep a leading [ or * from the \\
    lines = [r"\begin{tabular}{" + "l" * len(rows[0]) + "}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])
