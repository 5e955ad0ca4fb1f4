"""Rows of a laid-out table that are not data: empty ones, units, totals and footnotes."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from seedbed.core.wording import counted
from seedbed.tables.cells import are_gaps, are_values
from seedbed.tables.files import Cells
from seedbed.tables.frames import is_text
from seedbed.tables.names import folded

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}
_TOTALS |= {"average", "mean"}
_ANY_TOTAL = rf"(?i)^\s*({'|'.join(_TOTALS)})[\s.:]*$"
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
_FOOTNOTE = re.compile(r"(sources?|notes?|quelle) ?:.*|\*+ ?\w.* .*", re.I | re.S)
_ROWS_JUDGED_BY = 20


class Margins:
    """Finds the data among one file's rows, which may come in several blocks."""

    def __init__(self, levels: set[str] | None = None) -> None:
        """`levels` gathers, over many files, the words for totals that also start rows of data."""
        self._above, self._empty, self._notes = 0, 0, list[str]()
        self._levels, self.totals = levels, set[str]()

    @property
    def notes(self) -> list[str]:
        """What was skipped."""
        return [f"skipped {counted(self._empty, 'empty row')}"] * bool(self._empty) + self._notes

    def data_rows(self, found: Cells) -> np.ndarray | None:
        """The next block's rows that hold data, or None if that is all of them."""
        columns, height = found.columns, len(found.columns[0])
        if not (found.laid_out and height):
            return None
        empty, above = np.ones(height, bool), self._above
        for cells in columns:
            if is_text(cells.type):
                cells = pc.if_else(pc.utf8_is_space(cells), None, cells)
            empty &= cells.is_null().to_numpy()
            if not empty.any():
                break
        rows = np.flatnonzero(~empty)
        self._above, self._empty = above + height, self._empty + height - len(rows)
        headed = not above and any(found.header) and len(columns) > 1
        if headed and not empty[0] and _holds_units(columns):
            self._notes.append("skipped the row of units or dashes under the header")
            rows = rows[1:]
        while found.last and len(rows) > 1 and (what := self._footer(columns, int(rows[-1]))):
            self._notes.append(f"skipped data row {above + rows[-1] + 1}, which holds {what}")
            rows = rows[:-1]
        if self._levels is not None and len(rows) and is_text(columns[0].type):
            cells = columns[0].slice(0, rows[-1] + 1)
            words = cells.filter(pc.match_substring_regex(cells, _ANY_TOTAL))
            self._levels.update(word.strip() for word in pc.unique(words).to_pylist())
        return rows if len(rows) < height else None

    def _footer(self, columns: list[Any], row: int) -> str | None:
        """Totals start with a word for them, new to its column, and go on with numbers alone."""
        cells = next(cells for cells in columns if cells[row].is_valid)
        first = str(cells[row].as_py()).strip()
        if _FOOTNOTE.fullmatch(first):
            alone = sum(map(bool, _texts(columns, row))) == 1 < len(columns)
            return "a footnote" if alone else None
        if folded(first).rstrip(":") not in _TOTALS or first in (self._levels or ()):
            return None
        texts = _texts(columns, row)
        values = are_values(texts)
        numbers_alone = values.any() and (~values & ~are_gaps(texts)).sum() == 1
        if not numbers_alone or pc.index(cells, cells[row]).as_py() < row:
            return None
        self.totals.add(first)
        return "totals"


def _texts(columns: list[Any], row: int) -> list[str]:
    return [str(cells[row].as_py()).strip() if cells[row].is_valid else "" for cells in columns]


def _holds_units(columns: list[Any]) -> bool:
    """Whether the first row has only dashes, or words that could be no value of their columns."""
    texts = _texts(columns, 0)
    if not any(text.strip(" -") for text in texts):
        return True
    words = np.flatnonzero(~are_gaps(texts))
    if not len(words) or are_values(texts).any():
        return False
    for place in words:
        below = columns[place].slice(1, _ROWS_JUDGED_BY * 5).drop_null()[:_ROWS_JUDGED_BY]
        cells = [str(cell).strip() for cell in below.to_pylist()]
        bracketed = _BRACKETED.fullmatch(texts[place]) and not any(map(_BRACKETED.fullmatch, cells))
        if not (bracketed or 2 * are_values(cells).sum() > len(cells)):
            return False
    return True
