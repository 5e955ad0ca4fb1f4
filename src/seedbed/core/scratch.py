"""Files for working data. They have no name, so they go with the process, even a killed one."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import IO

from seedbed.core.errors import InputError

_ON_DISK = "/var/tmp"


def scratch_folder() -> str:
    """TMPDIR if it is set. /tmp comes last, since it is often held in memory."""
    return os.environ.get("TMPDIR") or (
        _ON_DISK if os.access(_ON_DISK, os.W_OK) else tempfile.gettempdir()
    )


@contextlib.contextmanager
def naming_the_folder(what: str = "working data") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot keep {what} in {scratch_folder()}: {error.strerror}; "
            "name another folder in TMPDIR"
        ) from None


def scratch_file() -> IO[bytes]:
    with naming_the_folder():
        return tempfile.TemporaryFile(buffering=0, dir=scratch_folder())


def write_all(file: IO[bytes], data: bytes | memoryview, what: str = "working data") -> None:
    left = memoryview(data).cast("B") if len(data) else b""
    with naming_the_folder(what):
        while left:
            left = left[file.write(left) :]
