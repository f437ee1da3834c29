"""Finding pre-trained models, and downloading them on first use."""

import os
import socket
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from memeutils.core.files import file_digest
from memeutils.core.messages import UserError, notice, some
from memeutils.core.threads import LOADING

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
BERT_CASED = "google-bert/bert-base-cased"
BERT_LARGE = "google-bert/bert-large-uncased"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
DISTILBERT = "distilbert/distilbert-base-uncased"
DETR = "facebook/detr-resnet-50"
SIGLIP = "google/siglip2-base-patch16-224"
NO_ENCODER = "none"  # for `picture_encoder`: a detector gives the regions
VGG16 = "timm/vgg16.tv_in1k"
MEGABYTES = {
    MINILM: 90,
    MULTILINGUAL_MINILM: 480,
    MULTILINGUAL_BERT: 720,
    BERT: 440,
    BERT_CASED: 440,
    VGG16: 550,
    BERT_LARGE: 1350,
    DISTILBERT: 270,
    DETR: 170,
    SIGLIP: 1540,
}


def offline() -> bool:
    """Tell whether EasyOCR's and NLTK's files must not be downloaded. Hugging Face's own switch counts too."""
    switches = ("MEMEUTILS_HUB_ONLY", "HF_HUB_OFFLINE")
    return any(os.environ.get(name, "").lower() in ("1", "true", "yes", "on") for name in switches)


@contextmanager
def time_limited(seconds: float = 20) -> Iterator[None]:
    """Give sockets a time limit, since EasyOCR and NLTK set none on their downloads."""
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(seconds)
    try:
        yield
    finally:
        socket.setdefaulttimeout(before)


def fetched_dir() -> Path:
    """Return the folder that `python run.py setup --models` fills. It can be copied to other machines."""
    return Path(os.environ.get("MEMEUTILS_MODELS") or Path(__file__).parents[2] / "weights").expanduser()


def at_hand(name: str) -> Path | None:
    """Return a model's folder if it is on this machine. Its last part is the model's commit."""
    if Path(name).is_dir():
        return Path(name)
    fetched = next((fetched_dir() / name.replace("/", "--")).glob("[!.]*/model.safetensors"), None)
    if fetched:
        return fetched.parent
    import huggingface_hub as hub

    try:
        stored = hub.try_to_load_from_cache(name, "model.safetensors")
    except ValueError:  # no name that the hub allows
        return None
    return Path(stored).parent if isinstance(stored, str) and Path(stored).with_name("config.json").exists() else None


@cache
def model_folder(name: str) -> Path:
    """Return the folder of a hub model, downloaded on first use. `name` may also be a folder of the user's."""
    if folder := at_hand(name):
        return folder
    import huggingface_hub as hub

    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=10)  # unlike a download, it fails at once
        size = f" (about {MEGABYTES[name]} MB)" if name in MEGABYTES else ""
        notice(f"downloading {name}{size} from Hugging Face, once.")
        # The weights come last, so their presence means that the download is whole.
        hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model"], ignore_patterns=["*/*"])
        return Path(hub.hf_hub_download(name, "model.safetensors")).parent
    except Exception as error:  # the hub's client has many error types, and they change between releases
        others = [other for other in (MINILM, DETR, SIGLIP) if other != name and not at_hand(other)]
        cause = f"Cannot get the model {name!r} ({type(error).__name__})."
        if others:
            cause += f" Also missing: {some(others)}."
        raise UserError(
            f"{cause} Check the name and your connection. To work offline, run `python run.py setup --models` on a "
            f"machine with a network, and copy the folder that it fills to {fetched_dir()}."
        ) from error


def revision(name: str) -> str:
    """Return a model's name and commit, for cache keys and records."""
    if Path(name).is_dir():
        hashes = "".join(file_digest(file)[:12] for file in sorted(Path(name).glob("*.safetensors")))
        return f"{Path(name).name}@{hashes}"
    return f"{name}@{model_folder(name).name[:12]}"


def pretrained(kind: Any, name: str, **options: Any) -> Any:
    """Call `kind.from_pretrained`, quietly and from safetensors only. Weights are float32, however they were stored."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if "Tokenizer" not in kind.__name__ and "Config" not in kind.__name__:
        options |= {"use_safetensors": True, "dtype": "float32"}
    with LOADING:
        return kind.from_pretrained(model_folder(name), **options)


# Reading a file of weights into a network: all of it or none, and without running pickled code.


def read_checkpoint(path: Path, entry: str = "state_dict") -> dict[str, Any]:
    """Return the tensors of a torch or safetensors file, bare or under `entry`, without any `module.` prefix."""
    import torch
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            stored: Any = load_file(path)
        elif path.name.endswith(".tar.gz"):  # as MMF publishes them
            with tarfile.open(path) as archive:
                member = next(item for item in archive if item.name.endswith((".pth", ".ckpt", ".pt")))
                stored = torch.load(archive.extractfile(member) or "", map_location="cpu", weights_only=True)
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
