"""From a file to a typed table, with a record of what was assumed."""

import contextlib
import csv
import lzma
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.core.wording import listed
from seedbed.tables.cells import Typed, Typist, text_or_gap
from seedbed.tables.delimited import read_text
from seedbed.tables.files import UNPACKERS, Dialect
from seedbed.tables.formats import READERS
from seedbed.tables.frames import is_text, to_series
from seedbed.tables.margins import data_rows
from seedbed.tables.names import distinct_names, find_columns, places_of

_UNREADABLE = (
    *(OSError, EOFError, ValueError, LookupError, csv.Error, zlib.error, lzma.LZMAError),
    *(zipfile.BadZipFile, pa.ArrowException, CalamineError),
)


@dataclass
class Source:
    """A file's table, both typed and as it was written."""

    table: pd.DataFrame  #: typed, without ignored columns and rows that are not data
    notes: list[str]  #: what was assumed
    cells: Any  #: an Arrow table of every row and column as written
    header: list[str]  #: the names of `cells` as written
    rows: np.ndarray | None  #: the row of `cells` for each row of `table`, if they differ
    plain: dict[str, Any]  #: text columns of `cells`, typed where that loses nothing
    separator: str | None
    decimal: str

    @property
    def surprises(self) -> list[str]:
        """The notes that say that something in the file was passed over."""
        return [note for note in self.notes if note.startswith("skipped ")]


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Puts the file's name on whatever goes wrong in reading it."""
    name = "standard input" if str(path) == "-" else path
    try:
        yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise InputError(f"cannot read {name}: {cause}") from None


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
) -> pd.DataFrame:
    """Read delimited text, Parquet, a workbook, JSON Lines or .npy; "-" is standard input.

    Whatever is None is worked out from the file, and `attrs["notes"]` of the result says how.

    Parameters
    ----------
    sep : one character, "tab" or "whitespace".
    header : whether the first row names the columns. If not, they are C1, C2, ...
    skip : how many lines stand above the table.
    encoding : needed unless it is UTF-8, UTF-16 or cp1252.
    sheet : a worksheet's name. The default is the largest.
    decimal : "." or ",".
    dates : "dmy" or "mdy", for dates that end with the year.
    categorical : columns to read as categories, whatever they hold.
    ignore : columns to leave out.
    """
    dialect = Dialect(sep, header, skip, encoding, sheet)
    source = read_source(
        path, dialect, decimal=decimal, dates=dates, categorical=categorical, ignore=ignore
    )
    source.table.attrs["notes"] = source.notes
    return source.table


def read_source(
    path: str | os.PathLike[str],
    dialect: Dialect | None = None,
    *,
    decimal: str | None = None,
    dates: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    only: Collection[Any] | None = None,
    text: Collection[Any] | bool = (),
) -> Source:
    """As `read_table`. Columns outside `only` are ignored; those in `text` (True: all) stay text.

    Names in `text` need not be in the file. They keep their marks for gaps too, since only a model
    knows whether NA is one of its levels.
    """
    file = Path(path)
    suffix = (file.with_suffix("") if file.suffix.lower() in UNPACKERS else file).suffix.lower()
    with reading(path):
        found = READERS.get(suffix, read_text)(file, dialect or Dialect())
        if not found.columns or not len(found.columns[0]):
            raise InputError("it has no rows")
        notes = list(found.notes)
        rows = data_rows(found, notes)
    names = [name.strip() or f"C{place + 1}" for place, name in enumerate(found.header)]
    if (unique := distinct_names(names)) != names:
        notes.append("numbered the repeated column names")
    names = unique
    forced, ignored = (set(find_columns(each, names, str(path))) for each in (categorical, ignore))
    if ignored:
        notes.append(f"ignored {listed(names[place] for place in sorted(ignored))}")
    untyped = range(len(names)) if text is True else set(places_of(text or (), names))
    wanted = range(len(names)) if only is None else set(places_of(only, names))
    if only is not None and None in wanted:
        find_columns(only, names, str(path))
    columns = {
        place: cells if rows is None else cells.take(rows)
        for place, cells in enumerate(found.columns)
        if place in wanted and place not in ignored
        if found.header[place].strip() or cells.null_count < len(cells)
    }

    def name_row(row: int) -> str:
        return f"data row {1 + (row if rows is None else rows[row])} of {path}"

    texts = [cells for cells in columns.values() if is_text(cells.type)]
    typist = Typist(texts, decimal, dates, found.separator, name_row)

    def type_column(place: int) -> Typed | InputError:
        cells = columns[place]
        if not is_text(cells.type):
            return Typed(cells)
        if place in forced:
            return Typed(text_or_gap(pc.utf8_trim_whitespace(cells)))
        if place in untyped:
            return Typed(text_or_gap(cells) if text is True else cells)
        try:
            return typist.read(names[place], cells)
        except InputError as error:  # raised below, so that the first column's is the one shown
            return error

    threads, height = Threads(), len(found.columns[0] if rows is None else rows)
    answers = threads.map(
        type_column, [(place,) for place in columns], threads.usable(100 * height)
    )
    series, plain, units = {}, {}, {}
    for place, typed in zip(columns, answers, strict=True):
        if isinstance(typed, InputError):
            raise typed
        name = names[place]
        series[name] = to_series(typed.values, as_category=place in forced)
        if typed.note:
            notes.append(f"{name}: {typed.note}")
        if typed.plain and found.separator:  # other formats say for themselves what is text
            plain[name] = typed.values
        if typed.unit:
            units[name] = typed.unit
    table = pd.DataFrame(series, pd.RangeIndex(height), copy=False)
    table.attrs["units"] = units
    return Source(
        table,
        notes,
        pa.table(found.columns, names=names),
        found.header if any(found.header) else names,
        rows,
        plain,
        found.separator,
        "," if typist.saw_decimal_commas else ".",
    )
