"""The one function from an experiment and a data set to a run. Notebooks, commands, sweeps and Ray all call it."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch

from memeutils.core.devices import pick_device
from memeutils.core.groups import Loop
from memeutils.data import Dataset, Meme
from memeutils.evaluation import Experiment, Run
from memeutils.evaluation.decisions import with_threshold
from memeutils.models.batch import Labels
from memeutils.settings import Settings
from memeutils.training.building import new_network
from memeutils.training.checks import check_experiment
from memeutils.training.inputs import Inputs, gather
from memeutils.training.loop import Labelled, fit
from memeutils.training.names import claimed
from memeutils.training.network import Network
from memeutils.training.record import describe_run, stored_predictions, unit_names
from memeutils.training.resume import Checkpoint, History, within_memory
from memeutils.training.store import Place, Recipe


def run_experiment(experiment: Experiment, dataset: Dataset, out: str | Path) -> Run:
    """Preprocess, train, predict and store, under `out`. A finished run with the same recipe is reused."""
    check_experiment(experiment, dataset, Path(out))
    dataset = claimed(dataset, Path(out))
    inputs = gather(experiment, dataset)
    place, recipe = Place(experiment, dataset.name, Path(out)), Recipe.of(experiment, dataset, inputs)
    with place.locked():  # a second process that wants this very run waits, and then reuses it
        if not place.holds(recipe):
            start, checkpoint = time.perf_counter(), place.checkpoint(recipe)
            network, history, train = within_memory(
                lambda settings: _train(experiment, settings, inputs, checkpoint), inputs.settings
            )
            predictions, latents = stored_predictions(network, inputs, experiment.seed)
            record = describe_run(experiment, recipe, inputs, network, train.examples, history, start)
            units = unit_names(network, inputs, train.examples) if "visual_latent" in latents else []
            run = with_threshold(Run(experiment, predictions, record, latents), network.settings)
            place.save(run, network, units, inputs.dataset)
        return place.load()


def _train(
    experiment: Experiment, settings: Settings, inputs: Inputs, checkpoint: Checkpoint
) -> tuple[Network, History, Labelled]:
    torch.manual_seed(experiment.seed)
    dataset, seed = inputs.dataset, experiment.seed
    frequencies = dataset.frequencies[-len(dataset.outputs) :]
    network = new_network(experiment.system, settings, frequencies, [inputs.prepared[x.id] for x in inputs.train])
    train, val = (labelled(network, inputs, memes, seed) for memes in (inputs.train, dataset.splits["val"]))
    network.model.before_training(network.batcher.loader(train.examples), train.labels, network.tokenizer)
    network.model.to(pick_device(settings.device))
    if not issubclass(network.kind.Config, Loop):
        return network, History(), train
    return network, fit(network, train, val, seed, experiment.system, checkpoint), train


def labelled(network: Network, inputs: Inputs, memes: Sequence[Meme], seed: int) -> Labelled:
    gold = torch.from_numpy(inputs.dataset.targets(memes))
    first = torch.tensor([inputs.dataset.classes.index(meme.labels[0]) for meme in memes])
    share = gold.mean(dim=0).clamp(0.01, 0.99)
    labels = Labels(gold, first, network.softmax, (1 - share) / share if network.settings.weigh_classes else None)
    return Labelled(network.batcher.examples([inputs.prepared[meme.id] for meme in memes], seed), labels, inputs.added)
