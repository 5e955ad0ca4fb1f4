"""Recognising whole numbers that are labels and not amounts."""

import functools
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seedbed.tables.names import folded

#: A column with at least this share of distinct values tells rows apart, and nothing else.
DISTINCT_SHARE = 0.95
#: In fewer rows, distinct or counting values are too likely to be chance.
LEAST_ROWS = 20
_TELLING_NAME = re.compile(
    r"(?P<id>(^|[^a-z])(id|uuid|guid)$|^id[^a-z]|^unnamed: \d+$)"
    r"|(?P<postcode>(^|[^a-z])(zip|plz|(zip|post|postal).?code)$)"
    r"|(?P<numbering>(^|[^a-z])(key|no|nr|number|code|phone)$|^index$|#$|^(cust|user)\w*id$)"
)


@functools.lru_cache(maxsize=4096)
def has_telling_name(name: Any) -> str | None:
    """What the name suggests: "id", "postcode", "numbering" or nothing."""
    found = _TELLING_NAME.search(folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))))
    return found.lastgroup if found else None


class Wholes(NamedTuple):
    """What tells labels from amounts, for a run of numbers without gaps."""

    cells: int = 0
    whole: bool = True
    first: Any = 0
    last: Any = 0
    counting: bool = True
    rising: bool = True
    least: int = 0  #: distinct values, at least and at most
    most: int = 0

    @classmethod
    def of(cls, name: Any, values: np.ndarray) -> Wholes:
        if not (count := len(values)):
            return cls()
        if values.dtype.kind == "f" and (values != values.round()).any():
            return cls(count, whole=False)
        counting, rising = (np.diff(values) == 1).all(), (values[1:] > values[:-1]).all()
        distinct = count if rising or not has_telling_name(name) else len(pd.unique(values))
        ends = values[[0, -1]].tolist()
        return cls(count, True, ends[0], ends[1], counting, bool(rising), distinct, distinct)

    def joined(self, later: Wholes) -> Wholes:
        if not (self.cells and later.cells):
            return self if self.cells else later
        cells, most = self.cells + later.cells, self.most + later.most
        counting = self.counting and later.counting and later.first == self.last + 1
        rising = self.rising and later.rising and later.first > self.last
        least = cells if rising else max(self.least, later.least)
        whole = self.whole and later.whole
        return Wholes(cells, whole, self.first, later.last, counting, rising, least, most)

    def role(self, name: Any, may_count_rows: bool, distinct: float) -> str | None:
        """Gives "identifier" or "category" for numbers that are only labels."""
        hint, enough = has_telling_name(name), self.cells >= LEAST_ROWS
        if not (self.cells and self.whole):
            return None
        if hint == "postcode":
            return "category"
        counts_rows = may_count_rows and enough and self.counting
        if counts_rows and (self.first in (0, 1) or self.cells >= 500):  # fewer might be years
            return "identifier"
        if (hint == "id" or (hint and enough)) and distinct >= DISTINCT_SHARE * self.cells:
            return "identifier"
        return "category" if hint == "id" else None
