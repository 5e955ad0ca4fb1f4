"""How much memory a job may use."""

import contextlib
import functools
import math
import re
from numbers import Real
from pathlib import Path
from typing import Any

from seedbed.core.errors import InputError

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def _container_limits(root: Path = Path("/")) -> list[int]:
    """Those of this process's control group and the groups above it, in versions 1 and 2."""
    listing, limits = root / "proc/self/cgroup", []
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group[1:])
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                path = root / "sys/fs/cgroup" / controllers / folder / name
                limits.append(int(path.read_text()))
    return limits


@functools.cache
def memory_available() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *_container_limits()])


def memory_allowed(memory_limit: Any) -> float:
    """In bytes, from a number or a text such as "1.5GB". None is a third of what there is."""
    if memory_limit is None:
        return memory_available() / 3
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
