"""Files that are written whole or not at all."""

import contextlib
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from seedbed.core.errors import InputError

#: The kinds of table that can be written. The text ones can also end with a compression.
TEXT_SUFFIXES, TYPED_SUFFIXES = (".csv", ".tsv", ".txt"), (".parquet", ".xlsx")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def table_format(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """The suffix that says how to write a table, and its compression."""
    file = Path(path)
    compression = COMPRESSIONS.get(file.suffix.lower())
    suffix = (file.with_suffix("") if compression else file).suffix.lower()
    known = TEXT_SUFFIXES if compression else TEXT_SUFFIXES + TYPED_SUFFIXES
    if suffix not in known:
        raise InputError(f"cannot tell how to write {path}; end its name with {', '.join(known)}")
    return suffix, compression


def _draft_name(target: Path, token: str) -> str:
    return f".seedbed-{zlib.crc32(os.fsencode(target.name)):08x}-{token}.part"


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Remove what processes left that were killed while they wrote this file."""
    target = Path(path).resolve()
    for draft in target.parent.glob(_draft_name(target, "*")):
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once all of it is on disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    draft = target.with_name(_draft_name(target, secrets.token_hex(8)))
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
