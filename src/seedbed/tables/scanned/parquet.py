"""Parquet in batches, however large its row groups are."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from seedbed.tables.scanned import series
from seedbed.tables.scanned.paths import Watched


def opened(file: Watched) -> Any:
    # Without a buffer size, a column of a row group is read whole.
    return parquet.ParquetFile(pa.OSFile(str(file.path)), buffer_size=1 << 20, pre_buffer=False)


def decoded_bytes(group: Any) -> int:
    """An estimate for a row group. Its own size counts a dictionary's entry once."""
    chunks = map(group.column, range(group.num_columns))
    return sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)


def batches(reader: Any, groups: Any = None, columns: list[str] | None = None) -> Iterator[Any]:
    for number in range(reader.num_row_groups) if groups is None else groups:
        if (group := reader.metadata.row_group(number)).num_rows:
            step = max(1, group.num_rows * series.BLOCK_BYTES // max(1, decoded_bytes(group)))
            yield from reader.iter_batches(step, [number], columns)
