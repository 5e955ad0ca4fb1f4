"""Embeddings: columns whose cells are lists of numbers, all of one length."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seedbed.core.errors import InputError
from seedbed.core.wording import listed

#: Shorter lists are likelier to be a position or a year's months, unless their name says otherwise.
_LEAST_LENGTH = 32
_NAME = re.compile(r"emb|vec|feature", re.IGNORECASE)
ROWS_JUDGED_BY = 100


def is_number_list(dtype: Any) -> bool:
    """Lists of wider integers are tokens or keys."""
    dtype, kinds = getattr(dtype, "storage_type", dtype), pa.types
    if not (kinds.is_list(dtype) or kinds.is_large_list(dtype) or kinds.is_fixed_size_list(dtype)):
        return False
    return kinds.is_floating(dtype.value_type) or dtype.value_type in (pa.int8(), pa.uint8())


def _lists(cells: Any) -> Any:
    return cells.cast(cells.type.storage_type) if hasattr(cells.type, "storage_type") else cells


def find_embeddings(tops: Mapping[Any, Any], width: int) -> dict[Any, int]:
    """Their lengths, by the top cells of the lists of numbers in a table of `width` columns."""
    found = {}
    for name, cells in tops.items():
        lengths = np.asarray(pc.list_value_length(_lists(cells)).drop_null())
        usual = int(np.median(lengths)) if len(lengths) else 0
        named = width == 1 or _NAME.search(str(name))
        if (usual >= _LEAST_LENGTH or (named and usual >= width)) and (
            lengths == usual
        ).mean() > 0.5:
            found[name] = usual
    return found


def the_one(found: Mapping[Any, int]) -> tuple[Any, int] | None:
    if len(found) > 1:
        raise InputError(f"columns {listed(found)} are all embeddings; ignore all but one")
    return next(iter(found.items()), None)


def as_matrix(name: Any, cells: Any, width: int, name_row: Callable[[int], str]) -> np.ndarray:
    """The cells as rows. One chunk is not copied."""
    lengths = np.asarray(pc.list_value_length(cells := _lists(cells)).fill_null(0))
    if (odd := lengths != width).any():
        row = int(odd.argmax())
        raise InputError(
            f"column {name!r} holds lists of {width} numbers, "
            f"but has {lengths[row] or 'none'} in {name_row(row)}"
        )
    if (values := pc.list_flatten(cells)).null_count:
        row = pc.index(values.is_null(), True).as_py() // width
        raise InputError(f"column {name!r} has a gap in the list in {name_row(row)}")
    return values.to_numpy().reshape(-1, width)


def embeddings_in(table: Any) -> dict[Any, int]:
    """As `find_embeddings`, for a pandas, polars or Arrow table."""
    if hasattr(table, "iloc"):
        places = (at for at, dtype in enumerate(table.dtypes.tolist()) if may_hold_lists(dtype))
        tops = {table.columns[at]: _top_as_lists(table.iloc[:ROWS_JUDGED_BY, at]) for at in places}
    else:
        top = pa.table(table)[:ROWS_JUDGED_BY]
        tops = dict(zip(top.column_names, top.columns, strict=True))
    tops = {name: top for name, top in tops.items() if top is not None and is_number_list(top.type)}
    return find_embeddings(tops, len(table.columns))


def may_hold_lists(dtype: Any) -> bool:
    """Of a pandas dtype."""
    return dtype.kind == "O" and dtype.type in (np.object_, list)


def _top_as_lists(top: Any) -> Any:
    if not any(isinstance(cell, list | tuple | np.ndarray) for cell in top.tolist()):
        return None
    try:
        return pa.array(top, from_pandas=True)
    except pa.ArrowException:  # lists of anything else
        return None


def vectors_of(table: Any, name: Any, width: int, name_row: Callable[[int], str]) -> np.ndarray:
    try:
        cells = pa.array(table[name]) if hasattr(table, "iloc") else pa.table(table)[name]
    except pa.ArrowException as error:
        raise InputError(f"column {name!r} must hold only lists of numbers: {error}") from None
    return as_matrix(name, cells, width, name_row)
