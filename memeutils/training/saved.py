"""Saved models: a folder with safetensors weights, the settings, and the encoder's sizes and vocabulary."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor

from memeutils.core.backend import backends_in
from memeutils.core.files import atomic, write_json
from memeutils.core.messages import UserError, unknown
from memeutils.core.upgrade import MODEL_FORMAT, RUN_FORMAT, frozen_weights, upgrade_model
from memeutils.core.weights import load_whole, read_checkpoint
from memeutils.data import Dataset
from memeutils.evaluation.run import Run
from memeutils.evaluation.spec import Record, RunSpec
from memeutils.evaluation.store import load_record
from memeutils.models.encoders import ATTENTION
from memeutils.models.systems import SYSTEMS
from memeutils.settings import FIELDS, Settings, portable
from memeutils.training.batches import ModelInputs
from memeutils.training.build import assemble_network
from memeutils.training.custom import system_named
from memeutils.training.network import Network
from memeutils.training.seen import write_seen
from memeutils.training.user_code import copy_under

WEIGHTS, VOCABULARY, RECORD = "model.safetensors", "vocabulary.txt", "run.json"


def save_model(network: Network, folder: Path, run: Run, latent_names: Sequence[str], dataset: Dataset) -> None:
    settings, record = network.settings, run.record
    encoder = network.encoder.config.to_dict()
    encoder.pop("_name_or_path", None)  # it may be a folder of this machine
    with atomic(folder) as partial:
        (partial / "tokenizer").mkdir(parents=True)
        (partial / "tokenizer" / "tokenizer.json").write_text(network.tokenizer.backend_tokenizer.to_str(), "utf-8")
        weights = {name: _smallest(value) for name, value in network.model.state_dict().items()}
        (partial / WEIGHTS).write_bytes(save(weights))  # written by Python, so that a full disk is an OSError
        write_seen(partial, dataset)
        if settings.vocabulary and "entities" in record["backends"] and settings.entities in ("auto", "siglip"):
            shutil.copyfile(Path(settings.vocabulary).expanduser(), partial / VOCABULARY)
        description = {
            "architecture": network.architecture,
            "backends": record["backends"],
            "backend_details": record["backend_details"],
            "classes": record["data"]["classes"],
            "units": latent_names,
            "shape": asdict(network.inputs),
            "settings": portable(settings),
            "encoder": encoder,
            "special_tokens": network.tokenizer.special_tokens_map,
        }
        _write_description(partial, run, description)


def save_ensemble(members: Sequence[Path], folder: Path, run: Run) -> None:
    """It holds copies of its members, best first, so that it too can be moved."""
    with atomic(folder) as partial:
        names = [shutil.copytree(member, partial / f"member{rank}").name for rank, member in enumerate(members)]
        _write_description(partial, run, {"members": names, "votes": not run.record["threshold_chosen"]})


def _write_description(folder: Path, run: Run, description: Mapping[str, Any]) -> None:
    record = run.record
    no_ids: dict[str, Any] = {"left_out": [], "duplicates": [], "groups": [], "targets": {}}  # a model may be shared
    write_json(
        folder / RECORD, {"format": RUN_FORMAT, **run.experiment.as_json(), **record, "data": record["data"] | no_ids}
    )
    sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in folder.rglob("*") if file.is_file()}
    of_run = {"key": record["key"], "made_from": record["made_from"], "threshold": record["threshold"]}
    write_json(folder / "model.json", {"format": MODEL_FORMAT, **of_run, **description, "files": sizes})


def _smallest(tensor: Tensor) -> Tensor:
    """In float16, if that loses nothing."""
    tensor = tensor.cpu().contiguous()
    return tensor.half() if tensor.is_floating_point() and (tensor.half() == tensor).all() else tensor.clone()


def describe_model(folder: Path) -> dict[str, Any]:
    """The contents of its `model.json`."""
    try:
        return upgrade_model(dict(json.loads((folder / "model.json").read_bytes())), folder)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{folder} is not a saved model: it has no readable model.json. Check the path.") from error


def training_record(folder: Path) -> tuple[RunSpec, Record]:
    """How a saved model was trained, from its own copy of its run's record or else from the output folder."""
    folder = folder.resolve()
    place = Path(*folder.parts[-4:]).with_suffix(".json")  # data, profile, name and seed
    for path in (folder / RECORD, Path(*folder.parts[:-5], "results", place)):
        if path.is_file():
            spec, record = load_record(path)
            if record["key"] == describe_model(folder).get("key"):
                return spec, record
    raise UserError(f"{folder} has no record of its training. Give it where it was trained, or leave out --out.")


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
    for name in settings:
        if name in stored.get("settings", {}).get("own", {}):
            raise UserError(f"The model keeps the {name} that it was trained with. Leave that setting out.")
        if name not in FIELDS:
            raise unknown("parameter", name, FIELDS)
    if "members" in stored:
        raise UserError(f"{folder} is an ensemble. Load one of its member folders, or use `Predictor`.")
    system = _system_of(folder, stored["architecture"], system)
    _check_code(folder, stored, system)
    try:
        file = str(folder / "tokenizer" / "tokenizer.json")
        tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, **stored["special_tokens"])
    except Exception as error:  # the tokenizers library raises nothing more exact
        raise UserError(f"The tokenizer of {folder} is missing or damaged. Copy the whole folder again.") from error

    values = dict(stored["settings"])
    if (folder / VOCABULARY).exists():
        values["vocabulary"] = str(folder / VOCABULARY)
    chosen, inputs = Settings(**values | settings), ModelInputs(**stored["shape"])
    reads_regions = SYSTEMS[system].model.reads.sees(chosen) and not inputs.end_to_end
    region_backend = backends_in(stored).get("regions") if reads_regions else None
    encoder = AutoModel.from_config(AutoConfig.for_model(**stored["encoder"]), attn_implementation=ATTENTION)
    network = assemble_network(system, encoder, tokenizer, chosen, inputs, region_backend)
    weights = read_checkpoint(folder / WEIGHTS) | frozen_weights(stored, folder, read_checkpoint)
    load_whole(network.model.eval(), weights, folder)
    return network


def _system_of(folder: Path, architecture: str, named: str) -> str:
    """The system whose class is to be built: the one that the user named, or else the one that was saved."""
    if named:
        system, saved = system_named(named), SYSTEMS.get(architecture)
        if saved and not saved.own and SYSTEMS[system].model is not saved.model:
            raise UserError(f"{folder} holds the kit's {architecture}, not {named}. Leave out --system.")
        return system
    if architecture in SYSTEMS:
        return architecture
    file, _, class_name = architecture.rpartition(".")
    how = f"give --system {file}.py:{class_name}" if file else "call `add_system` first"
    raise UserError(f"{folder} holds your own model {architecture!r}, but not its code. To name that, {how}.")


def _check_code(folder: Path, stored: Mapping[str, Any], system: str) -> None:
    """Under other code the same weights would give other scores, and nothing would show it."""
    own, then = SYSTEMS[system].own, stored["made_from"].get("model's code")
    file, _, class_name = stored["architecture"].rpartition(".")
    if not (own and own.code and then and file):  # the kit cannot know the code of a class from `add_system`
        return
    if then == (own.code.version if stored["code_hash_covers_imports"] else own.code.main_file_version):
        return
    copies = [copy_under(out, then) / f"{file}.py" for out in folder.resolve().parents]
    kept = next(filter(Path.is_file, copies), None)
    fix = f"To use the code as it was, give --system {kept}:{class_name}" if kept else "Give the code as it was"
    raise UserError(
        f"{own.code.main.path}, or a file that it imports, has changed since the model in {folder} was trained. "
        f"{fix}, or train the model again."
    )
