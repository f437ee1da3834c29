"""Reading a notebook's parameters from the cells that its kernel has run. IPython lists those as `In`."""

import ast
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

PAPERMILL = "# Parameters\n"  # how the cell starts that it adds after the parameters cell


def typed_parameters(notebook: Mapping[str, Any], usual: Collection[str], known: Collection[str]) -> dict[str, Any]:
    """What the parameters cell set when it was last run, and what later cells have changed.

    The parameters cell is the one that lists half of the `usual` names, and any later cell may change those. It adds
    other `known` names only if it does nothing else, since code may use a name such as `epochs` for its own ends.
    A variable that is left from before the parameters cell was last run does not count.
    """
    cells = notebook.get("In", [])
    numbers = [number for number, cell in enumerate(cells) if _is_parameters_cell(cell, usual)]
    if not numbers:
        return {name: notebook[name] for name in usual if name in notebook}
    parameters, *later = cells[numbers[-1] :]
    values = assigned(parameters, notebook)
    if "JPY_SESSION_NAME" not in os.environ:  # in Jupyter, a cell that starts like papermill's is a student's own
        values |= injected(later[:1], notebook)
    for cell in later:
        found = assigned(cell, notebook)
        if found and found.keys() <= set(known) and len(found) == len(ast.parse(cell).body):
            values |= found
        values |= {name: notebook[name] for name in found if name in usual and name in notebook}
    return values


def _is_parameters_cell(cell: str, usual: Collection[str]) -> bool:
    listed = set(re.findall(r"^#?\s*(\w+) *[=:]", cell, re.MULTILINE))  # also where a line is commented out
    return 2 * len(listed.intersection(usual)) >= len(usual) and not cell.startswith(PAPERMILL)


def injected(cells: list[str], notebook: Mapping[str, Any]) -> dict[str, Any]:
    """What papermill set in any of these cells. It would only warn about a name that the notebook does not list."""
    values: dict[str, Any] = {}
    for cell in cells:
        if cell.startswith(PAPERMILL):
            values |= assigned(cell, notebook)
    return values


def assigned(cell: str, notebook: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that a cell assigns to, with their values.

    A literal is taken as it is written, since later cells may use a name such as `epochs` for their own ends.
    """
    try:
        statements = ast.parse(cell).body
    except SyntaxError:
        return {}
    values = {}
    for statement in statements:
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            continue
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        for target in targets:
            for part in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
                if isinstance(part, ast.Name) and part.id in notebook:
                    values[part.id] = notebook[part.id]
            if isinstance(target, ast.Name):
                with suppress(ValueError, TypeError):  # it is not a literal
                    values[target.id] = ast.literal_eval(statement.value)
    return {name: value for name, value in values.items() if not name.startswith(("_", "PAPERMILL_"))}
