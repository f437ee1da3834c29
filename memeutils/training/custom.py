"""A user's own model, from their file or from the running program, as one more row of the table of systems."""

import inspect
import json
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, fields, is_dataclass
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

from torch import Tensor, nn

from memeutils.core.messages import UserError, some, unknown
from memeutils.core.options import converted
from memeutils.core.weights import NO_ENCODER
from memeutils.models import Model, Output
from memeutils.models.systems import SYSTEMS, OwnModel, System
from memeutils.settings import FIELDS, Architecture, FineTuning, names_in, resolve
from memeutils.training.user_code import UserCode, load_code

IN_A_FILE = re.compile(r"(.+\.py)(?::(.*))?", re.IGNORECASE)
DECLARATIONS = ("reads", "setting_names", "encoder_types", "default_settings", "small_data", "published", "starts_from")
HOOKS = ("learning_rates", "before_training", "training_loss", "training_passes")
GIVEN_BY_THE_KIT = {"config", "region_width", "vector_width", "training_memes"}
# A constructor may reuse these names, such as `dropout`, since only the kit's own networks give them a meaning.
REUSABLE_NAMES = names_in(Architecture) - {"use_regions", "shuffle_regions", "checkpoint"}
PLAIN_VALUE = bool | int | float | str | None


def add_system(name: str, build: Callable[..., nn.Module], **settings: Any) -> None:
    """Add a model to the systems, for as long as this process lasts. `build(encoder, outputs)` makes the module.

    Any `nn.Module` from a `Batch` to an `Output`, or to logits, will do. `Model` lists what else it may declare.
    Its keyword arguments are settings of its own, and `settings` may give them other defaults.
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
    row = _row(build, settings, code=None)
    SYSTEMS.pop(name, None)  # so that it becomes the last row
    SYSTEMS[name] = row


def last_added() -> str:
    """The name that `add_system` was given most recently."""
    return next(name for name, row in reversed(SYSTEMS.items()) if row.own and row.own.code is None)


def system_named(text: str) -> str:
    """The name of a system's row. `my.py:Net` runs that file, and adds its class as the row `my.Net`."""
    if text in SYSTEMS:
        return text
    found = IN_A_FILE.fullmatch(text)
    if not found:
        raise unknown("system", text, [*SYSTEMS, "FILE.py:Class"])
    path, class_name = Path(found[1]).expanduser().resolve(), found[2]
    code = load_code(path)
    defined = vars(code.module)
    if not callable(defined.get(class_name)):
        classes = [name for name, value in defined.items() if getattr(value, "__module__", "") == code.module.__name__]
        raise UserError(f"Name a class of {path.name} after a colon, as in {path.name}:Net. It has: {some(classes)}.")
    name = re.sub(r"[^\w.-]", "_", f"{path.stem}.{class_name}")
    SYSTEMS[name] = _row(defined[class_name], {}, code, class_name)
    return name


def systems_named(texts: Sequence[str]) -> list[str]:
    """Two classes must not come to one name, under which each would supersede the other's runs."""
    versions: dict[str, str] = {}
    for name in map(system_named, texts):
        if versions.setdefault(name, SYSTEMS[name].model.code_version) != SYSTEMS[name].model.code_version:
            raise UserError(f"Two of these systems would both be stored as {name}. Rename one file or class.")
    return list(versions)


def own_setting_names() -> set[str]:
    """The settings that the users' models have added so far."""
    return {name for row in SYSTEMS.values() if row.own for name in row.own.defaults}


def own_settings(system: str, overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of all of a model's own settings, and those of the overrides that are the kit's settings."""
    own, model = SYSTEMS[system].own, SYSTEMS[system].model
    values = dict(own.defaults) if own else {}
    general = {}
    for name, value in overrides.items():
        if own and name in own.defaults:
            values[name] = _like_its_default(name, value, own.defaults[name], own.limits.get(name, {}))
        elif own and name in own.arguments and name in FIELDS:
            raise UserError(f"{name} is both a setting of the kit and an argument of {system}. Rename the argument.")
        elif name in own_setting_names() and name not in model.setting_names:
            continue  # it is meant for another model of the same sweep
        elif name in FIELDS:
            general[name] = value
        else:
            raise unknown("parameter", name, [*FIELDS, *values])
    return values, general


def arguments_of(build: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A constructor's named arguments. One that takes `**kwargs` also has those of its base class."""
    parameters = inspect.signature(build).parameters.values()
    named = {item.name: item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)}
    if isinstance(build, type) and any(item.kind == item.VAR_KEYWORD for item in parameters):
        return arguments_of(build.__mro__[1]) | named
    return named


def _row(build: Any, settings: Mapping[str, Any], code: UserCode | None, class_name: str = "") -> System:
    """The row for a user's class or function. `settings` replace its defaults."""
    model = _declarations(build)
    model.code_version = code.version if code else uuid.uuid4().hex
    arguments = dict(list(arguments_of(build).items())[2:])  # the first two are the encoder and the outputs
    defaults = _argument_defaults(arguments)
    limits = {}
    general: dict[str, Any] = {}
    only_vectors = model.reads.text is None and not model.reads.regions
    if "region_width" not in arguments and not only_vectors:  # then it expects a detector's regions
        general["picture_encoder"] = NO_ENCODER
    for setting in _config_fields(build):
        if setting.name in FIELDS:
            model.setting_names |= {setting.name}
            if setting.default != FIELDS[setting.name].default:
                general[setting.name] = setting.default
        else:
            defaults[setting.name] = setting.default
            limits[setting.name] = dict(setting.metadata)
    for name, value in settings.items():
        if name in defaults:
            defaults[name] = _like_its_default(name, value, defaults[name], limits.get(name, {}))
        elif name in FIELDS:
            general[name] = value
        else:
            raise unknown("parameter", name, [*FIELDS, *defaults])
    resolve("cpu", model.default_settings, general)  # it refuses a wrong value now

    construct = partial(_build_from_file, code, class_name) if code else partial(_build, build)
    return System(model, general, own=OwnModel(construct, frozenset(arguments), defaults, limits, code))


def _declarations(build: Any) -> type[Model]:
    """A class that holds what a user's model declares. Whatever that leaves out, it gets from `Model`."""

    class Declared(Model):
        pass

    for name in DECLARATIONS:
        setattr(Declared, name, getattr(build, name, getattr(Model, name)))
    Declared.setting_names = frozenset(Declared.setting_names)
    if Declared.reads.text is None:  # it has no use for the text encoder
        Declared.setting_names -= names_in(FineTuning)
        Declared.starts_from = Declared.starts_from or "random weights"
    if not isinstance(build, type) or getattr(build, "learning_rates", Model.learning_rates) != Model.learning_rates:
        Declared.setting_names |= {"region_rate", "latent_rate"}  # its `learning_rates` may name either
    return Declared


def _argument_defaults(arguments: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    """The keyword arguments that count as settings: those with a plain default, and a name that is free."""
    taken = (FIELDS.keys() - REUSABLE_NAMES) | GIVEN_BY_THE_KIT
    defaults = {}
    for name, argument in arguments.items():
        if name not in taken and isinstance(argument.default, PLAIN_VALUE):
            defaults[name] = argument.default
            if argument.annotation in (float, "float") and isinstance(argument.default, int):
                defaults[name] = float(argument.default)
    return defaults


def _config_fields(build: Any) -> list[Field[Any]]:
    """A model may also declare its settings in a dataclass called `Config`. Those with a plain default count."""
    if not is_dataclass(getattr(build, "Config", None)):
        return []
    return [setting for setting in fields(build.Config) if isinstance(setting.default, PLAIN_VALUE)]


def _like_its_default(name: str, value: Any, default: Any, limits: Mapping[str, Any]) -> Any:
    """A value from a command line is text. It gets the default's type, or is read as JSON if the default is None."""
    if default is not None:
        return converted(name, value, type(default), limits)
    try:
        return json.loads(value if isinstance(value, str) else json.dumps(value))
    except (ValueError, TypeError):
        return str(value)


def _build_from_file(
    code: UserCode, class_name: str, encoder: Any, outputs: int, given: Mapping[str, Any]
) -> nn.Module:
    code.activate()
    module = _build(getattr(code.module, class_name), encoder, outputs, given)
    module.register_forward_pre_hook(lambda *_: code.activate())  # `forward` may import a file too
    return module


def _build(build: Any, encoder: Any, outputs: int, given: Mapping[str, Any]) -> nn.Module:
    """The user's module itself, with `Model`'s methods where it has none, and with its answers checked."""
    settings, arguments = given["config"], arguments_of(build)
    offered = {**given, **settings.own}
    if is_dataclass(getattr(build, "Config", None)):
        values = vars(settings) | settings.own
        names = [setting.name for setting in _config_fields(build) if setting.name in values]
        offered["config"] = build.Config(**{name: values[name] for name in names})
    elif not (isinstance(build, type) and issubclass(build, Model)):
        del offered["config"]  # a plain module may mean something else by that name
    asked = {name: value for name, value in offered.items() if name in arguments}
    try:
        inspect.signature(build).bind(encoder, outputs, **asked)
    except TypeError as error:
        raise UserError(f"Your model cannot be built as Class(encoder, outputs): {error}. Fix that.") from None

    module = build(encoder, outputs, **asked)
    if not isinstance(module, nn.Module):
        raise UserError(f"Your model must be a torch.nn.Module, not {type(module).__name__}. Extend that class.")
    for name in HOOKS:
        if not hasattr(module, name):
            setattr(module, name, MethodType(getattr(Model, name), module))
    module.register_forward_hook(lambda _, inputs, result: _as_output(result, len(inputs[0].tokens), outputs))
    return module


def _as_output(result: Any, memes: int, outputs: int) -> Output:
    output = Output(result) if isinstance(result, Tensor) else result
    if not isinstance(output, Output):
        raise UserError(f"Your model gives {type(result).__name__}. Return logits of shape {(memes, outputs)}.")
    if output.logits.shape[-2:] != (memes, outputs):
        meaning = "a binary task has one logit, for the harmful class" if outputs == 1 else "one for each class"
        raise UserError(
            f"For {memes} memes, your model gives {tuple(output.logits.shape)}. Return logits of shape "
            f"{(memes, outputs)} ({meaning}), by ending it in a layer with `outputs` outputs."
        )
    return output
