"""A user's own model: from their file, or from the running program. The library needs no edit."""

import functools
import inspect
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import MethodType
from typing import Any

from torch import Tensor, nn

from memeutils.core.groups import Learning, Loop, TopLayers
from memeutils.core.messages import UserError, some, unknown
from memeutils.core.weights import NO_ENCODER
from memeutils.models import Model, Output
from memeutils.models.systems import SYSTEMS, System
from memeutils.settings import FIELDS, resolve
from memeutils.training.user_code import UserCode, load_code
from memeutils.training.user_code import blaming_own_files as blaming_own_files

IN_A_FILE = re.compile(r"(.+\.py)(?::(.*))?", re.I)
DECLARATIONS = ("reads", "encoder_types", "default_settings", "small_data", "published", "starts_from")
HOOKS = ("learning_rates", "before_training", "training_loss", "training_passes")


def add_system(name: str, build: Callable[..., nn.Module], **settings: Any) -> None:
    """Add a model to the systems, for as long as this process lasts. `build(encoder, outputs)` makes the module.

    Any `nn.Module` from a `Batch` to an `Output`, or to logits, will do. `Model` lists what else it may declare.
    The kit cannot tell whether you have changed its code, so after each call it is trained anew.

    >>> class FirstWord(torch.nn.Module):
    ...     def __init__(self, encoder, outputs):
    ...         super().__init__()
    ...         self.scores = torch.nn.Embedding(encoder.config.vocab_size, outputs)
    ...     def forward(self, batch):
    ...         return self.scores(batch.tokens[:, 1])
    >>> memeutils.add_system("first-word", FirstWord, epochs=1)
    >>> memeutils.train("first-word", demo).experiment.system
    'first-word'
    """
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", name):
        raise UserError(f"A system cannot be called {name!r}. Use lower-case letters, digits and hyphens.")
    if name in SYSTEMS and not SYSTEMS[name].own:
        raise UserError(f"{name} is one of the kit's own systems. Choose another name.")
    SYSTEMS[name] = _row(build, settings)


def system_named(text: str) -> str:
    """The name of a system's row. `my.py:Net` runs that file, and adds its class as the row `my.Net`."""
    if text in SYSTEMS:
        return text
    if not (found := IN_A_FILE.fullmatch(text)):
        raise unknown("system", text, [*SYSTEMS, "FILE.py:Class"])
    path, wanted = Path(found[1]).expanduser().resolve(), found[2]
    code = load_code(path)
    module = code.module
    if not callable(build := vars(module).get(wanted)):
        classes = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise UserError(f"Name a class of {path.name} after a colon, as in {path.name}:Net. It has: {some(classes)}.")
    name = re.sub(r"[^\w.-]", "_", f"{path.stem}.{wanted}")
    SYSTEMS[name] = _row(build, {}, code, wanted)
    return name


def systems_named(texts: Sequence[str]) -> list[str]:
    """Two classes must not come to one name, under which each would replace the other's runs."""
    versions: dict[str, str] = {}
    for name in map(system_named, texts):
        if versions.setdefault(name, SYSTEMS[name].model.code_version) != SYSTEMS[name].model.code_version:
            raise UserError(f"Two of these systems would both be stored as {name}. Rename one file or class.")
    return list(versions)


def _row(build: Any, settings: Mapping[str, Any], code: UserCode | None = None, name_in_file: str = "") -> System:
    model = _described(build)
    model.code_version = code.version if code else uuid.uuid4().hex
    own = {x.name: x.default for x in fields(model.Config) if x.name in FIELDS and x.default != FIELDS[x.name].default}
    if "region_width" not in inspect.signature(build).parameters:  # then it expects a detector's 2048
        own = {"picture_encoder": NO_ENCODER} | own
    resolve("cpu", own, model.default_settings, settings)

    @functools.wraps(build, updated=())  # its signature says what it asks for
    def construct(*arguments: Any, **asked: Any) -> Any:
        if code is None:
            return _with_hooks(build(*arguments, **asked))
        code.activate()
        module = _with_hooks(getattr(code.module, name_in_file)(*arguments, **asked))
        module.register_forward_pre_hook(lambda *_: code.activate())  # `forward` may import a file too
        return module

    return System(model, own | dict(settings), own=construct, code=code)


def _described(build: Any) -> type[Model]:
    """A class that holds what a user's model declares. Whatever that leaves out, it gets from `Model`."""

    class Described(Model):
        pass

    for name in DECLARATIONS:
        setattr(Described, name, getattr(build, name, getattr(Model, name)))
    if isinstance(build, type) and issubclass(build, Model):
        if not (is_dataclass(build.Config) and issubclass(build.Config, Learning)):  # type: ignore[arg-type]
            raise UserError(f"{build.__name__}.Config must be a frozen dataclass that extends Model.Config. Fix it.")
        Described.Config = build.Config

    # It is given the encoder, so the encoder's settings count whether or not its `Config` lists them.
    also = {"layers", *getattr(build, "also_reads", ())}
    if issubclass(Described.Config, Loop):
        also |= {item.name for item in fields(TopLayers) if not hasattr(Loop, item.name)}
    if not isinstance(build, type) or getattr(build, "learning_rates", Model.learning_rates) != Model.learning_rates:
        also |= {name for name in FIELDS if name.endswith("_rate")}
    Described.also_reads = frozenset(also)
    return Described


def _with_hooks(module: Any) -> nn.Module:
    """The user's module itself, with `Model`'s methods where it has none, and with bare logits put in an `Output`."""
    if not isinstance(module, nn.Module):
        raise UserError(f"Your model must be a torch.nn.Module, not {type(module).__name__}. Extend that class.")
    for name in HOOKS:
        if not hasattr(module, name):
            setattr(module, name, MethodType(getattr(Model, name), module))
    module.register_forward_hook(lambda _, __, result: Output(result) if isinstance(result, Tensor) else result)
    return module
