"""Delimited text in blocks of whole rows. A file that is held in memory is one block."""

import re
from collections.abc import Iterator
from pathlib import Path

from seedbed.core.errors import InputError
from seedbed.tables.delimited import WHITESPACE, Top, parse_rows, read_top
from seedbed.tables.files import Cells, Dialect, NoRows, utf8_runs
from seedbed.tables.layout import TOP_ROWS

_QUOTES = re.compile(rb'"+')
#: Each column of each block has a cost, so files wider than this get longer blocks.
_USUAL_WIDTH = 128
#: A row longer than this is taken to have a quotation mark that is never closed.
LONGEST_ROW = 1 << 26


def read_text(path: Path, dialect: Dialect) -> Cells:
    (found,) = TextReader(dialect).blocks(path)
    return found


class TextReader:
    """Reads files in turn. One that starts as the first did is taken to be laid out as it was."""

    def __init__(self, dialect: Dialect, block_bytes: int | None = None) -> None:
        self._dialect, self._block_bytes = dialect, block_bytes
        self._top: Top | None = None

    def blocks(self, path: Path) -> Iterator[Cells]:
        """The last is no shorter than the others, so that totals can be judged by it."""
        size, decoding = self._block_bytes, list[str]()
        runs = utf8_runs(path, self._dialect.encoding, decoding, size)
        data = b""
        for run in runs:
            data += run
            if size and _count_lines(data) > (self._dialect.skip or 0) + TOP_ROWS:
                break
        top = self._top_of(data)
        start, above = len(top.text), 0

        def cells(block: bytes, last: bool) -> Cells:
            notes = [top.notes[0], *decoding, *top.notes[1:]]
            columns = parse_rows(block, start, top, above)
            return Cells(columns, top.header, notes, top.separator, laid_out=True, last=last)

        size = size and size * max(1, len(top.header) // _USUAL_WIDTH)
        for run in runs:
            if size and len(data) - start >= size and len(data) + len(run) - start >= 2 * size:
                end = _end_of_row(data, start, start + size, top)
                if (
                    end := end if end > start else _end_of_row(data, start, len(data), top)
                ) > start:
                    block, data = data[:end], data[end:]
                    yield cells(block, last=False)
                    start, above = 0, above + _count_lines(block)
                elif len(data) > LONGEST_ROW:
                    line = above + _count_lines(data[:start]) + 1
                    raise InputError(f"line {line} has a quotation mark that is not closed")
            data += run
        if not above and not re.compile(rb"\S").search(data, start):
            raise NoRows("it has a header but no rows")
        self._top = self._top or top
        yield cells(data, last=True)

    def _top_of(self, data: bytes) -> Top:
        top, dialect = self._top, self._dialect
        if top and data.startswith(top.text):
            return top
        # Under another title, the few rows of a small file could suggest another separator.
        known = top and any(top.header) and top.separator != WHITESPACE
        if top and known and b"\n" + top.text.splitlines()[-1] in data:
            dialect = dialect._replace(sep=top.separator)
        return read_top(data, dialect)


def _count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def _end_of_row(data: bytes, start: int, stop: int, top: Top) -> int:
    """Just after the last line end before `stop` that is not in a quoted cell."""
    while True:
        end = 1 + max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop - 1))
        if end <= start or (stop := _open_quote(data, start, end, top)) < 0:
            return end


def _open_quote(data: bytes, start: int, end: int, top: Top) -> int:
    """Where the quoted cell that is open at `end` starts, or -1.

    An even run of marks changes nothing. An odd one at the start of a cell opens or closes one,
    and after any other none is open. So this can look backwards, and seldom looks far.
    """
    if data.rfind(b'"', start, end) < 0:
        return -1
    separators = b" \t" if top.separator == WHITESPACE else top.separator.encode()
    backwards, toggles = data[start:end][::-1] + b"\n", []
    for run in _QUOTES.finditer(backwards):
        if len(run[0]) % 2:
            before = backwards[run.end() : run.end() + 64]
            if (before.lstrip(b" ") if top.spaced else before)[:1] not in b"\r\n" + separators:
                break
            toggles.append(end - run.end())
    return toggles[0] if len(toggles) % 2 else -1
