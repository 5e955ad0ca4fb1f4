"""Reading a table's rows from its working copy. All of this can go to another process."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from seedbed.tables.cells import Typed
from seedbed.tables.reading import Picks
from seedbed.tables.scanned.paths import Watched
from seedbed.tables.scanned.raw import in_type
from seedbed.tables.scanned.series import Run
from seedbed.tables.scanned.spill import SharedSpill, Span


@dataclass
class Stored:
    """A block in the working copy. Columns are named by their places."""

    first: int  #: the number of its first row of data
    height: int
    above: int  #: the rows before it, data or not
    files: list[Watched]
    cells: Span  #: as written; also "kept", unless all rows are data
    values: list[Span] = field(default_factory=list)  #: of text that is read as something else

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

    def values(self, runs: list[Run]) -> dict[int, Any]:
        types = {place: each.values.type for place, each in self.typed.items()}
        chunks: dict[int, list[Any]] = {place: [] for place in types}
        for stored, first, height in runs:
            for place, values in stored.load(self.spill, types).items():
                chunks[place] += in_type(values.slice(first, height), types[place]).chunks
        # Copied, so that rows that are kept hold no map, with its pages and file handle.
        return {
            place: pa.chunked_array([pa.concat_arrays(each)] if each else [], types[place])
            for place, each in chunks.items()
        }

    def as_if_whole(self, table: pd.DataFrame) -> pd.DataFrame:
        """A gap anywhere in a column changes its dtype in pandas."""
        for number, (place, dtype) in enumerate(zip(self.typed, table.dtypes, strict=True)):
            if place in self.gapped and dtype.kind in "iub":
                wider: Any = "boolean" if dtype.kind == "b" else np.float64
                table.isetitem(number, table.iloc[:, number].astype(wider).array)
        return table

    def read(self, runs: list[Run]) -> pd.DataFrame:
        for file in files_of(runs):
            file.check()
        table = self.picks.table(self.values(runs), sum(run[2] for run in runs))
        return self.as_if_whole(table)
