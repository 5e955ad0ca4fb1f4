"""Tables of numbers with no gaps, which need no work column by column."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from seedbed.core.threads import Threads
from seedbed.engine.runners.memory import in_memory
from seedbed.tables.columns import Column
from seedbed.tables.encoding import Encoding
from seedbed.tables.names import find_columns
from seedbed.tables.roles import Wholes, has_telling_name


def is_numeric(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "fiu" for dtype in set(frame.dtypes.tolist()))


def _block(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
    """The cells and their column sums, if all are finite numbers."""
    block = frame.to_numpy()
    if block.dtype.kind not in "fiu" or not block.size:
        return None
    with np.errstate(all="ignore"):
        sums = np.add.reduce(block, dtype=np.float64)
    return (block, sums) if np.isfinite(sums).all() else None


def numeric_rows(frame: pd.DataFrame, names: list[Any]) -> np.ndarray | None:
    """The named columns as one array, or None if they need the encoding."""
    present = frame.columns.tolist()
    found = _block(frame if present == names else frame.iloc[:, find_columns(names, present)])
    return found[0] if found else None


def unmeasured(encoding: Encoding) -> Encoding:
    """Without deviations, if `learn_numeric` would have given it so: summaries depend on that."""
    if encoding.left_out or any(column.gaps for column in encoding.columns):
        return encoding
    return Encoding([dataclasses.replace(each, deviation=0.0) for each in encoding.columns], {})


def learn_numeric(
    frame: pd.DataFrame, standardize: bool, keep: Collection[Any], threads: Threads
) -> tuple[Encoding, np.ndarray] | None:
    """The encoding and the array of a numeric table, or None if a column needs a closer look.

    Deviations are measured only to standardise, and only then are constant columns left out.
    """
    if not (found := _block(frame)):
        return None
    block, names = found[0], frame.columns.tolist()
    for place, name in enumerate(names):
        may_count_rows = standardize and place == 0
        if (may_count_rows or has_telling_name(name)) and name not in keep:
            wholes = Wholes.of(name, block[:, place])
            role = wholes.role(name, may_count_rows, wholes.most)
            if role == "identifier" or (role and standardize):
                return None
    deviations = np.zeros(len(names))
    if standardize:
        block = np.ascontiguousarray(block)
        if not (deviations := in_memory(block, threads=threads).deviations()).all():
            return None
    dtype = block.dtype.name
    columns = [
        Column(name, "number", dtype, mean=mean, deviation=deviation)
        for name, mean, deviation in zip(
            names, (found[1] / len(block)).tolist(), deviations.tolist(), strict=True
        )
    ]
    return Encoding(columns, {}), block
