"""Reading a notebook's parameters from the cells that its kernel has run. IPython lists those as `In`."""

import ast
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

PAPERMILL = "# Parameters\n"  # how the cell starts that it adds after the parameters cell


def typed_parameters(notebook: Mapping[str, Any], usual: Collection[str], known: Collection[str]) -> dict[str, Any]:
    """What the parameters cell set when it was last run, and papermill after it.

    The parameters cell is the one that lists most of the `usual` names. A later cell may change those, but adds no
    other. A variable that is left from before the parameters cell was last run does not count.
    """
    cells = notebook.get("In", [])
    places = [place for place, cell in enumerate(cells) if _is_parameters_cell(cell, usual)]
    if not places:
        return {name: notebook[name] for name in usual if name in notebook}
    parameters, *later = cells[places[-1] :]
    values = assigned(parameters, notebook)
    in_jupyter = "JPY_SESSION_NAME" in os.environ  # there, a cell that starts like papermill's may be a student's own
    values |= {name: x for name, x in injected(later[:1], notebook).items() if name in known or not in_jupyter}
    set_since = {name for cell in (parameters, *later) for name in assigned(cell, notebook)}
    return values | {name: notebook[name] for name in usual if name in set_since and name in notebook}


def _is_parameters_cell(cell: str, usual: Collection[str]) -> bool:
    listed = set(re.findall(r"^#?\s*(\w+) *[=:]", cell, re.MULTILINE))  # also where a line is commented out
    return 2 * len(listed.intersection(usual)) > len(usual) and not cell.startswith(PAPERMILL)


def injected(cells: list[str], notebook: Mapping[str, Any]) -> dict[str, Any]:
    """What papermill set in any of these cells. It would only warn about a name that the notebook does not list."""
    return {k: x for cell in cells if cell.startswith(PAPERMILL) for k, x in assigned(cell, notebook).items()}


def assigned(cell: str, notebook: Mapping[str, Any]) -> dict[str, Any]:
    """A plain value is taken as it is written, since later cells may use a name such as `epochs` for their own ends."""
    values, lines = dict[str, Any](), []
    with suppress(SyntaxError):
        lines = ast.parse(cell).body
    for line in (line for line in lines if isinstance(line, ast.Assign | ast.AnnAssign) and line.value):
        for target in line.targets if isinstance(line, ast.Assign) else [line.target]:
            names = [part.id for part in getattr(target, "elts", [target]) if isinstance(part, ast.Name)]
            values |= {name: notebook[name] for name in names if name in notebook}
            with suppress(ValueError, TypeError):
                values |= {target.id: ast.literal_eval(line.value or "")} if isinstance(target, ast.Name) else {}
    return {name: value for name, value in values.items() if not name.startswith(("_", "PAPERMILL_"))}
