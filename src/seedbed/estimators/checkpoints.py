"""Checkpoint files: a fit's trail of marks, and what it was a fit of. No pickle is read."""

import contextlib
import hashlib
import json
import os
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import joblib
import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.marks import Trail
from seedbed.engine.merged.engine import MergedEngine
from seedbed.engine.parts import Part
from seedbed.engine.passes import Engine
from seedbed.engine.runners.disk import on_disk
from seedbed.engine.runners.slices import Slices
from seedbed.engine.shards.cpu import RowStore
from seedbed.kmeans.problem import Problem
from seedbed.tables.kinds import is_table
from seedbed.tables.outputs import remove_drafts, whole_file

#: Raise the version whenever a mark is added or changes what it holds.
FORMAT, VERSION = "seedbed-checkpoint", 1
#: Writes are this many seconds apart, or more if they would take over this share of the time.
SECONDS_APART, MOST_SHARE = 1.0, 0.05
_FREE_TO_CHANGE = {"checkpoint", "verbose", "callback", "n_jobs", "memory_limit", "device"}


class _Resumable:
    """An engine in memory, with assignments that can be rebuilt from their centres and sums.

    Its own would not do: what they report of their work depends on bounds as large as the rows.
    """

    def __init__(self, engine: Engine, merged: MergedEngine) -> None:
        self._engine, self.start_assignment = engine, merged.start_assignment

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _digest_of_rows(part: Part) -> str:
    rows = part.rows()
    return _digest(rows.data, rows.indices, rows.indptr) if sparse.issparse(rows) else _digest(rows)


def _described(setting: Any) -> str:
    if isinstance(setting, str | int | float | None):
        return str(setting)
    if callable(setting):
        return getattr(setting, "__qualname__", type(setting).__qualname__)
    if is_table(setting):
        from seedbed.tables.frames import as_frame

        setting = as_frame(setting).to_csv(index=False)
    return str(joblib.hash(setting))


class _Withdrawn(Exception):
    """Ends a write and leaves the file as it was."""


class _File:
    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be the path of a file, got {path!r}")
        self.path, self._due = Path(path), 0.0
        self.trail, self.fit = Trail([], self._write_if_due), dict[str, str]()
        if self.path.is_file() and self.path.stat().st_size:
            self._read()
        # The first write may be an hour away, so try one now.
        with contextlib.suppress(_Withdrawn), whole_file(self.path):
            raise _Withdrawn

    def _read(self) -> None:
        try:
            with np.load(self.path) as arrays:
                manifest = json.loads(
                    arrays["manifest"].tobytes(),
                    object_hook=lambda held: arrays[held["array"]] if "array" in held else held,
                )
            if manifest["format"] != FORMAT:
                raise ValueError
            self.fit, self.trail.entries = dict(manifest["fit"]), manifest["marks"]
        except (OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or "it is damaged, or not a checkpoint"
            raise InputError(f"cannot resume from {self.path}: {cause}") from None

    def claim(self, facts: dict[str, str]) -> None:
        """Refuse the file of a fit that differs in any of these."""
        for name, fact in facts.items():
            if self.fit.setdefault(name, fact) != fact:
                raise InputError(
                    f"{self.path} is the checkpoint of another fit, which differs in {name}; "
                    "delete it to start again, or name another file"
                )

    def _write_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        began, arrays = time.monotonic(), dict[str, Any]()

        def set_aside(array: np.ndarray) -> dict[str, str]:
            arrays[name := str(len(arrays))] = array
            return {"array": name}

        manifest = {"format": FORMAT, "fit": self.fit, "marks": self.trail.entries}
        text = json.dumps(manifest, default=set_aside).encode()
        with whole_file(self.path) as file:
            np.savez(file, manifest=np.frombuffer(text, np.uint8), **arrays)
        self._due = began + max(SECONDS_APART, (time.monotonic() - began) / MOST_SHARE)


def _in_parts(engine: Engine, rows: Any, weights: Any, space: Any) -> MergedEngine:
    if isinstance(engine, MergedEngine):
        return engine
    if not isinstance(engine, RowStore):
        raise InputError("checkpoint is for fits on the CPU")
    return space.open(on_disk(Slices(rows), engine.threads, 2**62), weights, engine.threads)


@contextlib.contextmanager
def checkpointed(model: Any, problem: Problem, *given: Any) -> Iterator[None]:
    """Resume from the model's checkpoint if there is one, and keep it up to date.

    `given` are the rows, the weights and the space from which the problem's engine was made.
    """
    if model.checkpoint is None:
        yield
        return
    if model.min_size is not None or model.max_size is not None:
        raise InputError("checkpoint cannot be combined with min_size or max_size")
    rows, monitor = _in_parts(problem.engine, *given), problem.monitor
    if rows is not problem.engine:
        problem.engine = cast(Engine, _Resumable(problem.engine, rows))
    file, settings = _File(model.checkpoint), model.get_params(deep=False)
    file.claim({"Seedbed's version": str(VERSION)})
    file.claim({name: _described(settings[name]) for name in sorted({*settings} - _FREE_TO_CHANGE)})
    file.claim({"the shape of the data": f"{rows.height} x {rows.width}"})
    cut = "how the rows are cut into parts (by memory_limit, or Dask's chunks)"
    file.claim({cut: _digest(rows.runner.heights), "sample_weight": _digest(rows.weights)})
    file.claim({"the data": _digest(np.array([*rows.runner.ask(_digest_of_rows)]))})
    remove_drafts(file.path)
    monitor.trail = file.trail
    try:
        yield
    except KeyboardInterrupt:
        file.write()
        raise
    finally:
        monitor.trail = None
    file.write()
