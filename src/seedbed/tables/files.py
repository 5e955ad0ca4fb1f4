"""What the readers of all formats share."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from seedbed.core.errors import InputError


class Dialect(NamedTuple):
    """How a file is written. What is None is worked out."""

    sep: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None
    sheet: str | None = None


class Cells(NamedTuple):
    columns: list[Any]  #: Arrow arrays
    header: list[str]
    notes: list[str]
    separator: str | None = None
    #: Whether people lay such files out, with empty rows and totals.
    laid_out: bool = False


def _unzip(data: bytes) -> bytes:
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if len(names) != 1:
        raise InputError(f"the archive must hold one file, but holds {len(names)}")
    return archive.read(names[0])


UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
    ".zip": _unzip,
}


def read_utf8(path: Path, encoding: str | None, notes: list[str]) -> bytes:
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    data = UNPACKERS.get(path.suffix.lower(), bytes)(data)
    if encoding is None:
        from charset_normalizer import from_bytes

        likely = ["utf_8", "utf_16", "cp1252"]
        guess = from_bytes(data, cp_isolation=likely, preemptive_behaviour=False).best()
        if guess is None:
            raise InputError("it is not UTF-8, UTF-16 or cp1252 text; name another with --encoding")
        encoding = guess.encoding
    if encoding != "utf_8":
        notes.append(f"decoded as {encoding}")
        data = data.decode(encoding).encode()
    return data.removeprefix(b"\xef\xbb\xbf")
