"""Reading strings, and the columns of a table, as text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from seedbed.canopy.text import FIELD_BREAK
from seedbed.core.errors import InputError

_ID_NAME = re.compile(r"(^|[^a-z])(id|key|index|row|unnamed)([^a-z]|$)")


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
    from seedbed.tables.frames import as_text

    return as_text(cells).fill_null("").to_numpy(zero_copy_only=False)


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
        values = pd.unique(cells.dropna())
        words = [len(str(value).split()) for value in values[:200]]
        varied = len(values) ** 2 > len(cells)
        return varied and (len(texts) == frame.shape[1] or sum(words) >= 1.5 * len(words))

    return 2 * len(texts) > frame.shape[1] and any(map(is_wordy, texts))


def telling_columns(frame: pd.DataFrame) -> list[Any]:
    """The names of the columns, without serial numbers: on those no two records can agree."""

    def is_serial(name: Any, cells: pd.Series) -> bool:
        named = _ID_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
        if cells.hasnans or not cells.is_unique:
            return False
        if named:
            return True
        pattern = r"\d+" if len(cells) < 20 else r"[\w-]*\d[\w-]*"
        return len(cells) > 2 and bool(pd.Series(cells_as_text(cells)).str.fullmatch(pattern).all())

    names = [name for name, cells in frame.items() if not is_serial(name, cells)]
    return names or frame.columns.tolist()
