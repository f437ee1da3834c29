"""Seeing which stages had to be computed."""

from contextlib import contextmanager
from unittest import mock

from memeutils.core import cache


@contextmanager
def computed_stages():
    """Yield a set that, after the block, holds the stages that stored an entry. A phrase is no stage."""
    stages = set()
    with mock.patch.object(cache, "store", wraps=cache.store) as store:
        yield stages
    stages.update({call.args[0] for call in store.call_args_list} - {"phrase"})
