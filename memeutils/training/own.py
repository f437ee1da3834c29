"""Adding a model of your own to the table of systems, without editing the library."""

import re
import uuid
from collections.abc import Callable
from typing import Any

from torch import nn

from memeutils.messages import UserError
from memeutils.settings import resolve
from memeutils.training.architectures import ARCHITECTURES, Architecture
from memeutils.training.systems import SYSTEMS, System
from memeutils.training.tokens import dismultihate_layout


def add_system(name: str, build: Callable[[Any, int], nn.Module], **settings: Any) -> None:
    """`build(encoder, outputs)` makes a module from `Batch` to `Output`. It lasts as long as this process does.

    The module reads the caption and the tags as DisMultiHate does, and the regions. The kit cannot tell whether you
    have changed its code, so after each call it is trained anew.
    """
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", name):
        raise UserError(f"A system cannot be called {name!r}. Use lower-case letters, digits and hyphens.")
    if name in SYSTEMS and not ARCHITECTURES[SYSTEMS[name].architecture].version:
        raise UserError(f"{name} is one of the kit's own systems. Choose another name.")
    resolve("cpu", settings)
    ARCHITECTURES[name] = Architecture(
        lambda encoder, _, shape: build(encoder, shape.outputs), dismultihate_layout, version=uuid.uuid4().hex
    )
    SYSTEMS[name] = System(name, settings)
