"""Rows for k-means from a file: an array for .npy, and otherwise a table."""

import contextlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedbed.cli.console import notice, working
from seedbed.cli.guards import check_outputs
from seedbed.cli.options import Reading
from seedbed.core.errors import InputError

if TYPE_CHECKING:
    from seedbed.tables.reading import Source

_LARGE_FILE = 20_000_000


def is_array_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".npy"


def _are_unnamed(names: Any) -> bool:
    return bool(names) and all(re.fullmatch(r"C\d+", str(name)) for name in names)


def _check_width(space: Any, source: "Source", path: Path, reading: Reading) -> None:
    """Without a header, one column more may have shifted all the others."""
    if any(note.startswith("ignored ") for note in space.notes):
        return  # the training file had more columns than the model knows of
    known = {*space.names, *(name.upper() for name in reading.ignore or ())}
    for name, cells in zip(source.header, source.cells.columns, strict=True):
        if name not in known and cells.null_count < len(cells):
            raise InputError(
                f"{path} has no header, and a column {name} that the training file lacked; "
                f"if the others are in their places, give --ignore {name}"
            )


def check_paths(inputs: list[Path | None], labels: Path | None, *others: Path | None) -> None:
    as_array = is_array_file(labels)
    check_outputs(inputs, [None if as_array else labels], [labels if as_array else None, *others])


@contextlib.contextmanager
def _importing_meanwhile(path: Path) -> Iterator[None]:
    """Imports the estimator, which takes one core for a while, as a large file is being read."""
    if not (path.is_file() and path.stat().st_size > _LARGE_FILE):
        yield
        return
    import_module("seedbed.tables.reading")  # first, so that two threads never import one module
    with ThreadPoolExecutor(1) as pool:
        pool.submit(import_module, "seedbed.estimators.kmeans")
        yield


@dataclass
class Rows:
    path: Path
    X: Any
    source: "Source | None" = None

    @classmethod
    def read(cls, path: Path, reading: Reading, **choices: Any) -> "Rows":
        # With columns picked out, an array is read as a table so that they keep their names.
        by_name = reading.categorical or reading.ignore or _are_unnamed(choices.get("only"))
        if by_name or not is_array_file(path):
            with _importing_meanwhile(path):
                source = reading.read(path, **choices)
            return cls(path, source.table, source)
        from seedbed.tables import formats
        from seedbed.tables.reading import reading as naming

        with naming(path):
            array = formats.load_array(path)
        return cls(path, array)

    @classmethod
    def read_for(cls, model: Any, path: Path, reading: Reading) -> "Rows":
        """New rows for a fitted model. Only its columns are typed, and its levels stay text."""
        if (encoding := getattr(model._space, "encoding", None)) is not None:
            levelled = [column.name for column in encoding.categorical if column.kind != "boolean"]
            choices = {"only": encoding.names, "text": levelled, "ignore": (), "categorical": ()}
            rows = cls.read(path, reading, **choices)
            if rows.source and _are_unnamed(rows.source.header):
                _check_width(model._space, rows.source, path, reading)
            rows.X = model._space.prepare(rows.X)
            return rows
        rows = cls.read(path, reading)
        if rows.source:
            from seedbed.tables.numeric import is_numeric

            if not is_numeric(rows.X):
                raise InputError(f"the model is of an array, so {path} must hold only numbers")
            rows.X = rows.X.to_numpy()
        if rows.X.shape[1] != model.n_features_in_:
            width = model.n_features_in_
            raise InputError(f"{path} has {rows.X.shape[1]} columns, but the model has {width}")
        return rows

    def write_labels(self, path: Path, labels: Any, distances: Any) -> None:
        import numpy as np

        from seedbed.tables.outputs import whole_file
        from seedbed.tables.reading import read_source
        from seedbed.tables.writing import write_copy

        with working(f"writing {path}"):
            if is_array_file(path):
                with whole_file(path) as file:
                    np.save(file, labels)
                return
            added = {"cluster": labels, "distance": distances}
            names = write_copy(path, self.source or read_source(self.path), added)
        for wanted, name in zip(added, names, strict=True):
            if name != wanted:
                notice(f"{self.path} has a column {wanted!r} already, so the new one is {name!r}")
