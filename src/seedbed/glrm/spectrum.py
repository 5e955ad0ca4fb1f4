"""The leading singular values and right singular vectors of the working table."""

import numpy as np
from scipy import linalg

from seedbed.glrm.blocks import Block, Blocks, CompletePass
from seedbed.glrm.problem import NO_NUMBERS, Term
from seedbed.glrm.steps import widened

#: A full eigendecomposition is quicker than a partial one up to this side.
_SMALL_SIDE = 96
#: Passes that the Krylov method usually needs, and that it may take before restarting.
_USUAL_PASSES, _DEEPEST = 10, 8


def _leading_pairs(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a symmetric matrix given by its lower triangle."""
    side = len(gram)
    if side <= max(_SMALL_SIDE, 4 * count):
        values, vectors = np.linalg.eigh(gram)
    else:
        wanted = (side - count, side - 1)
        values, vectors = linalg.eigh(gram, subset_by_index=wanted, check_finite=False)
    return np.maximum(values[::-1][:count], 0.0), vectors[:, ::-1][:, :count]


def _gram_times(blocks: Blocks, vectors: np.ndarray) -> np.ndarray:
    """A'A @ vectors, in one pass."""
    width, count = vectors.shape
    blocks.tell(Block.begin, count, None)
    asked = CompletePass(widened(vectors), NO_NUMBERS, Term().compiled, 0.0, (0, 0), True)
    return blocks.add_up(Block.step_complete, asked)[1][:width, :count]


def _by_krylov(blocks: Blocks, count: int, size: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Restarted block Krylov, until a pass adds less than `tol` of the smallest value."""
    # The answer does not depend on this start, so it need not follow the user's seed.
    fresh = np.random.default_rng(0).standard_normal((blocks.width, size))
    basis = images = np.empty((blocks.width, 0))
    captured = 0.0
    while True:
        for _ in range(2):
            fresh = np.linalg.qr(fresh - basis @ (basis.T @ fresh))[0]
        image = _gram_times(blocks, fresh)
        basis, images = np.hstack((basis, fresh)), np.hstack((images, image))
        values, mixes = _leading_pairs(basis.T @ images, size)
        gain, captured = values[:count].sum() - captured, values[:count].sum()
        if gain <= max(tol * values[count - 1], 1e-14 * captured):
            return values[:count], basis @ mixes[:, :count]
        fresh = image
        if basis.shape[1] + size > min(_DEEPEST * size, blocks.width):
            basis, fresh = basis @ mixes, images @ mixes
            images = fresh


def leading_directions(blocks: Blocks, rank: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Singular values, and vectors as columns, each with its largest entry positive.

    Past the table's width both are zero. This overwrites the blocks' X.
    """
    width, count = blocks.width, min(rank, blocks.width)
    size = -(-(count + 3) // 8) * 8
    by_gram = blocks.height * width**2 / 2 + 4 * width**3
    if width <= 3 * size or by_gram < 2 * _USUAL_PASSES * size * (
        blocks.stored + 40 * size * width
    ):
        squares, vectors = _leading_pairs(blocks.add_up(Block.gram)[0][:width, :width], count)
    else:
        squares, vectors = _by_krylov(blocks, count, size, tol)
    values, directions = np.zeros(rank), np.zeros((width, rank))
    signs = np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(count)])
    values[:count], directions[:, :count] = np.sqrt(squares), vectors * signs
    return values, directions
