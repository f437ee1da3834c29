"""Running the notebooks' own code in this process, which is far quicker than starting a kernel."""

import ast
from types import SimpleNamespace

import nbformat

from memeutils.job import notebooks


def code_cells(number):
    """The source of each code cell, by the cell's id."""
    cells = nbformat.read(notebooks()[number], 4).cells
    return {cell.id: cell.source for cell in cells if cell.cell_type == "code"}


def functions_of(number):
    """What a notebook imports and the functions that it defines. Nothing else in it is run."""
    statements = ast.parse("\n".join(code_cells(number).values())).body
    kept = [line for line in statements if isinstance(line, ast.Import | ast.ImportFrom | ast.FunctionDef)]
    variables = {}
    exec(compile(ast.Module(kept, []), f"notebook {number}", "exec"), variables)
    return SimpleNamespace(**variables)


def run_cells(number, parameters, start=None, stop=None, skip=(), edit=("", "")):
    """Start a notebook with more parameters, run it from the cell `start` up to `stop`, and return its variables."""
    cells = code_cells(number)
    parameters_id, imports_id, *rest = cells
    cells[parameters_id] += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    chosen = rest[rest.index(start) if start else None : rest.index(stop) if stop else None]
    variables = {"In": [""]}
    for name in [parameters_id, imports_id, *chosen]:
        if name not in skip:
            variables["In"].append(cells[name].replace(*edit))
            exec(variables["In"][-1], variables)
    return variables
