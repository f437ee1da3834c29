"""Generated collages and single photographs with a known number of panels."""

import io
import random
from collections.abc import Iterator

from PIL import Image, ImageOps

from memeutils.core.boxes import Box
from memeutils.data.demo import collage, view, write

PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "rocket", "coins", "brick", "grass", "gravel", "moon"]
PHOTOGRAPHS += ["hubble_deep_field", "immunohistochemistry"]
# Each layout gives the number of panels in each row. A third of the pictures are single photographs.
LAYOUTS = [(1,), (1,), (1,), (1,), (2,), (1, 1), (3,), (1, 1, 1), (2, 2), (1, 2), (2, 2, 2), (3, 3)]


def generated_collages(count: int, seed: int) -> Iterator[tuple[Image.Image, list[Box]]]:
    """Yield JPEG pictures of varying quality and their panels, with and without gutters, frames and captions."""
    rng = random.Random(seed)
    for _ in range(count):
        layout, gutter = rng.choice(LAYOUTS), rng.choice([0, 0, 0, 2, 6, 14])
        colour, width = rng.choice(["white", "black"]), 6 * rng.randint(70, 120)
        names = iter(rng.sample(PHOTOGRAPHS, sum(layout)))
        rows = []
        for panels in layout:
            size = ((width + gutter) // panels - gutter, rng.randint(400, 560) // len(layout) + 30)
            rows.append([view(next(names), size, rng, closest=0.5) for _ in range(panels)])
        picture, boxes = collage(rows, gutter, colour)
        if rng.random() < 0.5:
            write(picture, "when the plan works", (0, 0, *picture.size), rng.random() < 0.5, size=30)
        if gutter and rng.random() < 0.3:
            picture = ImageOps.expand(picture, gutter, colour)
            boxes = [(x1 + gutter, y1 + gutter, x2 + gutter, y2 + gutter) for x1, y1, x2, y2 in boxes]
        stream = io.BytesIO()
        picture.save(stream, "JPEG", quality=rng.randint(60, 95))
        yield Image.open(stream).convert("RGB"), boxes
