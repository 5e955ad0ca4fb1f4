"""`H2OFrame`: a pandas table with H2O's column types and methods."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.core.wording import counted
from seedbed.h2o.options import as_seed, choice, refuse
from seedbed.h2o.session import cluster
from seedbed.tables.cells import Typist
from seedbed.tables.columns import kind_of
from seedbed.tables.frames import as_frame, as_text, label_of, to_series
from seedbed.tables.kinds import is_table
from seedbed.tables.names import find_columns
from seedbed.tables.roles import DISTINCT_SHARE

_PCG_MULTIPLIER, _PCG_INCREMENT = 6364136223846793005, 3


def split_draws(seed: int, height: int) -> np.ndarray:
    """H2O's uniform number for each row: PCG32's second output, seeded with seed + row."""
    state = np.arange(height, dtype=np.uint64) + np.uint64((seed + _PCG_INCREMENT) % 2**64)
    for _ in range(2):
        state = state * np.uint64(_PCG_MULTIPLIER) + np.uint64(_PCG_INCREMENT)
    bits, turn = (((state >> 18) ^ state) >> 27).astype(np.uint32), (state >> 59).astype(np.uint32)
    return (((bits >> turn) | (bits << ((32 - turn) & 31))) & 0xFFFFFF) / 2**24


def _as_numbers(cells: Any) -> pd.Series:
    """Levels that are not all numbers become their codes."""
    if kind_of(cells) == "category":
        levels, codes = pd.to_numeric(cells.cat.categories, errors="coerce"), cells.cat.codes
        values = np.arange(len(levels)) if levels.isna().any() else levels
        return codes.map(dict(enumerate(values)))
    return pd.to_numeric(cells, errors="coerce")


def _as_strings(cells: pd.Series) -> pd.Series:
    return to_series(as_text(cells.astype(object)))


def _as_levels(cells: pd.Series) -> pd.Series:
    return cells.astype("category")


_TYPES = {
    **dict.fromkeys(("enum", "factor", "categorical"), _as_levels),
    **dict.fromkeys(("numeric", "real", "int"), _as_numbers),
    "string": _as_strings,
}


def _guessed(name: str, cells: pd.Series) -> pd.Series:
    """Text that is nearly all distinct stays text, which models drop. Other text has levels."""
    if kind_of(cells) == "text":
        text = as_text(cells)
        cells = to_series(Typist([text]).read(name, text).values)
    if (kind := kind_of(cells)) in ("text", "boolean"):
        levels = _as_levels(cells)
        if kind == "boolean" or len(levels.cat.categories) < DISTINCT_SHARE * cells.count():
            return levels
    return cells


def _as_table(given: Any) -> pd.DataFrame:
    if is_table(given) or isinstance(given, pd.DataFrame):
        return as_frame(given)
    if isinstance(given, Mapping):
        return pd.DataFrame({name: pd.Series(cells) for name, cells in given.items()})
    if isinstance(given, pd.Series):
        return given.to_frame(given.name or "C1")
    table = pd.DataFrame(given)
    return table.set_axis([f"C{place + 1}" for place in range(table.shape[1])], axis=1)


class H2OFrame:
    """From a table, a dict of columns, an array or a list of rows. The cells are copied."""

    _kind = "frame"
    _table: Any

    def __init__(
        self,
        python_obj: Any = None,
        destination_frame: str | None = None,
        *,
        column_names: list[str] | None = None,
        column_types: Any = None,
        **lacking: Any,
    ) -> None:
        refuse("H2OFrame", lacking)
        table = python_obj._table if isinstance(python_obj, H2OFrame) else _as_table(python_obj)
        self._table = table.reset_index(drop=True)
        self.set_names(column_names or table.columns)
        types = self.by_column("column_types", column_types)
        for name, cells in self._table.items():
            if types.get(name) is not None:
                self._table[name] = choice(f"the type of {name!r}", types[name], _TYPES)(cells)
            elif cells.dtype.kind in "Ob":
                self._table[name] = _guessed(name, cells)
        self.frame_id = cluster().add(self, destination_frame, "frame")

    @classmethod
    def wrapping(cls, table: pd.DataFrame, name: str | None = None) -> H2OFrame:
        """A frame around a table whose types are already settled."""
        frame = cls.__new__(cls)
        frame._table = table.reset_index(drop=True)
        frame.frame_id = cluster().add(frame, name, "frame")
        return frame

    def by_column(self, option: str, values: Any) -> dict[str, Any]:
        """An option that is a dict by column, or a list with an entry for each."""
        if isinstance(values, Mapping):
            return dict(zip(self.named(list(values)), values.values(), strict=True))
        if values is not None and len(values) != self.ncol:
            raise InputError(f"{option} has {len(values)} entries, for {self.ncol} columns")
        return {} if values is None else dict(zip(self.columns, values, strict=True))

    def named(self, columns: Any) -> list[str]:
        """The names of columns that are given by name, place or slice."""
        names = self.columns
        if isinstance(columns, slice):
            return names[columns]
        found = []
        for column in [columns] if isinstance(columns, str | Integral) else columns:
            if isinstance(column, bool | np.bool_):
                raise InputError("give columns by name or by number, not as True and False")
            if not isinstance(column, Integral):
                column = find_columns([column], names, "the frame")[0]
            elif not -len(names) <= int(column) < len(names):
                raise InputError(f"the frame has no column {column}; it has {len(names)}")
            found.append(names[int(column)])
        return list(dict.fromkeys(found))

    def set_names(self, names: Any) -> H2OFrame:
        names = [str(name) for name in names]
        if len(names) != self.ncol or len(set(names)) != self.ncol:
            raise InputError(f"the frame needs {self.ncol} different column names; got {names}")
        self._table = self._table.set_axis(names, axis=1)
        return self

    @property
    def columns(self) -> list[str]:
        return self._table.columns.tolist()

    @columns.setter
    def columns(self, names: list[str]) -> None:
        self.set_names(names)

    @property
    def shape(self) -> tuple[int, int]:
        return self._table.shape

    @property
    def nrow(self) -> int:
        return self.shape[0]

    @property
    def ncol(self) -> int:
        return self.shape[1]

    @property
    def dim(self) -> list[int]:
        return list(self.shape)

    names = col_names = columns
    nrows, ncols = nrow, ncol

    @property
    def types(self) -> dict[str, str]:
        kinds = {"category": "enum", "text": "string", "date": "time"}
        return {
            name: kinds.get(kind_of(cells), "int" if cells.dtype.kind in "iu" else "real")
            for name, cells in self._table.items()
        }

    def __len__(self) -> int:
        return self.nrow

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._table.__arrow_c_stream__(requested_schema)

    def __getitem__(self, key: Any) -> Any:
        """`frame[columns]` or `frame[rows, columns]`. One cell comes back as its value."""
        rows, columns = key if isinstance(key, tuple) else (slice(None), key)
        table = self._table[self.named(columns)]
        if isinstance(rows, Integral) and isinstance(columns, str | Integral):
            return table.iloc[:, 0].take([rows]).tolist()[0]
        return self.wrapping(table.iloc[[rows] if isinstance(rows, Integral) else rows])

    def __setitem__(self, column: str | int, values: Any) -> None:
        name = column if isinstance(column, str) else self.named(column)[0]
        if isinstance(values, H2OFrame):
            if values.shape != (self.nrow, 1):
                raise InputError(f"a column needs shape ({self.nrow}, 1), not {values.shape}")
            values = values._table.iloc[:, 0]
        self._table = self._table.assign(**{name: values})

    def _converted(self, convert: Any) -> H2OFrame:
        return self.wrapping(pd.DataFrame({n: convert(cells) for n, cells in self._table.items()}))

    def asfactor(self) -> H2OFrame:
        return self._converted(_as_levels)

    def asnumeric(self) -> H2OFrame:
        return self._converted(_as_numbers)

    def isfactor(self) -> list[bool]:
        return [kind == "enum" for kind in self.types.values()]

    def levels(self) -> list[list[str]]:
        return [
            list(map(label_of, cells.cat.categories)) if kind_of(cells) == "category" else []
            for _, cells in self._table.items()
        ]

    def drop(self, index: Any) -> H2OFrame:
        """Without these columns."""
        return self.wrapping(self._table.drop(columns=self.named(index)))

    def cbind(self, data: H2OFrame) -> H2OFrame:
        if data.nrow != self.nrow:
            raise InputError(f"cbind needs {self.nrow} rows, not {data.nrow}")
        return self.wrapping(as_frame(self._table.join(data._table, rsuffix="0")))

    def head(self, rows: int = 10) -> H2OFrame:
        return self.wrapping(self._table.head(rows))

    def tail(self, rows: int = 10) -> H2OFrame:
        return self.wrapping(self._table.tail(rows))

    def as_data_frame(self, use_pandas: bool = True, header: bool = True) -> Any:
        """A pandas table with levels as plain values, or a list of rows."""
        table = self._table.copy()
        for name, cells in self._table.select_dtypes("category").items():
            table[name] = np.asarray(cells)
        if use_pandas:
            return table
        return [self.columns] * header + table.to_numpy(object).tolist()

    def split_frame(
        self, ratios: Any = None, destination_frames: Any = None, seed: int | None = None
    ) -> list[H2OFrame]:
        """H2O's own rows for a seed. Each row is drawn separately, so sizes are approximate."""
        shares = np.array([0.75] if ratios is None else ratios, float, ndmin=1)
        if not (len(shares) and (shares >= 0).all() and shares.sum() < 1):
            raise InputError(f"ratios must be at least 0 and add up to less than 1; got {ratios}")
        names = destination_frames or [None] * (len(shares) + 1)
        if len(names) != len(shares) + 1:
            raise InputError(f"destination_frames needs {len(shares) + 1} names")
        if (start := as_seed(seed)) is None:
            start = int(np.random.default_rng().integers(2**63))
        parts = np.searchsorted(shares.cumsum(), split_draws(start, self.nrow))
        return [self.wrapping(self._table[parts == at], name) for at, name in enumerate(names)]

    def describe(self) -> None:
        print(self._table.describe(include="all").to_string())

    summary = describe

    def show(self) -> None:
        print(self)

    def __repr__(self) -> str:
        size = f"[{counted(self.nrow, 'row')} x {counted(self.ncol, 'column')}]"
        return f"{self._table.head(10).to_string(index=False)}\n{size}"


def as_list(data: H2OFrame, use_pandas: bool = True, header: bool = True) -> Any:
    return data.as_data_frame(use_pandas, header)


def table_of(frame: Any, what: str) -> pd.DataFrame:
    if not isinstance(frame, H2OFrame):
        raise InputError(f"{what} must be an H2OFrame, not {type(frame).__name__}")
    return frame._table
