"""The cells of many files as they were written, in blocks with the first file's columns."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seedbed.core.errors import InputError
from seedbed.core.wording import counted, listed
from seedbed.tables.blocks import TextReader
from seedbed.tables.files import Cells, Dialect, NoRows, format_of
from seedbed.tables.formats import READERS, array_cells, read_parquet
from seedbed.tables.frames import is_text
from seedbed.tables.margins import Margins
from seedbed.tables.names import places_of
from seedbed.tables.reading import names_of
from seedbed.tables.scanned import parquet, series
from seedbed.tables.scanned.arrays import ArrayFile
from seedbed.tables.scanned.paths import Watched


class Block(NamedTuple):
    columns: list[Any]
    kept: np.ndarray  #: which rows are data
    files: list[Watched]

    @property
    def height(self) -> int:
        return int(np.count_nonzero(self.kept))


class Raw:
    def __init__(self, files: list[Watched], dialect: Dialect, levels: Iterable[str] = ()) -> None:
        self._files, self._dialect = files, dialect
        #: Words such as Average that started rows of data, and rows that were taken for totals.
        self.levels, self.totals = set(levels), set[str]()
        self._text = TextReader(dialect, series.BLOCK_BYTES)
        self.header, self.types, self.notes = list[str](), list[Any](), dict[str, None]()
        self.separator: str | None = None
        self._heights = [0] * len(files)

    def place(self, row: int) -> str:
        """`row` counts all rows, data or not."""
        ends = np.cumsum(self._heights)
        number = int(np.searchsorted(ends, row, "right"))
        row -= ends[number] - self._heights[number]
        return f"data row {row + 1} of {self._files[number].name}"

    def blocks(self) -> Iterator[Block]:
        """Small files are joined, since each column of each block has a cost."""
        waiting, size = list[Block](), 0
        for block in self._blocks():
            if waiting and [c.type for c in block.columns] != [c.type for c in waiting[0].columns]:
                yield _joined(waiting)
                waiting, size = [], 0
            waiting.append(block)
            size += sum(cells.nbytes for cells in block.columns)
            if 2 * size >= series.BLOCK_BYTES:
                yield _joined(waiting)
                waiting, size = [], 0
        if waiting:
            yield _joined(waiting)

    def _blocks(self) -> Iterator[Block]:
        for number, file in enumerate(self._files):
            margins, notes = Margins(self.levels), []
            for found in self._cells(file):
                if not found.columns or not (height := len(found.columns[0])):
                    continue
                if not self.header:
                    self.separator = found.separator
                types = [pa.null() if c.null_count == height else c.type for c in found.columns]
                order = self.admit(file, found.header, types if found.separator is None else None)
                kept, notes = np.ones(height, bool), found.notes
                if (rows := margins.data_rows(found)) is not None:
                    kept = np.bincount(rows, minlength=height) > 0
                self._heights[number] += height
                yield Block([found.columns[place] for place in order], kept, [file])
            self.totals |= margins.totals
            for note in (*notes, *margins.notes):
                if len(self._files) > 1 and note.startswith("skipped "):
                    note += f" ({file.name})"
                if not (any(self.header) and note.startswith("no header")):
                    self.notes[note] = None

    def _cells(self, file: Watched) -> Iterator[Cells]:
        read = READERS.get(suffix := format_of(file.path))
        if suffix == ".npy":
            yield from map(array_cells, ArrayFile(file.name).runs())
            return
        with file.reading():
            if read is read_parquet:
                with parquet.opened(file) as reader:
                    for batch in parquet.batches(reader):
                        yield Cells(pa.table(batch).columns, batch.schema.names, [])
            elif read:
                yield read(file.name, self._dialect)
            else:
                try:
                    yield from self._text.blocks(file.name)
                except NoRows:
                    return

    def admit(self, file: Watched, header: list[str], types: list[Any] | None) -> list[int]:
        """Where the file has each of the first file's columns. `types` is None for text."""
        if not self.header:
            self.header, self.types, self._first = header, [pa.null()] * len(header), file.name
        order: list[Any] = list(range(len(header)))
        if header != self.header and any(header):
            wanted, names = names_of(self.header), names_of(header)
            order = places_of(wanted, names)
            if lacking := [name for name, at in zip(wanted, order, strict=True) if at is None]:
                raise InputError(f"{file.name} has no column {listed(lacking)}; {self._first} has")
            if extra := [name for at, name in enumerate(names) if at not in order]:
                raise InputError(f"{file.name} has a column {listed(extra)}; {self._first} has not")
        if len(header) != len(self.header):
            width = counted(len(header), "column")
            raise InputError(f"{file.name} has {width}, but {self._first} has {len(self.header)}")
        for place, known in enumerate(self.types):
            if (new := pa.large_string() if types is None else types[order[place]]) != known:
                self.types[place] = self._both(file, place, known, new)
        return order

    def _both(self, file: Watched, place: int, known: Any, new: Any) -> Any:
        if known == pa.null():
            return new
        if all(each == pa.string_view() or is_text(each) for each in (known, new)):
            return pa.large_string()
        schemas = [pa.schema([("", known)]), pa.schema([("", new)])]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
        except pa.ArrowException:
            raise InputError(
                f"column {self.header[place]!r} holds {new} in {file.name}, but {known} before it"
            ) from None

    def widened(self, columns: list[Any]) -> list[Any]:
        """In types that hold every file's values."""
        return [in_type(cells, dtype) for cells, dtype in zip(columns, self.types, strict=True)]


def in_type(cells: Any, dtype: Any) -> Any:
    if cells.type == dtype:
        return cells
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells), dtype)])
    return cells.cast(dtype, safe=False)


def _joined(blocks: list[Block]) -> Block:
    columns = [
        pa.chunked_array([chunk for cells in column for chunk in cells.chunks], column[0].type)
        for column in zip(*(block.columns for block in blocks), strict=True)
    ]
    if len(blocks) > 1:
        columns = pa.table(columns, names=[""] * len(columns)).combine_chunks().columns
    files = list(dict.fromkeys(file for block in blocks for file in block.files))
    return Block(columns, np.concatenate([block.kept for block in blocks]), files)
