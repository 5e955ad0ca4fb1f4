"""Parquet files with an embedding column. Decoding is slower than a pass, so it is done once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.core.wording import counted
from seedbed.tables.files import Dialect
from seedbed.tables.names import find_columns
from seedbed.tables.reading import Picks, Source
from seedbed.tables.scanned import parquet
from seedbed.tables.scanned.arrays import ArrayScan
from seedbed.tables.scanned.paths import Watched
from seedbed.tables.scanned.raw import Raw
from seedbed.tables.scanned.spill import Spill
from seedbed.tables.vectors import (
    ROWS_JUDGED_BY,
    as_matrix,
    find_embeddings,
    is_number_list,
    the_one,
)

#: Each decodes a block at a time, so this bounds the memory.
_MOST_THREADS = 4


def embedding_of(
    paths: list[Path], only_alone: bool = False, **choices: Any
) -> tuple[str, int] | None:
    """The name and length of the embedding among the columns that `choices` pick."""
    for file in map(Watched, paths):
        with file.reading(), parquet.opened(file) as reader:
            if not reader.metadata.num_rows:
                continue
            schema = reader.schema_arrow
            wanted = [schema[at] for at in Picks(schema.names, "it", **choices).wanted]
            names = [field.name for field in wanted if is_number_list(field.type)]
            if not names or (only_alone and wanted[1:]):
                return None
            top = next(reader.iter_batches(ROWS_JUDGED_BY, columns=names))
            return the_one(find_embeddings({name: top[name] for name in names}, len(wanted)))
    return None


class VectorFile(Watched):
    def __init__(self, path: Path, name: str, width: int, spill: Spill, offset: int) -> None:
        super().__init__(path)
        self.width, self._spill, self._offset = width, spill, offset
        with self.reading(), parquet.opened(self) as reader:
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            self.firsts = np.cumsum([0, *(group.num_rows for group in groups)]).tolist()
            self.height, self.dtype, schema = self.firsts[-1], np.dtype("u1"), reader.schema_arrow
            if self.height:
                field = schema[find_columns([name], schema.names, "it")[0]]
                if not is_number_list(field.type):
                    raise InputError(f"column {name!r} holds {field.type}, and not an embedding")
                number = getattr(field.type, "storage_type", field.type).value_type
                self._column, self.dtype = field.name, np.dtype(number.to_pandas_dtype())
        self._row_bytes = width * self.dtype.itemsize
        self.end = offset + self.height * self._row_bytes

    def decode(self, group: int) -> None:
        first = self.firsts[group]
        with self.reading(), parquet.opened(self) as reader:
            for batch in parquet.batches(reader, [group], [self._column]):
                rows = as_matrix(self._column, batch[0], self.width, lambda at: f"row {first + at}")  # noqa: B023
                self._spill.write(
                    self._offset + first * self._row_bytes, rows.view("u1").data, self.name
                )
                first += len(rows)

    def read_into(self, out: np.ndarray, first: int) -> None:
        self.check()
        self._spill.read_into(out, self._offset + first * self._row_bytes, self.dtype)


class EmbeddingScan(ArrayScan):
    def __init__(self, paths: list[Path], name: str, width: int) -> None:
        spill, files = Spill(), list[VectorFile]()
        for path in paths:
            files.append(VectorFile(path, name, width, spill, files[-1].end if files else 0))
        super().__init__(files)
        groups = [(file, n) for file in self._stores for n in range(len(file.firsts) - 1)]
        threads = Threads()
        threads.map(VectorFile.decode, groups, min(_MOST_THREADS, threads.count))
        self._embedding_name = name  # a model of the other columns must not take these for them
        self.notes = [f"used only the embedding {name!r}, of {counted(width, 'number')}"]

    def blocks(self) -> Iterator[Source]:
        raw = Raw(self._stores, Dialect())
        for file in self._stores:  # every block of a copy must have the same types
            with file.reading(), parquet.opened(file) as reader:
                schema = reader.schema_arrow
            raw.admit(file, schema.names, [field.type for field in schema])
        picks = Picks(raw.header, "")
        for block in raw.blocks():
            yield picks.source({}, block.height, [], raw.widened(block.columns), None, None)
