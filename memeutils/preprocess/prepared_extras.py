"""A `Prepared` of a caption alone, and one as it is printed."""

from pathlib import Path
from typing import Any, NoReturn


class PreparedExtras:
    def __repr__(self: Any) -> str:
        """Without its caption or tags, which may be offensive."""
        counts = ", ".join(f"{len(getattr(self, part))} {part}" for part in ("lines", "patches", "regions", "people"))
        return f"<Prepared {self.image.name}: {counts}>"

    @classmethod
    def of_caption(cls: Any, image: Path, caption: str) -> Any:
        """A meme whose picture nobody will look at, for models that read only text."""

        def never() -> NoReturn:
            raise RuntimeError(f"The picture of {image} was not preprocessed.")

        return cls(
            image, (1, 1), caption, (0,) * len(caption), (), ((0, 0, 1, 1),), ((),), (), (), (), caption, never, never
        )

    def as_json(self: Any) -> dict[str, Any]:
        return {
            "image": str(self.image),
            "text": self.caption,
            "patches": self.patches,
            "entities": list(dict.fromkeys(name for names in self.entities for name in names)),
            "people": [vars(person) for person in self.people],
            "regions": len(self.regions),
        }
