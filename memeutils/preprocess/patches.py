"""The panels of a collage, found by their seams: straight lines across which the picture changes abruptly."""

import numpy as np
from scipy.ndimage import convolve1d

MIN_SHARE = 0.15  # of the picture's width or height, for one panel
# A seam's strength is the share of its length along which the colour jumps.
MIN_SEAM = 0.42  # a weaker line is never a seam
SURE_SEAM = 0.97  # this strength is enough even where both sides look alike
AROUND = np.array([1, 1, 0, 0, 0, 1, 1]) / 4  # the neighbours that a jump is compared with


def find_patches(pixels: np.ndarray, text: np.ndarray) -> list[list[int]]:
    """Return boxes that tile the picture, in reading order.

    The picture is cut at its best seam, and then each part is. `text` marks pixels to ignore, since captions cross
    seams. The helpers below look only for vertical seams, so horizontal ones are sought in the transposed picture.
    """
    values = pixels.astype(np.int16)
    transposed = values.swapaxes(0, 1)
    jumps, transposed_jumps = _jumps(values), _jumps(transposed)
    height, width = text.shape
    min_height, min_width = max(24, int(MIN_SHARE * height)), max(24, int(MIN_SHARE * width))

    def cut(box: list[int]) -> list[list[int]]:
        x1, y1, x2, y2 = box
        rows = (transposed[x1:x2, y1:y2], text.T[x1:x2, y1:y2], transposed_jumps[x1:x2, y1:y2], min_height)
        columns = (values[y1:y2, x1:x2], text[y1:y2, x1:x2], jumps[y1:y2, x1:x2], min_width)
        horizontal_strength, y = _best_seam(*rows)
        vertical_strength, x = _best_seam(*columns)
        if not horizontal_strength and not vertical_strength:
            # Flat panels matter only side by side, where lines would be read across them.
            x = _seam_between_texts(*columns)
            y = _seam_between_texts(*rows) if x else 0
        if y and horizontal_strength >= vertical_strength - 0.15:
            return cut([x1, y1, x2, y1 + y]) + cut([x1, y1 + y, x2, y2])
        if x:
            return cut([x1, y1, x1 + x, y2]) + cut([x1 + x, y1, x2, y2])
        return [box]

    return sorted(cut([0, 0, width, height]), key=lambda box: (round(box[1] / height / MIN_SHARE), box[0]))


def _jumps(values: np.ndarray) -> np.ndarray:
    """Mark where the colour changes from left to right by clearly more than it does nearby."""
    change = np.abs(values - np.roll(values, 1, axis=1)).max(axis=2).astype(np.float32)
    return change > 2 * convolve1d(change, AROUND, axis=1) + 2


def _best_seam(values: np.ndarray, hidden: np.ndarray, jumps: np.ndarray, margin: int) -> tuple[float, int]:
    """Return the strength and column of the best vertical seam with a picture on both sides, or zeros."""
    if values.shape[1] <= 2 * margin:
        return 0.0, 0
    seen = ~hidden & _varied_rows(values, hidden)[:, None]  # plain rows are gutters or caption bars
    length = seen.sum(axis=0)
    strength = (jumps & seen).sum(axis=0) / np.maximum(length, 0.4 * len(values))
    for column in margin + np.argsort(-strength[margin:-margin], kind="stable")[:12]:
        sides = (np.s_[:, : column - 2], np.s_[:, column + 2 :])
        if strength[column] < MIN_SEAM or strength[column] < _needed_strength(values, seen, column):
            continue
        if all(_is_picture(values[side], hidden[side]) for side in sides):
            return float(strength[column]), int(column)
    return 0.0, 0


def _seam_between_texts(values: np.ndarray, hidden: np.ndarray, jumps: np.ndarray, margin: int) -> int:
    """Return the column of an unbroken vertical seam between two flat panels that both have text, or zero."""
    for column in margin + np.flatnonzero(jumps.mean(axis=0)[margin:-margin] >= SURE_SEAM):
        sides = (np.s_[:, : column - 2], np.s_[:, column + 2 :])
        if all(hidden[side].any() and not _is_picture(values[side], hidden[side]) for side in sides):
            return int(column)
    return 0


def _needed_strength(values: np.ndarray, seen: np.ndarray, column: int) -> float:
    """Return how strong a seam must be here. A mast is straight too, but has no gutter and looks alike on each side."""
    near = values[seen[:, column], column - 3 : column + 3, 1]
    shade = np.median(near, axis=0)
    is_even = np.median(abs(near - shade), axis=0) <= 2
    if (is_even & ((shade < 12) | (shade > 240))).any():  # a black or white gutter
        return 0.55
    left = np.s_[:, max(0, column - 45) : column - 12]
    right = np.s_[:, column + 12 : column + 45]
    similarity = np.minimum(_histogram(values[left], seen[left]), _histogram(values[right], seen[right])).sum()
    return float(np.interp(similarity, [0, 0.47, 0.7], [MIN_SEAM, 0.55, SURE_SEAM]))


def _histogram(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Count a strip's pixels by colour, by roughness, and by the third of its length that they lie in."""
    rough = np.digitize(abs(values[..., 1] - np.roll(values[..., 1], 1, axis=0)), [4, 12])
    third = (np.arange(len(values)) * 3 // len(values))[:, None]
    counts = np.bincount((values // 32 @ [64, 8, 1] + 512 * (rough + 3 * third))[seen], minlength=512 * 9)
    return counts / max(1, counts.sum())


def _varied_rows(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Mark the rows that are not of one plain colour."""
    grey: np.ma.MaskedArray = np.ma.masked_array(values[:, ::2, 1], hidden[:, ::2])
    return (abs(grey - np.ma.median(grey, axis=1, keepdims=True)) > 4).mean(axis=1).filled(0) > 0.03


def _is_picture(values: np.ndarray, hidden: np.ndarray) -> bool:
    """A margin or a caption bar is no panel: apart from its text, nearly all of it is one colour."""
    pixels = values[::3, ::3][~hidden[::3, ::3]]
    if len(pixels) < 20:
        return False
    usual = np.median(pixels, axis=0)
    paper_or_ink = usual.min() > 230 or usual.max() < 6
    return bool((abs(pixels - usual).max(axis=1) <= 4).mean() < (0.65 if paper_or_ink else 0.9))
