"""Reading a table's rows from its working copy. All of this can go to another process."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from seedbed.tables.cells import Typed
from seedbed.tables.columns import WIDE
from seedbed.tables.reading import Picks
from seedbed.tables.scanned.paths import Watched
from seedbed.tables.scanned.raw import in_type
from seedbed.tables.scanned.series import Run
from seedbed.tables.scanned.spill import SharedSpill, Span, Spill


@dataclass
class Stored:
    """A block in the working copy. Columns are named by their places."""

    first: int  #: the number of its first row of data
    height: int
    above: int  #: the rows before it, data or not
    files: list[Watched]
    cells: Span  #: as written; also "kept", unless all rows are data
    values: list[Span] = field(default_factory=list)  #: of text that is read as something else
    #: Where the rows of each of `TableCopy.grouped` start.
    blocks: dict[np.dtype, int] = field(default_factory=dict)

    def load(self, spill: SharedSpill, places: Collection[int]) -> dict[int, Any]:
        """The rows of data, each column as far as it has been typed."""
        cells, values = spill.get(self.cells), dict[str, Any]()
        for span in self.values:
            values |= spill.get(span)
        if (kept := cells.get("kept")) is not None:
            cells = {key: cells[key].filter(kept) for key in map(str, places) if key not in values}
        return {place: values.get(str(place), cells.get(str(place))) for place in places}


def files_of(runs: list[Run]) -> list[Watched]:
    return list(dict.fromkeys(file for stored, _, _ in runs for file in stored.files))


@dataclass
class TableCopy:
    spill: SharedSpill
    picks: Picks
    typed: dict[int, Typed]  #: by place; with no rows, in a type that suits all of them
    gapped: set[int]
    #: The many columns of one dtype, if there are any. They are also kept row by row.
    grouped: dict[np.dtype, list[int]] = field(default_factory=dict)

    def group(self, sample: pd.DataFrame, stores: list[Stored], spill: Spill) -> None:
        """Without this, each column of each part would have a cost."""
        dtypes = dict(zip(self.typed, sample.dtypes.tolist(), strict=True))
        for dtype in {d for d in dtypes.values() if isinstance(d, np.dtype) and d.kind in "fiu"}:
            if len(places := [at for at, each in dtypes.items() if each == dtype]) >= WIDE:
                self.grouped[dtype] = places
        for stored, (dtype, places) in itertools.product(stores, self.grouped.items()):
            values, common = stored.load(spill, places).values(), pa.from_numpy_dtype(dtype)
            rows = np.array([in_type(each, common).to_numpy() for each in values]).T.copy()
            stored.blocks[dtype] = spill.append(rows.data, stored.files[0].name)
        names = self.picks.names
        self._labels = {d: pd.Index([names[at] for at in ats]) for d, ats in self.grouped.items()}
        self._rest = sorted(set(self.typed).difference(*self.grouped.values()))
        self._order = np.argsort([*self._rest, *itertools.chain(*self.grouped.values())])

    def _block(self, dtype: np.dtype, runs: list[Run]) -> pd.DataFrame:
        labels = self._labels[dtype]
        rows, at = np.empty((sum(run[2] for run in runs), len(labels)), dtype), 0
        for stored, first, height in runs:
            offset = stored.blocks[dtype] + first * rows[0].nbytes
            self.spill.read_into(rows[at : at + height], offset)
            at += height
        return pd.DataFrame(rows, columns=labels, copy=False)

    def values(self, runs: list[Run], places: Collection[int]) -> dict[int, Any]:
        types = {place: self.typed[place].values.type for place in places}
        chunks: dict[int, list[Any]] = {place: [] for place in types}
        for stored, first, height in runs if places else ():
            for place, values in stored.load(self.spill, types).items():
                chunks[place] += in_type(values.slice(first, height), types[place]).chunks
        # Copied, so that rows that are kept hold no map, with its pages and file handle.
        return {
            place: pa.chunked_array([pa.concat_arrays(each)] if each else [], types[place])
            for place, each in chunks.items()
        }

    def as_if_whole(self, table: pd.DataFrame, places: Collection[int]) -> pd.DataFrame:
        """A gap anywhere in a column changes its dtype in pandas."""
        for number, (place, dtype) in enumerate(zip(places, table.dtypes, strict=True)):
            if place in self.gapped and dtype.kind in "iub":
                wider: Any = "boolean" if dtype.kind == "b" else np.float64
                table.isetitem(number, table.iloc[:, number].astype(wider).array)
        return table

    def read(self, runs: list[Run]) -> pd.DataFrame:
        for file in files_of(runs):
            file.check()
        table = self.picks.table(self.values(runs, self._rest), sum(run[2] for run in runs))
        tables = [self.as_if_whole(table, self._rest)] * bool(self._rest or not self.grouped)
        tables += [self._block(dtype, runs) for dtype in self.grouped]
        return pd.concat(tables, axis=1).iloc[:, self._order] if tables[1:] else tables[0]
