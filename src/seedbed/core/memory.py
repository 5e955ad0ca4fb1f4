"""How much memory a job may use."""

import math
import re
from numbers import Real
from typing import Any

from seedbed.core.errors import InputError

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def memory_allowed(memory_limit: Any) -> float:
    """In bytes, from a number or a text such as "1.5GB". None is a third of the machine's."""
    if memory_limit is None:
        import psutil

        return psutil.virtual_memory().total / 3
    size = memory_limit
    if isinstance(size, str) and (written := _SIZE.fullmatch(size)):
        number, prefix, binary = written.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((prefix or " ").lower())
    if isinstance(size, bool) or not isinstance(size, Real) or not 0 < float(size) <= math.inf:
        raise InputError(
            f'memory_limit must be a positive number of bytes, or a size such as "2GB"; '
            f"got {memory_limit!r}"
        )
    return float(size)
