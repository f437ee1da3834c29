"""Reading a notebook's parameters from the cells that its kernel has run. IPython lists those as `In`."""

import ast
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

PAPERMILL = "# Parameters\n"  # how the cell starts that it adds after the parameters cell


def typed_parameters(notebook: Mapping[str, Any], usual: Collection[str], known: Collection[str]) -> dict[str, Any]:
    """What the parameters cell set when it was last run, and papermill after it. No other cell adds a name.

    The parameters cell is the one that sets most of the `usual` names. Those have their present values.
    """
    cells, values = notebook.get("In", []), dict[str, Any]()
    for index in reversed(range(len(cells))):
        found = assigned(cells[index], notebook)
        if 2 * len(found.keys() & usual) > len(usual) and not cells[index].startswith(PAPERMILL):
            after = injected(cells[index + 1 : index + 2], notebook)
            in_jupyter = "JPY_SESSION_NAME" in os.environ  # there, such a cell may be a student's own
            values = found | {name: value for name, value in after.items() if name in known or not in_jupyter}
            break
    return values | {name: notebook[name] for name in usual if name in notebook}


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
