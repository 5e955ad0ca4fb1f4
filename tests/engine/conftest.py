import numpy as np
import pytest
from scipy import sparse

from seedbed.core.threads import Threads
from seedbed.engine.runners.memory import in_memory
from seedbed.kernels.screen import BYTES, FLOATS, SHORTS
from seedbed.kernels.target import MULTIPLIES_BYTES

FORMS = {"floats": FLOATS, "shorts": SHORTS, "bytes": BYTES, "unstored": SHORTS}


@pytest.fixture(scope="session", params=["direct", *FORMS, "sparse"])
def open_engine(request):
    """Opens rows on each path in turn, whatever their size would have chosen."""
    path = request.param
    if path == "bytes" and not MULTIPLIES_BYTES:
        pytest.skip("this processor has no instructions for bytes")

    def open_rows(rows, weights=None, threads=2):
        if path == "sparse":
            rows = sparse.csr_array(np.asarray(rows, float))
        engine = in_memory(rows, weights, Threads(threads))
        engine.is_small = lambda n_centers: path == "direct"
        engine._chosen = FORMS.get(path)
        if path == "unstored":
            engine.spare_bytes = 0
        return engine

    open_rows.path = path
    return open_rows
