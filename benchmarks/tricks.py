"""The kit's speed tricks, and how to switch each off. One stays only while it saves a tenth of a whole job.

`python -m benchmarks.tricks TRICK ARGUMENT...` is the `memeutils` command without that trick.
This file imports little, so that the command starts as quickly as it does with the trick.
"""

import sys
from typing import Any, NamedTuple
from unittest import mock


class Trick(NamedTuple):
    job: str  # the command that it speeds up
    without: dict[str, Any]  # what to replace, and with what


def _in_order(rows: Any, key: Any) -> list[int]:
    return list(rows)


def _as_it_is(network: Any, device: str, bfloat16: bool = False) -> Any:
    return network.to(device).eval()


WITH_PADDING = {"memeutils.models.padding.can_skip": lambda layer: False}
TRICKS = {
    "frozen layers run once": Trick("train --system bert", {"memeutils.training.frozen_layers.MAX_BYTES": 0}),
    "micro-batches sorted by length": Trick(
        "train --system dismultihate", {"memeutils.training.batches.sorted": _in_order}
    ),
    "DisMultiHate skips the padding": Trick("train --system dismultihate", WITH_PADDING),
    "VL-BERT skips the padding": Trick("train --system vlbert-w", WITH_PADDING),
    "UNITER skips the padding": Trick("train --system uniter", WITH_PADDING),
    "an image for each core": Trick("preprocess", {"memeutils.core.threads.MAX_WORKERS": 1}),
    "networks converted once for inference": Trick("preprocess", {"memeutils.core.devices.for_inference": _as_it_is}),
}

if __name__ == "__main__":
    for name, value in TRICKS[sys.argv[1]].without.items():
        mock.patch(name, value).start()
    from memeutils import cli  # only now, so that every module imports the replacement

    sys.exit(cli.main(sys.argv[2:]))
