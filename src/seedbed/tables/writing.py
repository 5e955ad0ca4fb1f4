"""Writing tables: new ones, and copies of an input with columns added or gaps filled."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seedbed.tables.frames import as_frame, is_text
from seedbed.tables.names import distinct_names
from seedbed.tables.outputs import table_format
from seedbed.tables.reading import Source
from seedbed.tables.writers import check_room, spelt, write_blocks

#: Phone numbers, padded digits, part numbers such as 12E3, and more digits than a float keeps.
_MORE_THAN_A_NUMBER = r"^\+|^-?0\d|^\d+[eE]\d+$|^-?\d{16,}$|^0[xX]"


def write_table(path: str | os.PathLike[str], table: Any) -> None:
    """Write a pandas, polars or Arrow table in the format that the name of the file says."""
    frame = as_frame(table)
    check_room(path, *frame.shape)
    columns = [pa.array(cells, from_pandas=True) for _, cells in frame.items()]
    write_blocks(path, [str(name) for name in frame.columns], [columns], ",")


def write_copy(
    path: str | os.PathLike[str],
    source: Any,
    added: Mapping[str, Any] | None = None,
    fill: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
) -> list[str]:
    """Write every row and cell of a `Source` or scan as it was, followed by the `added` columns.

    Those have an entry for each row of data. Where a block of those rows has a gap, the cell is
    taken from `fill(block)`. Returns the added columns' names, numbered if the source had them too.
    """
    as_text, added = table_format(path)[0] not in (".parquet", ".xlsx"), added or {}
    top = next(source.blocks())
    typed = set() if as_text else set(top.plain)
    for block in source.blocks() if typed else ():
        typed = {name for name in typed if _is_only_a_value(block, name)}
    truths = _spellings_of_truth(source.blocks()) if fill else {}

    def copies() -> Iterator[list[Any]]:
        first = height = 0
        for block in source.blocks():
            check_room(path, height := height + len(block.cells), len(header))
            spread, last = _spreader(block), first + len(block.table)
            filled = fill(block.table) if fill and block.table.isna().to_numpy().any() else ()
            columns = []
            for name, cells in zip(block.cells.column_names, block.cells.columns, strict=True):
                cells = spread(block.plain[name]) if name in typed else cells
                if name in filled and (gaps := block.table[name].isna()).any():
                    new = _like(spread(filled[name]), cells.type, name, block, truths)
                    both = pc.if_else(spread(gaps).fill_null(False), new, cells.cast(new.type))
                    cells = _in_type(both, cells.type)
                columns.append(cells)
            for values in added.values():
                values = spread(np.asarray(values[first:last]))
                columns.append(spelt(values, ",") if as_text and block.decimal == "," else values)
            first = last
            yield columns

    names = distinct_names(added, top.cells.column_names)
    header = [*(top.header if as_text else top.cells.column_names), *names]
    separator = top.separator if top.separator in (";", "|") else ","
    del top  # a block of rows
    write_blocks(path, header, copies(), separator)
    return names


def _spreader(block: Source) -> Callable[[Any], Any]:
    """From an entry for each row of data, to one for each row as written."""
    places = None
    if block.rows is not None:
        places = np.full(len(block.cells), -1)
        places[block.rows] = np.arange(len(block.rows))
        places = pa.array(places, mask=places < 0)

    def spread(values: Any) -> Any:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, from_pandas=True)
        return values if places is None else values.take(places)

    return spread


def _is_only_a_value(block: Source, name: str) -> bool:
    """Whether a plain column's values say all that its text does."""
    cells, values = block.cells[name], block.plain[name]
    says_more = pc.any(pc.match_substring_regex(cells, _MORE_THAN_A_NUMBER)).as_py()
    return len(values) - values.null_count == len(cells) - cells.null_count and not says_more


def _spellings_of_truth(blocks: Iterable[Source]) -> dict[str, Callable[[Any], Any]]:
    """For each boolean column of text, what turns "true" into the word as it is written there."""
    styles: dict[str, Callable[[Any], Any]] = {}
    for block in blocks:
        kinds = block.table.dtypes.items()
        names = [n for n, dtype in kinds if dtype.kind == "b" and is_text(block.cells[str(n)].type)]
        for name in {*map(str, names)} - {*styles}:
            cells = block.cells[name]
            words = cells.filter(pc.match_substring_regex(cells, r"(?i)^\s*(true|false)\s*$"))
            for word in words[:1].to_pylist():
                other = pc.utf8_lower if word.islower() else pc.utf8_capitalize
                styles[name] = pc.utf8_upper if word.isupper() else other
        if len(styles) == len(names):
            break
    return styles


def _like(new: Any, dtype: Any, name: str, block: Source, truths: Mapping[str, Any]) -> Any:
    """Fills as the column's other cells are written. Among whole numbers they are rounded."""
    if name in block.whole and pa.types.is_floating(new.type):
        whole = dtype if pa.types.is_integer(dtype) else pa.int64()
        ends = np.iinfo(whole.to_pandas_dtype())
        low, high = float(ends.min), np.nextafter(ends.max + 1.0, 0) // 1
        rounded = pc.min_element_wise(pc.max_element_wise(pc.round(new), low), high)
        new = rounded.cast(whole, safe=False)
    if is_text(dtype) or dtype == pa.string_view():
        text = spelt(new, block.decimal)
        return truths[name](text) if name in truths else text
    if pa.types.is_decimal(dtype):
        new = pc.round(new, dtype.scale)
    return new.cast(dtype.value_type if pa.types.is_dictionary(dtype) else dtype, safe=False)


def _in_type(values: Any, dtype: Any) -> Any:
    """Every block of a file must keep its column's type, whether or not it had gaps."""
    return (pc.dictionary_encode(values) if pa.types.is_dictionary(dtype) else values).cast(dtype)
