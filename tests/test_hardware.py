import threading
import time

import pytest
import torch

from memeutils.preprocess.convolutions import speed_up_convolutions
from memeutils.threads import Together, ahead, in_threads


def test_workers_that_call_at_once_share_a_batch_and_get_their_own_rows():
    batches, gate = [], threading.Barrier(4)

    def network(rows):
        time.sleep(0.1)
        batches.append(len(rows))
        return rows * 2

    def call(number):
        gate.wait()
        return together(torch.full((number,), number)).tolist()

    together = Together(network)
    assert list(in_threads(call, [1, 2, 3, 4], workers=4)) == [[2 * n] * n for n in (1, 2, 3, 4)]
    assert sum(batches) == 10 and len(batches) < 4
    assert list(ahead(str, range(9), on=True)) == list("012345678")


@torch.no_grad()
def test_the_faster_convolution_and_pooling_give_the_same_values(monkeypatch):
    if not torch.backends.nnpack.is_available():
        pytest.skip("this torch has no NNPACK")
    monkeypatch.setattr("memeutils.preprocess.convolutions._winograd_is_faster", lambda: True)
    layer = torch.nn.Sequential(torch.nn.Conv2d(128, 8, 3, padding=1), torch.nn.MaxPool2d(2, 2))
    x = torch.randn(1, 128, 9, 14)
    plain = layer(x)
    speed_up_convolutions(layer)
    assert 0 < (layer(x) - plain).abs().max() < 1e-3
