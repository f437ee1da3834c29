"""The panels of a collage, found by their seams: straight lines across which the picture changes abruptly."""

import numpy as np
from scipy.ndimage import convolve1d

MIN_SHARE = 0.15  # of the picture's width or height, for one panel
MIN_SEAM, SURE_SEAM = 0.42, 0.97  # shares of a line along which the picture jumps: too little, and always enough
AROUND = np.array([1, 1, 0, 0, 0, 1, 1]) / 4  # the neighbours that a jump is compared with


def find_patches(pixels: np.ndarray, text: np.ndarray) -> list[list[int]]:
    """Boxes that tile the picture, in reading order. `text` marks pixels to ignore, since captions cross seams."""
    values = pixels.astype(np.int16)
    height, width = text.shape
    views = [(values.swapaxes(0, 1), text.T), (values, text)]  # transposed, a level seam is an upright one
    jumps = [_jumps(view) for view, _ in views]

    def cut(box: list[int]) -> list[list[int]]:
        x1, y1, x2, y2 = box
        windows = [np.s_[x1:x2, y1:y2], np.s_[y1:y2, x1:x2]]
        sides = [
            (view[window], hidden[window], jump[window], max(24, int(MIN_SHARE * side)))
            for (view, hidden), jump, window, side in zip(views, jumps, windows, (height, width), strict=True)
        ]
        (level, y), (upright, x) = (_best_seam(*side) for side in sides)
        if not (level or upright):  # flat panels matter only side by side, where lines would be read across them
            x = _seam_between_texts(*sides[1])
            y = x and _seam_between_texts(*sides[0])
        if y and level >= upright - 0.15:
            return cut([x1, y1, x2, y1 + y]) + cut([x1, y1 + y, x2, y2])
        return cut([x1, y1, x1 + x, y2]) + cut([x1 + x, y1, x2, y2]) if x else [box]

    return sorted(cut([0, 0, width, height]), key=lambda box: (round(box[1] / height / MIN_SHARE), box[0]))


def _jumps(values: np.ndarray) -> np.ndarray:
    """True where the colour changes from left to right by clearly more than it does nearby."""
    change = np.abs(values - np.roll(values, 1, axis=1)).max(axis=2).astype(np.float32)
    return change > 2 * convolve1d(change, AROUND, axis=1) + 2


def _best_seam(values: np.ndarray, hidden: np.ndarray, jumps: np.ndarray, margin: int) -> tuple[float, int]:
    """The strength and column of the best upright seam with a picture on both sides, or zeros."""
    if values.shape[1] <= 2 * margin:
        return 0.0, 0
    seen = ~hidden & _varied_rows(values, hidden)[:, None]  # plain rows are gutters or caption bars
    length = seen.sum(axis=0)
    strength = (jumps & seen).sum(axis=0) / np.maximum(length, 0.4 * len(values))
    for column in margin + np.argsort(-strength[margin:-margin], kind="stable")[:12]:
        sides = (np.s_[:, : column - 2], np.s_[:, column + 2 :])
        if strength[column] < MIN_SEAM or strength[column] < _needed(values, seen, column):
            continue
        if all(_is_picture(values[side], hidden[side]) for side in sides):
            return float(strength[column]), int(column)
    return 0.0, 0


def _seam_between_texts(values: np.ndarray, hidden: np.ndarray, jumps: np.ndarray, margin: int) -> int:
    """The column of an unbroken upright seam between two flat panels that each have text of their own, or zero."""
    for column in margin + np.flatnonzero(jumps.mean(axis=0)[margin:-margin] >= SURE_SEAM):
        sides = (np.s_[:, : column - 2], np.s_[:, column + 2 :])
        if all(hidden[side].any() and not _is_picture(values[side], hidden[side]) for side in sides):
            return int(column)
    return 0


def _needed(values: np.ndarray, seen: np.ndarray, column: int) -> float:
    """How strong a seam must be here. A mast is straight too, but has the same colours on both sides and no gutter."""
    near = values[seen[:, column], column - 3 : column + 3, 1]
    shade = np.median(near, axis=0)
    if ((np.median(abs(near - shade), axis=0) <= 2) & ((shade < 12) | (shade > 240))).any():
        return 0.55
    left, right = (
        _look(values[:, side], seen[:, side])
        for side in (np.s_[max(0, column - 45) : column - 12], np.s_[column + 12 : column + 45])
    )
    return float(np.interp(np.minimum(left, right).sum(), [0, 0.47, 0.7], [MIN_SEAM, 0.55, SURE_SEAM]))


def _look(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """A histogram of a strip's pixels by colour, roughness, and which third of its length they lie in."""
    rough = np.digitize(abs(values[..., 1] - np.roll(values[..., 1], 1, axis=0)), [4, 12])
    third = (np.arange(len(values)) * 3 // len(values))[:, None]
    counts = np.bincount((values // 32 @ [64, 8, 1] + 512 * (rough + 3 * third))[seen], minlength=512 * 9)
    return counts / max(1, counts.sum())


def _varied_rows(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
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
