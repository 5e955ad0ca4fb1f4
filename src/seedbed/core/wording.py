"""Numbers and users' text, as summaries and reports show them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any


def number(value: float, digits: int = 4) -> str:
    """About that many digits, with thousands separators, and an exponent only if extreme."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if value and not 1e-4 <= abs(value) < 1e13:
        return f"{value:.{digits - 1}e}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value) or 1)))
    text = f"{value + 0.0:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def share(value: float) -> str:
    """A percentage that is 0% or 100% only if it really is."""
    if 0 < value <= 0.005 or 0.995 <= value < 1 - 1e-12:
        return "<1%" if value < 0.5 else ">99%"
    return f"{value:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[Any], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def shortened(text: Any, length: int = 32) -> str:
    """One printable line of at most that length. Long names often differ only at the end."""
    line, tail = str(text), length // 3
    if len(line) > length:
        line = f"{line[: length - 1 - tail]}…{line[len(line) - tail :]}"
    return "".join(each if each.isprintable() else " " for each in line)


def aligned(rows: Sequence[Sequence[str]], to_left: Iterable[int] = (0,)) -> str:
    """Rows of cells as lines of text in columns."""
    widths, to_left = [max(map(len, cells)) for cells in zip(*rows, strict=True)], set(to_left)
    return "\n".join(
        "  ".join(
            cell.ljust(widths[place]) if place in to_left else cell.rjust(widths[place])
            for place, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
