"""Getting the cells out of workbooks, Parquet, JSON Lines and .npy, unchanged."""

import datetime
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seedbed.core.errors import InputError
from seedbed.core.wording import listed
from seedbed.tables.files import Cells, Dialect, utf8_runs
from seedbed.tables.layout import TOP_ROWS, Layout, find_layout

_TOP_BYTES = 1 << 14


def _spelt(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return "" if value is None else str(value)


def _number_column(numbers: np.ndarray) -> Any:
    whole = not ((numbers > np.floor(numbers)) | (np.abs(numbers) >= 2**53)).any()
    column = pa.chunked_array([pa.array(numbers, from_pandas=True)])
    return column.cast(pa.int64()) if whole else column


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
            return _number_column(numbers)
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


def _flat_records(data: bytes) -> Any:
    """The quick way, if no column holds lists, mixed types or numbers too long for a float."""
    from pyarrow import json

    def parse(text: bytes, like: Any = ()) -> Any:
        """Text stays text, where Arrow would take it for dates."""
        texts = [(f.name, pa.string()) for f in like if f.type in (pa.string(), pa.timestamp("s"))]
        options = json.ParseOptions(explicit_schema=pa.schema(texts))
        return json.read_json(pa.BufferReader(text), parse_options=options)

    try:
        top = parse(data[: data.find(b"\n", _TOP_BYTES) + 1 or None]).schema
        if any(pa.types.is_nested(field.type) for field in top):
            return None
        table = parse(data, top)
        names = list(dict.fromkeys(top.names + table.column_names))
        if pa.timestamp("s") in table.schema.types:
            table = parse(data, table.schema)
        table.validate(full=True)
    except pa.ArrowException:
        return None
    columns = [_as_read(table[name]) for name in names]
    return None if any(each is None for each in columns) else pa.table(columns, names=names)


def _as_read(cells: Any) -> Any:
    """What `_column_of` would give, or None if that takes the cells as they were written."""
    if cells.type == pa.bool_():
        return cells
    if cells.type in (pa.string(), pa.null()):
        cells = cells.cast(pa.large_string())
        empty = pc.equal(cells, "")
        return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells
    if cells.type not in (pa.int64(), pa.float64()):
        return None
    numbers = cells.to_numpy()
    if ((numbers >= 2**53) | (numbers <= -(2**53))).any():
        return None
    return cells if cells.type == pa.int64() else _number_column(numbers)


def read_json_lines(path: Path, dialect: Dialect) -> Cells:
    import json

    notes: list[str] = []
    data = b"".join(utf8_runs(path, dialect.encoding, notes))
    if (table := _flat_records(data)) is not None:
        return Cells(table.columns, table.column_names, notes)
    records = json.loads(data) if data.lstrip().startswith(b"[") else []
    if not all(isinstance(record, dict) for record in records):
        raise InputError("it is a JSON list, but not of objects")
    for number, line in enumerate([] if records else data.splitlines(), 1):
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
    return array_cells(load_array(path))


def array_cells(array: np.ndarray) -> Cells:
    dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    columns = [pa.chunked_array([column.astype(dtype)]) for column in array.T]
    return Cells(columns, [""] * len(columns), [])


READERS: dict[str, Callable[[Path, Dialect], Cells]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    ".npy": read_array,
}
