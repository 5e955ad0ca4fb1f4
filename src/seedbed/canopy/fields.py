"""Reading strings, and the columns of a table, as text."""

import math
import re
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seedbed.canopy.text import FIELD_BREAK, tidy
from seedbed.core.errors import InputError
from seedbed.engine.gathering import is_runner, over_rows, sample_of

_ID_NAME = re.compile(r"(^|[^a-z])(id|key|index|row|unnamed)([^a-z]|$)")
_DAY = r"\d{4}-\d\d-\d\d"


def as_strings(X: Any) -> np.ndarray | None:
    """A sequence or single column of strings, with "" for gaps. None for anything else."""
    if isinstance(X, str | bytes):
        raise InputError("the input is one string; pass a list of them")
    if isinstance(X, list | tuple):
        if not any(isinstance(each, str) for each in X):
            return None
    elif not hasattr(X, "__array__") or np.asarray(X).dtype.kind not in "OUT":
        return None
    cells = np.asarray(X, object)
    cells = cells[:, 0] if cells.shape[1:] == (1,) else cells
    if cells.ndim != 1 or not any(isinstance(each, str) for each in cells):
        return None
    return cells_as_text(pd.Series(cells, dtype=object))


def cells_as_text(cells: pd.Series) -> np.ndarray:
    """A number or a date has one spelling, whatever its type."""
    import pyarrow.compute as pc

    from seedbed.tables.frames import as_text

    # As objects, long whole numbers get no exponent.
    texts = as_text(cells.astype(object) if cells.dtype == np.float64 else cells).fill_null("")
    if cells.dtype.kind == "M":
        texts = pc.replace_substring_regex(texts, r"( 00:00:00)?(\.0+)?Z?$", "")
    return texts.to_numpy(zero_copy_only=False)


def respelt(
    frame: pd.DataFrame, decimal: str | None, dates: str | None, separator: str | None
) -> pd.DataFrame:
    """A file's columns as text, with numbers and dates spelt as `cells_as_text` spells them.

    Records are often dirty, so other cells among those stay as written.
    """
    from seedbed.tables.cells import Typist, are_values
    from seedbed.tables.frames import as_text, to_series

    written = {name: as_text(cells) for name, cells in frame.items()}
    typist = Typist(written.values(), decimal, dates, separator, name_row=lambda _: "the file")
    guesser = Typist(written.values(), decimal or ".", dates or "dmy")

    def respell(name: Any, cells: pd.Series) -> pd.Series:
        codes, distinct = pd.factorize(cells_as_text(cells))
        values = are_values(distinct.tolist())
        if 2 * values[codes].sum() > cells.count():
            texts = as_text(pd.Series(distinct[values], dtype=object))
            try:
                distinct[values] = cells_as_text(to_series(typist.read(name, texts).values))
            except InputError:
                # Only a doubt that an option would settle is worth stopping for.
                if _can_read(guesser, texts):
                    raise
        return pd.Series(distinct[codes], cells.index, object).where(cells.notna())

    return pd.DataFrame({name: respell(name, cells) for name, cells in frame.items()}, frame.index)


def _can_read(typist: Any, texts: Any) -> bool:
    try:
        typist.read(None, texts)
    except InputError:
        return False
    return True


def joined_fields(fields: list[np.ndarray]) -> np.ndarray:
    if len(fields) == 1:
        return fields[0]
    return np.array(
        [FIELD_BREAK.join(filter(None, cells)) for cells in zip(*fields, strict=True)], object
    )


class _Values(NamedTuple):
    """What a column's cells are like, as text."""

    distinct: np.ndarray  #: the first so many, without gaps
    has_gaps: bool

    @property
    def count(self) -> int:  # type: ignore[override]
        """With a gap as the empty text."""
        return len(self.distinct) + (self.has_gaps and "" not in self.distinct)


def _values(frame: pd.DataFrame, names: list[Any], most: int) -> list[_Values]:
    columns = (frame[name] for name in names)
    return [_Values(pd.unique(cells_as_text(c.dropna()))[:most], c.hasnans) for c in columns]


def _height(table: Any) -> int:
    return int(table.heights.sum()) if is_runner(table) else len(table)


def _survey(table: Any, names: list[Any]) -> list[_Values]:
    """With enough of the distinct values to say if their square is above the number of rows."""
    most = max(200, math.isqrt(_height(table)) + 1)

    def join(one: _Values, other: _Values) -> _Values:
        distinct = pd.unique(np.concatenate((one.distinct, other.distinct)))
        return _Values(distinct[:most], one.has_gaps or other.has_gaps)

    return reduce(
        lambda a, b: list(map(join, a, b, strict=True)), over_rows(table, _values, names, most)
    )


def holds_records(table: Any, names: list[Any]) -> bool:
    """Whether these columns are mostly text, with names or phrases and not only a few levels.

    `table` is a pandas table, or a runner of them.
    """
    from seedbed.tables.columns import kind_of

    texts = [name for name in names if kind_of(sample_of(table)[name]) == "text"]
    if 2 * len(texts) <= len(names):
        return False
    surveyed = dict(zip(names, _survey(table, names), strict=True))

    def is_wordy(name: Any) -> bool:
        values = surveyed[name].distinct
        words = [len(value.split()) for value in values[:200]]
        varied = len(values) ** 2 > _height(table)
        return varied and (len(texts) == len(names) or sum(words) >= 1.5 * len(words))

    # Copies of one record leave nothing to encode.
    return any(map(is_wordy, texts)) or all(each.count == 1 for each in surveyed.values())


def _is_named_id(name: Any) -> bool:
    return bool(_ID_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))


def _codes(frame: pd.DataFrame, names: list[Any], height: int) -> dict[Any, tuple[Any, bool]]:
    """For each column that may hold serial numbers: its cells' hashes, and if all are days."""
    found, pattern = {}, r"\d+" if height < 20 else r"[\w-]*\d[\w-]*"
    for name in (name for name in names if not frame[name].hasnans):
        texts = pd.Series(cells_as_text(frame[name]))
        coded = _is_named_id(name) or (height > 2 and texts.str.fullmatch(pattern).all())
        if coded and texts.is_unique:
            hashes = pd.util.hash_array(texts.map(tidy).to_numpy(object), categorize=False)
            found[name] = hashes, bool(texts.str.fullmatch(_DAY).all())
    return found


def telling_columns(table: Any, every: list[Any]) -> list[Any]:
    """The names of the columns, without serial numbers: on those no two records can agree."""
    by_part = list(over_rows(table, _codes, every, _height(table)))

    def is_serial(name: Any) -> bool:
        if not all(name in found for found in by_part):
            return False
        hashes, are_days = zip(*(found[name] for found in by_part), strict=True)
        # Dates of birth that all differ are what tells namesakes apart.
        return (_is_named_id(name) or not all(are_days)) and pd.Index(
            np.concatenate(hashes)
        ).is_unique

    names = [name for name in every if not is_serial(name)]
    if names != every and not any(each.count**2 > _height(table) for each in _survey(table, names)):
        # A few levels cannot tell records apart, so the codes are what identifies them.
        names = [name for name in every if name in names or not _is_named_id(name)]
    return names or every
