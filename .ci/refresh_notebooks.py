"""Copy the outputs of a run on the demo set into the committed notebooks, without that machine's paths and notices."""

import sys
from pathlib import Path

import nbformat

for path in sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb")):
    notebook, executed = nbformat.read(path, 4), nbformat.read(Path(sys.argv[1], "notebooks", path.name), 4)
    if executed.metadata.papermill.parameters["data_dir"]:
        sys.exit("That run was on real data, which must never be committed.")
    done = {cell.id: cell for cell in executed.cells}
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        if cell.source != done[cell.id].source:
            sys.exit(f"{path.name} has changed since that run. Run it again.")
        cell.execution_count = count
        cell.outputs = []
        for output in (output for output in done[cell.id].outputs if output.get("name") != "stderr"):
            if cell.outputs and cell.outputs[-1].output_type == output.output_type == "stream":
                cell.outputs[-1].text += output.text  # a slow cell's lines arrive in pieces
            else:
                cell.outputs.append(output)
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    nbformat.write(notebook, path)
