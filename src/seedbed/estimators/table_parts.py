"""What a `TableSpace` does with a table that is in parts: scanned files, or a Dask frame."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seedbed.core.wording import listed
from seedbed.engine.parts import Part, Runner
from seedbed.estimators.space import Prepared
from seedbed.tables.columns import UNSEEN, number_block
from seedbed.tables.encoding import Encoded, Encoding, LearntParts, NewParts
from seedbed.tables.kinds import is_parted_table
from seedbed.tables.learning import NothingUsable
from seedbed.tables.names import find_columns
from seedbed.tables.roles import has_telling_name
from seedbed.tables.surveys import by_part, placing_rows
from seedbed.tables.vectors import (
    ROWS_JUDGED_BY,
    embeddings_in,
    may_hold_lists,
    the_one,
    vectors_of,
)

if TYPE_CHECKING:
    from seedbed.estimators.table_space import TableSpace

Encode = LearntParts | NewParts


@dataclasses.dataclass(frozen=True)
class PreparedParts(Prepared):
    """`table` and `rows` are runners. Gaps are counted, since a list of them has no bound."""

    encode: Any = None
    filled: Mapping[Any, int] = dataclasses.field(default_factory=dict)  #: cells, by column name


def _matrix(part: Part, space: TableSpace, encode: Encode, dtype: Any) -> Any:
    if (rows := _plain(part, space)) is not None:
        return np.ascontiguousarray(rows, dtype)
    return space._matrix(encode(part), part.threads, space.sparse).astype(dtype, copy=False)


def _plain(part: Part, space: TableSpace) -> np.ndarray | None:
    """The part's numbers, if they need no encoding."""
    if not space.numbers_only:
        return None
    frame, names = part.rows(), space.encoding.names
    places, block = number_block(frame, find_columns(names, frame.columns.tolist()))
    return block if len(places) == len(names) and not np.isnan(block).any() else None


def named_rows(part: Part, space: TableSpace) -> pd.DataFrame:
    return space._named(part.rows(), "rows")


def _count(part: Part, space: TableSpace, encode: Encode) -> tuple[np.ndarray, np.ndarray]:
    if (rows := _plain(part, space)) is not None:
        return np.zeros(rows.shape[1], int), np.zeros(0, int)
    encoded = encode(part)
    gaps = [np.count_nonzero(mask) for mask in space.encoding.gap_masks(encoded)]
    return np.array(gaps), np.count_nonzero(encoded.codes == UNSEEN, axis=0)


def prepare_parts(space: TableSpace, runner: Runner, encode: Encode | None) -> PreparedParts:
    """Without the `encode` that learning gave, the rows are new ones."""
    encoding, unseen = space.encoding, {}
    gaps = [column.gaps for column in encoding.columns]
    with placing_rows(runner):
        if encode is None:
            encode = encoding.part_encoder(runner)
            gaps, strange = runner.add_up(_count, space, encode)
            unseen = {
                c.name: int(n) for c, n in zip(encoding.categorical, strange, strict=True) if n
            }
        filled = {name: int(n) for name, n in zip(encoding.names, gaps, strict=True) if n}
        single = space.numbers_only and not filled and {*runner.sample.dtypes} == {np.dtype("f4")}
        rows = runner.mapped(_matrix, space, encode, np.float32 if single else np.float64)
    return PreparedParts(space, runner, rows, {}, unseen, encode, filled)


def _gap_weights(part: Part, space: TableSpace, encode: Encode, weights: Any, labels: Any) -> Any:
    masks = encode.gap_masks(part)
    totals = np.zeros((len(space.centers), len(masks)))
    if len(rows := np.flatnonzero(np.logical_or.reduce(masks))):
        if labels is None:
            some = Encoded(*(each[rows] for each in encode(part)))
            matrix = space._matrix(some, part.threads, space.sparse)
            labels = space.open(matrix, None, part.threads).nearest(space.centers)
        else:
            labels = labels[rows]
        for place, mask in enumerate(masks):
            masses = mask[rows] if weights is None else mask[rows] * weights[rows]
            totals[:, place] = np.bincount(labels, masses, len(totals))
    return totals


def gap_weights(space: TableSpace, table: PreparedParts, labels: Any, weights: Any) -> Any:
    """For each cluster and column. Lazy labels are found again, so that none travel."""
    if not table.filled:
        return 0
    labels = labels if isinstance(labels, np.ndarray) else None
    each = by_part(table.table, weights, labels)
    return sum(table.table.ask(_gap_weights, space, table.encode, each=each))


def _has_gap(part: Part, encode: Encode) -> np.ndarray:
    return np.logical_or.reduce(encode.gap_masks(part))


def rows_with_gaps(table: Any) -> list[np.ndarray]:
    """Of rows as `KMeans` prepared them, as indices or masks."""
    if isinstance(table, PreparedParts) and table.filled:
        return [np.asarray(table.table.collect(_has_gap, table.encode, dtype=bool))]
    return list(getattr(table, "gaps", {}).values())


def _vectors(part: Part, name: Any, width: int) -> np.ndarray:
    return vectors_of(part.rows(), name, width, lambda at: f"row {part.first + at}")


def embedding_or_table(X: Any, fitting: bool) -> Any:
    """A table with an embedding and nothing else to use stands for that array."""
    top = X
    if parted := is_parted_table(X):
        if not any(map(may_hold_lists, X.sample.dtypes)):
            return X
        top = rows_at(X, np.arange(min(ROWS_JUDGED_BY, X.heights[0])))
    found = embeddings_in(top)
    if found and fitting and _has_more_to_use(X, getattr(top, "column_names", top.columns)):
        message = f"left out the embedding {listed(found)}; to cluster one, give that column alone"
        warnings.warn(message, stacklevel=4)
        return X
    if not (one := the_one(found)):
        return X
    return X.mapped(_vectors, *one) if parted else vectors_of(X, *one, "row {}".format)


def _has_more_to_use(X: Any, names: Any) -> bool:
    learn: Any = Encoding.learn_parts if is_parted_table(X) else Encoding.learn
    try:
        learn(X, ignore=[name for name in names if has_telling_name(name)])
    except NothingUsable:
        return False
    return True


def _pick(part: Part, rows: np.ndarray) -> pd.DataFrame:
    return part.rows().iloc[rows - part.first].set_axis(rows)


def rows_at(runner: Runner, rows: np.ndarray) -> pd.DataFrame:
    """A few of the table's rows, in the order given."""
    parts = np.searchsorted(np.cumsum(runner.heights), rows, "right")
    each = {int(number): (np.unique(rows[parts == number]),) for number in np.unique(parts)}
    return pd.concat(runner.ask(_pick, each=each)).loc[rows]
