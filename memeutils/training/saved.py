"""Saved models: a folder with safetensors weights, the resolved settings, and the encoder's sizes and vocabulary."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import save_file

from memeutils.files import atomic, check_format, write_json
from memeutils.messages import UserError
from memeutils.settings import Settings, portable
from memeutils.training.architectures import ARCHITECTURES, Network, Shape
from memeutils.weights import load_whole, read_checkpoint

FORMAT = 1


def save_model(network: Network, folder: Path, classes: Sequence[str], backends: dict[str, str], key: str) -> None:
    config = {name: value for name, value in network.config.to_dict().items() if name != "_name_or_path"}
    with atomic(folder) as partial:
        partial.mkdir()
        tensors = {name: value.cpu().contiguous() for name, value in network.model.state_dict().items()}
        save_file(tensors, partial / "model.safetensors")
        network.tokenizer.save_pretrained(partial / "tokenizer")
        description = {
            "format": FORMAT,
            "key": key,  # that of the run which made it
            "architecture": network.architecture,
            "classes": classes,
            "shape": asdict(network.shape),
            "settings": portable(network.settings),
            "backends": backends,
            "encoder": config,
        }
        write_json(partial / "model.json", description)


def load_model(folder: str | Path) -> Network:
    """A saved model, on the CPU and in evaluation mode. It needs nothing from outside its folder."""
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    folder = Path(folder)
    try:
        stored = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} is not a saved model: it has no readable model.json. Check the path.") from error
    check_format(stored.get("format"), FORMAT, folder)
    settings, shape, config = (
        Settings(**stored["settings"]),
        Shape(**stored["shape"]),
        AutoConfig.for_model(**stored["encoder"]),
    )
    model = ARCHITECTURES[stored["architecture"]].build(AutoModel.from_config(config), settings, shape)
    load_whole(model, read_checkpoint(folder / "model.safetensors"), folder)
    return Network(
        stored["architecture"],
        model.eval(),
        AutoTokenizer.from_pretrained(folder / "tokenizer"),
        config,
        settings,
        shape,
    )
