"""Reading strings, and the columns of a table, as text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from seedbed.canopy.text import FIELD_BREAK, tidy
from seedbed.core.errors import InputError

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


def holds_records(frame: pd.DataFrame) -> bool:
    """Whether a table is mostly text, with names or phrases and not only a few levels."""
    from seedbed.tables.columns import kind_of

    texts = [cells for _, cells in frame.items() if kind_of(cells) == "text"]

    def is_wordy(cells: pd.Series) -> bool:
        values = pd.unique(cells_as_text(cells.dropna()))
        words = [len(value.split()) for value in values[:200]]
        varied = len(values) ** 2 > len(cells)
        return varied and (len(texts) == frame.shape[1] or sum(words) >= 1.5 * len(words))

    if 2 * len(texts) <= frame.shape[1]:
        return False
    # Copies of one record leave nothing to encode.
    return any(map(is_wordy, texts)) or all(
        len(set(cells_as_text(cells))) == 1 for _, cells in frame.items()
    )


def telling_columns(frame: pd.DataFrame) -> list[Any]:
    """The names of the columns, without serial numbers: on those no two records can agree."""

    def is_named_id(name: Any) -> bool:
        return bool(_ID_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))

    def is_serial(name: Any, cells: pd.Series) -> bool:
        if cells.hasnans:
            return False
        texts = pd.Series(cells_as_text(cells))
        pattern = r"\d+" if len(cells) < 20 else r"[\w-]*\d[\w-]*"
        coded = len(cells) > 2 and texts.str.fullmatch(pattern).all()
        # Dates of birth that all differ are what tells namesakes apart.
        if not (is_named_id(name) or (coded and not texts.str.fullmatch(_DAY).all())):
            return False
        return texts.is_unique and texts.map(tidy).is_unique

    names = [name for name, cells in frame.items() if not is_serial(name, cells)]
    if not any(len(set(cells_as_text(frame[name]))) ** 2 > len(frame) for name in names):
        # A few levels cannot tell records apart, so the codes are what identifies them.
        names = [name for name in frame.columns if name in names or not is_named_id(name)]
    return names or frame.columns.tolist()
