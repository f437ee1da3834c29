"""What can be refused before the long work."""

from pathlib import Path

import torch

from memeutils.core.groups import Bookkeeping
from memeutils.core.messages import UserError, some
from memeutils.core.outputs import check_writable
from memeutils.core.weights import MINILM
from memeutils.data import Dataset
from memeutils.evaluation import Experiment
from memeutils.models import Output
from memeutils.models.systems import SYSTEMS
from memeutils.training.building import checkpoint_file, new_network, starting_weights
from memeutils.training.inputs import prepare_for


def check_experiment(experiment: Experiment, dataset: Dataset, out: Path) -> None:
    system, settings = experiment.system, experiment.settings
    if SYSTEMS[system].members:
        raise UserError(f"{system} is made of other systems' runs. Train it with `memeutils train` or `sweep`.")
    check_output_folder(out, dataset)
    check_complete(dataset, settings)
    starting_weights(system, settings)
    if experiment.path(out / "models", dataset.name).exists():
        return  # then the long work has been done before
    if SYSTEMS[system].own:
        _try_on_two_memes(experiment, dataset)
    elif checkpoint_file(system, settings) or settings.encoder != MINILM:
        new_network(system, settings, [0.5])  # it refuses a checkpoint or an encoder that does not fit


@torch.no_grad()
def _try_on_two_memes(experiment: Experiment, dataset: Dataset) -> None:
    shape = (2, len(dataset.outputs))
    network = new_network(experiment.system, experiment.settings, [0.5] * shape[1])
    memes = prepare_for(network.kind, dataset.memes[:2], experiment.settings)[0]
    output = network.model.eval()(network.batcher(network.batcher.examples(list(memes.values()))))
    if not isinstance(output, Output) or output.logits.shape != shape:
        found = tuple(output.logits.shape) if isinstance(output, Output) else type(output).__name__
        raise UserError(f"For two memes, {experiment.system} gives {found}. Return logits of shape {shape}.")


def check_complete(dataset: Dataset, settings: Bookkeeping) -> None:
    lost, listed = dataset.lost
    if lost > listed / 10 and not settings.allow_missing:
        raise UserError(
            f"{lost} of {listed} images are missing or unreadable ({some(dataset.left_out, 3)}). Put them under "
            f"{dataset.root}, or go on without those memes with -p allow_missing true."
        )


def check_output_folder(out: Path, dataset: Dataset) -> None:
    if out.resolve().is_relative_to(dataset.root.resolve()):
        raise UserError(
            f"The output folder {out} lies inside the data folder, which is never changed. Choose another --out."
        )
    check_writable(out)
