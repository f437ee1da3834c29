"""The main job: the notebooks, through papermill, and then the report."""

import logging
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import nbformat
import papermill
import torch
from nbconvert.preprocessors import CoalesceStreamsPreprocessor

from memeutils.augment.images import similar_files
from memeutils.core.devices import pick_device
from memeutils.core.files import shipped
from memeutils.core.messages import UserError, some, unknown
from memeutils.core.outputs import check_replaceable, write_output
from memeutils.core.weights import model_folder
from memeutils.kernel import Kernel
from memeutils.models.systems import CASE_STUDY_SYSTEMS, SYSTEMS, TARGET_SYSTEMS
from memeutils.notebook import NotebookSession
from memeutils.preprocess import Pipeline
from memeutils.session import PARAMETERS, Session
from memeutils.viz.report import write_report

DATA, TARGETS, CASE_STUDY, REPORT = "00", "04", "07", "09"  # the numbers of those notebooks


class NotebookFailed(Exception):
    """A cell failed for a reason that is not the user's mistake."""


def notebooks() -> dict[str, Path]:
    """The kit's notebooks, by number."""
    return {path.name[:2]: path for path in sorted(shipped("notebooks").glob("[0-9][0-9]_*.ipynb"))}


def run_job(session: NotebookSession, only: str, kernel: Kernel) -> dict[str, Any]:
    """Run the notebooks that `only` lists by number, or else all. It returns the paths of what was written."""
    available = notebooks()
    numbers = sorted({name.partition("_")[0].zfill(2) for name in only.replace(",", " ").split()} or available)
    for number in numbers:
        if number not in available:
            raise unknown("notebook", number, available)
    executed = {number: session.out / "notebooks" / available[number].name for number in numbers}
    report = session.out / "report.html"
    _check_job(session, numbers, [*executed.values(), report] if REPORT in numbers else list(executed.values()))

    # The notebooks get plain values, and paths that do not depend on where they start.
    values = {name: value for name, value in vars(session).items() if name in Session.__dataclass_fields__}
    values["out_dir"] = str(session.out)

    def run(number: str, kernel: Kernel) -> None:
        print(f"Running {available[number].name}", file=sys.stderr, flush=True)
        start = time.perf_counter()
        execute(available[number], executed[number], values, kernel)
        kernel.forget()
        print(f"  {number} is done after {time.perf_counter() - start:.0f} s", file=sys.stderr)

    waiting = sorted(numbers, key=lambda number: number == REPORT)  # the report comes last, to have every run
    if not only and _has_small_models_and_spare_cores(session):
        with Kernel() as second:
            run(waiting.pop(0), kernel)  # the first two prepare the data that the others share
            run(waiting.pop(0), kernel)
            _side_by_side(run, waiting[:-1], [kernel, second])
        waiting = waiting[-1:]
    for number in waiting:
        run(number, kernel)
    if REPORT in numbers:
        write_report(executed[REPORT], report)
    return {
        "notebooks": [str(path) for path in executed.values()],
        "report": str(report) if REPORT in numbers else None,
    }


def _has_small_models_and_spare_cores(session: Session) -> bool:
    """The demo's models are too small to keep two cores busy, and two of them fit into memory."""
    on_cpu = pick_device(session.settings.device) == "cpu"
    return session.data.generated and session.profile == "quick" and on_cpu and torch.get_num_threads() > 1


def _side_by_side(run: Callable[[str, Kernel], None], numbers: Sequence[str], kernels: Sequence[Kernel]) -> None:
    """Each kernel gets its share of the cores, and takes the next notebook when it is free."""
    waiting = deque(numbers)

    def work(kernel: Kernel) -> None:
        kernel.run_code(f"__import__('torch').set_num_threads({torch.get_num_threads() // len(kernels)})")
        while waiting:
            run(waiting.popleft(), kernel)

    with ThreadPoolExecutor(len(kernels)) as pool:
        try:
            for done in as_completed([pool.submit(work, kernel) for kernel in kernels]):
                done.result()
        except BaseException:  # a notebook has failed, or the user has pressed Ctrl-C
            waiting.clear()
            for kernel in kernels:
                kernel.interrupt_kernel()
            raise


def _check_job(session: NotebookSession, numbers: Sequence[str], outputs: Sequence[Path]) -> None:
    """Refuse now whatever would stop a notebook later, and print a summary of the data."""
    usual = ["dismultihate"] if session.data.binary else []
    if not session.targets.binary:
        usual.append("vlbert-w-rg-e")
    systems = session.chosen(usual)
    if session.systems not in ("", "all") and not session.data.binary:
        _check_fit_for_targets(systems, numbers)
    pipeline = Pipeline(session.settings)  # it refuses a back end whose file is missing
    if session.settings.similar == "folder":
        similar_files(session.settings.similar_dir)
    check_replaceable(outputs)
    print(session.audit.summary(), file=sys.stderr)
    if set(numbers) - {DATA, REPORT}:  # the others need pre-trained networks
        model_folder(session.settings.encoder)
        pipeline.describe(session.data.memes)
        session.check_stand_ins(systems)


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
    cells = nbformat.read(source, as_version=4).cells
    declared = next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))
    # papermill warns of a name that the parameters cell lacks, so those that were changed go into `overrides`.
    listed = {name: value for name, value in parameters.items() if f"\n{name} = " in f"\n{declared}"}
    for name, value in parameters.items():
        if name not in listed and name in PARAMETERS and value != PARAMETERS[name].default:
            listed["overrides"] = {**listed.get("overrides", {}), name: value}
    with tempfile.TemporaryDirectory() as scratch:  # papermill writes in place, and reads braces in a path as fields
        copy, result = Path(scratch, "in.ipynb"), Path(scratch, "out.ipynb")
        copy.write_bytes(source.read_bytes())
        try:
            papermill.execute_notebook(
                copy,
                result,
                listed,
                km=kernel,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
                start_timeout=300,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in ("UserError", "UnreadableImage"):
                raise UserError(error.evalue) from None
            raise NotebookFailed(
                f"{source.name} failed in cell [{error.exec_count}]: {error.ename}: {error.evalue}\nSee {target}."
            ) from None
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


def tidy(notebook: Any) -> Any:
    """Join what the kernel sent in pieces, drop spent progress bars, and name the kernel that every Jupyter has."""
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            errors = [output for output in cell.outputs if output.get("name") == "stderr"]
            lines = "".join(output.text for output in errors).replace("\r", "\n").split("\n")
            kept = "".join(f"{line}\n" for line in lines if not _is_progress_bar(line))
            notes = [nbformat.v4.new_output("stream", name="stderr", text=kept)] if kept else []
            cell.outputs = notes + [output for output in cell.outputs if output not in errors]
    return CoalesceStreamsPreprocessor().preprocess(notebook, {})[0]


def _is_progress_bar(line: str) -> bool:
    """Whether a line is a bar, or the blanks and cursor movements that erase one."""
    return "it/s]" in line or "s/it]" in line or not line.strip(" \x1b[A")
