"""What stood behind one step of a run: a network, a service or a file."""

from dataclasses import dataclass

RESNET_WIDTH = 2048  # of a ResNet's last feature map, and so of the papers' regions


@dataclass(frozen=True)
class Backend:
    id: str  # where a setting chooses it, that setting's value
    revision: str  # exactly which weights, version and size. Cache keys hold it
    stands_in_for: str = ""  # the papers' own part, if this is another
    width: int = 0  # of its vectors, if models read any

    def __str__(self) -> str:
        if self.stands_in_for:
            return f"{self.revision} (stand-in for {self.stands_in_for})"
        return self.revision


OFF = Backend("off", "off")
