"""Which files a pattern names, and whether one has changed since."""

import contextlib
import fnmatch
import glob
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from seedbed.core.errors import InputError
from seedbed.tables.reading import reading

#: Writers of shards leave markers and checksums beside them.
_HIDDEN = ".", "_"


def natural(path: Path) -> tuple[list[Any], str]:
    runs = re.split(r"(\d+)", str(path))
    return [int(run) if place % 2 else run for place, run in enumerate(runs)], str(path)


def _within(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if not path.name.startswith(_HIDDEN)]
    return [each for path in found for each in (_within(path) if path.is_dir() else [path])]


def _is_pattern(path: Path) -> bool:
    return not path.exists() and glob.escape(str(path)) != str(path)


def would_include(where: Path, file: Path) -> bool:
    """Whether a folder or a pattern would take in this file, which need not exist yet."""
    where, file = Path(os.path.expanduser(where)), file.parent.resolve() / file.name
    if where.is_dir():
        inside = file.is_relative_to(top := where.resolve())
        return inside and not any(part.startswith(_HIDDEN) for part in file.relative_to(top).parts)
    if not (_is_pattern(where) and fnmatch.fnmatch(file.name, where.name)):
        return False
    folders = Path.cwd() / (where if where.name == "**" else where.parent)
    return any(
        Path(each).resolve() == file.parent for each in glob.glob(str(folders), recursive=True)
    )


def files_named(where: Any) -> list[Path]:
    """The files of a path, folder or pattern in natural order, or of a list of them in turn."""
    entries = [where] if isinstance(where, str | os.PathLike) else where
    if not isinstance(entries, list | tuple | Iterator):
        raise InputError(f"give a path, a folder, a pattern or a list of them; got {where!r}")
    files = []
    for entry in entries:
        path = Path(os.path.expanduser(entry))
        with reading(path):
            if path.is_dir():
                found = _within(path)
            elif not _is_pattern(path):
                found = [path]
            else:
                found = [Path(name) for name in glob.glob(str(path), recursive=True)]
                found = [each for each in found if not each.is_dir() and each.name != "_SUCCESS"]
        if not found:
            raise InputError(f"there are no files {'in' if path.is_dir() else 'like'} {entry}")
        files += sorted(found, key=natural)
    if not files:
        raise InputError("the list of files is empty")
    return files


class Watched:
    """A file that must stay as it was when first seen."""

    def __init__(self, path: Path) -> None:
        self.name, self.path = path, path.absolute()
        with reading(path):
            self.stamp = self._stamp()

    def _stamp(self) -> tuple[int, int, int]:
        if str(self.name) == "-" or not stat.S_ISREG((status := self.path.stat()).st_mode):
            return 0, 0, 0  # a pipe
        return status.st_size, status.st_mtime_ns, status.st_ino

    def check(self) -> None:
        with reading(self.name):
            if self._stamp() != self.stamp:
                raise InputError("it has changed since it was first opened")

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """A change explains any other failure, so it is the one reported."""
        try:
            with reading(self.name):
                yield
        finally:
            self.check()

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with self.reading(), self.path.open("rb") as file:
            yield file
