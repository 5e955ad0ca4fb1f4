import numpy as np
import pytest
from parted import Chunks
from scipy import sparse

from seedbed.core.threads import Threads
from seedbed.engine.merged.engine import MergedEngine
from seedbed.engine.runners.disk import on_disk
from seedbed.engine.runners.memory import in_memory
from seedbed.kernels.screen import BYTES, FLOATS, SHORTS
from seedbed.kernels.target import MULTIPLIES_BYTES

FORMS = {"floats": FLOATS, "shorts": SHORTS, "bytes": BYTES, "unstored": SHORTS}


@pytest.fixture(scope="session", params=["direct", *FORMS, "sparse", "parts", "sparse parts"])
def open_engine(request):
    """Opens rows on each path in turn, whatever their size would have chosen."""
    path = request.param
    if path == "bytes" and not MULTIPLIES_BYTES:
        pytest.skip("this processor has no instructions for bytes")

    def open_rows(rows, weights=None, threads=2):
        if "sparse" in path:
            rows = sparse.csr_array(np.asarray(rows, float))
        if "parts" in path:
            chunks = Chunks.of(rows, 1 + 2 * rows.shape[0] // 5)
            return MergedEngine(on_disk(chunks, Threads(threads), 1e8), weights)
        engine = in_memory(rows, weights, Threads(threads))
        engine.is_small = lambda n_centers: path == "direct"
        engine.suits_columns = lambda *_: path == "direct"
        engine._chosen = FORMS.get(path)
        if path == "unstored":
            engine.spare_bytes = 0
        return engine

    open_rows.path = path
    return open_rows
