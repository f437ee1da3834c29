"""Saved models: a folder with safetensors weights, the resolved settings, and the encoder's sizes and vocabulary."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from memeutils.core.files import atomic, check_format, write_json
from memeutils.core.groups import Preprocessing
from memeutils.core.messages import UserError
from memeutils.core.migrations import stored_settings
from memeutils.core.options import in_effect
from memeutils.core.tensors import load_whole
from memeutils.data import Dataset
from memeutils.models.encoders import ATTENTION
from memeutils.models.systems import SYSTEMS
from memeutils.settings import EarlierSettings, Settings, portable
from memeutils.training.building import built
from memeutils.training.network import Network
from memeutils.training.own import system_named
from memeutils.training.seen import write_seen
from memeutils.training.shape import Shape
from memeutils.training.user_code import copy_under
from memeutils.training.weight_files import read_weights, write_weights

FORMAT = 3
VOCABULARY = "vocabulary.txt"


def save_model(
    network: Network, folder: Path, record: Mapping[str, Any], units: Sequence[str], dataset: Dataset
) -> None:
    config = {name: value for name, value in network.encoder.config.to_dict().items() if name != "_name_or_path"}
    in_use = in_effect(Preprocessing, network.settings)
    with atomic(folder) as partial:
        partial.mkdir()
        write_weights(network.model, partial)
        write_seen(partial, dataset)
        (partial / "tokenizer").mkdir()
        (partial / "tokenizer" / "tokenizer.json").write_text(network.tokenizer.backend_tokenizer.to_str(), "utf-8")
        if network.settings.vocabulary and "entities" in record["backends"] and "vocabulary" in in_use:
            shutil.copyfile(Path(network.settings.vocabulary).expanduser(), partial / VOCABULARY)
        description = {
            "format": FORMAT,
            **{name: record[name] for name in ("key", "made_from", "threshold", "backends", "backend_details")},
            "architecture": network.architecture,
            "classes": record["data"]["classes"],
            "units": units,  # a name for each latent unit
            "shape": asdict(network.shape),
            "settings": portable(network.settings),
            "encoder": config,
            "special_tokens": network.tokenizer.special_tokens_map,
        }
        _finish(partial, description)


def save_ensemble(members: Sequence[Path], folder: Path, record: Mapping[str, Any]) -> None:
    """Copies of its members, best first, so that it too can be moved."""
    with atomic(folder) as partial:
        names = [shutil.copytree(member, partial / f"member{rank}").name for rank, member in enumerate(members)]
        of_run = {name: record[name] for name in ("key", "made_from", "threshold") if name in record}
        _finish(partial, {"format": FORMAT, **of_run, "members": names, "votes": not record.get("threshold_chosen")})


def _finish(folder: Path, description: dict[str, Any]) -> None:
    sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in folder.rglob("*") if file.is_file()}
    write_json(folder / "model.json", description | {"files": sizes})


def is_saved(folder: Path, key: str) -> bool:
    """Whether the model of the run with this key is there, with every file at its full size."""
    try:
        stored = json.loads((folder / "model.json").read_bytes())
        return stored["key"] == key and all((folder / x).stat().st_size == size for x, size in stored["files"].items())
    except (OSError, ValueError, KeyError):
        return False


def describe_model(folder: Path) -> dict[str, Any]:
    try:
        stored = dict(json.loads((folder / "model.json").read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{folder} is not a saved model: it has no readable model.json. Check the path.") from error
    check_format(stored.get("format"), FORMAT, folder)
    return stored


def load_model(folder: str | Path, system: str = "", **settings: Any) -> Network:
    """A saved model, on the CPU and in evaluation mode. `settings` replace its own, such as where `assets` are.

    A model of your own needs its code, which is never run unless you name it: `system="my.py:Net"`.

    >>> network = memeutils.load_model(memeutils.train("dismultihate", demo, epochs=1).model_folder)
    >>> network.model.text_latent
    Linear(in_features=384, out_features=6, bias=True)
    """
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    folder = Path(folder).expanduser()
    stored = describe_model(folder)
    if "members" in stored:
        raise UserError(f"{folder} is an ensemble. Load one of its member folders, or use `Predictor`.")
    system = _system_of(folder, stored, system)
    _check_code(folder, stored, system)
    carried: dict[str, Any] = {"vocabulary": str(folder / VOCABULARY)} if (folder / VOCABULARY).exists() else {}
    kind = EarlierSettings if stored["format"] < 3 else Settings
    own = kind(**stored_settings(stored) | carried | settings)
    try:
        file = str(folder / "tokenizer" / "tokenizer.json")
        tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, **stored["special_tokens"])
    except Exception as error:  # the tokenizers library raises nothing more exact
        raise UserError(f"The tokenizer of {folder} is missing or damaged. Copy the whole folder again.") from error
    encoder = AutoModel.from_config(AutoConfig.for_model(**stored["encoder"]), attn_implementation=ATTENTION)
    network = built(system, encoder, tokenizer, own, Shape(**stored["shape"]))
    load_whole(network.model.eval(), read_weights(folder, stored.get("frozen", [])), folder)
    return network


def _system_of(folder: Path, stored: Mapping[str, Any], named: str) -> str:
    name = stored["architecture"]
    if not named:
        if name not in SYSTEMS:
            how = "give --system {}.py:{}".format(*name.rsplit(".", 1)) if "." in name else "call `add_system` first"
            raise UserError(f"{folder} holds your own model {name!r}, but not its code. To name that, {how}.")
        return name
    system = system_named(named)
    if name in SYSTEMS and not SYSTEMS[name].own and SYSTEMS[system].model is not SYSTEMS[name].model:
        raise UserError(f"{folder} holds the kit's {name}, not {named}. Leave out --system.")
    return system


def _check_code(folder: Path, stored: Mapping[str, Any], system: str) -> None:
    """Under other code the same weights would give other scores, and nothing would show it."""
    code, then = SYSTEMS[system].code, stored.get("made_from", {}).get("model's code")
    if code is None or then in (None, code.version) or "." not in stored["architecture"]:
        return
    if stored["format"] == 2 and then == code.main_file_version:  # that format knew nothing of imported files
        return
    file, _, class_name = stored["architecture"].rpartition(".")
    copies = [copy_under(out, then) / f"{file}.py" for out in folder.resolve().parents]
    kept = next(filter(Path.is_file, copies), None)
    fix = f"To use the code as it was, give --system {kept}:{class_name}" if kept else "Give the code as it was"
    raise UserError(
        f"{code.main.path}, or a file that it imports, has changed since the model in {folder} was trained. "
        f"{fix}, or train the model again."
    )
