"""Frames and models, from files and to them."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import urlopen

import pandas as pd

from seedbed.core.errors import InputError
from seedbed.estimators.model_file import load
from seedbed.h2o.estimators.base import H2OEstimator
from seedbed.h2o.frame import H2OFrame, table_of
from seedbed.h2o.options import choice, refuse
from seedbed.tables.formats import Dialect
from seedbed.tables.reading import read_source

_TIMEOUT_SECONDS = 60


@contextlib.contextmanager
def _on_disk(path: str) -> Iterator[str]:
    """A URL is fetched to a temporary file with the same suffixes, which say how to read it."""
    if not path.lower().startswith(("http://", "https://")):
        yield os.path.expanduser(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "download" + "".join(Path(urlsplit(path).path).suffixes[-2:]))
        try:
            with urlopen(path, timeout=_TIMEOUT_SECONDS) as response, open(copy, "wb") as file:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise OSError("the server stopped before the end of the file")
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"cannot read {path}: {error}") from None
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(copy, path)) from None


def import_file(
    path: str | os.PathLike[str],
    destination_frame: str | None = None,
    *,
    header: int = 0,
    sep: str | None = None,
    col_names: list[str] | None = None,
    col_types: Any = None,
    na_strings: Any = None,
    skipped_columns: list[int] | None = None,
    **lacking: Any,
) -> H2OFrame:
    """Read a file or an http(s) URL, as `seedbed.read_table` does."""
    refuse("import_file", lacking)
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"import_file takes one path or URL; got {path!r}")
    dialect = Dialect(sep, choice("header", header, {"-1": False, "0": None, "1": True}))
    with _on_disk(os.fspath(path)) as file:
        frame = H2OFrame.wrapping(read_source(file, dialect, text=bool(na_strings)).table)
    table = frame.set_names(col_names or frame.columns)._table
    if na_strings:
        for_all = not isinstance(na_strings, Mapping) and isinstance(na_strings[0], str)
        words = frame.by_column("na_strings", [na_strings] * frame.ncol if for_all else na_strings)
        for name, gaps in words.items():
            gaps = pd.Series(gaps, dtype=object)
            table[name] = table[name].mask(table[name].astype(str).str.strip().isin(gaps))
    kept = table.drop(columns=frame.named(skipped_columns or []))
    types = {n: kind for n, kind in frame.by_column("col_types", col_types).items() if n in kept}
    return H2OFrame(kept, destination_frame, column_types=types)


upload_file = import_file


def export_file(frame: H2OFrame, path: str | os.PathLike[str], force: bool = False) -> None:
    """Write a frame in the format that the name of the file says."""
    from seedbed.tables.writing import write_table

    table_of(frame, "the frame")
    if not force and os.path.exists(path):
        raise InputError(f"{path} exists; pass force=True to replace it")
    write_table(path, frame.as_data_frame())


def save_model(
    model: H2OEstimator,
    path: str | os.PathLike[str] = "",
    force: bool = False,
    filename: str | None = None,
) -> str:
    """Save the model in the folder `path`, and return the file's path."""
    return model.save_in(path, force, filename)


def load_model(path: str | os.PathLike[str]) -> H2OEstimator:
    model = load(path)
    if not isinstance(model, H2OEstimator):
        raise InputError(f"{path} holds a {type(model).__name__}; open it with seedbed.load")
    return model
