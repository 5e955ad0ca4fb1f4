"""Refusing, before any work, outputs that would destroy something or cannot be written."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from seedbed.core.errors import InputError
from seedbed.tables.outputs import table_format


def check_outputs(
    inputs: Iterable[Path | None],
    tables: Iterable[Path | None] = (),
    others: Iterable[Path | None] = (),
) -> None:
    """`tables` and `others` are the outputs. Any of the paths can be None."""
    sources = [_status(path) for path in inputs if path]
    tables, taken = [path for path in tables if path], set()
    for path in (*tables, *filter(None, others)):
        target, status = path.resolve(), _status(path)
        if status and any(source and os.path.samestat(status, source) for source in sources):
            raise InputError(f"{path} is an input; choose another name for the output")
        if target in taken:
            raise InputError(f"{path} is named for two outputs")
        taken.add(target)
        if str(path) == "-" or (status and not target.is_file()):
            raise InputError(f"cannot write {path}: it is not an ordinary file")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(target if status else target.parent, os.W_OK):
            raise InputError(f"cannot write {path}: permission denied")
    for path in tables:
        table_format(path)


def _status(path: Path) -> os.stat_result | None:
    try:
        return os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()
    except OSError, ValueError:
        return None
