"""Writing tables: new ones, and copies of an input with columns added or gaps filled."""

import csv
import datetime
import io
import math
import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.tables.frames import as_frame, is_text
from seedbed.tables.names import distinct_names
from seedbed.tables.outputs import table_format, whole_file
from seedbed.tables.reading import Source

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
#: Phone numbers, padded digits, part numbers such as 12E3, and more digits than a float keeps.
_MORE_THAN_A_NUMBER = r"^\+|^-?0\d|^\d+[eE]\d+$|^-?\d{16,}$|^0[xX]"


def write_table(path: str | os.PathLike[str], table: Any) -> None:
    """Write a pandas, polars or Arrow table in the format that the name of the file says."""
    frame = as_frame(table)
    columns = [pa.array(cells, from_pandas=True) for _, cells in frame.items()]
    _write(path, [str(name) for name in frame.columns], columns, ",")


def write_copy(
    path: str | os.PathLike[str],
    source: Source,
    added: Mapping[str, Any] | None = None,
    filled: pd.DataFrame | None = None,
) -> list[str]:
    """Write every row and cell of the source as it was, followed by the `added` columns.

    Those, and `filled`, have a row for each of `source.table`. Where that has a gap, the cell is
    taken from `filled`. Returns the added columns' names, numbered if the source had them too.
    """
    as_text = table_format(path)[0] not in (".parquet", ".xlsx")
    places = None
    if source.rows is not None:
        places = np.full(len(source.cells), -1)
        places[source.rows] = np.arange(len(source.rows))
        places = pa.array(places, mask=places < 0)

    def spread(values: Any) -> Any:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, from_pandas=True)
        return values if places is None else values.take(places)

    columns = []
    for name, cells in zip(source.cells.column_names, source.cells.columns, strict=True):
        if not as_text and name in source.plain:
            typed = spread(source.plain[name])
            says_more = pc.any(pc.match_substring_regex(cells, _MORE_THAN_A_NUMBER)).as_py()
            cells = typed if typed.null_count == cells.null_count and not says_more else cells
        if filled is not None and name in filled and source.table[name].hasnans:
            gaps, new = spread(source.table[name].isna()).fill_null(False), spread(filled[name])
            if is_text(cells.type) or pa.types.is_dictionary(cells.type):
                cells, new = cells.cast(pa.large_string()), _spelt(new, source.decimal)
            elif pa.types.is_floating(new.type) or pa.types.is_timestamp(new.type):
                cells = cells.cast(new.type, safe=False)
            cells = pc.if_else(gaps, new.cast(cells.type), cells)
        columns.append(cells)
    for values in map(spread, (added or {}).values()):
        columns.append(_spelt(values, source.decimal) if as_text else values)
    names = distinct_names(added or (), source.cells.column_names)
    header = source.header if as_text else source.cells.column_names
    separator = source.separator if source.separator in (";", "|") else ","
    _write(path, [*header, *names], columns, separator)
    return names


def _text_of(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _spelt(values: Any, decimal: str = ".") -> Any:
    kinds = (pa.types.is_nested, pa.types.is_duration, pa.types.is_binary, pa.types.is_large_binary)
    if any(kind(values.type) for kind in kinds) or isinstance(values.type, pa.BaseExtensionType):
        spelt = [None if value is None else _text_of(value) for value in values.to_pylist()]
        return pa.array(spelt, pa.large_string())
    text = values.cast(pa.large_string())
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?(\.0+)?$", "", max_replacements=1)
    if decimal != "." and pa.types.is_floating(values.type):
        return pc.replace_substring(text, ".", decimal)
    return text


def _write(path: str | os.PathLike[str], names: list[str], columns: list[Any], sep: str) -> None:
    suffix, compression = table_format(path)
    with whole_file(path) as file:
        if suffix == ".parquet":
            from pyarrow import parquet

            parquet.write_table(pa.table(columns, names=names), file)
        elif suffix == ".xlsx":
            _write_workbook(file, names, columns)
        else:
            with pa.output_stream(file, compression) as stream:
                _write_text(stream, names, columns, "\t" if suffix == ".tsv" else sep)


def _write_text(stream: Any, names: list[str], columns: list[Any], separator: str) -> None:
    from pyarrow import csv as arrow_csv

    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    stream.write(header.getvalue().encode())
    table = pa.table([_spelt(cells) for cells in columns], names=names)

    def lines(batch: Any) -> Any:
        # Arrow quotes every text cell or none, so only runs of rows that need quotes get them.
        for quoting in ("none", "needed"):
            options = arrow_csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style=quoting
            )
            try:
                arrow_csv.write_csv(batch, sink := pa.BufferOutputStream(), options)
                break
            except pa.ArrowInvalid:
                if quoting == "needed":
                    raise
        return sink.getvalue()

    threads, batches = Threads(), [(batch,) for batch in table.to_batches(1 << 15)]
    for first in range(0, len(batches), 4 * threads.count):
        for text in threads.map(lines, batches[first : first + 4 * threads.count], threads.count):
            stream.write(text)


def _write_workbook(file: BinaryIO, names: list[str], columns: list[Any]) -> None:
    from xlsxwriter import Workbook

    if len(columns[0]) > _SHEET_ROWS or len(names) > _SHEET_COLUMNS:
        raise InputError(
            f"a worksheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns, not "
            f"{len(columns[0]):,} of {len(names):,}; write .csv or .parquet"
        )
    book = Workbook(file, {"constant_memory": True, "use_zip64": True})
    sheet = book.add_worksheet()
    day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(names) - 1, 14)
    rows = zip(*(cells.to_pylist() for cells in columns), strict=True)
    with book:
        for place, name in enumerate(names):
            sheet.write_string(0, place, name, book.add_format({"bold": True}))
        for row, values in enumerate(rows, 1):
            for place, value in enumerate(values):
                if value is None or value != value:
                    continue
                if isinstance(value, bool):
                    sheet.write_boolean(row, place, value)
                elif _fits_a_sheet(value):
                    sheet.write_number(row, place, value)
                elif _is_sheet_date(value):
                    timed = isinstance(value, datetime.datetime) and value.time() != datetime.time()
                    sheet.write_datetime(row, place, value, moment if timed else day)
                elif sheet.write_string(row, place, _text_of(value)):  # never a formula or a link
                    raise InputError(
                        f"row {row} of column {names[place]!r} is longer than the "
                        f"{_CELL_LENGTH:,} characters a cell holds; write .csv or .parquet"
                    )


def _is_sheet_date(value: Any) -> bool:
    """Spreadsheets have no time zones, and no days before 1900."""
    zoned = getattr(value, "tzinfo", None)
    return isinstance(value, datetime.date) and value.year > 1900 and not zoned


def _fits_a_sheet(value: Any) -> bool:
    """Spreadsheets keep 15 digits, so a longer whole number has to be text."""
    if isinstance(value, int):
        return abs(value) < 10**15
    return isinstance(value, float) and math.isfinite(value)
