"""Blocks of Arrow columns, written in turn as text, Parquet or a workbook."""

import contextlib
import csv
import datetime
import io
import itertools
import math
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.core.wording import counted
from seedbed.tables.outputs import table_format, whole_file

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
#: What a spreadsheet would run: any formula, or a sign and then a function or another program.
_FORMULA = r"(?s)^([\t\r\n]*(=.|[-+@].*([A-Za-z_][A-Za-z0-9_.]*\(|\|.*!)))"


def check_room(path: str | os.PathLike[str], height: int, width: int) -> None:
    if table_format(path)[0] == ".xlsx" and (height > _SHEET_ROWS or width > _SHEET_COLUMNS):
        raise InputError(
            f"a worksheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns, not "
            f"{height:,} of {width:,}; write .csv or .parquet"
        )


def write_blocks(
    path: str | os.PathLike[str], names: list[str], blocks: Iterable[list[Any]], separator: str
) -> None:
    """There is at least one block, and all have the same types."""
    (suffix, compression), marked = table_format(path), 0
    with whole_file(path) as file:
        if suffix == ".parquet":
            _write_parquet(file, names, blocks)
        elif suffix == ".xlsx":
            _write_workbook(file, names, blocks)
        else:
            separator = "\t" if suffix == ".tsv" else separator
            for_sheets = Path(path).suffix.lower() in (".csv", ".tsv")
            with pa.output_stream(file, compression) as stream:
                marked = _write_text(stream, names, blocks, separator, for_sheets)
    if marked:
        warnings.warn(
            f"{path}: put ' before {counted(marked, 'cell')} that a spreadsheet would run as a "
            "formula; .txt, .parquet, .xlsx and compressed files get no such mark",
            stacklevel=2,
        )


def _text_of(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def spelt(values: Any, decimal: str = ".") -> Any:
    kinds = (pa.types.is_nested, pa.types.is_duration, pa.types.is_binary, pa.types.is_large_binary)
    if any(kind(values.type) for kind in kinds) or isinstance(values.type, pa.BaseExtensionType):
        texts = [None if value is None else _text_of(value) for value in values.to_pylist()]
        return pa.array(texts, pa.large_string())
    text = values.cast(pa.large_string())
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?(\.0+)?$", "", max_replacements=1)
    if decimal != "." and pa.types.is_floating(values.type):
        return pc.replace_substring(text, ".", decimal)
    return text


def _write_parquet(file: BinaryIO, names: list[str], blocks: Iterable[list[Any]]) -> None:
    from pyarrow import parquet

    tables = (pa.table(columns, names=names) for columns in blocks)
    first = next(tables)
    # A dictionary of an embedding's numbers saves nothing, and is slow to write and to read.
    flat = [field.name for field in first.schema if not pa.types.is_nested(field.type)]
    with parquet.ParquetWriter(file, first.schema, use_dictionary=flat) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _lines(batch: Any, separator: str) -> bytes:
    from pyarrow import csv as arrow_csv

    # Arrow quotes every text cell or none, so rows that need some quotes are joined here.
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none"
    )
    with contextlib.suppress(pa.ArrowInvalid):
        arrow_csv.write_csv(batch, sink := pa.BufferOutputStream(), options)
        return sink.getvalue().to_pybytes()
    mark, nothing, between, end = pa.array(['"', "", separator, "\n"], pa.large_string())

    def quoted(cells: Any) -> Any:
        needed = pc.match_substring_regex(cells, f'["\r\n{separator}]')
        if not needed.true_count:
            return cells
        doubled = pc.replace_substring(cells, '"', '""')
        return pc.if_else(needed, pc.binary_join_element_wise(mark, doubled, mark, nothing), cells)

    rows = pc.binary_join_element_wise(
        *map(quoted, batch.columns), between, null_handling="replace"
    )
    together = pc.binary_join(pa.LargeListArray.from_arrays([0, len(rows)], rows), end)
    return together[0].as_buffer().to_pybytes() + b"\n"


def _write_text(
    stream: Any, names: list[str], blocks: Iterable[list[Any]], separator: str, for_sheets: bool
) -> int:
    """It gives the number of cells that were marked as text."""
    shown = [re.sub(_FORMULA, r"'\1", name) if for_sheets else name for name in names]
    csv.writer(header := io.StringIO(), delimiter=separator, lineterminator="\n").writerow(shown)
    stream.write(header.getvalue().encode())

    def lines(batch: Any) -> tuple[bytes, int]:
        columns = [spelt(cells) for cells in batch.columns]
        text = _lines(pa.record_batch(columns, names=names), separator)
        if not (for_sheets and any(sign in text for sign in (b"=", b"(", b"!"))):
            return text, 0
        found = [pc.match_substring_regex(cells, _FORMULA).true_count for cells in columns]
        for place in filter(found.__getitem__, range(len(found))):
            columns[place] = pc.replace_substring_regex(columns[place], _FORMULA, r"'\1")
        text = _lines(pa.record_batch(columns, names=names), separator) if any(found) else text
        return text, sum(found)

    threads, marked = Threads(), sum(map(str.__ne__, names, shown, strict=True))
    for columns in blocks:
        table = pa.table(columns, names=names)
        batches = [(batch,) for batch in table.to_batches(max(256, (1 << 18) // len(names)))]
        for first in range(0, len(batches), 4 * threads.count):
            some = batches[first : first + 4 * threads.count]
            for text, count in threads.map(lines, some, threads.count):
                stream.write(text)
                marked += count
    return marked


def _write_workbook(file: BinaryIO, names: list[str], blocks: Iterable[list[Any]]) -> None:
    from xlsxwriter import Workbook

    book = Workbook(file, {"constant_memory": True, "use_zip64": True})
    sheet = book.add_worksheet()
    day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(names) - 1, 14)
    rows = (row for each in blocks for row in zip(*(c.to_pylist() for c in each), strict=True))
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
