"""The main job: the notebooks, one after another through papermill, and then the report."""

import logging
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbconvert.preprocessors import CoalesceStreamsPreprocessor

from memeutils.augment.similar import similar_files
from memeutils.core.files import shipped
from memeutils.core.messages import UserError, some, unknown
from memeutils.core.outputs import check_replaceable, write_output
from memeutils.core.weights import model_folder
from memeutils.kernel import Kernel
from memeutils.models.systems import CASE_STUDY_SYSTEMS, SYSTEMS, TARGET_SYSTEMS
from memeutils.notebook import NotebookSession
from memeutils.preprocess import Pipeline
from memeutils.session import Session
from memeutils.viz.report import write_report

TARGETS, CASE_STUDY, REPORT = "04", "07", "09"


class NotebookFailed(Exception):
    """A cell failed for a reason that is not the user's mistake."""


def notebooks() -> dict[str, Path]:
    """By number."""
    return {path.name[:2]: path for path in sorted(shipped("notebooks").glob("[0-9][0-9]_*.ipynb"))}


def run_job(session: NotebookSession, only: str, kernel: Kernel) -> dict[str, Any]:
    available = notebooks()
    numbers = sorted({number.partition("_")[0].zfill(2) for number in only.replace(",", " ").split()} or available)
    for number in numbers:
        if number not in available:
            raise unknown("notebook", number, available)
    usual = ["dismultihate"] if session.data.binary else []
    if not session.targets.binary:
        usual.append("vlbert-w-rg-e")
    systems = session.chosen(usual)
    if session.systems not in ("", "all") and not session.data.binary:
        _check_fit_for_targets(systems, numbers)
    Pipeline(session.settings)  # it refuses a back end whose file is missing
    if session.settings.similar == "folder":
        similar_files(session.settings.similar_dir)
    executed = {number: session.out / "notebooks" / available[number].name for number in numbers}
    check_replaceable([*executed.values(), session.out / "report.html"] if REPORT in numbers else executed.values())
    print(session.audit.summary(), file=sys.stderr)
    if set(numbers) - {"00", REPORT}:
        model_folder(session.settings.encoder)  # a missing model shows now
        Pipeline(session.settings).describe(session.data.memes)
        session.check_stand_ins(systems)

    # The notebooks get plain values, and paths that do not depend on where they start.
    values = {name: value for name, value in vars(session).items() if name in Session.__dataclass_fields__}
    values["out_dir"] = str(session.out)
    for number in sorted(numbers, key=lambda number: number == REPORT):  # the report comes last, to have every run
        target = executed[number]
        print(f"Running {target.name}", file=sys.stderr, flush=True)
        start = time.perf_counter()
        execute(available[number], target, values, kernel)
        kernel.forget()
        print(f"  done in {time.perf_counter() - start:.0f} s", file=sys.stderr)
    report = write_report(executed[REPORT], session.out / "report.html") if REPORT in executed else None
    return {"notebooks": [str(path) for path in executed.values()], "report": report and str(report)}


def _check_fit_for_targets(systems: Sequence[str], numbers: Sequence[str]) -> None:
    """Notebook 04 would skip a binary system that was asked for by name. Notebook 07 makes the labels binary."""
    unfit = {name for name in systems if name not in TARGET_SYSTEMS and not SYSTEMS[name].own}
    if CASE_STUDY in numbers and TARGETS not in numbers:
        unfit -= set(CASE_STUDY_SYSTEMS)
    if unfit:
        raise UserError(
            f"These notebooks cannot run {some(sorted(unfit))} on targets. Choose another, or use `memeutils train`."
        )


def execute(source: Path, target: Path, parameters: Mapping[str, Any], kernel: Kernel) -> None:
    """Run one notebook. The executed copy is kept even if a cell fails."""
    failure, cells = None, nbformat.read(source, as_version=4).cells
    listed = next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))
    parameters = {name: value for name, value in parameters.items() if f"\n{name} = " in f"\n{listed}"}
    with tempfile.TemporaryDirectory() as scratch:  # papermill writes in place, and reads braces in a path as fields
        copy, result = Path(scratch, "in.ipynb"), Path(scratch, "out.ipynb")
        copy.write_bytes(source.read_bytes())
        try:
            papermill.execute_notebook(
                copy,
                result,
                dict(parameters),
                km=kernel,
                progress_bar=False,
                stderr_file=sys.stderr,
                start_timeout=300,
            )
        except papermill.PapermillExecutionError as error:
            failure = error
        except KeyboardInterrupt:
            logging.getLogger("asyncio").disabled = True  # the cell left waiting would report its kernel's end
            raise
        except RuntimeError as error:
            raise NotebookFailed(
                f"The kernel of {source.name} stopped ({error}). It may be out of memory: lower micro_batch."
            ) from None
        finally:
            if result.exists():
                write_output(target, nbformat.writes(tidy(nbformat.read(result, as_version=4))) + "\n")
    if failure and failure.ename in ("UserError", "UnreadableImage"):
        raise UserError(failure.evalue)
    if failure:
        raise NotebookFailed(
            f"{source.name} failed in cell [{failure.exec_count}]: {failure.ename}: {failure.evalue}\nSee {target}."
        )


def tidy(notebook: Any) -> Any:
    """Join what the kernel sent in pieces, drop spent progress bars, and name the kernel that every Jupyter has."""
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            errors = [output for output in cell.outputs if output.get("name") == "stderr"]
            lines = "".join(output.text for output in errors).replace("\r", "\n").split("\n")
            kept = "".join(
                f"{line}\n" for line in lines if line.strip(" \x1b[A") and "it/s]" not in line and "s/it]" not in line
            )
            notes = [nbformat.v4.new_output("stream", name="stderr", text=kept)] if kept else []
            cell.outputs = notes + [output for output in cell.outputs if output not in errors]
    return CoalesceStreamsPreprocessor().preprocess(notebook, {})[0]
