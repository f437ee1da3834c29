"""From a `RunSpec` and a data set to a stored run. Notebooks, commands, sweeps and Ray all call `train_or_reuse`."""

import gc
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from memeutils.core.devices import pick_device
from memeutils.core.messages import UserError, notice
from memeutils.data import Dataset, Meme
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import RunSpec
from memeutils.evaluation.store import Store, reserve_name
from memeutils.models.base import Labels
from memeutils.models.systems import SYSTEMS
from memeutils.settings import Settings
from memeutils.training.build import new_network
from memeutils.training.checks import check_run
from memeutils.training.inputs import TrainingData, training_data
from memeutils.training.loop import Checkpoint, History, Labelled, fit
from memeutils.training.network import Network
from memeutils.training.record import describe_run, key_of, latent_names, made_from
from memeutils.training.saved import save_model


def train_or_reuse(spec: RunSpec, dataset: Dataset, out: str | Path) -> Run:
    """Preprocess, train, predict and store, under `out`. A finished run that was made from the same is reused."""
    check_run(spec, dataset, Path(out))
    dataset = reserve_name(dataset, Path(out))
    store = Store(out, dataset.name)
    data = training_data(spec, dataset)
    sources = made_from(spec, dataset, data)
    with store.locked(spec):
        if finished := store.find(spec, sources):
            return finished
        start = time.perf_counter()
        checkpoint = Checkpoint(store.checkpoint_path(spec), key_of(spec, sources))
        network, history, train = train_within_memory(spec, data, checkpoint)
        run = describe_run(spec, sources, data, network, train.examples, history, start)
        names = latent_names(network, data, train.examples) if "visual_latent" in run.arrays else []
        own = SYSTEMS[spec.system].own
        if own and own.code:
            own.code.keep_copy(store.out)
        return store.save(run, lambda folder: save_model(network, folder, run, names, data.dataset))


def train_within_memory(spec: RunSpec, data: TrainingData, checkpoint: Checkpoint) -> tuple[Network, History, Labelled]:
    """Whenever a GPU runs out of memory, training starts again from its checkpoint, with half the micro-batch."""
    settings = spec.settings
    if data.includes_validation:
        settings = replace(settings, choose_epoch="last", choose_threshold=False)
    while True:
        try:
            return _train(spec, settings, data, checkpoint)
        except RuntimeError as error:
            if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):  # MPS has no type
                raise
        size = min(settings.micro_batch, settings.batch_size) // 2
        if size == 0:
            raise UserError("The GPU has too little memory for even one meme. Choose a smaller encoder.")
        settings = replace(settings, micro_batch=size)
        notice(f"out of memory, so micro_batch is now {size}. The effective batch is the same.")
        gc.collect()
        torch.cuda.empty_cache()


def _train(
    spec: RunSpec, settings: Settings, data: TrainingData, checkpoint: Checkpoint
) -> tuple[Network, History, Labelled]:
    torch.manual_seed(spec.seed)
    network = network_for(spec.system, settings, data)
    train = labelled(network, data, data.train, spec.seed)
    val = labelled(network, data, data.dataset.splits["val"], spec.seed)
    network.model.before_training(network.batcher.loader(train.examples), train.labels, network.tokenizer)
    network.model.to(pick_device(settings.device))
    if not network.model_class.uses_gradients():
        return network, History(), train
    return network, fit(network, train, val, spec.seed, spec.system, checkpoint), train


def network_for(system: str, settings: Settings, data: TrainingData) -> Network:
    frequencies = data.dataset.frequencies[-len(data.dataset.outputs) :]
    return new_network(system, settings, frequencies, [data.prepared[meme.id] for meme in data.train])


def labelled(network: Network, data: TrainingData, memes: Sequence[Meme], seed: int) -> Labelled:
    gold = torch.from_numpy(data.dataset.targets(memes))
    first = torch.tensor([data.dataset.classes.index(meme.labels[0]) for meme in memes])
    share = gold.mean(dim=0).clamp(0.01, 0.99)
    weight = (1 - share) / share if network.settings.weigh_classes else None
    examples = network.batcher.examples([data.prepared[meme.id] for meme in memes], seed)
    return Labelled(examples, Labels(gold, first, network.softmax, weight), data.added)
