"""Scanned tables. Files are parsed once, and their cells and values kept in a working copy."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.tables.cells import Spelling, Typed, Typist, kind_held
from seedbed.tables.digests import Digest, chance_among, decide
from seedbed.tables.files import Dialect
from seedbed.tables.frames import is_text
from seedbed.tables.kinds import TYPED
from seedbed.tables.reading import Picks, Source
from seedbed.tables.scanned.paths import Watched
from seedbed.tables.scanned.raw import Block, Raw, in_type
from seedbed.tables.scanned.series import Piece, Run, Scan
from seedbed.tables.scanned.spill import Spill
from seedbed.tables.scanned.stored import Stored, TableCopy, files_of

#: What a cell may take once it is encoded, beside the table.
_ENCODED_BYTES = 16
_PLAIN = pa.int64(), pa.float64(), pa.timestamp("us")


class TableScan(Scan):
    def __init__(
        self,
        paths: list[Path],
        dialect: Dialect,
        decimal: str | None = None,
        dates: str | None = None,
        **choices: Any,
    ) -> None:
        files = [Watched(path) for path in paths]
        self._forms: dict[str, Any] = {"decimal": decimal, "dates": dates}
        self._threads = Threads()
        self._parse(Raw(files, dialect), choices)
        if self._raw.totals & self._raw.levels:  # a later file showed that they were data
            self._parse(Raw(files, dialect, self._raw.levels), choices)
        super().__init__(files, self._blocks)
        picks = self._picks
        places = [at for at in picks.wanted if picks.header[at].strip() or at in self._seen]
        digests = self._digests([at for at in places if is_text(self._raw.types[at])])
        spellings = decide(digests, picks.names, self.place, picks.as_text, **self._forms)
        self._copy = self._type_all(places, spellings)
        #: As `read_source` would give it, but with no rows.
        self.top = self._source([], [pa.nulls(0)] * len(picks.names), None)
        self.sample, self.notes = self.top.table, self.top.notes
        self._copy.group(self.sample, self._stores, self._spill)
        texts = {
            picks.names[at]: how.note
            for at, how in spellings.items()
            if how.kind == "text" and at not in picks.as_text
        }
        self.sample.attrs |= {"notes": self.notes, TYPED: texts}
        pa.default_memory_pool().release_unused()

    def _parse(self, raw: Raw, choices: dict[str, Any]) -> None:
        self._raw, self._spill = raw, Spill()
        # For each column that is not empty: its plain types, or None, and a block with each.
        self._seen: dict[int, dict[Any, Stored]] = {}
        self._blocks, self._rows_read = list[Stored](), 0
        for block in raw.blocks():
            if not self._blocks:
                self._picks = Picks(raw.header, str(block.files[0].name), **choices)
                self._forms["separator"] = raw.separator
            self._store(block)

    def _each(self, task: Any, places: Any, height: int) -> dict[int, Any]:
        calls = [(place,) for place in places]
        answers = self._threads.map(task, calls, self._threads.usable(100 * height))
        return dict(zip(places, answers, strict=True))

    def _store(self, block: Block) -> None:
        """Plain columns are typed at once, though the whole column may call for something else."""
        last = self._blocks[-1] if self._blocks else None
        height, whole = block.height, block.kept.all()
        first, typist = last.first + last.height if last else 0, Typist([], **self._forms)
        above, self._rows_read = self._rows_read, self._rows_read + len(block.kept)

        cells = {str(place): cells for place, cells in enumerate(block.columns)}
        span = self._spill.put(cells | ({} if whole else {"kept": block.kept}), block.files[0].name)
        self._blocks.append(stored := Stored(first, height, above, block.files, span))

        def read_plain(place: int) -> Any:
            cells = block.columns[place] if whole else block.columns[place].filter(block.kept)
            typed = None
            if is_text(cells.type) and place not in self._picks.as_text:
                typed = typist.read_plain(cells)
            if cells.null_count < height:
                self._seen.setdefault(place, {}).setdefault(typed and typed.values.type, stored)
            return typed and typed.values

        self._add_values(stored, self._each(read_plain, self._picks.wanted, height))

    def _digests(self, places: list[int]) -> dict[int, Digest]:
        """Of a column that is plain throughout, a block of each type is enough."""
        digests, chance = dict[int, Digest](), chance_among(self._firsts[-1])
        samples = {}
        for place in places:
            seen = self._seen.get(place, {pa.int64(): self._stores[0]})
            if None not in seen and (len(seen) == 1 or pa.timestamp("us") not in seen):
                samples[place] = [stored.first for stored in seen.values()]

        def add(stored: Stored, raw: Any, values: Any, place: int) -> None:
            plain = values[place] if values[place].type in _PLAIN else None
            new = Digest.of(_text(raw, place), stored.first, plain, chance * (place not in samples))
            digests[place] = digests[place].joined(new) if place in digests else new

        for stored in self._stores:
            due = [at for at in places if at not in samples or stored.first in samples[at]]
            both = self._spill.get(stored.cells), stored.load(self._spill, due)
            self._each(functools.partial(add, stored, *both), due, stored.height)
        return dict(sorted(digests.items()))

    def _add_values(self, stored: Stored, values: dict[int, Any]) -> None:
        if found := {str(place): each for place, each in values.items() if each is not None}:
            stored.values.append(self._spill.put(found, stored.files[0].name))

    def _type_all(self, places: list[int], spellings: dict[int, Spelling]) -> TableCopy:
        """Types what was not plain."""
        types = {at: pa.null() if at in spellings else self._raw.types[at] for at in places}
        plain = {at for at, how in spellings.items() if how.kind != "text"}
        gapped, size = set[int](), 0
        for stored in self._stores:
            values = stored.load(self._spill, places)
            stale = [at for at, how in spellings.items() if not _is_read(values[at], how)]
            retype = functools.partial(
                self._retype, stored, self._spill.get(stored.cells), spellings
            )
            typed = self._each(retype, stale, stored.height)
            for each in typed.values():
                if isinstance(each, InputError):
                    raise each
            plain -= {place for place, each in typed.items() if not each.plain}
            new = {place: each.values for place, each in typed.items()}
            self._add_values(stored, {at: v for at, v in new.items() if not v.equals(values[at])})
            for place, each in (values | new).items():
                size += each.nbytes
                if each.null_count:
                    gapped.add(place)
                if place in spellings and types[place] != pa.float64():
                    types[place] = pa.large_string() if is_text(each.type) else each.type
        self._row_bytes = size // self._firsts[-1] + _ENCODED_BYTES * max(1, len(places))
        hows = {place: spellings.get(place, Spelling()) for place in places}
        empty = {
            at: Typed(pa.nulls(0, types[at]), how.note, at in plain, how.unit, how.form)
            for at, how in hows.items()
        }
        return TableCopy(self._spill, self._picks, empty, gapped)

    def _retype(self, stored: Stored, raw: Any, hows: Any, place: int) -> Typed | InputError:
        cells, picks = _text(raw, place), self._picks
        if place in picks.as_text:
            return Typed(_chunked(picks.untyped(place, cells, hows[place].has_regions)))
        try:
            typed = Typist.read_as(
                picks.names[place], cells, hows[place], lambda at: self.place(stored.first + at)
            )
        except InputError as error:  # raised by the caller, so that the first column's is shown
            return error
        return typed._replace(values=_chunked(typed.values))

    def _source(self, runs: list[Run], cells: list[Any], rows: np.ndarray | None) -> Source:
        values, height = self._copy.values(runs, self._copy.typed), sum(run[2] for run in runs)
        typed = {at: each._replace(values=values[at]) for at, each in self._copy.typed.items()}
        notes, cells = list(self._raw.notes), self._raw.widened(cells)
        source = self._picks.source(typed, height, notes, cells, rows, self._raw.separator)
        self._copy.as_if_whole(source.table, typed)
        return source

    def whole(self) -> Any:
        table = super().whole()
        table.attrs = {key: self.sample.attrs[key] for key in ("units", "notes")}
        return table

    def _piece(self, runs: list[Run]) -> Piece:
        read = functools.partial(self._copy.read, runs)
        return Piece(sum(run[2] for run in runs), read, files_of(runs))

    def place(self, row: int) -> str:
        ((stored, row, _),) = self._runs(row, row + 1)
        if (kept := self._spill.get(stored.cells).get("kept")) is not None:
            row = np.flatnonzero(kept)[row]
        return self._raw.place(stored.above + row)

    def blocks(self) -> Iterator[Source]:
        for stored in self._blocks:
            cells = self._spill.get(stored.cells)
            rows = np.flatnonzero(cells.pop("kept")) if "kept" in cells else None
            runs = [(stored, 0, stored.height)] * bool(stored.height)
            yield self._source(runs, list(cells.values()), rows)


def _text(raw: dict[str, Any], place: int) -> Any:
    """A stored column's rows of data."""
    cells = raw[str(place)].filter(raw["kept"]) if "kept" in raw else raw[str(place)]
    return cells if is_text(cells.type) else in_type(cells, pa.large_string())


def _chunked(values: Any) -> Any:
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _is_read(values: Any, how: Spelling) -> bool:
    """Whether values that were typed as plain are what the whole column calls for."""
    if values.type == pa.float64():
        return how.kind == "number" and how.form != ","
    return values.type in _PLAIN and kind_held(values) == how.kind
