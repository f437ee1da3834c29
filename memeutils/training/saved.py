"""Saved models: a folder with safetensors weights, the resolved settings, and the encoder's sizes and vocabulary."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import save

from memeutils.files import atomic, check_format, write_json
from memeutils.messages import UserError
from memeutils.settings import Settings, portable
from memeutils.tensors import load_whole, read_checkpoint
from memeutils.training.architectures import ARCHITECTURES, Shape
from memeutils.training.networks import Network

FORMAT = 1
VOCABULARY = "vocabulary.txt"


def save_model(
    network: Network, folder: Path, classes: Sequence[str], backends: dict[str, str], key: str, units: Sequence[str]
) -> None:
    config = {name: value for name, value in network.config.to_dict().items() if name != "_name_or_path"}
    with atomic(folder) as partial:
        partial.mkdir()
        tensors = {name: value.cpu().contiguous().clone() for name, value in network.model.state_dict().items()}
        (partial / "model.safetensors").write_bytes(save(tensors))  # so that a full disk is Python's own OSError
        (partial / "tokenizer").mkdir()
        (partial / "tokenizer" / "tokenizer.json").write_text(network.tokenizer.backend_tokenizer.to_str(), "utf-8")
        if network.settings.vocabulary:
            shutil.copyfile(Path(network.settings.vocabulary).expanduser(), partial / VOCABULARY)
        description = {
            "format": FORMAT,
            "key": key,  # that of the run which made it
            "architecture": network.architecture,
            "classes": classes,
            "units": units,  # a name for each latent unit
            "shape": asdict(network.shape),
            "settings": portable(network.settings),
            "backends": backends,
            "encoder": config,
            "special_tokens": network.tokenizer.special_tokens_map,
        }
        write_json(partial / "model.json", description)


def save_ensemble(members: Sequence[Path], folder: Path, key: str) -> None:
    """Copies of its members, best first, so that it too can be moved."""
    if not is_saved(folder, key):
        with atomic(folder) as partial:
            for rank, member in enumerate(members):
                shutil.copytree(member, partial / f"member{rank}")
            names = [f"member{rank}" for rank in range(len(members))]
            write_json(partial / "model.json", {"format": FORMAT, "key": key, "members": names})


def is_saved(folder: Path, key: str) -> bool:
    return (folder / "model.json").exists() and key in (folder / "model.json").read_text(encoding="utf-8")


def describe_model(folder: Path) -> dict[str, Any]:
    try:
        stored = dict(json.loads((folder / "model.json").read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{folder} is not a saved model: it has no readable model.json. Check the path.") from error
    check_format(stored.get("format"), FORMAT, folder)
    return stored


def load_model(folder: str | Path, **settings: Any) -> Network:
    """A saved model, on the CPU and in evaluation mode. `settings` replace its own, such as where `assets` are."""
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    folder = Path(folder).expanduser()
    stored = describe_model(folder)
    if "members" in stored:
        raise UserError(f"{folder} is an ensemble. Load one of its member folders, or use `Predictor`.")
    if stored["architecture"] not in ARCHITECTURES:
        raise UserError(f"{folder} holds your own {stored['architecture']!r}. Call `add_system` for it first.")
    carried = {"vocabulary": str(folder / VOCABULARY)} if stored["settings"]["vocabulary"] else {}
    own = Settings(**stored["settings"] | carried | settings)
    shape, config = Shape(**stored["shape"]), AutoConfig.for_model(**stored["encoder"])
    model = ARCHITECTURES[stored["architecture"]].build(AutoModel.from_config(config), own, shape)
    load_whole(model, read_checkpoint(folder / "model.safetensors"), folder)
    try:
        file = str(folder / "tokenizer" / "tokenizer.json")
        tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, **stored["special_tokens"])
    except Exception as error:  # the tokenizers library raises nothing more exact
        raise UserError(f"The tokenizer of {folder} is missing or damaged. Copy the whole folder again.") from error
    return Network(stored["architecture"], model.eval(), tokenizer, config, own, shape)
