"""What stood behind one step of a run: a network, a service or a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

RESNET_WIDTH = 2048  # of a ResNet's last feature map, and so of the papers' regions


@dataclass(frozen=True)
class Backend:
    """A back end names what did one step, for cache keys and for a run's record."""

    id: str  # where a setting chooses it, that setting's value
    revision: str  # exactly which weights, version and size. Cache keys hold it
    stands_in_for: str = ""  # the papers' own part, if this is another
    width: int = 0  # of its vectors, if models read any

    def __str__(self) -> str:
        return f"{self.revision} (stand-in for {self.stands_in_for})" if self.stands_in_for else self.revision

    @property
    def network(self) -> str:
        """A hub model is known by its name, since its commit changes with its README. A file is known by its hash."""
        name, _, rest = self.revision.partition("@")
        if "/" in name:
            return name + re.sub(r"^[0-9a-f]+", "", rest)
        return rest or name


OFF = Backend("off", "off")


def backends_in(stored: Mapping[str, Any]) -> dict[str, Backend]:
    """Return the back ends in a run's record or a model's description, by stage."""
    return {stage: Backend(**details) for stage, details in stored["backend_details"].items()}
