"""An experiment: what is to be run, and what its run is called."""

from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from memeutils.core.files import digest

if TYPE_CHECKING:
    from memeutils.settings import Settings


@dataclass(frozen=True)
class Experiment:
    system: str
    profile: str
    seed: int
    settings: "Settings"
    slug: str = ""  # names those of the user's overrides that the system reads
    ignored: Set[str] = field(default=frozenset(), compare=False, repr=False)  # the settings that it does not read

    @property
    def name(self) -> str:
        slug = self.slug if len(self.slug) <= 80 else f"{self.slug[:70]}~{digest(self.slug)[:8]}"
        return f"{self.system}@{slug}" if slug else self.system

    def path(self, folder: Path, dataset: str) -> Path:
        """Where it is stored under a results or models folder, without a suffix."""
        return folder / dataset / self.profile / self.name / f"seed{self.seed}"
