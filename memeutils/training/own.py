"""A user's own model: from their file, or from the running program. The library needs no edit."""

import functools
import inspect
import re
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from memeutils.core.files import digest
from memeutils.core.groups import Learning
from memeutils.core.messages import UserError, some, unknown
from memeutils.core.weights import NO_ENCODER
from memeutils.models import Model, Output
from memeutils.models.systems import SYSTEMS, System
from memeutils.settings import FIELDS, resolve

IN_A_FILE = re.compile(r"(.+\.py)(?::(.*))?", re.I)
MODULE = "users_file_"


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
    SYSTEMS[name] = _row(build, uuid.uuid4().hex, settings)


def system_named(text: str) -> str:
    """The name of a system's row. `my.py:Net` runs that file, and adds its class as the row `my.Net`."""
    if text in SYSTEMS:
        return text
    if not (found := IN_A_FILE.fullmatch(text)):
        raise unknown("system", text, [*SYSTEMS, "FILE.py:Class"])
    path, wanted = Path(found[1]).expanduser().resolve(), found[2]
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the model file {path}: {error.strerror}. Check the path.") from None
    module = _run_file(path, source)
    if not callable(build := vars(module).get(wanted)):
        classes = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise UserError(f"Name a class of {path.name} after a colon, as in {path.name}:Net. It has: {some(classes)}.")
    name = re.sub(r"[^\w.-]", "_", f"{path.stem}.{wanted}")
    SYSTEMS[name] = _row(build, digest(source), {})
    return name


def systems_named(texts: Sequence[str]) -> list[str]:
    """Two classes must not come to one name, under which each would replace the other's runs."""
    versions: dict[str, str] = {}
    for name in map(system_named, texts):
        if versions.setdefault(name, SYSTEMS[name].model.code_version) != SYSTEMS[name].model.code_version:
            raise UserError(f"Two of these systems would both be stored as {name}. Rename one file or class.")
    return list(versions)


@functools.cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """The very bytes that were hashed. The module is then unlisted, so Ray sends its code and not just its name."""
    module = ModuleType(MODULE + digest(source)[:8])
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # it may import the files beside it
    try:
        with blaming_own_files():
            exec(compile(source, path, "exec"), vars(module))
    except SyntaxError as error:
        raise UserError(f"{path} fails at line {error.lineno}: SyntaxError: {error.msg}. Mend it.") from error
    finally:
        del sys.modules[module.__name__]
    return module


@contextmanager
def blaming_own_files() -> Iterator[None]:
    """An error that passes through a user's model file is theirs to mend, so it is told with its line."""
    try:
        yield
    except Exception as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_globals.get("__name__", "").startswith(MODULE):
                where = f"{frame.f_code.co_filename} fails at line {line}"
                raise UserError(f"{where}: {type(error).__name__}: {error}. Mend it.") from error
        raise


def _row(build: Any, version: str, settings: Mapping[str, Any]) -> System:
    """Whatever a plain module does not declare, it gets from `Model`."""
    declared: dict[str, Any] = {"code_version": version}
    if isinstance(build, type) and issubclass(build, Model):
        bases: tuple[type, ...] = (build,)
        if not (is_dataclass(build.Config) and issubclass(build.Config, Learning)):  # type: ignore[arg-type]
            raise UserError(f"{build.__name__}.Config must be a frozen dataclass that extends Model.Config. Mend it.")
    else:
        bases = (build, Model) if isinstance(build, type) and issubclass(build, nn.Module) else (Model,)
        declared["Config"] = Model.Config
    model: Any = type("Own", bases, declared)
    own = {x.name: x.default for x in fields(model.Config) if x.name in FIELDS and x.default != FIELDS[x.name].default}
    if "region_width" not in inspect.signature(build).parameters:  # then it expects a detector's 2048
        own = {"picture_encoder": NO_ENCODER} | own
    resolve("cpu", own, model.default_settings, settings)

    @functools.wraps(build, updated=())  # its signature says what it asks for
    def construct(*arguments: Any, **asked: Any) -> Any:
        module = build(*arguments, **asked)
        if not isinstance(module, nn.Module):
            raise UserError(f"Your model must be a torch.nn.Module, not {type(module).__name__}. Extend that class.")
        if not isinstance(module, Model):
            module.__class__ = type(type(module).__name__, (type(module), Model), {})
        module.register_forward_hook(lambda _, __, result: Output(result) if isinstance(result, Tensor) else result)
        return module

    return System(model, own | dict(settings), own=construct)
