"""A sweep as Ray tasks. Ray does the scheduling, and runs a task again if its machine is lost."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from memeutils.core.cache import cache_dir
from memeutils.core.messages import UserError
from memeutils.data import Dataset
from memeutils.evaluation import Run, RunSpec
from memeutils.models.systems import SYSTEMS
from memeutils.training.inputs import training_data
from memeutils.training.train import train_or_reuse


def on_ray(specs: Sequence[RunSpec], dataset: Dataset, out: Path, address: str) -> Iterator[Callable[[], Run]]:
    """For each spec, a function that waits for its run."""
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
    task: Any = ray.remote(**task_resources(nodes), max_calls=1)(_task)  # a new process frees the GPU's memory
    own = {item.system: SYSTEMS[item.system] for item in specs if SYSTEMS[item.system].own}
    context, data = (str(cache_dir().parent), sys.path, ray.cloudpickle.dumps(own)), ray.put(dataset)

    def wait(reference: Any) -> Run:
        try:
            return ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    try:
        # Preprocessing goes first and alone. Otherwise every machine would do, or pay Google for, the same images.
        ray.wait([task.remote(_preprocess_all, context, specs, data)], fetch_local=False)
        references = [task.remote(train_or_reuse, context, spec, data, out) for spec in specs]
        yield from (partial(wait, reference) for reference in references)
    finally:
        ray.shutdown()


def task_resources(nodes: Sequence[Mapping[str, float]]) -> dict[str, int]:
    """A GPU with its share of the cores, or else a whole machine. Ray gives a task one thread for each of its cores."""
    with_gpus = [node for node in nodes if node.get("GPU")]
    if with_gpus:
        return {"num_gpus": 1, "num_cpus": int(min(node.get("CPU", 0) // node["GPU"] for node in with_gpus))}
    return {"num_cpus": int(min((node["CPU"] for node in nodes if "CPU" in node), default=1))}


def _task(function: Callable[..., Any], context: tuple[str, list[str], bytes], *arguments: Any) -> Any:
    """A worker gets our cache, and the user's own models with the folders that they import from."""
    os.environ["MEMEUTILS_CACHE"], folders, own = context
    sys.path += folders
    SYSTEMS.update(pickle.loads(own))
    return function(*arguments)


def _preprocess_all(specs: Sequence[RunSpec], dataset: Dataset) -> None:
    """If it fails, the runs themselves meet the same fault, and report it."""
    for spec in {item.system: item for item in reversed(specs)}.values():
        training_data(spec, dataset)
