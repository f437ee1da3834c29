"""Fresh Jupyter kernels for the main job. Each is started a notebook early, and imports while that one runs."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

# Libraries hold no garbage, so the collector need not search them, while they load or ever after.
IMPORTS = "import gc; gc.disable(); import memeutils.training, memeutils.viz.plots; gc.freeze(); gc.enable()"
OPTIONS = ("--log-level=ERROR", "--HistoryManager.hist_file=:memory:", f"--IPKernelApp.exec_lines={IMPORTS}")


class Kernel(KernelManager):
    """It runs this very interpreter, whatever else is registered or activated."""

    def __init__(self) -> None:
        super().__init__(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_factory=AsyncKernelClient,  # the kind with which papermill notices that a kernel has died
        )
        self.clients: list[Any] = []
        self.start_kernel(extra_arguments=list(OPTIONS))

    def client(self, **options: Any) -> Any:
        self.clients.append(super().client(**options))
        return self.clients[-1]

    def close(self) -> None:
        while self.clients:
            self.clients.pop().stop_channels()
        if self.has_kernel:
            self.shutdown_kernel(now=True)  # a busy kernel that is asked politely prints a traceback


def kernels(count: int, cleanup: ExitStack) -> Iterator[Kernel]:
    """Each ends when the next is asked for, or else with `cleanup`."""
    started: list[Kernel] = []
    for number in range(count):
        while len(started) < min(count, number + 2):
            started.append(Kernel())
            cleanup.callback(started[-1].close)
        yield started[number]
        started[number].close()
