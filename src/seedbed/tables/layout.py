"""Where a table starts in a text file or worksheet, and whether it has a header."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from seedbed.core.wording import counted
from seedbed.tables.cells import are_gaps, are_values

#: How many rows from the top the layout is judged by.
TOP_ROWS = 100
_YEAR = re.compile(r"(19|20)\d\d([-/]\d\d){0,2}")
_NAMES_ROWS = {"id", "name", "sample", "label"}
#: Fewer could be a row of ratings that rise by chance.
_LEAST_STEPS = 7


class Layout(NamedTuple):
    first_row: int  #: of the data, among the rows given
    header: list[str]  #: a cell for each column; all empty if there is no header
    notes: list[str]


def find_layout(rows: list[list[str]], header: bool | None, skip: int | None) -> Layout:
    """`rows` are the top rows, empty ones included, and one past `skip` is not empty."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    used = [place for place in range(skip or 0, len(rows)) if filled[place]]
    widths = Counter(len(rows[place]) for place in used if not _is_comment(rows[place]))
    widths = widths or Counter([len(rows[used[0]])])
    width = max(widths, key=lambda each: (widths[each], each))
    if skip is None:
        usual = np.median([filled[place] for place in used if len(rows[place]) == width])
        top = next((at for at in used if not _is_title(rows[at], width, usual)), used[0])
        # Sparse rows of data look like titles, but no header follows them.
        above = [rows[place] for place in used if place < top]
        below = [rows[place] for place in used if place > top]
        might_be_data = any(len(row) == width or are_values(row[:1])[0] for row in above)
        if might_be_data and (header is False or not _is_header(rows[top], below)):
            top = used[0]
    else:
        top = used[0]
    notes = []
    if titles := [rows[place] for place in used if place < top]:
        text = " ".join(titles[0]).strip()[:40]
        notes.append(f"skipped {counted(len(titles), 'line')} above the table, from {text!r}")
    names, below = rows[top], [rows[place] for place in used if place > top]
    if header is None:
        header = _is_header(names, below)
    if not header:
        notes.append("no header, so the columns are C1, C2, ...")
        return Layout(top, [""] * width, notes)
    if len(names) == width - 1:
        # Either each row ends with a separator, or it starts with a row name, as R writes it.
        firsts = [row[0].strip() for row in below]
        counting = firsts == [str(place + 1) for place in range(len(firsts))]
        if not any(row[-1].strip() for row in below):
            names = [*names, ""]
        elif counting or not are_values(firsts).any():
            names = ["", *names]
            notes.append("the header is one name short, so C1 is taken to name the rows")
    elif len(names) == width + 1 and not names[-1].strip():
        names = names[:-1]
    return Layout(top + 1, names, notes)


def _is_comment(row: list[str]) -> bool:
    return row[0] == "#" or row[0].startswith(("# ", "sep="))


def _is_title(row: list[str], width: int, usual: float) -> bool:
    filled = sum(bool(cell.strip()) for cell in row)
    if _is_comment(row) and len(row) != width:
        return True
    if len(row) < width:
        return len(row) < width - 1 or filled == 1
    only_corner_empty = filled == width - 1 and not row[0].strip()
    return 2 * filled <= usual and not only_corner_empty


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    values, gaps = are_values(row), are_gaps(row)
    words = np.flatnonzero(~values & ~gaps)
    columns = list(zip(*(each for each in below[:20] if len(each) == len(row)), strict=True))
    if not values.any():
        recurring = bool(columns) and all(row[place] in columns[place] for place in words)
        return not recurring or any(are_values(list(cells)).any() for cells in columns[:50])
    names = [cell.strip() for cell, value in zip(row, values, strict=True) if value]
    if columns and len(names) < len(row) and _are_steps(names, row, below[0]):
        return True
    if not columns or any("." in name or "," in name for name in names):
        return False
    for place in words[:50]:
        if 2 * are_values(list(columns[place])).sum() > len(columns[place]):
            return True
    if len(names) < 2:
        return False
    rest = [cell for place in np.flatnonzero(values) for cell in columns[place]]
    if names == [str(place) for place in range(len(names))]:  # as pandas names an array's columns
        return any("." in cell for cell in rest)
    years = all(_YEAR.fullmatch(name) for name in names) and names == sorted(set(names))
    return years and 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in rest) < len(rest)


def _are_steps(names: list[str], row: list[str], next_row: list[str]) -> bool:
    """Whether numbers name the columns, as weeks or wavelengths do, beside a column of labels."""
    if row[0].strip().lower() in _NAMES_ROWS:
        return True
    following = [cell.strip() for cell in next_row[-len(names) :]]
    return len(names) >= _LEAST_STEPS and _rise_evenly(names) and not _rise_evenly(following)


def _rise_evenly(texts: list[str]) -> bool:
    try:
        steps = np.diff(np.array(texts, float))
    except ValueError:
        return False
    return bool(len(steps) and steps[0] > 0 and np.allclose(steps, steps[0]))
