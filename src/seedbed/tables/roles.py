"""Recognising whole numbers that are labels and not amounts."""

import functools
import re
from typing import Any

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


def role_of_whole_numbers(name: Any, values: np.ndarray, may_count_rows: bool) -> str | None:
    """Gives "identifier" or "category" for numbers that are only labels. `values` has no gaps."""
    hint, enough = has_telling_name(name), len(values) >= LEAST_ROWS
    if not len(values) or (values.dtype.kind == "f" and (values != values.round()).any()):
        return None
    if hint == "postcode":
        return "category"
    steps = np.diff(values)
    counts_rows = may_count_rows and enough and (steps == 1).all()
    if counts_rows and (values[0] in (0, 1) or len(values) >= 500):  # fewer might be years
        return "identifier"
    if hint == "id" or (hint and enough):
        rising = (values[1:] > values[:-1]).all()
        if rising or len(pd.unique(values)) >= DISTINCT_SHARE * len(values):
            return "identifier"
    return "category" if hint == "id" else None
