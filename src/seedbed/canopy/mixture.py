"""EM for a Gaussian mixture, with responsibilities normalised over each canopy's components."""

from typing import Any, NamedTuple

import numpy as np

from seedbed.canopy.rows import starts_of
from seedbed.core.errors import InputError
from seedbed.kernels.canopy import mixture
from seedbed.kernels.canopy.centers import Homes
from seedbed.kernels.canopy.dense import Groups
from seedbed.kernels.canopy.mixture import LOST, TWO_OCTETS, Balls, Components, Moments, Scratch

COVARIANCE_TYPES = ("diag", "spherical", "full", "tied")
#: A component is left out where its density is below the best by this much, in logarithms.
_MARGINS = {"moments": 14.0, "likelihoods": LOST, "shares": 745.0, "labels": 1e-300}
#: Sums are made in up to this many parts, whatever the number of threads.
_PARTS, _MOMENT_CELLS = 16, 1 << 23


class Gaussians(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    #: [component, line, column]: one line of variances, or a whole matrix.
    covariances: np.ndarray

    def components(self) -> Components:
        covariances, width = self.covariances, self.means.shape[1]
        try:
            if covariances.shape[1] == 1:
                if not (covariances > 0).all():
                    raise np.linalg.LinAlgError
                factors = 1 / np.sqrt(covariances)
                diagonals, stretches = factors[:, 0], factors.max(axis=(1, 2))
            else:
                factors = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
                diagonals = np.diagonal(factors, axis1=1, axis2=2)
                stretches = np.linalg.norm(factors, 2, axis=(1, 2))
        except np.linalg.LinAlgError:
            raise InputError(
                "a component has collapsed onto too few distinct rows; "
                "raise reg_covar, lower n_components or scale the data"
            ) from None
        peaks = np.log(self.weights) + np.log(diagonals).sum(axis=1) - width / 2 * np.log(2 * np.pi)
        return Components(self.means, np.ascontiguousarray(factors), peaks, stretches)


class Expectation(NamedTuple):
    likelihoods: np.ndarray
    labels: np.ndarray  #: -1 for a row whose densities are not finite
    shares: np.ndarray
    moments: Moments
    measured: int


def balls_of(homes: Homes) -> Balls:
    starts = homes.groups.starts
    radii, filled = np.full(len(homes.anchors), np.inf), np.flatnonzero(np.diff(starts))
    radii[filled] = np.maximum.reduceat(homes.gaps, starts[filled])
    radii[np.diff(starts) <= TWO_OCTETS] = np.inf  # as quick to score as to place
    return Balls(homes.groups, homes.anchors.astype(np.int32), radii)


def every_row(height: int) -> Balls:
    """Runs of rows that try every component."""
    starts = np.append(np.arange(0, height, 256), height)
    groups, count = Groups(starts, np.arange(height, dtype=np.int32)), len(starts) - 1
    return Balls(groups, np.zeros(count, np.int32), np.full(count, np.inf))


def expect(store: Any, model: Components, balls: Balls, wanted: str) -> Expectation:
    """`wanted` is a field of the answer. Labels always come, and likelihoods with the moments."""
    (count, width), summing = model.means.shape, wanted == "moments"
    likelihoods = np.empty(store.height * (summing or wanted == "likelihoods"))
    labels = np.full(store.height, -1, np.int32)
    shares = np.zeros((store.height * (wanted == "shares"), count))

    def run(begin: int, end: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        kept = count * summing
        shapes = kept, (kept, width), (kept, *model.factors.shape[1:])
        moments = Moments(*map(np.zeros, shapes))
        strip, gaps = np.zeros((2, width, TWO_OCTETS))
        scores, chosen = np.empty((count, TWO_OCTETS)), np.empty(2 * count, np.int64)
        scratch = Scratch(strip, gaps, np.empty(width), scores, chosen)
        arguments = store.rows, model, balls, _MARGINS[wanted], moments
        return *moments, mixture.expect(
            *arguments, likelihoods, labels, shares, scratch, begin, end
        )

    parts = max(2, min(_PARTS, _MOMENT_CELLS // model.factors.size, store.height // 1024))
    cuts = np.searchsorted(balls.groups.starts, np.arange(parts) * store.height / parts).tolist()
    calls = list(zip(cuts, [*cuts[1:], len(balls.radii)], strict=True))
    threads = store.threads.usable(store.height * (100 + model.factors.size / 8) / 5)
    *sums, measured = (
        sum(each) for each in zip(*store.threads.map(run, calls, threads), strict=True)
    )
    return Expectation(likelihoods, labels, shares, Moments(*sums), measured)  # type: ignore[arg-type]


def maximise(means: np.ndarray, moments: Moments, kind: str, floor: float) -> Gaussians:
    masses = moments.masses + 10 * np.finfo(float).eps
    shifts, seconds = moments.firsts / masses[:, None], moments.seconds / masses[:, None, None]
    if seconds.shape[1] == 1:
        covariances = np.maximum(seconds - shifts[:, None] ** 2, 0.0) + floor
    else:
        covariances = seconds + np.tril(seconds, -1).mT - shifts[:, :, None] * shifts[:, None]
        covariances += floor * np.eye(means.shape[1])
    if kind == "spherical":
        covariances[:] = covariances.mean(axis=2, keepdims=True)
    if kind == "tied":
        covariances[:] = np.average(covariances, axis=0, weights=masses)
    return Gaussians(masses / masses.sum(), means + shifts, covariances)


def from_centers(store: Any, centers: np.ndarray, kind: str, floor: float) -> Gaussians:
    """The Gaussians of the rows nearest to each centre."""
    count, width = centers.shape
    labels = store.nearest(centers)
    members = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    starts = starts_of(np.bincount(labels, minlength=count))
    whole = kind in ("full", "tied")
    moments = Moments(
        np.diff(starts).astype(float),
        np.zeros((count, width)),
        np.zeros((count, width if whole else 1, width)),
    )
    for cluster in range(count):
        for first in range(starts[cluster], starts[cluster + 1], 4096):
            gaps = store.take(members[first : min(first + 4096, starts[cluster + 1])])
            gaps -= centers[cluster]
            moments.firsts[cluster] += gaps.sum(axis=0)
            moments.seconds[cluster] += np.tril(gaps.T @ gaps) if whole else (gaps**2).sum(axis=0)
    return maximise(centers, moments, kind, floor)


class Fit(NamedTuple):
    gaussians: Gaussians
    bounds: list[float]  #: under the mean log-likelihood, at the start of each iteration
    converged: bool
    measured: int


def iterate(
    store: Any, balls: Balls, start: Gaussians, kind: str, floor: float, max_iter: int, tol: float
) -> Fit:
    """Counts and stops as scikit-learn does."""
    gaussians, bounds, measured = start, [-np.inf], 0
    for _ in range(max_iter):
        step = expect(store, gaussians.components(), balls, "moments")
        gaussians = maximise(gaussians.means, step.moments, kind, floor)
        bounds.append(float(step.likelihoods.mean()))
        measured += step.measured
        if abs(bounds[-1] - bounds[-2]) < tol:
            return Fit(gaussians, bounds[1:], True, measured)
    return Fit(gaussians, bounds[1:], False, measured)
