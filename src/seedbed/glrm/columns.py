"""Measuring the table's columns, checking that each suits its loss, and choosing their scaling."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from seedbed.core.errors import InputError
from seedbed.glrm.blocks import Blocks
from seedbed.glrm.losses import Loss
from seedbed.glrm.table import Table

SCALINGS = ("auto", "none", "standardize", "normalize", "demean", "descale")
#: Medians are taken over at most this many cells, from evenly spaced rows.
_MEDIAN_CELLS = 1 << 16
#: Squares of larger numbers, summed, could overflow.
_LARGEST = 1e60


def _is_huge(values: np.ndarray) -> np.ndarray:
    return abs(values) > np.float64(_LARGEST)


def _is_negative(values: np.ndarray) -> np.ndarray:
    return values < 0


def _is_no_flag(values: np.ndarray) -> np.ndarray:
    return (values != 0) & (values != 1) & (values == values)


_DOMAINS = {
    "non-negative": ("numbers that are not negative", _is_negative),
    "flag": ("0 or 1", _is_no_flag),
}


class Moments(NamedTuple):
    """Of each column's observed cells."""

    seen: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  #: about the mean
    low: np.ndarray
    high: np.ndarray

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.squares / np.maximum(self.seen - 1, 1))

    def working_squares(self, shift: np.ndarray, factor: np.ndarray) -> np.ndarray:
        return (self.squares + self.seen * (self.mean - shift) ** 2) * factor**2


def _sparse_parts(blocks: Blocks) -> np.ndarray:
    """As `Blocks.describe`: of the stored cells, and of any absent ones that are zeros."""
    rows, width = blocks.rows, blocks.width
    seen = ~np.isnan(rows.data)
    values, places = rows.data[seen], rows.indices[seen]
    parts = np.zeros((2, 6, width))
    parts[:, 4], parts[:, 5] = np.inf, -np.inf
    count, origin, _, squares, low, high = parts[0]
    count += np.bincount(places, minlength=width)
    origin += np.bincount(places, values, width) / np.maximum(count, 1)
    squares += np.bincount(places, (values - origin[places]) ** 2, width)
    np.minimum.at(low, places, values)
    np.maximum.at(high, places, values)
    if not blocks.absent_are_gaps:
        parts[1, 0] = blocks.height - np.bincount(rows.indices, minlength=width)
        parts[1, 4:, parts[1, 0] > 0] = 0.0
    return parts


def _merged(parts: np.ndarray) -> Moments:
    counts, origins, sums, squares, lows, highs = parts.transpose(1, 0, 2)
    count, low, high = counts.sum(axis=0), lows.min(axis=0), highs.max(axis=0)
    lifts = sums / np.maximum(counts, 1)
    mean = np.where(low == high, low, (counts * (origins + lifts)).sum(0) / np.maximum(count, 1))
    about_mean = (squares - sums * lifts + counts * (origins + lifts - mean) ** 2).sum(axis=0)
    return Moments(count, mean, np.where(low < high, np.maximum(about_mean, 0), 0.0), low, high)


def _moments_of(blocks: Blocks) -> Moments:
    with np.errstate(invalid="ignore", over="ignore"):
        return _merged(_sparse_parts(blocks) if blocks.is_sparse else blocks.describe())


def _joined(*both: Moments) -> Moments:
    with np.errstate(invalid="ignore", over="ignore"):
        return _merged(np.insert(np.array(both), 2, 0.0, axis=1))


def measure(table: Table, names: Sequence[Any]) -> Moments:
    moments = reduce(_joined, table.ask(_moments_of))
    if (outside := (moments.high > _LARGEST) | (moments.low < -_LARGEST)).any():
        column = int(outside.argmax())
        place, value = _first(table, column, _is_huge)
        what = "infinity" if np.isinf(value) else f"{value:g}, which is beyond {_LARGEST:g},"
        raise InputError(f"the input contains {what} at {place}, column {names[column]!r}")
    return moments


def _first_of(blocks: Blocks, column: int, is_faulty: Any) -> list[tuple[int, float]]:
    values = blocks.rows[:, [column]]
    values = (values.toarray() if blocks.is_sparse else values).ravel()
    return [(blocks.first + row, values[row]) for row in np.flatnonzero(is_faulty(values))[:1]]


def _first(table: Table, column: int, is_faulty: Any) -> tuple[str, float]:
    row, value = next(found[0] for found in table.ask(_first_of, column, is_faulty) if found)
    return table.place(int(row)), value


def _count_no_flags(blocks: Blocks) -> tuple[np.ndarray]:
    rows = blocks.rows
    if blocks.is_sparse:
        return (np.bincount(rows.indices[_is_no_flag(rows.data)], minlength=blocks.width),)
    return (_is_no_flag(rows).sum(axis=0),)


def check_domains(
    table: Table, moments: Moments, kinds: Sequence[Loss], kind_of: np.ndarray, names: Any
) -> None:
    for kind, loss in enumerate(kinds):
        if loss.domain not in _DOMAINS:
            continue
        wanted, is_faulty = _DOMAINS[loss.domain]
        faulty = table.add_up(_count_no_flags)[0] > 0 if loss.domain == "flag" else moments.low < 0
        for column in np.flatnonzero(faulty & (kind_of == kind))[:1].tolist():
            place, value = _first(table, column, is_faulty)
            raise InputError(
                f"{loss.name} loss needs {wanted}, but column {names[column]!r} "
                f"has {value:g} at {place}"
            )


def _count_levels(blocks: Blocks, levels: np.ndarray) -> list[np.ndarray]:
    columns = ((blocks.rows[:, at], levels[at]) for at in np.flatnonzero(levels > 2))
    return [np.bincount(codes[codes == codes].astype(int), minlength=n) for codes, n in columns]


def usual_values(table: Table, moments: Moments, levels: np.ndarray) -> np.ndarray:
    """Each column's mean or commonest level, or NaN if it has no cells."""
    usual = np.where(levels == 2, moments.mean > 0.5, moments.mean)
    if (many := levels > 2).any():
        usual[many] = [counts.argmax() for counts in table.add_up(_count_levels, levels)]
    return np.where(moments.seen > 0, usual, np.nan)


def dense_sample(table: Table, chosen: np.ndarray | slice) -> np.ndarray:
    """Rows in full, with NaN for gaps."""
    rows = table.take(chosen)
    if not table.is_sparse:
        return rows.astype(np.float64)
    cells, stored = np.full(rows.shape, np.nan if table.absent_are_gaps else 0.0), rows.tocoo()
    cells[stored.row, stored.col] = stored.data
    return cells


def medians(cells: np.ndarray) -> np.ndarray:
    """Of each column's observed cells; 0 if it has none."""
    ordered, seen = np.sort(cells.T, axis=1), (~np.isnan(cells)).sum(axis=0)
    columns = np.arange(cells.shape[1])
    return np.nan_to_num(ordered[columns, (seen - 1) // 2] + ordered[columns, seen // 2]) / 2


def robust_moments(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Medians, and median deviations scaled to match a normal's standard deviation."""
    middle = medians(cells)
    return middle, 1.4826 * medians(abs(cells - middle))


def choose_scaling(
    scaling: str,
    table: Table,
    moments: Moments,
    scalable: np.ndarray,
    robust: np.ndarray,
    keeps_sign: bool,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each column's shift and factor, and the usual spread of a working number.

    `keeps_sign` says that centring would harm the fit.
    """
    center, spread, step = moments.mean, moments.deviation, 1
    middle, reach = center, spread
    if robust.any() and not table.is_sparse:
        step = -(-table.height // max(_MEDIAN_CELLS // table.width, 256))
        middle, reach = robust_moments(dense_sample(table, slice(None, None, step)))
        middle = np.where(robust, middle, center)
        reach = np.where(robust & (reach > 0), reach, spread)
    if scaling == "auto":
        center, spread = middle, reach
        # Shifting centred columns by their medians' sampling error would only raise the rank.
        error = reach / np.sqrt(np.maximum(moments.seen / step, 1))
        is_centred = robust.any() and (abs(center) < 6 * error)[scalable].all()
        scaling = "descale" if keeps_sign or is_centred else "standardize"
        scaling = "none" if table.is_sparse else scaling
    if scaling == "normalize":
        spread = moments.high - moments.low
    shifted = scalable & (scaling in ("standardize", "normalize", "demean"))
    divided = scalable & (scaling in ("standardize", "normalize", "descale")) & (spread > 0)
    factor = 1 / np.where(divided, spread, 1.0)
    sizes = np.sort((reach * factor)[scalable & (reach > 0)])
    unit = float(sizes[len(sizes) // 2]) if len(sizes) else 1.0
    return np.where(shifted, center, 0.0), factor, unit
