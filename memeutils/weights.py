"""Finding pre-trained weights and a device to run them on. No loader here runs pickled code."""

import ctypes
import os
import platform
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from memeutils.files import file_digest
from memeutils.messages import UserError, notice, some

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
BERT_LARGE = "google-bert/bert-large-uncased"
DISTILBERT = "distilbert/distilbert-base-uncased"
DETR = "facebook/detr-resnet-50"
SIGLIP = "google/siglip2-base-patch16-224"
MEGABYTES = {MINILM: 90, BERT: 440, BERT_LARGE: 1350, DISTILBERT: 270, DETR: 170, SIGLIP: 1540}


def offline() -> bool:
    """Whether EasyOCR's and NLTK's files must not be downloaded. Hugging Face's own switch counts too."""
    switches = ("MEMEUTILS_HUB_ONLY", "HF_HUB_OFFLINE")
    return any(os.environ.get(name, "").lower() in ("1", "true", "yes", "on") for name in switches)


@cache
def model_folder(name: str) -> Path:
    """The folder of a hub model, downloaded on first use. `name` may also be a folder of the user's."""
    if Path(name).is_dir():
        return Path(name)
    import huggingface_hub as hub

    try:
        stored = hub.try_to_load_from_cache(name, "model.safetensors")
        if isinstance(stored, str) and Path(stored).with_name("config.json").exists():
            return Path(stored).parent
        size = f" (about {MEGABYTES[name]} MB)" if name in MEGABYTES else ""
        notice(f"downloading {name}{size} from Hugging Face, once.")
        # The weights come last, so their presence means that the download is whole.
        hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model"], ignore_patterns=["*/*"])
        return Path(hub.hf_hub_download(name, "model.safetensors")).parent
    except Exception as error:  # the hub's client has many error types, and they change between releases
        raise UserError(
            f"Cannot get the model {name!r} ({type(error).__name__}). Check its name and your connection, "
            "or name a folder that holds it in safetensors format."
        ) from error


def revision(name: str) -> str:
    """A model's name and commit, for cache keys and records."""
    if Path(name).is_dir():
        hashes = "".join(file_digest(file)[:12] for file in sorted(Path(name).glob("*.safetensors")))
        return f"{Path(name).name}@{hashes}"
    return f"{name}@{model_folder(name).name[:12]}"


def pretrained(kind: Any, name: str, **options: Any) -> Any:
    """`kind.from_pretrained`, quietly and from safetensors only."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if "Tokenizer" not in kind.__name__ and "Config" not in kind.__name__:
        options["use_safetensors"] = True
    return kind.from_pretrained(model_folder(name), **options)


def read_checkpoint(path: Path, entry: str = "state_dict") -> dict[str, Any]:
    """The tensors of a torch or safetensors file, bare or under `entry`, without any `module.` prefix."""
    import torch
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            stored: Any = load_file(path)
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        return {key.removeprefix("module."): value for key, value in stored.get(entry, stored).items()}
    except Exception as error:  # a damaged pickle can fail in any way
        raise UserError(
            f"Cannot read {path} as plain tensors ({type(error).__name__}). It is damaged or holds code, "
            "which is never run. Download it again."
        ) from error


def load_whole(
    module: Any,
    tensors: Mapping[str, Any],
    source: object,
    optional: tuple[str, ...] = (),
    spell: Callable[[str], str] = str,
) -> None:
    """Load every tensor or none: a file that does not fit is refused, with the keys at fault.

    Keys that start with one of `optional` may be absent. `spell` turns a key into the file's own name for it.
    """
    own = module.state_dict()
    given = {key: value for key, value in tensors.items() if not key.endswith("num_batches_tracked")}
    needed = [key for key in own if not key.endswith("num_batches_tracked") and not key.startswith(optional)]
    faults = {
        "missing keys": [spell(key) for key in needed if key not in given],
        "unexpected keys": [spell(key) for key in given if key not in own],
        "wrong shapes": [
            f"{spell(key)} {tuple(value.shape)} for {tuple(own[key].shape)}"
            for key, value in given.items()
            if key in own and value.shape != own[key].shape
        ],
    }
    if any(faults.values()):
        found = "; ".join(f"{fault}: {some(keys, 6)}" for fault, keys in faults.items() if keys)
        raise UserError(
            f"{source} does not fit this model, so nothing was loaded ({found}). Check that it is the right file."
        )
    module.load_state_dict(given, strict=False)


def pick_device(choice: str = "auto") -> str:
    """CUDA, else Apple's MPS, else the CPU."""
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if choice == "auto":
        return next(name for name, there in present.items() if there)
    if not present[choice]:
        raise UserError(f"This machine has no {choice} device that torch can use. Set device to auto or cpu.")
    return choice


def keep_freed_memory() -> None:
    """Ask glibc to reuse large blocks. By default every big tensor is mapped afresh, and the page faults are slow.

    It affects the whole process, so only the command line and the notebooks call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
