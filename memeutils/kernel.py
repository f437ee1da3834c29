"""The main job's Jupyter kernel. One serves many notebooks, so that libraries and networks are loaded only once."""

from typing import Any, Self

from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_core.utils import run_sync

OPTIONS = ("--log-level=ERROR", "--HistoryManager.hist_file=:memory:")
# The kernel imports these while the job makes its own checks.
AHEAD = "import gc; gc.set_threshold(100_000); import memeutils.notebook; from transformers import AutoModel, BertModel"


class Kernel(KernelManager):
    """It runs this very interpreter, whatever else is registered or activated."""

    def __init__(self) -> None:
        super().__init__(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_factory=AsyncKernelClient,  # the kind with which papermill notices that a kernel has died
        )
        self.clients: list[Any] = []

    def __enter__(self) -> Self:
        self.start_kernel(extra_arguments=[*OPTIONS, f"--IPKernelApp.exec_lines={AHEAD}"])
        return self

    def client(self, **options: Any) -> Any:
        self.clients.append(super().client(**options))
        return self.clients[-1]

    def run_code(self, code: str) -> None:
        """Run code between two notebooks."""
        self._disconnect()
        client = self.client()
        client.start_channels()
        run_sync(client.wait_for_ready)()
        run_sync(client.execute_interactive)(code, silent=True)
        self._disconnect()

    def forget(self) -> None:
        """Drop the last notebook's variables and history."""
        self.run_code("get_ipython().reset()")

    def _disconnect(self) -> None:
        while self.clients:
            self.clients.pop().stop_channels()

    def __exit__(self, *_: object) -> None:
        self._disconnect()
        self.shutdown_kernel(now=True)  # a busy kernel that is asked politely prints a traceback
