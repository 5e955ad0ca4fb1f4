"""Bringing chosen rows from their parts, and calls that take rows in memory or in parts."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.engine.parts import Call, Part, Runner


def firsts_of(runner: Runner) -> np.ndarray:
    """Where each part starts, and where the last ends."""
    return np.concatenate(([0], runner.heights.cumsum()))


def stacked(pieces: Sequence[Any]) -> Any:
    """Arrays or CSR matrices, one under another."""
    return sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def _rows_at(part: Part, read: Call | None, places: np.ndarray) -> Any:
    return (read(part) if read else part.rows())[places]


def take_rows(runner: Runner, numbers: np.ndarray, read: Call | None = None) -> Any:
    """The rows with these rising numbers, of each part or of `read(part)`."""
    firsts = firsts_of(runner)
    shares = enumerate(np.split(numbers, np.searchsorted(numbers, firsts[1:-1])))
    each = {at: (share - firsts[at],) for at, share in shares if len(share)}
    return stacked(list(runner.ask(_rows_at, read, each=each))) if each else runner.sample


@contextlib.contextmanager
def numbered_from(first: int) -> Iterator[None]:
    """Have an error about a part's row give its number among all rows."""
    try:
        yield
    except InputError as error:
        shifted = re.sub(
            r"(?<= at row )\d+", lambda row: str(first + int(row[0])), str(error), count=1
        )
        raise InputError(shifted) from None


def is_runner(rows: Any) -> bool:
    return hasattr(type(rows), "mapped") and hasattr(rows, "heights")


def _on_rows(part: Part, call: Call, *arguments: Any) -> Any:
    return call(part.rows(), *arguments)


def over_rows(rows: Any, call: Call, *arguments: Any) -> Iterator[Any]:
    """`call(rows, *arguments)` for rows in memory, or for those of each part of a runner."""
    return (
        rows.ask(_on_rows, call, *arguments) if is_runner(rows) else iter([call(rows, *arguments)])
    )


def mapped_rows(rows: Any, call: Call, *arguments: Any) -> Any:
    """As `over_rows`, for a call that gives new rows."""
    return rows.mapped(_on_rows, call, *arguments) if is_runner(rows) else call(rows, *arguments)


def sample_of(rows: Any) -> Any:
    """Something with the rows' form: their columns and types."""
    return rows.sample if is_runner(rows) else rows
