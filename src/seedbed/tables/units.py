"""Refusing a new file whose numbers are in other units than the training file's."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from seedbed.core.errors import InputError
from seedbed.tables.columns import Column
from seedbed.tables.names import places_of

_SIGNS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}


def _key(unit: str) -> str:
    return _SIGNS.get(unit.lower(), unit.lower())


def check_units(columns: Sequence[Column], trained: Mapping[Any, str], frame: pd.DataFrame) -> None:
    """Bare numbers pass, unless they look like a workbook's 0.35 for the other file's 35%."""
    given = frame.attrs["units"]
    if not (trained or given):
        return
    places = places_of([column.name for column in columns], frame.columns.tolist())
    for column, place in zip(columns, places, strict=True):
        if place is None or (cells := frame.iloc[:, place]).dtype.kind not in "fiu":
            continue
        old, new = trained.get(column.name, ""), given.get(cells.name, "")
        was_small = abs(column.mean) + column.deviation <= 1.5
        if old == "%" and not new and not was_small and 0 < cells.abs().max() <= 1:
            new = "fractions"
        elif new == "%" and not old and was_small and cells.abs().mean() > 1.5:
            old = "fractions"
        if old and new and _key(old) != _key(new):
            raise InputError(
                f"column {column.name!r} is in {new}, but the model learnt it in {old}; "
                "convert it in the file"
            )
