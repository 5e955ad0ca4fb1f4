import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import settings

from seedbed.kernels.jit import compile_notice

# Otherwise it would turn up in the output of whichever test happens to compile first.
compile_notice.given = True

collect_ignore = [] if importlib.util.find_spec("triton") else ["gpu"]  # it is only for Linux

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_file():
    """Gives the path of a public data set, or skips the test if it is absent."""
    folder = Path(os.environ.get("SEEDBED_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is not in {folder}; set SEEDBED_DATA")
        return folder / name

    return find


@pytest.fixture(scope="session")
def _cluster():
    import clusters

    cluster, client = clusters.start()
    with cluster, client:
        yield client


@pytest.fixture
def client(_cluster):
    """Two Dask workers, which are the scheduler in use until the test ends."""
    _cluster.wait_for_workers(2, timeout=60)
    with _cluster.as_current():
        yield _cluster
