import pytest

from seedbed.engine.runners.dask import partitions


@pytest.fixture
def unjoined(monkeypatch):
    """Each Dask partition is a part, however small."""
    monkeypatch.setattr(partitions, "JOINED_BYTES", (0, 0))
