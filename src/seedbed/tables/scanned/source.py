"""`scan`: many files as one series of rows."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from seedbed.core.errors import InputError
from seedbed.tables.files import Dialect, format_of
from seedbed.tables.formats import READERS, read_array, read_parquet
from seedbed.tables.scanned.arrays import ArrayFile, ArrayScan
from seedbed.tables.scanned.embeddings import EmbeddingScan, embedding_of
from seedbed.tables.scanned.paths import files_named
from seedbed.tables.scanned.series import Scan
from seedbed.tables.scanned.tables import TableScan


def scan(
    path_or_glob: Any,
    *,
    sep: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
) -> Scan:
    """Rows on disk, which `fit` and `predict` read a run at a time.

    Give a file, a folder, a pattern such as "shards/*.npy", or a list of them. A folder's or a
    pattern's files are taken in natural order: part-2 comes before part-10.

    .npy files, and the embedding column of Parquet files, are an array. Anything else is a table,
    and the parameters are those of `read_table`. Only .npy is read in place. Other formats are
    parsed here, once, into a working copy in the temporary folder, which goes with the result.
    """
    dialect, files = Dialect(sep, header, skip, encoding, sheet), files_named(path_or_glob)
    return scan_files(files, dialect, decimal, dates, categorical=categorical, ignore=ignore)


def scan_files(
    paths: list[Path],
    dialect: Dialect,
    decimal: str | None,
    dates: str | None,
    as_table: bool = False,
    **choices: Any,
) -> Scan:
    """`as_table` asks for named columns, and not an array. `choices` are as for `read_source`."""
    read = READERS.get(format_of(paths[0]))
    for path in paths:
        if READERS.get(format_of(path)) is not read:
            raise InputError(f"{path} is not in the format of {paths[0]}; name files of one format")
    if not gives_array(paths, as_table, **choices):
        return TableScan(paths, dialect, decimal, dates, **choices)
    if read is read_parquet and (found := embedding_of(paths, **choices)):
        return EmbeddingScan(paths, *found)
    return ArrayScan([ArrayFile(path) for path in paths])


def gives_array(paths: list[Path], as_table: bool, **choices: Any) -> bool:
    """With columns picked out, a .npy file is read as a table so that they keep their names."""
    read, as_table = READERS.get(format_of(paths[0])), as_table or bool(choices["categorical"])
    if read is read_array:
        return not (as_table or choices["ignore"])
    found = read is read_parquet and embedding_of(paths, as_table, **choices)
    return bool(found)
