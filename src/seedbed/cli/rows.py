"""A command's rows: an array or a table, from one file or many, in memory or streamed."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seedbed.cli.console import notice, working
from seedbed.cli.guards import check_outputs
from seedbed.cli.options import Reading, Scale
from seedbed.core.errors import InputError
from seedbed.core.wording import counted

if TYPE_CHECKING:
    from seedbed.tables.reading import Source

_LARGE_FILE = 20_000_000
#: With no limit given, files are streamed only if they need this many times the default one.
_UNASKED = 2
_BLOCKS_AT_ONCE = 16


def expanded(files: list[Path], *outputs: Path | None) -> list[Path]:
    """Folders and patterns as their files. The next run would read an output that is among them."""
    from seedbed.tables.scanned.paths import files_named, natural, would_include

    for where, output in itertools.product(files, filter(None, outputs)):
        if would_include(where, output):
            raise InputError(f"{output} would be among the inputs, {where}; write it elsewhere")
    if _is_shell_order([str(file) for file in files]):
        for a, b in itertools.pairwise(files):
            if natural(a) > natural(b) and re.sub(r"\d", "", str(a)) == re.sub(r"\d", "", str(b)):
                notice(f"taking {a} before {b}, as given; quote the pattern for numeric order")
                break
    return files_named(files)


def _is_shell_order(names: list[str]) -> bool:
    """By bytes, or without case and punctuation as most locales sort."""
    bare = [re.sub(r"[\W_]", "", name).lower() for name in names]
    return names == sorted(names) or bare == sorted(bare)


def is_array_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".npy"


def are_unnamed(names: Any) -> bool:
    return bool(names) and all(re.fullmatch(r"C\d+", str(name)) for name in names)


def _check_width(space: Any, rows: Rows, reading: Reading) -> None:
    """Without a header, one column more may have shifted all the others."""
    if any(note.startswith("ignored ") for note in space.notes):
        return  # the training file had more columns than the model knows of
    known = {*space.names, *(name.upper() for name in reading.ignore or ())}
    source = next(rows.original.blocks())
    for name, cells in zip(source.header, source.cells.columns, strict=True):
        if name not in known and cells.null_count < len(cells):
            raise InputError(
                f"{rows.name} has no header, and a column {name} that the training file lacked; "
                f"if the others are in their places, give --ignore {name}"
            )


def check_paths(inputs: list[Path | None], either: list[Path | None], *others: Path | None) -> None:
    """The outputs in `either` can be tables or arrays."""
    tables = [path for path in either if not is_array_file(path)]
    check_outputs(inputs, tables, [*filter(is_array_file, either), *others])


@contextlib.contextmanager
def _importing_meanwhile(path: Path) -> Iterator[None]:
    """Imports the estimator, which takes one core for a while, as a large file is being read."""
    if not (path.is_file() and path.stat().st_size > _LARGE_FILE):
        yield
        return
    # First, so that two threads never import one module.
    for name in ("source", "sizes"):
        import_module(f"seedbed.tables.scanned.{name}")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(import_module, "seedbed.estimators.kmeans")
        yield


def _name_of(paths: list[Path]) -> str:
    return str(paths[0]) + f" and {counted(len(paths) - 1, 'more file')}" * (len(paths) > 1)


def _must_stream(paths: list[Path], scale: Scale) -> bool:
    from seedbed.core.memory import memory_allowed
    from seedbed.tables.scanned.sizes import memory_needed

    allowed = memory_allowed(scale.memory_limit)
    if scale.scheduler or (scale.memory_limit and not all(path.is_file() for path in paths)):
        return True
    return sum(map(memory_needed, paths)) > allowed * (1 if scale.memory_limit else _UNASKED)


def row_numbers(source: Any) -> Any:
    """Each row's place among the files' data rows, from 1. Skipped rows count."""
    import numpy as np

    numbers, first = [], 1
    for block in source.blocks():
        numbers.append(first + (np.arange(len(block.table)) if block.rows is None else block.rows))
        first += len(block.cells)
    return np.concatenate(numbers)


def _numbers(part: Any) -> Any:
    return part.rows().to_numpy(float)


def local(values: Any) -> Any:
    """A Dask array brought to a scratch file, so that its slices are not each computed anew."""
    if not hasattr(values, "dask"):
        return values
    import numpy as np

    from seedbed.core.scratch import scratch_file, write_all

    with scratch_file() as file:
        for first in range(0, values.numblocks[0], _BLOCKS_AT_ONCE):
            run = np.ascontiguousarray(values.blocks[first : first + _BLOCKS_AT_ONCE])
            write_all(file, run.data)
        return np.memmap(file, values.dtype, "r", shape=values.shape)


@dataclass
class Rows:
    paths: list[Path]
    X: Any  #: an array or table; or if `streamed`, what estimators take in its place
    height: int
    #: What to copy with columns added.
    original: Any
    #: Of a table. It has no rows if the table was scanned.
    source: Source | None = None
    streamed: bool = False
    scale: Scale = field(default_factory=Scale)

    @classmethod
    def read(
        cls,
        files: Path | list[Path],
        reading: Reading,
        scale: Scale | None = None,
        as_table: bool = False,
        **choices: Any,
    ) -> Rows:
        """Without a `scale`, the rows are held in memory. `as_table` is as for `scan_files`."""
        paths = files if isinstance(files, list) else [files]
        name = _name_of(paths)
        as_table = as_table or are_unnamed(choices.get("only"))
        with _importing_meanwhile(paths[0]):
            streamed = scale is not None and _must_stream(paths, scale)
            if not (streamed or paths[1:] or reading.gives_array(paths[0], as_table, **choices)):
                source = reading.read(paths[0], **choices)
                return cls(paths, source.table, len(source.table), source, source)
            if streamed and scale and scale.device == "cuda":
                is_array = is_array_file(paths[0]) and reading.gives_array(paths[0], as_table)
                if paths[1:] or scale.scheduler or not is_array:
                    raise InputError(
                        "--device cuda needs rows that fit in this machine's memory, or one .npy "
                        "file, and no --scheduler"
                    )
                from seedbed.tables.formats import load_array

                scan = reading.scan(paths, name, **choices)  # the card streams from the map
                return cls(paths, load_array(paths[0]), scan.shape[0], scan)
            if streamed and scale and not (scale.memory_limit or scale.scheduler):
                notice(f"{name} may not fit in memory, so the rows are streamed from disk")
            scan = reading.scan(paths, name, as_table=as_table, **choices)
        top = getattr(scan, "top", None)
        rows = cls(paths, None, scan.shape[0], scan, top, streamed, scale or Scale())
        rows.X = rows._placed(scan) if streamed else scan.whole()
        return rows

    def _placed(self, source: Any) -> Any:
        if not self.scale.scheduler:
            return source
        from seedbed.engine.runners.dask.partitions import of_source

        return of_source(source)

    @property
    def name(self) -> str:
        return _name_of(self.paths)

    @property
    def sample(self) -> Any:
        """Something with the rows' columns and types."""
        return self.source.table if self.source else self.original.sample

    @property
    def is_table(self) -> bool:
        """Whether the files hold a table. An array that is read as one does not count."""
        return bool(self.source) and not is_array_file(self.paths[0])

    def numbers(self) -> Any:
        import numpy as np

        return row_numbers(self.original) if self.source else 1 + np.arange(self.height)

    def some(self, places: Any) -> Any:
        """As `X`, for the rows with these rising numbers."""
        from seedbed.tables.scanned.series import Selection

        if self.streamed:
            return self._placed(Selection(self.original, places))
        return self.X.take(places, axis=0)

    def opened(self, X: Any, n_jobs: int | None) -> Any:
        """Streamed rows as a runner."""
        from seedbed.core.threads import Threads
        from seedbed.estimators.parted import runner_for

        return runner_for(X, Threads(n_jobs), self.scale.memory_limit) or X

    @classmethod
    def read_for(cls, model: Any, paths: list[Path], reading: Reading, scale: Scale) -> Rows:
        """New rows for a fitted `KMeans`, prepared."""
        encoding = getattr(model._space, "encoding", None)
        rows = cls.read_like(encoding, model, paths, reading, scale)
        if encoding is not None:
            if rows.source and are_unnamed(rows.source.header):
                _check_width(model._space, rows, reading)
            rows.X = model._space.prepare(rows.opened(rows.X, model.n_jobs))
        return rows

    @classmethod
    def read_like(
        cls, encoding: Any, model: Any, paths: list[Path], reading: Reading, scale: Scale
    ) -> Rows:
        """New rows for any model. Only its columns are typed, and its levels stay text."""
        if encoding is not None:
            levelled = [column.name for column in encoding.categorical if column.kind != "boolean"]
            choices = {"only": encoding.names, "text": levelled, "ignore": (), "categorical": ()}
            return cls.read(paths, reading, scale, **choices)
        rows, width = cls.read(paths, reading, scale), model.n_features_in_
        if rows.source:
            from seedbed.tables.numeric import is_numeric

            if not is_numeric(rows.sample):
                raise InputError(f"the model is of an array, so {rows.name} must hold only numbers")
            X = rows.opened(rows.X, model.n_jobs)
            rows.X = X.mapped(_numbers) if rows.streamed else X.to_numpy()
        if (given := rows.sample.shape[1]) != width:
            raise InputError(f"{rows.name} has {given} columns, but the model has {width}")
        return rows

    def write_copy(self, path: Path, added: dict[str, Any], fill: Any = None) -> None:
        from seedbed.tables.writing import write_copy

        with working(f"writing {path}"):
            columns = {name: local(values) for name, values in added.items()}
            names = write_copy(path, self.original, columns, fill)
        for wanted, name in zip(added, names, strict=True):
            if name != wanted:
                notice(f"{self.name} has a column {wanted!r} already, so the new one is {name!r}")

    def write_labels(self, path: Path, labels: Any, distances: Callable[[], Any] | None) -> None:
        if is_array_file(path):
            write_array(path, local(labels))
        else:
            more = {"distance": distances()} if distances else {}
            self.write_copy(path, {"cluster": labels} | more)


def write_array(path: Path, array: Any) -> None:
    import numpy as np

    from seedbed.tables.outputs import whole_file

    with whole_file(path) as file:
        np.save(file, array)
