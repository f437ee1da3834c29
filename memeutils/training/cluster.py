"""A sweep on Ray, which does the scheduling and runs a task again if its machine is lost.

The machines share the cache. They first fill it, each with its share of the pictures, and only then train.
"""

import math
import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from memeutils.core.cache import cache_dir
from memeutils.core.devices import pick_precision
from memeutils.core.files import digest, file_digest
from memeutils.core.messages import UserError
from memeutils.data import Dataset, Meme
from memeutils.data.splits import fold_of
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import RunSpec
from memeutils.models.systems import SYSTEMS
from memeutils.preprocess import Pipeline
from memeutils.preprocess.stages import SentStages
from memeutils.settings import Augmentation, Preprocessing, names_in
from memeutils.training.inputs import prepare_for, training_data
from memeutils.training.plan import needs_pipeline
from memeutils.training.train import train_or_reuse

SHARES_PER_MACHINE = 4  # at least, so that a fast machine can take more than a slow one
LARGEST_SHARE = 500  # pictures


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
    task: Any = ray.remote(**task_resources(nodes))(_task)  # Ray ends a process after a GPU task, to free its memory
    own_systems = {spec.system: SYSTEMS[spec.system] for spec in specs if SYSTEMS[spec.system].own}
    context = ray.put((str(cache_dir().parent), sys.path, ray.cloudpickle.dumps(own_systems)))
    start = partial(task.remote, context)

    def wait(reference: Any) -> Any:
        try:
            return ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def spread(function: Callable[..., None], spec: RunSpec, shares: Sequence[Dataset]) -> None:
        """If a task fails, the runs themselves meet the same fault, and report it."""
        ray.wait([start(function, spec, share) for share in shares], num_returns=len(shares), fetch_local=False)

    try:
        if specs:  # Machines that chose different precisions could not use each other's entries in the cache.
            precision = wait(start(pick_precision, specs[0].settings.precision, specs[0].settings.device))
            specs = [replace(spec, settings=replace(spec.settings, precision=precision)) for spec in specs]
        data = ray.put(dataset)
        for spec in _with_distinct_pictures(specs, dataset):
            settings = spec.settings
            shares = _shares(fold_of(dataset, settings.folds, settings.fold, settings.spare_test), len(nodes))
            # One machine asks Google, since two pictures may have a patch in common. A failure there stops the sweep.
            if settings.entities == "google" and needs_pipeline(SYSTEMS[spec.system].model, settings):
                spread(_remove_text, spec, shares)
                wait(start(_ask_google, spec, data))
            spread(_prepare_share, spec, shares)
            if _augments_pictures(spec) and settings.similar == "google":
                wait(start(_find_similar, spec, data))
            elif _augments_pictures(spec):
                spread(_find_similar, spec, [data])
        for reference in [start(train_or_reuse, spec, data, out) for spec in specs]:
            yield partial(wait, reference)
    finally:
        ray.shutdown()


def task_resources(nodes: Sequence[Mapping[str, float]]) -> dict[str, int]:
    """A GPU with its share of the cores, or else a whole machine. Ray gives a task one thread for each of its cores."""
    with_gpus = [node for node in nodes if node.get("GPU")]
    if with_gpus:
        return {"num_gpus": 1, "num_cpus": int(min(node.get("CPU", 0) // node["GPU"] for node in with_gpus))}
    return {"num_cpus": int(min((node["CPU"] for node in nodes if "CPU" in node), default=1))}


def _with_distinct_pictures(specs: Sequence[RunSpec], dataset: Dataset) -> list[RunSpec]:
    """One spec for each kind of work that the runs need done on the pictures."""
    has_captions = all(meme.caption is not None for meme in dataset.used)
    distinct: dict[str, RunSpec] = {}
    for spec in specs:
        model, settings = SYSTEMS[spec.system].model, spec.settings
        work = [needs_pipeline(model, settings), model.reads.vectors]
        if has_captions and not any(work):
            continue
        names = names_in(Preprocessing) | {"vgg16"}
        if _augments_pictures(spec):
            names |= names_in(Augmentation) | {"fold"}
            work.append(str(spec.seed))
        distinct.setdefault(digest(work, {name: getattr(settings, name) for name in names}), spec)
    return list(distinct.values())


def _augments_pictures(spec: RunSpec) -> bool:
    return SYSTEMS[spec.system].model.learns() and "i" in spec.settings.augment


def _shares(dataset: Dataset, machines: int) -> list[Dataset]:
    """Divide a data set so that memes with the same picture are in one share."""
    by_picture = defaultdict(list)
    for split, memes in (("train", dataset.splits["train"]), *dataset.held_out.items()):
        for meme in memes:
            by_picture[file_digest(meme.image)].append((split, meme))
    pictures = list(by_picture.values())
    size = min(LARGEST_SHARE, math.ceil(len(pictures) / (SHARES_PER_MACHINE * machines)))
    shares = []
    for first in range(0, len(pictures), size):
        share = [item for picture in pictures[first : first + size] for item in picture]
        train = tuple(meme for split, meme in share if split == "train")
        others = tuple(meme for split, meme in share if split != "train")
        splits = {"train": train, "val": (), "test": others}
        shares.append(replace(dataset, splits=splits, unlabelled={}, duplicates=(), left_out=(), table=None))
    return shares


# The tasks


def _task(context: tuple[str, list[str], bytes], function: Callable[..., Any], *arguments: Any) -> Any:
    """A worker gets our cache, and the user's own models with the folders that they import from."""
    cache, folders, own_systems = context
    os.environ["MEMEUTILS_CACHE"] = cache
    sys.path += [folder for folder in folders if folder not in sys.path]
    SYSTEMS.update(pickle.loads(own_systems))
    return function(*arguments)


def _one_for_each_picture(share: Dataset) -> list[Meme]:
    """These go first, so that no two threads work on one picture at the same time."""
    return list({file_digest(meme.image): meme for meme in share.used}.values())


def _remove_text(spec: RunSpec, share: Dataset) -> None:
    pipeline = Pipeline(replace(spec.settings, allow_missing=True))

    def clean(meme: Meme) -> None:
        SentStages(pipeline.stages(meme.image, meme.caption)).patch_crops()

    pipeline.for_each_usable(_one_for_each_picture(share), clean, "removing text")


def _ask_google(spec: RunSpec, dataset: Dataset) -> None:
    settings = spec.settings
    Pipeline(settings).ask_google(fold_of(dataset, settings.folds, settings.fold, settings.spare_test).used)


def _prepare_share(spec: RunSpec, share: Dataset) -> None:
    """Preprocess some memes, and their altered copies."""
    augment = "i" if _augments_pictures(spec) else "none"
    settings = replace(spec.settings, folds=0, allow_missing=True, augment=augment, similar="off", undersample=0)
    prepare_for(SYSTEMS[spec.system].model, _one_for_each_picture(share), settings)
    training_data(replace(spec, settings=replace(settings, workers=1)), share)


def _find_similar(spec: RunSpec, dataset: Dataset) -> None:
    """The search for similar pictures needs the whole training split, so one machine does it."""
    training_data(spec, dataset)
