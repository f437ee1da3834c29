"""Reading a picture that lies on its side or upside down, with no tag in its file that says so."""

from collections.abc import Callable, Sequence

import numpy as np

SURE = 0.9  # level lines that are read with this mean confidence are not tried upside down
CLEARLY_BETTER = 0.15  # by how much a reading upside down must beat the upright one
Reading = tuple[str, float]  # a line's text, and the reader's confidence from 0 to 1


def read_upright(read: Callable[[np.ndarray], Reading], lines: Sequence[np.ndarray]) -> tuple[list[str], int]:
    """The text of each line, and the quarter turns anticlockwise that set the picture upright."""
    if not lines:
        return [], 0
    lengths = [max(line.shape[:2]) ** 2 / min(line.shape[:2]) for line in lines]  # long lines tell most

    def read_turned(turns: int) -> tuple[float, list[str], int]:
        readings = []
        for line in lines:
            stays = turns % 2 == 1 and _is_level(line)  # such as a caption that was added after the picture fell over
            readings.append(read(line if stays else np.ascontiguousarray(np.rot90(line, turns))))
        confidence = float(np.average([confidence for _, confidence in readings], weights=lengths))
        return confidence, [text for text, _ in readings], turns

    if is_sideways(lines):
        _, texts, turns = max(read_turned(1), read_turned(3))
        return texts, turns
    confidence, texts, turns = read_turned(0)
    if confidence < SURE:
        upside_down = read_turned(2)
        if upside_down[0] > confidence + CLEARLY_BETTER:
            _, texts, turns = upside_down
    return texts, turns


def is_sideways(lines: Sequence[np.ndarray]) -> bool:
    """Whether more of the text, by its area, runs up or down than across."""
    across = sum(line.size for line in lines if _is_level(line))
    return sum(line.size for line in lines if _is_level(np.rot90(line))) > across


def _is_level(line: np.ndarray) -> bool:
    return line.shape[1] > 2 * line.shape[0]
