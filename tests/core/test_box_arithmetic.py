"""Boxes, checked against painted pixels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memeutils.core import boxes

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


corner = st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted)


box = st.tuples(corner, corner).map(lambda sides: (sides[0][0], sides[1][0], sides[0][1], sides[1][1]))


size = st.tuples(st.integers(1, 999), st.integers(1, 999))


@seeded
@given(box, box, size, size)
def test_box_arithmetic_agrees_with_counting_pixels(a, b, old, new):
    def painted(corners):
        grid, (x1, y1, x2, y2) = np.zeros((40, 40), bool), map(int, corners)
        grid[y1:y2, x1:x2] = True
        return grid

    assert boxes.overlap(a, b)[0] == (painted(a) & painted(b)).sum() and boxes.area(a)[0] == painted(a).sum()
    assert np.array_equal(painted(boxes.mirror(a, 40)[0]), painted(a)[:, ::-1])
    assert boxes.area(boxes.clip(a, old))[0] == painted(a)[: old[1], : old[0]].sum()
    assert boxes.rescale(boxes.rescale(a, old, new), new, old)[0] == pytest.approx(a, abs=1e-3)
