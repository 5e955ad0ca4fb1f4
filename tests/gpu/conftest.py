import numpy as np
import pretend_gpu
import pytest
from pretend_gpu import for_gpu

from seedbed.core.threads import Threads
from seedbed.engine.runners.memory import in_memory
from seedbed.engine.shards.gpu import shard
from seedbed.engine.shards.gpu.card import Card


@pytest.fixture(autouse=True)
def some_card(monkeypatch):
    if not pretend_gpu.IS_REAL:
        pretend_gpu.plug_in(monkeypatch)


@pytest.fixture
def small_card(monkeypatch):
    """No rows fit, and a block has 4 kB."""
    monkeypatch.setattr(Card, "free_bytes", lambda self: 0)
    monkeypatch.setattr(shard, "_BLOCK_BYTES", 4096)


@pytest.fixture
def open_engine():
    def open_rows(rows, weights=None, threads=2):
        return in_memory(for_gpu(np.asarray(rows)), weights, Threads(threads))

    open_rows.path = "gpu"
    pretend_gpu.card.launches.clear()
    return open_rows
