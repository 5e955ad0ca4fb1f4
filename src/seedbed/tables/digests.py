"""A few cells that stand for a long column of text, to decide from how it is to be read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seedbed.tables.cells import Spelling, Typist, has_regions, kind_held, telling_cells

_DRAWN, _LEAST_DRAWN, _OF_EACH_SORT = 4096, 100, 25
#: No number or date is this long.
_LONGEST = 80


@dataclass
class Digest:
    """An even draw of the cells, and the first few of each sort that a draw could miss."""

    cells: Any
    rows: np.ndarray
    lots: np.ndarray  #: a cell is drawn if its lot is below `chance`
    chance: float
    sorts: dict[Any, dict[str, int]]  #: cells with their rows

    @classmethod
    def of(cls, cells: Any, first: int, plain: Any, chance: float = 1.0) -> Digest:
        """`first` is the first row's number, and `plain` the cells' values if they are plain."""
        rows = np.flatnonzero(cells.is_valid()) if cells.null_count else np.arange(len(cells))
        count = min(len(rows), _DRAWN, max(_LEAST_DRAWN, round(chance * len(rows))))
        random, chance = np.random.default_rng(first), count / len(rows) if len(rows) else 1.0
        rows = rows[np.sort(random.choice(len(rows), count, replace=False, shuffle=False))]
        drawn = _shortened(cells.take(rows))
        sorts = {
            sort: dict(
                zip(_shortened(cells.take(at)).to_pylist(), (at + first).tolist(), strict=True)
            )
            for sort, at in _telling_rows(cells, plain).items()
        }
        return cls(drawn, rows + first, random.random(count) * chance, chance, sorts)

    def joined(self, later: Digest) -> Digest:
        lots, chance = np.append(self.lots, later.lots), min(self.chance, later.chance)
        if len(lots) > _DRAWN:
            chance = min(chance, np.partition(lots, _DRAWN)[_DRAWN])
        kept, sorts = lots < chance, {sort: dict(found) for sort, found in self.sorts.items()}
        for sort, found in later.sorts.items():
            known = sorts.setdefault(sort, {})
            for cell, row in found.items():
                if len(known) < _OF_EACH_SORT:
                    known.setdefault(cell, row)
        cells = pa.concat_arrays([self.cells, later.cells]).filter(kept)
        return Digest(cells, np.append(self.rows, later.rows)[kept], lots[kept], chance, sorts)

    def in_order(self) -> tuple[Any, np.ndarray]:
        telling = {row: cell for found in self.sorts.values() for cell, row in found.items()}
        cells = pa.concat_arrays([self.cells, pa.array(telling.values(), pa.large_string())])
        rows, places = np.unique(np.append(self.rows, np.array([*telling], int)), True)
        return cells.take(places), rows


def chance_among(height: int) -> float:
    """The share of cells that parts should draw, if there are this many rows in all."""
    return _DRAWN / height


def _shortened(cells: Any) -> Any:
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if (pc.max(pc.binary_length(cells)).as_py() or 0) > _LONGEST:
        cells = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(cells), 0, _LONGEST)
    return cells.cast(pa.large_string())


def _telling_rows(cells: Any, plain: Any) -> dict[Any, np.ndarray]:
    if cells.null_count == len(cells):
        return {}
    if plain is not None:  # a column that is plain only here may turn on these
        measure = plain if plain.type == pa.int64() else pc.binary_length(cells)
        ends = [pc.index(measure, end).as_py() for end in pc.min_max(measure).values()]
        return {(str(plain.type), len(cells[row].as_py())): np.array([row]) for row in ends}
    encoded = cells.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    # Cells are numbered as they first appear, so the running maximum finds those rows.
    reached = np.maximum.accumulate(np.asarray(encoded.indices.fill_null(-1)))
    return {
        sort: np.searchsorted(reached, np.flatnonzero(mask)[:_OF_EACH_SORT])
        for sort, mask in enumerate(telling_cells(encoded.dictionary))
        if mask.any()
    }


def decide(
    digests: Mapping[int, Digest],
    names: list[Any],
    place: Callable[[int], str],
    as_text: Collection[int] = (),
    expected: bool = False,
    **forms: Any,
) -> dict[int, Spelling]:
    """How each column is spelt. `forms` are as for `Typist`; columns `as_text` are not typed."""
    ordered = {number: digest.in_order() for number, digest in digests.items()}
    rows, spellings = np.empty(0, int), {}
    columns = (cells for cells, _ in ordered.values())
    typist = Typist(columns, **forms, name_row=lambda at: place(int(rows[at])))
    for number in ordered:
        cells, rows = ordered[number]
        spelling = Spelling()
        if number not in as_text:
            typed = typist.read(names[number], cells, expected)
            spelling = Spelling(kind_held(typed.values), typed.form, typed.unit, typed.note)
        if spelling.kind == "text":
            spelling = spelling._replace(has_regions=has_regions(pc.unique(cells).to_pylist()))
        spellings[number] = spelling
    return spellings
