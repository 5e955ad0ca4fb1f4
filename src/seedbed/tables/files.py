"""What the readers of all formats share."""

import bz2
import codecs
import contextlib
import gzip
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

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
    last: bool = True  #: whether the file ends with these rows


class NoRows(InputError):
    """A fault in one file, but none in one of many."""


def _unzip(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if len(names) != 1:
        raise InputError(f"the archive must hold one file, but holds {len(names)}")
    return archive.open(names[0])


UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, "zstd"),
    ".zip": _unzip,
}


def format_of(path: Path) -> str:
    """The suffix, under any compression."""
    return (path.with_suffix("") if path.suffix.lower() in UNPACKERS else path).suffix.lower()


def _byte_runs(path: Path, size: int | None) -> Iterator[bytes]:
    with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        stream = UNPACKERS.get(path.suffix.lower(), lambda file: file)(file)
        while data := stream.read(size):
            # The guess of an encoding is spoilt by half a character.
            ending = [data[-1:]]
            while size and not ending[-1][-1:].isascii() and len(ending) < 4096:
                ending.append(stream.read(2))
            yield data + b"".join(ending[1:])


def utf8_runs(
    path: Path, encoding: str | None, notes: list[str], size: int | None = None
) -> Iterator[bytes]:
    """The text as UTF-8, in runs of about `size` bytes or in one."""
    decoder = None
    for number, data in enumerate(_byte_runs(path, size)):
        if encoding is None and (b"\0" in data or not data.isascii()):
            from charset_normalizer import from_bytes

            likely = ["utf_8", "cp1252"] if number else ["utf_8", "utf_16", "cp1252"]
            guess = from_bytes(data, cp_isolation=likely, preemptive_behaviour=False).best()
            if guess is None:
                raise InputError(
                    "it is not UTF-8, UTF-16 or cp1252 text; name another with --encoding"
                )
            encoding = guess.encoding
        if encoding is not None and encoding != "utf_8" and decoder is None:
            notes.append(f"decoded as {encoding}")
            decoder = codecs.getincrementaldecoder(encoding)()
        data = decoder.decode(data).encode() if decoder else data
        yield data if number else data.removeprefix(codecs.BOM_UTF8)
    if decoder:
        decoder.decode(b"", final=True)
