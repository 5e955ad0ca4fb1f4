"""The leading singular values and right singular vectors of the working table."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from seedbed.glrm.blocks import Blocks
from seedbed.glrm.table import Table

#: A full eigendecomposition is quicker than a partial one up to this side.
_SMALL_SIDE = 96
#: Passes that the Krylov method usually needs, and that it may take before restarting.
_USUAL_PASSES, _DEEPEST = 10, 8
#: The width from which float32 products pay, and the smallest eigenvalue ratio that they resolve.
_WIDE, _RESOLVED = 40, 1e-4


def _leading_pairs(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a symmetric matrix given by its lower triangle."""
    side = len(gram)
    if side <= max(_SMALL_SIDE, 4 * count):
        values, vectors = np.linalg.eigh(gram)
    else:
        wanted = (side - count, side - 1)
        values, vectors = linalg.eigh(gram, subset_by_index=wanted, check_finite=False)
    return np.maximum(values[::-1][:count], 0.0), vectors[:, ::-1][:, :count]


def _by_gram(table: Table, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Wide float32 rows get float32 products, unless the result shows that digits were lost."""
    width = table.width
    if table.is_single and width >= _WIDE:
        with np.errstate(invalid="ignore"):  # an overflow shows in the trace
            gram = table.add_up(Blocks.gram, True)[0][:width, :width]
        if 1e-20 < (whole := gram.trace()) < 1e30:
            values, vectors = _leading_pairs(gram, count)
            if min(values[-1], (whole - values.sum()) / 10) > _RESOLVED * values[0]:
                return values, vectors
    return _leading_pairs(table.add_up(Blocks.gram, False)[0][:width, :width], count)


def _by_row_gram(blocks: Blocks, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For a few long rows: the left vectors from AA', and the right ones from those."""
    gram = np.zeros((blocks.height,) * 2)
    for run in blocks.working_columns():
        gram += run @ run.T
    left = _leading_pairs(gram, count)[1]
    images = np.vstack([run.T @ left for run in blocks.working_columns()])
    vectors, values, _ = np.linalg.svd(images, full_matrices=False)
    return values**2, vectors


def _by_krylov(table: Table, count: int, size: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Restarted block Krylov, until a pass adds less than `tol` of the smallest value."""
    # The answer does not depend on this start, so it need not follow the user's seed.
    fresh = np.random.default_rng(0).standard_normal((table.width, size))
    basis = images = np.empty((table.width, 0))
    captured = 0.0
    while True:
        for _ in range(2):
            fresh = np.linalg.qr(fresh - basis @ (basis.T @ fresh))[0]
        image = table.add_up(Blocks.gram_times, fresh)[0]
        basis, images = np.hstack((basis, fresh)), np.hstack((images, image))
        values, mixes = _leading_pairs(basis.T @ images, size)
        gain, captured = values[:count].sum() - captured, values[:count].sum()
        if gain <= max(tol * values[count - 1], 1e-14 * captured):
            return values[:count], basis @ mixes[:, :count]
        fresh = image
        if basis.shape[1] + size > min(_DEEPEST * size, table.width):
            basis, fresh = basis @ mixes, images @ mixes
            images = fresh


def _by_lanczos(table: Blocks, count: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """On sparse rows a product is cheap, so one vector at a time wastes the least work."""
    product = table.sparse_gram_product()
    start = np.random.default_rng(0).standard_normal(table.width)
    if not product(start).any():
        return np.zeros(count), np.eye(table.width, count)
    operator = LinearOperator((table.width,) * 2, product, dtype=np.float64)
    # An eigenvalue's error is about the square of the residual that this limits.
    values, vectors = eigsh(operator, count, which="LA", v0=start, tol=tol**0.5)
    return np.maximum(values[::-1], 0.0), vectors[:, ::-1]


def signed(vectors: np.ndarray) -> np.ndarray:
    """Each column with its largest entry positive, or the first of several that tie.

    Two levels of a column, or two standardised columns, tie exactly, and rounding must not choose.
    """
    sizes = abs(vectors)
    first = (sizes >= sizes.max(axis=0) * (1 - 1e-6)).argmax(axis=0)
    return vectors * np.sign(vectors[first, np.arange(len(first))])


def leading_directions(table: Table, rank: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Singular values, and vectors as columns, each with its largest entry positive.

    Past the table's width both are zero.
    """
    width, count = table.width, min(rank, table.width)
    size = -(-(count + 3) // 8) * 8
    by_gram, by_rows = (
        long * short**2 / 2 + 4 * short**3
        for long, short in ((table.height, width), (width, table.height))
    )
    by_krylov = 2 * _USUAL_PASSES * size * (table.stored + 40 * size * width)
    is_flat = count <= table.height < width and not table.is_sparse
    if is_flat and by_rows < by_krylov and isinstance(table, Blocks):
        squares, vectors = _by_row_gram(table, count)
    elif width <= 3 * size or by_gram < by_krylov:
        squares, vectors = _by_gram(table, count)
    elif table.is_sparse and isinstance(table, Blocks):
        squares, vectors = _by_lanczos(table, count, tol)
    else:
        squares, vectors = _by_krylov(table, count, size, tol)
    values, directions = np.zeros(rank), np.zeros((width, rank))
    values[:count], directions[:, :count] = np.sqrt(squares), signed(vectors)
    return values, directions
