"""Getting the cells out of each kind of file, unchanged."""

import bz2
import csv
import datetime
import gzip
import io
import itertools
import lzma
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from seedbed.core.errors import InputError
from seedbed.core.wording import counted, listed
from seedbed.tables.cells import are_values
from seedbed.tables.layout import TOP_ROWS, Layout, find_layout

WHITESPACE = "whitespace"
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_TOP_BYTES = 1 << 20
_LINE_END = re.compile(rb"\r\n|\r|\n")


class Dialect(NamedTuple):
    """How a file is written. What is None is worked out."""

    sep: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None
    sheet: str | None = None


class Cells(NamedTuple):
    columns: list[Any]  #: Arrow arrays
    header: list[str]
    notes: list[str]
    separator: str | None = None
    #: Whether people lay such files out, with empty rows and totals.
    laid_out: bool = False


def _unzip(data: bytes) -> bytes:
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if len(names) != 1:
        raise InputError(f"the archive must hold one file, but holds {len(names)}")
    return archive.read(names[0])


UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
    ".zip": _unzip,
}


def _utf8(path: Path, encoding: str | None, notes: list[str]) -> bytes:
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    data = UNPACKERS.get(path.suffix.lower(), bytes)(data)
    if encoding is None:
        from charset_normalizer import from_bytes

        likely = ["utf_8", "utf_16", "cp1252"]
        guess = from_bytes(data, cp_isolation=likely, preemptive_behaviour=False).best()
        if guess is None:
            raise InputError("it is not UTF-8, UTF-16 or cp1252 text; name another with --encoding")
        encoding = guess.encoding
    if encoding != "utf_8":
        notes.append(f"decoded as {encoding}")
        data = data.decode(encoding).encode()
    return data.removeprefix(b"\xef\xbb\xbf")


def _sniff_separator(lines: list[str]) -> str:
    import duckdb

    offline: Any = {"autoinstall_known_extensions": False, "threads": 1}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline) as database:
        top = Path(folder, "top.csv")
        top.write_text("\n".join(lines) + "\n", "utf-8")
        query = "select Delimiter from sniff_csv(?, ignore_errors=true, all_varchar=true)"
        return database.execute(query, [str(top)]).fetchall()[0][0]


def _is_aligned_by_spaces(lines: list[str], separator: str) -> bool:
    """Whether runs of blanks, and not the separator, give every row the same number of cells."""
    lines = lines[len(lines) // 10 :]
    if any(_widths(lines, separator)) and (separator != "\t" or len(_widths(lines, "\t")) == 1):
        return False
    rows = _split(lines[1:] or lines, WHITESPACE)
    alike = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return alike and bool(are_values(rows[-1]).any()) and not are_values(lines[-1:])[0]


def _widths(lines: list[str], separator: str) -> set[int]:
    return {len(row) - 1 for row in _split(lines, separator)}


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() for line in lines]
        return list(csv.reader(lines, delimiter=" ", skipinitialspace=True))
    return list(csv.reader(lines, delimiter=separator))


def read_text(path: Path, dialect: Dialect) -> Cells:
    notes: list[str] = []
    data = _utf8(path, dialect.encoding, notes)
    ends = itertools.islice(_LINE_END.finditer(data), (dialect.skip or 0) + TOP_ROWS)
    starts = [0, *(end.end() for end in ends)]
    if len(starts) <= (dialect.skip or 0) + TOP_ROWS:
        starts.append(len(data))
    starts = starts[dialect.skip or 0 :]
    lines = [data[a:b].decode().rstrip("\r\n") for a, b in itertools.pairwise(starts)]
    if not (written := [line for line in lines if line.strip()]):
        raise InputError("it has no rows")
    separator = {"tab": "\t", "\\t": "\t", " ": WHITESPACE}.get(dialect.sep or "", dialect.sep)
    if separator is None:
        separator = _sniff_separator(written[: max(3, _TOP_BYTES // len(written[-1]))])
        if _is_aligned_by_spaces(written, separator):
            separator = WHITESPACE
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
        raise InputError("it has no rows")
    layout = find_layout(rows, dialect.header, None if dialect.skip is None else 0)
    start, width = row_starts[layout.first_row], len(layout.header)
    if not re.compile(rb"\S").search(data, start):
        raise InputError("it has a header but no rows")
    spaced = all(cell[:1] in " " for row in rows[layout.first_row :] for cell in row[1:])
    if separator == WHITESPACE or (spaced and f'{separator} "'.encode() in data):
        columns = _parse_padded(data[start:], separator, width)
    else:
        columns = _parse(data, start, separator, width)
    notes.insert(0, f"separated by {_SEPARATOR_NAMES.get(separator, separator)}")
    return Cells(columns, layout.header, notes + layout.notes, separator, laid_out=True)


def _parse(data: bytes, start: int, separator: str, width: int) -> list[Any]:
    from pyarrow import csv as arrow_csv

    names, ragged = [str(place) for place in range(width)], []

    def on_ragged(row: Any) -> str:
        if row.text.strip(f" \t\x1a{separator}"):
            ragged.append(row)
        return "error" if ragged else "skip"

    quoted = data.find(b'"', start) >= 0
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:]),
            arrow_csv.ReadOptions(column_names=names, block_size=max(1 << 22, width << 12)),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, invalid_row_handler=on_ragged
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
    where = f"line {len(data[: found.start()].splitlines()) + 1}" if found else "a line"
    raise InputError(
        f"{where} has {counted(row.actual_columns, 'cell')} where the table has {width}: "
        f"{row.text[:60]!r}; correct it, or set --sep or --skip"
    )


def _parse_padded(data: bytes, separator: str, width: int) -> list[Any]:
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
        raise InputError(f"data row {short.argmax() + 1} does not have the table's {width} cells")
    return [pa.chunked_array([pa.array(frame[name], pa.large_string())]) for name in frame]


def _spelt(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return "" if value is None else str(value)


def _column_of(values: Sequence[Any]) -> Any:
    """Python values as one Arrow column: of their type if they share one, or else as text."""
    values = [None if value == "" else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {datetime.date, datetime.datetime}:
        return pa.chunked_array([pa.array(pd.to_datetime(pd.Series(values, dtype=object)))])
    if types in ({bool}, {datetime.timedelta}):
        return pa.chunked_array([pa.array(values)])
    if types and types <= {int, float}:
        numbers = np.array(values, float)
        if not (np.abs(numbers) >= 2**53).any() or types == {float}:
            whole = not ((numbers % 1 > 0) | (np.abs(numbers) >= 2**53)).any()
            column = pa.chunked_array([pa.array(numbers, from_pandas=True)])
            return column.cast(pa.int64()) if whole else column
    return pa.chunked_array([[_spelt(value) or None for value in values]], pa.large_string())


def read_workbook(path: Path, dialect: Dialect) -> Cells:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if dialect.sheet is None:
        shown = SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
    elif dialect.sheet in book.sheet_names:
        names = [dialect.sheet]
    else:
        raise InputError(f"it has no sheet {dialect.sheet!r}, only {listed(book.sheet_names)}")
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheet = max(sheets, key=lambda each: each.height * each.width)
    rows = sheet.to_python(skip_empty_area=dialect.skip is None)[dialect.skip or 0 :]
    top = [[_spelt(value) for value in row] for row in rows[:TOP_ROWS]]
    if not any(cell.strip() for row in top for cell in row):
        raise InputError("it has no rows")
    layout: Layout = find_layout(top, dialect.header, None if dialect.skip is None else 0)
    columns = [_column_of(values) for values in zip(*rows[layout.first_row :], strict=True)]
    chosen = f", the largest of {len(sheets)}" if len(sheets) > 1 else ""
    notes = [f"sheet {sheet.name!r}{chosen}", *layout.notes]
    return Cells(columns, layout.header, notes, laid_out=True)


def read_parquet(path: Path, dialect: Dialect) -> Cells:
    from pyarrow import parquet

    with path.open("rb") as file:
        table = parquet.ParquetFile(file).read()
    return Cells(table.columns, table.column_names, [])


def read_json_lines(path: Path, dialect: Dialect) -> Cells:
    import json

    notes: list[str] = []
    records = []
    for number, line in enumerate(_utf8(path, dialect.encoding, notes).splitlines(), 1):
        if line.strip():
            try:
                records.append(json.loads(line))
            except ValueError:
                raise InputError(f"line {number} is not JSON: {line[:60].decode()!r}") from None
            if not isinstance(records[-1], dict):
                raise InputError(f"line {number} is not a JSON object; put one on each line")
    names = list(dict.fromkeys(itertools.chain.from_iterable(records)))

    def flat(value: Any) -> Any:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value

    columns = [_column_of([flat(record.get(name)) for record in records]) for name in names]
    return Cells(columns, names, notes)


def load_array(path: Path) -> np.ndarray:
    """The rows of a .npy file, mapped and not read."""
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2):
        raise InputError(f"it must hold rows of numbers, not {array.dtype} of shape {array.shape}")
    return np.asarray(array[:, None] if array.ndim == 1 else array)


def read_array(path: Path, dialect: Dialect) -> Cells:
    array = load_array(path)
    dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    columns = [pa.chunked_array([column.astype(dtype)]) for column in array.T]
    return Cells(columns, [""] * len(columns), [])


READERS: dict[str, Callable[[Path, Dialect], Cells]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    ".npy": read_array,
}
