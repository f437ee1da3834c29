"""Cutting a collage into its panels."""

import numpy as np
import pytest
from PIL import ImageOps

from benchmarks.collages import generated_collages
from memeutils.core.boxes import overlap
from memeutils.data.demo import photograph
from memeutils.preprocess.patches import find_patches


@pytest.mark.slow
def test_patches_of_generated_collages():
    right = 0
    for picture, boxes in generated_collages(20, seed=1):
        found = find_patches(np.asarray(picture), np.zeros(picture.size[::-1], bool))
        right += len(found) == len(boxes) and [overlap(box, found).argmax() for box in boxes] == list(range(len(boxes)))
    assert right >= 17


def test_a_caption_bar_is_no_panel():
    picture = ImageOps.expand(photograph("coffee"), (0, 150, 0, 0), "white")
    assert len(find_patches(np.asarray(picture), np.zeros(picture.size[::-1], bool))) == 1


def test_a_grid_of_flat_panels_is_cut_into_rows_first():
    pixels, text = np.full((400, 600, 3), 255, np.uint8), np.zeros((400, 600), bool)
    pixels[199:201], pixels[:, 299:301] = 0, 0
    text[20:50, 350:550] = text[220:250, 50:250] = text[220:250, 350:550] = True  # the first panel has no words
    assert np.array(find_patches(pixels, text)) == pytest.approx(
        np.array([[0, 0, 600, 200], [0, 200, 300, 400], [300, 200, 600, 400]]), abs=2
    )
