"""A sweep as Ray tasks. Ray does the scheduling, and runs a task again if its machine is lost."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from memeutils.cache import cache_dir
from memeutils.data import Dataset
from memeutils.evaluation import Experiment, Run
from memeutils.messages import UserError
from memeutils.training.experiment import gather, run_experiment


def on_ray(experiments: Sequence[Experiment], dataset: Dataset, out: Path, address: str) -> Iterator[Callable[[], Run]]:
    """For each experiment, a function that waits for its run."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise UserError("--ray needs Ray. Install the kit with its extra: pip install -e '.[ray]'.") from None
    try:
        ray.init(address, ignore_reinit_error=True, logging_level="ERROR")
    except (ConnectionError, ValueError, OSError) as error:
        raise UserError(f"No Ray cluster answers at {address!r}. Start one with `ray start --head`.") from error

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores = min((node["CPU"] for node in nodes if "CPU" in node), default=1)
    needs: dict[str, Any] = {"num_gpus": 1} if any("GPU" in node for node in nodes) else {"num_cpus": cores}
    task: Any = ray.remote(**needs, max_calls=1)(_task)  # a new process each time, which frees the GPU's memory
    cache, data = str(cache_dir().parent), ray.put(dataset)

    def wait(reference: Any) -> Run:
        try:
            return ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    try:
        # Preprocessing goes first and alone. Otherwise every machine would do, or pay Google for, the same images.
        ray.wait([task.remote(_gather_all, cache, experiments, data)], fetch_local=False)
        references = [task.remote(run_experiment, cache, experiment, data, out) for experiment in experiments]
        yield from (partial(wait, reference) for reference in references)
    finally:
        ray.shutdown()


def _task(function: Callable[..., Any], cache: str, *arguments: Any) -> Any:
    os.environ["MEMEUTILS_CACHE"] = cache
    return function(*arguments)


def _gather_all(experiments: Sequence[Experiment], dataset: Dataset) -> None:
    """If it fails, the runs themselves meet the same fault, and report it."""
    for experiment in {item.system: item for item in reversed(experiments)}.values():
        gather(experiment, dataset)
