"""How much memory a job takes when its files are read whole, judged without reading them."""

from pathlib import Path

from seedbed.tables.files import UNPACKERS, format_of
from seedbed.tables.formats import READERS, read_array, read_parquet
from seedbed.tables.scanned import parquet
from seedbed.tables.scanned.paths import Watched

#: A table is held as written, typed, encoded and as a matrix. An array is held beside its bounds.
_OF_TEXT, _OF_PARQUET, _OF_ARRAY, _PACKING = 8, 10, 2, 5


def memory_needed(path: Path) -> int:
    """A pipe has no size, and gives 0."""
    file, read = Watched(path), READERS.get(format_of(path))
    if read is read_parquet:
        with file.reading(), parquet.opened(file) as reader:
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            return _OF_PARQUET * sum(map(parquet.decoded_bytes, groups))
    size = file.stamp[0] * (_PACKING if path.suffix.lower() in UNPACKERS else 1)
    return size * (_OF_ARRAY if read is read_array else _OF_TEXT)
