"""One column of a table: what it is, and how its cells become numbers or codes and back."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.tables.cells import Typist, text_or_gap
from seedbed.tables.frames import as_text, label_of, to_series
from seedbed.tables.names import folded, unmarked

#: Codes for a cell without a value, and for one whose level the training rows did not have.
GAP, UNSEEN = -1, -2
_LARGEST = 1e140
#: From this many, columns of numbers are handled together: each has a cost in every part.
WIDE = 32
_TRUTHS = {"false": 0, "no": 0, "": 0, "true": 1, "yes": 1, "1": 1}  # "" is what is left of 0
_MICROSECONDS = {"date": 86_400e6, "duration": 1e6}


@dataclass(frozen=True)
class Column:
    name: Any
    #: "number", "date" (days since 1970, UTC), "duration" (seconds), "category" or "boolean".
    kind: str
    dtype: str  #: as pandas names it
    gaps: int = 0  #: in the training rows
    note: str = ""
    mean: float = 0.0
    deviation: float = 0.0  #: the sample standard deviation of the values that were there
    levels: tuple[Any, ...] = ()  #: sorted, unless they came in an order of their own
    mode: int = 0  #: the code of the commonest level
    ordered: bool = False

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "boolean")

    def numbers(self, series: pd.Series, typist: Typist) -> np.ndarray:
        """The cells of a column without levels, with NaN for gaps."""
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        if kind_of(series) == "text":
            series = to_series(typist.read(self.name, as_text(series), expected=True).values)
        kind = kind_of(series)
        if series.isna().all():
            return np.full(len(series), np.nan)
        if kind != self.kind and (kind, self.kind) != ("boolean", "number"):
            row = int(series.notna().to_numpy().argmax())
            raise InputError(
                f"column {self.name!r} must hold {self.kind}s, "
                f"but has the {kind} {series.iloc[row]} in the row with index {series.index[row]}"
            )
        return as_numbers(self.name, series, kind)

    def codes(self, series: pd.Series) -> np.ndarray:
        """The cells of a column with levels, matched by label."""
        places, values = pd.factorize(series)
        labels = [label_of(value) for value in values.tolist()]
        code_of = self._code_of
        found = [
            code_of.get(label, code_of.get(unmarked(label).strip(), UNSEEN)) for label in labels
        ]
        if UNSEEN in found:
            meant = text_or_gap(as_text(pd.Series(labels, dtype=object))).to_pylist()
            for place, label in enumerate(meant):
                if found[place] == UNSEEN:
                    found[place] = GAP if label is None else self._code_like(label)
        return np.array([*found, GAP], np.int32)[places]

    @functools.cached_property
    def _code_of(self) -> dict[str, int]:
        return {label_of(level): code for code, level in enumerate(self.levels)}

    @functools.cached_property
    def _code_of_loose(self) -> dict[str, int]:
        codes: dict[str, int] = {}
        for label, code in self._code_of.items():
            codes[_loose(label)] = UNSEEN if _loose(label) in codes else code
        return codes

    def _code_like(self, label: str) -> int:
        if self.kind == "boolean":
            return _TRUTHS.get(_loose(label), UNSEEN)
        return self._code_of_loose.get(_loose(label), UNSEEN)

    def decode(self, values: np.ndarray) -> pd.Series:
        """Numbers or codes as cells of the original kind. Whole numbers come back as floats."""
        if self.kind == "number":
            return pd.Series(np.array(values, np.float64), copy=False)
        if not self.has_levels:
            ticks = np.round(values * _MICROSECONDS[self.kind])
            if self.kind == "duration":
                return pd.Series(ticks.astype("m8[us]"))
            moments = pd.Series(ticks.astype("M8[us]"))
            if not (zone := re.fullmatch(r"datetime64\[\w+, (.+)\]", self.dtype)):
                return moments
            # A zone such as tzfile(...) has no name to find it by.
            return moments.dt.tz_localize("UTC").dt.tz_convert("UTC" if "(" in zone[1] else zone[1])
        codes = np.maximum(values, GAP)
        if self.dtype == "category":
            levels: Any = pd.Index(self.levels)
            return pd.Series(pd.Categorical.from_codes(codes, levels, self.ordered))
        cells = np.array([*self.levels, None], object)[codes]
        if self.kind == "boolean":
            return pd.Series(cells, dtype="boolean" if (codes < 0).any() else bool)
        if self.dtype == "object":
            return pd.Series(cells, dtype=object)
        return pd.Series(cells if isinstance(self.levels[-1], str) else cells.tolist())


def _loose(label: str) -> str:
    """A spreadsheet drops a code's leading zeros, and a gap elsewhere adds ".0"."""
    digits = re.fullmatch(r"0*(\d*?)(\.0)?", key := folded(label))
    return digits[1] if digits else key


def kind_of(series: pd.Series) -> str:
    """A kind of `Column`, or "text" for cells that have yet to be read."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {series.name!r}")
    kinds = {"b": "boolean", "M": "date", "m": "duration", **dict.fromkeys("fiu", "number")}
    return kinds.get(dtype.kind, "text")


def number_block(frame: pd.DataFrame, places: Iterable[int]) -> tuple[list[int], np.ndarray]:
    """Which of these columns can be read as one array, and that array. None can if they are few."""
    if frame.shape[1] >= WIDE:
        dtypes = frame.dtypes.tolist()
        places = [
            at for at in places if isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "fiu"
        ]
        if len(places) >= WIDE and len(frame):
            whole = places == list(range(len(dtypes)))
            block = (frame if whole else frame.iloc[:, places]).to_numpy(np.float64)
            if not _is_too_large(block):  # `as_numbers` names the cell
                return places, block
    return [], np.empty((len(frame), 0))


def _is_too_large(numbers: np.ndarray) -> bool:
    return max(np.fmax.reduce(numbers, None), -np.fmin.reduce(numbers, None)) > _LARGEST


def as_numbers(name: Any, series: pd.Series, kind: str) -> np.ndarray:
    if kind in _MICROSECONDS:
        if kind == "date":
            series = pd.to_datetime(series, utc=True, cache=False).dt.tz_localize(None)
        ticks = series.to_numpy("M8[us]" if kind == "date" else "m8[us]")
        return np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / _MICROSECONDS[kind])
    numbers = series.to_numpy(np.float64, na_value=np.nan)
    if len(numbers) and _is_too_large(numbers):
        row = int((np.abs(numbers) > _LARGEST).argmax())
        what = "infinity" if np.isinf(numbers[row]) else f"{numbers[row]:g}, beyond {_LARGEST:g},"
        raise InputError(f"column {name!r} has {what} in the row with index {series.index[row]}")
    return numbers
