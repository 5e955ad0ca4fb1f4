"""Getting the cells out of delimited and whitespace-separated text, unchanged."""

import csv
import io
import itertools
import re
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seedbed.core.errors import InputError
from seedbed.core.wording import counted
from seedbed.tables.cells import are_values
from seedbed.tables.files import Dialect, NoRows
from seedbed.tables.layout import TOP_ROWS, find_layout

WHITESPACE = "whitespace"
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SNIFFED_BYTES = 20_000
_LINE_END = re.compile(rb"\r\n|\r|\n")


def _sniff_separator(lines: list[str]) -> str:
    """A single column counts as separated by tabs, so that its commas stay in its cells."""
    lines = [line for line in lines if not line.startswith("# ")] or lines
    sample = lines[: max(5, _SNIFFED_BYTES // len(lines[-1]))]
    # Decimal commas can be as regular as the separator beside them.
    offered = [each for each in "\t;" if all(each in line for line in sample)]
    text = "\n".join(sample).replace("\0", "")
    present = [each for each in offered or _SEPARATOR_NAMES if each in text]
    if len(present) == 1 and len(widths := _widths(sample, present[0])) == 1 and any(widths):
        separator = present[0]  # sniffing takes longer than reading a small file
    else:
        from clevercsv import Sniffer

        found = Sniffer().sniff(text, offered or [*_SEPARATOR_NAMES])
        separator = found.delimiter if found and found.delimiter else ","
    rare = 2 * sum(separator in line for line in lines) < len(lines)
    if separator not in lines[0] and (rare or are_values(lines[1:]).all()):
        separator = "\t"
    return WHITESPACE if _is_aligned_by_spaces(lines, separator) else separator


def _is_aligned_by_spaces(lines: list[str], separator: str) -> bool:
    """Whether runs of blanks, and not the separator, give every row the same number of cells."""
    body = lines[len(lines) // 10 :]
    if any(_widths(body, separator)) and (separator != "\t" or len(_widths(body, "\t")) == 1):
        return False
    first, rows = _split(lines[:1], WHITESPACE)[0], _split(body[1:] or body, WHITESPACE)
    width, values = len(rows[0]), are_values(rows[-1])
    if width == 1 or any(len(row) != width for row in rows) or are_values(lines[-1:])[0]:
        return False
    return bool(values.mean() > 0.5 or (values.any() and len(first) in (width, max(2, width - 1))))


def _widths(lines: list[str], separator: str) -> set[int]:
    return {len(row) - 1 for row in _split(lines, separator)}


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() for line in lines]
        return list(csv.reader(lines, delimiter=" ", skipinitialspace=True))
    return list(csv.reader(lines, delimiter=separator))


class Top(NamedTuple):
    """What the top of a file says of all of it."""

    text: bytes  #: all that stands above the first row of data
    separator: str
    header: list[str]
    spaced: bool  #: whether a space follows each separator
    notes: list[str]


def read_top(data: bytes, dialect: Dialect) -> Top:
    ends = itertools.islice(_LINE_END.finditer(data), (dialect.skip or 0) + TOP_ROWS)
    starts = [0, *(end.end() for end in ends)]
    if len(starts) <= (dialect.skip or 0) + TOP_ROWS:
        starts.append(len(data))
    starts = starts[dialect.skip or 0 :]
    lines = [data[a:b].decode().rstrip("\r\n") for a, b in itertools.pairwise(starts)]
    if not (written := [line for line in lines if line.strip()]):
        raise NoRows("it has no rows")
    separator = {"tab": "\t", "\\t": "\t", " ": WHITESPACE}.get(dialect.sep or "", dialect.sep)
    if separator is None:
        separator = _sniff_separator(written)
    if separator == WHITESPACE:
        rows, row_starts = _split(lines, separator), starts
    elif len(separator) == 1 and separator.isascii():
        reader, rows, row_starts = csv.reader(lines, delimiter=separator), [], starts[:1]
        for row in reader:
            rows.append(row)
            row_starts.append(starts[reader.line_num])
    else:
        raise InputError(f"the separator must be one character, tab or whitespace: {separator!r}")
    if not any(cell.strip() for row in rows for cell in row):
        raise NoRows("it has no rows")
    layout = find_layout(rows, dialect.header, None if dialect.skip is None else 0)
    start, several = row_starts[layout.first_row], len(layout.header) > 1
    spaced = several and all(
        cell[:1] in " " for row in rows[layout.first_row :] for cell in row[1:]
    )
    separated = f"separated by {_SEPARATOR_NAMES.get(separator, separator)}"
    notes = [separated if several else "one column", *layout.notes]
    return Top(data[:start], separator, layout.header, spaced, notes)


def parse_rows(data: bytes, start: int, top: Top, lines_above: int = 0) -> list[Any]:
    """The columns of whole rows from `start` on. `lines_above` came before `data`."""
    separator, width = top.separator, len(top.header)
    if separator == WHITESPACE or (top.spaced and f'{separator} "'.encode() in data):
        return _parse_padded(data[start:], separator, width, lines_above)
    columns = _parse(data, start, separator, width, lines_above)
    if data.find(b'"', start) >= 0 and data.count(b"\n", start) > len(columns[0]):
        _check_quotes(data, start, separator, columns, lines_above)
    return columns


def _parse(data: bytes, start: int, separator: str, width: int, above: int) -> list[Any]:
    from pyarrow import csv as arrow_csv

    names, ragged = [str(place) for place in range(width)], []

    def on_ragged(row: Any) -> str:
        if row.text.strip(f" \t\x1a{separator}"):
            ragged.append(row)
        return "error" if ragged else "skip"

    quoted = data.find(b'"', start) >= 0
    block_size = max(min(1 << 22, len(data) // 2 + 1), width << 12)  # at least two, for threads
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:]),
            arrow_csv.ReadOptions(column_names=names, block_size=block_size),
            arrow_csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=width > 1,
                newlines_in_values=quoted,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).columns
    except pa.ArrowInvalid:
        if not ragged:
            raise
    row = ragged[0]
    alone = re.compile(rb"(?<![^\r\n])" + re.escape(row.text.encode()) + rb"(?![^\r\n])")
    found = alone.search(data, start)
    where = f"line {above + len(data[: found.start()].splitlines()) + 1}" if found else "a line"
    raise InputError(
        f"{where} has {counted(row.actual_columns, 'cell')} where the table has {width}: "
        f"{row.text[:60]!r}; correct it, or set --sep or --skip"
    )


def _check_quotes(data: bytes, start: int, separator: str, columns: list[Any], above: int) -> None:
    """Arrow lets a stray quotation mark swallow the rows after it."""
    if any(pc.any(pc.match_substring(cells, "\n")).as_py() for cells in columns):
        text = io.StringIO(data[start:].decode(), newline="")
        reader, line = csv.reader(text, delimiter=separator, strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error:
            line += above + len(data[:start].splitlines()) + 1
            raise InputError(f"line {line} has a quotation mark that is not closed") from None


def _parse_padded(data: bytes, separator: str, width: int, above: int) -> list[Any]:
    if data.isspace():
        return [pa.chunked_array([], pa.string())] * width
    frame = pd.read_csv(
        io.BytesIO(data),
        sep=r"\s+" if separator == WHITESPACE else separator,
        header=None,
        dtype=str,
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
    )
    short = frame.iloc[:, -1].isna().to_numpy() & (separator == WHITESPACE)
    if short.any() or frame.shape[1] != width:
        row = f"data row {short.argmax() + 1}" + (f" after line {above}" if above else "")
        raise InputError(f"{row} does not have the table's {width} cells")
    return [pa.chunked_array([pa.array(frame[name], pa.large_string())]) for name in frame]
