"""From a file to a typed table, with a record of what was assumed."""

import contextlib
import csv
import lzma
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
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
from seedbed.tables.blocks import read_text
from seedbed.tables.cells import Typed, Typist, text_or_gap
from seedbed.tables.files import Dialect, format_of
from seedbed.tables.formats import READERS
from seedbed.tables.frames import is_text, to_series
from seedbed.tables.margins import Margins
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
    whole: set[str]  #: the columns of whole numbers
    separator: str | None
    decimal: str

    def blocks(self) -> Iterator[Source]:
        """As for a scanned table."""
        yield self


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
    file, margins = Path(path), Margins()
    with reading(path):
        found = READERS.get(format_of(file), read_text)(file, dialect or Dialect())
        rows = margins.data_rows(found) if found.columns else None
        if not found.columns or not (height := len(found.columns[0] if rows is None else rows)):
            raise InputError("it has no rows")
    picks = Picks(found.header, str(path), categorical, ignore, only, text)
    columns = {
        place: cells if rows is None else cells.take(rows)
        for place, cells in enumerate(found.columns)
        if place in picks.wanted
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
        if place in picks.as_text:
            return Typed(picks.untyped(place, cells))
        try:
            return typist.read(picks.names[place], cells)
        except InputError as error:  # raised below, so that the first column's is the one shown
            return error

    threads, typed = Threads(), {}
    answers = threads.map(
        type_column, [(place,) for place in columns], threads.usable(100 * height)
    )
    for place, answer in zip(columns, answers, strict=True):
        if isinstance(answer, InputError):
            raise answer
        typed[place] = answer
    notes = [*found.notes, *margins.notes]
    return picks.source(typed, height, notes, found.columns, rows, found.separator)


class Picks:
    """A file's columns: their names, which are wanted, and which stay text."""

    def __init__(
        self,
        header: list[str],
        path: str,
        categorical: Collection[str] = (),
        ignore: Collection[str] = (),
        only: Collection[Any] | None = None,
        text: Collection[Any] | bool = (),
    ) -> None:
        names, self.notes = names_of(header), list[str]()
        self.names, self.header, self._all_text = names, header, text is True
        if names != _filled_in(header):
            self.notes.append("numbered the repeated column names")
        self.forced, ignored = (set(find_columns(e, names, path)) for e in (categorical, ignore))
        if ignored:
            self.notes.append(f"ignored {listed(names[place] for place in sorted(ignored))}")
        every = range(len(names))
        self.as_text = {*self.forced, *(every if text is True else places_of(text or (), names))}
        wanted = every if only is None else find_columns(only, names, path)
        self.wanted = sorted(set(wanted) - ignored)

    def untyped(self, place: int, cells: Any, regions: bool | None = None) -> Any:
        if place in self.forced:
            return text_or_gap(pc.utf8_trim_whitespace(cells), regions)
        return text_or_gap(cells, regions) if self._all_text else cells

    def table(self, values: Mapping[int, Any], height: int) -> pd.DataFrame:
        series = {
            self.names[place]: to_series(each, as_category=place in self.forced)
            for place, each in values.items()
        }
        return pd.DataFrame(series, pd.RangeIndex(height), copy=False)

    def source(
        self,
        typed: Mapping[int, Typed],
        height: int,
        notes: list[str],
        columns: list[Any],
        rows: np.ndarray | None,
        separator: str | None,
    ) -> Source:
        named = {self.names[place]: each for place, each in typed.items()}
        table = self.table({place: each.values for place, each in typed.items()}, height)
        table.attrs["units"] = {name: each.unit for name, each in named.items() if each.unit}
        return Source(
            table,
            [*notes, *self.notes, *(f"{name}: {e.note}" for name, e in named.items() if e.note)],
            pa.table(columns, names=self.names),
            self.header if any(self.header) else self.names,
            rows,
            # Other formats say for themselves what is text.
            {name: each.values for name, each in named.items() if each.plain and separator},
            {name for name, each in named.items() if pa.types.is_integer(each.values.type)},
            separator,
            "," if any(each.form == "," for each in named.values()) else ".",
        )


def names_of(header: list[str]) -> list[str]:
    return distinct_names(_filled_in(header))


def _filled_in(header: list[str]) -> list[str]:
    return [name.strip() or f"C{place + 1}" for place, name in enumerate(header)]
