"""Fresh Jupyter kernels for the main job. Each is started a notebook early, and imports while that one runs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

USUAL = "import memeutils.session, memeutils.viz"
FOR_MODELS = "import transformers.models.bert.modeling_bert"  # as slow again, so only where a model is opened
AHEAD = 1
OPTIONS = ("--log-level=ERROR", "--HistoryManager.hist_file=:memory:")


class Kernel(KernelManager):
    """It runs this very interpreter, whatever else is registered or activated."""

    def __init__(self, notebook: Path) -> None:
        super().__init__(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_factory=AsyncKernelClient,  # the kind with which papermill notices that a kernel has died
        )
        self.clients: list[Any] = []
        opens_models = re.search("load_model|Predictor", notebook.read_text(encoding="utf-8"))
        imports = f"{USUAL}; {FOR_MODELS}" if opens_models else USUAL
        # Libraries hold no garbage, so the collector need not search them, while they load or ever after.
        code = f"import gc; gc.disable(); {imports}; gc.freeze(); gc.enable()"
        self.start_kernel(extra_arguments=[*OPTIONS, f"--IPKernelApp.exec_lines={code}"])

    def client(self, **options: Any) -> Any:
        self.clients.append(super().client(**options))
        return self.clients[-1]

    def close(self) -> None:
        while self.clients:
            self.clients.pop().stop_channels()
        if self.has_kernel:
            self.shutdown_kernel(now=True)  # a busy kernel that is asked politely prints a traceback


def kernels(notebooks: Sequence[Path], cleanup: ExitStack) -> Iterator[Kernel]:
    """Each ends when the next is asked for, or else with `cleanup`."""
    started: list[Kernel] = []
    for number in range(len(notebooks)):
        for notebook in notebooks[len(started) : number + 1 + AHEAD]:
            started.append(Kernel(notebook))
            cleanup.callback(started[-1].close)
        yield started[number]
        started[number].close()
