"""How `GLRM`'s input becomes one array of cells (numbers, level codes and NaN), and comes back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.gathering import is_runner, mapped_rows, over_rows, sample_of
from seedbed.engine.parts import Part, Runner
from seedbed.estimators.inputs import as_rows
from seedbed.glrm.losses import Loss
from seedbed.tables.kinds import is_table
from seedbed.tables.names import find_columns

if TYPE_CHECKING:
    from seedbed.tables.encoding import Encoded, Encoding

_LEVEL_DOMAINS = ("levels", "ordered levels")
_MOST_LEVELS = 20_000


class Losses(NamedTuple):
    """What the user asked for."""

    numbers: Loss
    levels: Loss
    by_name: Mapping[Any, Loss]


class Columns(NamedTuple):
    """As the fields of `Layout`."""

    kinds: tuple[Loss, ...]
    kind_of: np.ndarray
    levels: np.ndarray


class Coded(NamedTuple):
    """Rows with their cells. `GLRM` takes one in place of the rows, and encodes nothing."""

    coder: Coder
    cells: Any
    columns: Columns
    rows: Any


def as_numbers(X: Any) -> Any:
    return as_rows(np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X)


def in_own_types(filled: Any, table: Any) -> Any:
    """A filled copy of `table` in its library and, where they can hold the fills, its types."""
    import pandas as pd

    from seedbed.tables.frames import as_frame, like

    given = as_frame(table)
    frame = pd.DataFrame(filled, given.index, given.columns)
    for place, (_, old) in enumerate(given.items()):
        new, kind, gaps = frame.iloc[:, place], old.dtype.kind, old.isna().to_numpy()
        if new.dtype == old.dtype and kind not in "Mm":
            continue
        if kind in "fMmb" and kind == new.dtype.kind:  # floats would round a date's last digits
            new = old.mask(gaps, new.astype(old.dtype).array)
        elif kind in "iub" and not gaps.any():
            new = old
        elif isinstance(old.dtype, pd.StringDtype) and isinstance(new.dtype, pd.StringDtype):
            new = new.astype(old.dtype)
        frame.isetitem(place, new.array.copy())
    return like(frame, table)


def _stacked(encoding: Encoding, encoded: Encoded) -> np.ndarray:
    cells = np.empty((len(encoded.numbers), len(encoding.columns)))
    for target, (column, values) in zip(cells.T, encoding.by_column(encoded), strict=True):
        target[:] = np.where(values < 0, np.nan, values) if column.has_levels else values
    return cells


def _part_cells(coder: Coder, encode: Callable[[Part], Encoded], part: Part) -> np.ndarray:
    assert coder.encoding
    return coder._stepped(_stacked(coder.encoding, encode(part)))


def _check(rows: Any) -> None:
    """Kernels follow a sparse matrix's indices."""
    as_rows(rows)


def _has_times(cells: np.ndarray, dates: list[int]) -> np.ndarray:
    return (cells[:, dates] % 1 > 0).any(axis=0)


def _distinct(cells: np.ndarray, places: list[int]) -> list[np.ndarray]:
    return [_few(cells[:, place]).astype(float) for place in places]


def _few(*values: np.ndarray) -> np.ndarray:
    """The distinct numbers, or enough of them to show that they are too many for levels."""
    distinct = np.unique(np.concatenate(values))
    return distinct[distinct == distinct][: _MOST_LEVELS + 1]


def _split(encoding: Encoding, cells: np.ndarray) -> Encoded:
    from seedbed.tables.encoding import Encoded

    has_levels = np.array([column.has_levels for column in encoding.columns])
    return Encoded(cells[:, ~has_levels], np.nan_to_num(cells[:, has_levels], nan=-1).astype("i4"))


def _constants(encoding: Encoding, height: int) -> Encoded:
    usual = [column.mode if column.has_levels else column.mean for column in encoding.columns]
    return _split(encoding, np.tile(np.array(usual, float), (height, 1)))


@dataclass
class Coder:
    """Arrays keep every column and have no `encoding`."""

    width: int
    encoding: Encoding | None = None
    #: A table's constant columns. The model leaves them out, but they can be filled and rebuilt.
    constants: Encoding | None = None
    order: list[Any] = field(default_factory=list)  #: the names of both, in the table's order
    #: For a column of numbers that its loss takes as levels, by its place: the sorted values.
    steps: dict[int, np.ndarray] = field(default_factory=dict)
    days: list[int] = field(default_factory=list)  #: the places of dates that had no time of day

    @property
    def names(self) -> Sequence[Any]:
        return range(self.width) if self.encoding is None else self.encoding.names

    def labels(self, place: int) -> Sequence[Any]:
        """The levels of a column, if it has any."""
        if place in self.steps:
            return [f"{value:.15g}" for value in self.steps[place]]
        return self.encoding.columns[place].levels if self.encoding else ()

    @classmethod
    def learn(
        cls, X: Any, losses: Losses, threads: Threads, literal: bool = False
    ) -> tuple[Coder, Any, Columns]:
        """The coder, the cells, and each column's loss. `literal` is as for `Encoding.learn`.

        If `X` is a runner, so are the cells.
        """
        if isinstance(X, Coded):
            return X[:3]
        if is_table(sample_of(X)):
            coder, cells, named = cls._learn_table(X, losses, threads, literal)
        else:
            cells = X if is_runner(X) else as_numbers(X)
            if is_runner(X) and sparse.issparse(X.sample):
                list(over_rows(X, _check))
            coder, named = cls(sample_of(cells).shape[1]), dict(losses.by_name)
            if strays := [key for key in named if key not in coder.names]:
                raise InputError(
                    f"a loss is given for column {strays[0]!r}, but an array's columns are "
                    f"numbered, here from 0 to {coder.width - 1}"
                )
        columns = coder._assign(cells, losses, named)
        return coder, mapped_rows(cells, coder._stepped) if coder.steps else cells, columns

    @classmethod
    def _learn_table(
        cls, table: Any, losses: Losses, threads: Threads, literal: bool
    ) -> tuple[Self, Any, dict[int, Loss]]:
        from seedbed.tables.encoding import Encoding
        from seedbed.tables.frames import as_frame

        parted = is_runner(table)
        table = table if parted else as_frame(table)
        every = sample_of(table).columns.tolist()
        asked = [every[place] for place in find_columns(losses.by_name, every)]
        learn: Any = Encoding.learn_parts if parted else partial(Encoding.learn, threads=threads)
        encoding, encoded = learn(table, keep=asked, literal=literal)
        coder, left_out = cls(len(encoding.columns), encoding), encoding.left_out
        if constant := [name for name, why in left_out.items() if why == "constant"]:
            others = [name for name in every if name not in constant]
            own = learn(table, keep=constant, ignore=others, keep_constant=True)[0]
            coder.constants = Encoding(own.columns, {})
        coder.order = [name for name in every if left_out.get(name, "constant") == "constant"]
        by_name = dict(zip(asked, losses.by_name.values(), strict=True))
        named = {at: by_name[name] for at, name in enumerate(encoding.names) if name in by_name}
        if parted:
            cells = table.mapped(partial(_part_cells, cls(coder.width, encoding), encoded))
        else:
            cells = _stacked(encoding, encoded)
        if dates := [at for at, column in enumerate(encoding.columns) if column.kind == "date"]:
            has_times = reduce(np.logical_or, over_rows(cells, _has_times, dates))
            coder.days = np.array(dates)[~has_times].tolist()
        return coder, cells, named

    def _assign(self, cells: Any, losses: Losses, named: dict[int, Loss]) -> Columns:
        kinds, kind_of, levels = {losses.numbers: 0}, *np.zeros((2, self.width), int)
        plain = self.encoding is None and losses.numbers.domain not in ("flag", *_LEVEL_DOMAINS)
        chosen = {}
        for place in named if plain else range(self.width):
            count = len(self.labels(place))
            is_flag = count == 2 and losses.numbers.domain == "flag"
            chosen[place] = named.get(
                place, losses.levels if count and not is_flag else losses.numbers
            )
        values = self._values_of_levels(cells, chosen)
        for place, loss in chosen.items():
            kind_of[place] = kinds.setdefault(loss, len(kinds))
            levels[place] = self._count_levels(values, place, loss)
        if len(kinds) == 1:
            return Columns(tuple(kinds), kind_of, levels)
        used, kind_of = np.unique(kind_of, return_inverse=True)
        return Columns(tuple(list(kinds)[kind] for kind in used), kind_of, levels)

    def _values_of_levels(self, cells: Any, chosen: dict[int, Loss]) -> dict[int, Any] | None:
        """Of the columns of numbers whose loss takes levels. None for sparse cells."""
        if sparse.issparse(sample_of(cells)):
            return None
        by_level = (at for at, loss in chosen.items() if loss.domain in ("flag", *_LEVEL_DOMAINS))
        if not (places := [at for at in by_level if not self.labels(at)]):
            return {}
        found = reduce(
            lambda a, b: list(map(_few, a, b, strict=True)), over_rows(cells, _distinct, places)
        )
        return dict(zip(places, found, strict=True))

    def _count_levels(self, distinct: dict[int, Any] | None, place: int, loss: Loss) -> int:
        """Also checks that the loss suits the column, and notes numbers that stand for levels."""
        name, count = self.names[place], len(self.labels(place))
        if loss.domain not in ("flag", *_LEVEL_DOMAINS):
            if count:
                raise InputError(
                    f"{loss.name} loss needs numbers, but column {name!r} has levels; "
                    f"use 'categorical' or 'ordinal'{', or logistic or hinge' * (count == 2)}"
                )
            return 0
        if distinct is None:
            if loss.domain != "flag":
                raise InputError(f"{loss.name} loss, on column {name!r}, needs dense input")
            return 2
        if not count:
            values = distinct[place]
            if loss.domain == "flag" and np.isin(values, (0, 1)).all():
                return 2
            if np.isinf(values).any():
                raise InputError(f"column {name!r} contains infinity")
            self.steps[place], count = values, len(values)
        if count != 2 if loss.domain == "flag" else not 2 <= count <= _MOST_LEVELS:
            wanted = "two" if loss.domain == "flag" else f"from 2 to {_MOST_LEVELS:,}"
            raise InputError(
                f"{loss.name} loss needs {wanted} different values, but column {name!r} "
                f"has {count:,}{' or more' * (count > _MOST_LEVELS)}"
            )
        return count

    def _stepped(self, cells: Any) -> Any:
        """A number that is none of its column's levels counts as a gap, like an unseen label."""
        if self.steps:
            cells = np.array(cells, np.float64)
        for place, values in self.steps.items():
            codes = np.searchsorted(values, cells[:, place]).clip(max=len(values) - 1)
            cells[:, place] = np.where(values[codes] == cells[:, place], codes, np.nan)
        return cells

    def _as_given(self, cells: np.ndarray, original_units: bool = True) -> np.ndarray:
        for place, values in self.steps.items():
            cells[:, place] = values[cells[:, place].astype(int)]
        if original_units:
            cells[:, self.days] = cells[:, self.days].round()
        return cells

    def plain(self, X: Any, all_names: Sequence[Any]) -> Any:
        """New rows as a table or as numbers, whichever the model was fitted on.

        An array must have `all_names`, the training input's columns, in their order.
        """
        if isinstance(X, Coded) or (self.encoding and is_table(X)):
            return X
        if is_table(X):
            from seedbed.tables.frames import as_frame

            frame = as_frame(X)
            X = np.where(frame.isna(), np.nan, frame.to_numpy())
        rows: Any
        if self.encoding and np.ndim(X) == 2:
            if np.ma.isMaskedArray(X):
                X = np.ma.filled(X.astype(object), np.nan)
            rows = np.asarray(X, None if isinstance(X, np.ndarray) else object)
        else:
            rows = as_numbers(X)
        self.check_width(rows.shape[1], all_names)
        if self.encoding is None:
            return rows
        import pandas as pd

        return pd.DataFrame(rows, columns=list(all_names)).infer_objects()

    @staticmethod
    def check_width(width: int, all_names: Sequence[Any]) -> None:
        if width != len(all_names):
            raise InputError(
                f"X has {width} features, but GLRM is expecting {len(all_names)} features as input."
            )

    def part_encoder(self, runner: Runner) -> Callable[[Part], np.ndarray]:
        """As `encode`, for the parts of a table."""
        assert self.encoding
        return partial(_part_cells, self, self.encoding.part_encoder(runner))

    def encode(self, rows: Any) -> Any:
        if isinstance(rows, Coded):
            return rows.cells
        if self.encoding:
            rows = as_rows(_stacked(self.encoding, self.encoding.encode(rows)))
        return self._stepped(rows)

    def decode(self, cells: np.ndarray, original_units: bool) -> Any:
        cells = self._as_given(cells, original_units)
        if self.encoding is None:
            return cells
        frame = self.encoding.decode(_split(self.encoding, cells))
        for column, values in zip(self.encoding.columns, cells.T, strict=True):
            if not (original_units or column.has_levels):  # a scaled date is only a number
                frame[column.name] = values
        if self.constants:
            frame = frame.join(self.constants.decode(_constants(self.constants, len(cells))))
        return frame[self.order]

    def fill(self, rows: Any, cells: np.ndarray) -> Any:
        """A copy of `rows`, a table or dense array, with its gaps taken from `cells`."""
        cells = self._as_given(cells)
        if self.encoding is None:
            filled = rows.copy()
            np.copyto(filled, cells, "unsafe", np.isnan(rows))
            return filled
        from seedbed.tables.encoding import Encoding
        from seedbed.tables.frames import as_frame

        filled = self.encoding.fill(as_frame(rows), _split(self.encoding, cells))
        if self.constants:
            given = filled.columns
            if present := [column for column in self.constants.columns if column.name in given]:
                constants = Encoding(present, {})
                filled = constants.fill(filled, _constants(constants, len(cells)))
        return filled

    def state(self) -> dict[str, Any]:
        encodings = {"encoding": self.encoding, "constants": self.constants}
        manifests = {key: each and each.to_manifest() for key, each in encodings.items()}
        plain = {key: getattr(self, key) for key in ("width", "order", "steps", "days")}
        return plain | manifests

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        coder = cls(state["width"], order=state["order"], steps=state["steps"], days=state["days"])
        if state["encoding"]:
            from seedbed.tables.encoding import Encoding

            coder.encoding = Encoding.from_manifest(state["encoding"])
            coder.constants = state["constants"] and Encoding.from_manifest(state["constants"])
        return coder
