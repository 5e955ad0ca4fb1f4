"""Telling a table from an array without importing any table library."""

from typing import Any

#: In the `attrs` of a runner's sample: the columns known to be just text, each with its note.
TYPED = "typed"


def is_table(rows: Any) -> bool:
    """Whether this is a pandas, polars or Arrow table, or another that speaks Arrow."""
    return hasattr(type(rows), "__arrow_c_stream__") and hasattr(type(rows), "columns")


def is_parted_table(rows: Any) -> bool:
    """Whether this is a runner whose parts are tables."""
    return not is_table(rows) and hasattr(rows, "heights") and is_table(rows.sample)
