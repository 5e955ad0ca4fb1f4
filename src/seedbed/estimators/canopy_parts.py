"""Rows in parts, seen through a lens and placed among a canopy's centres."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from seedbed.canopy.rows import Rows
from seedbed.canopy.sweep import BYTES_PER_MEMBER, Canopies, place_rows
from seedbed.canopy.text import Vocabulary, count_holders
from seedbed.canopy.thresholds import Thresholds
from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.gathering import numbered_from, take_rows
from seedbed.engine.parts import Part, Runner
from seedbed.engine.runners.memory import in_memory
from seedbed.estimators.lens import Lens
from seedbed.tables.kinds import is_table


@dataclasses.dataclass
class PartView:
    lens: Lens
    height: int  #: of all the parts, which decides whether a table's matrix is sparse
    encode: Callable[[Part], Any] | None

    def items(self, part: Part) -> Any:
        if self.encode is None:
            return self.lens.items(part.rows())
        return self.lens.encoded_items(self.encode(part), self.height)

    def rows(self, items: Any, threads: Threads) -> Rows:
        return self.lens.rows(items, threads)

    def whole(self, part: Part) -> tuple[Any, Rows]:
        with numbered_from(part.first):
            items = self.items(part)
            return items, self.rows(items, part.threads)


def viewed(lens: Lens, runner: Runner) -> tuple[Runner, PartView]:
    encode = None
    if lens.form == "table" and is_table(runner.sample):
        runner = lens.counted_parts(runner)
        encode = lens.encoding.part_encoder(runner)
    elif is_table(runner.sample) and lens.form != "numbers":
        lens.frame(runner.sample)  # refuses a table without the columns
    return runner, PartView(lens, int(runner.heights.sum()), encode)


def _check(part: Part, view: PartView) -> None:
    with numbered_from(part.first):
        in_memory(view.items(part)).check()


def _holders(part: Part, view: PartView) -> tuple[np.ndarray, np.ndarray]:
    return count_holders(view.items(part))


def learn_view(
    runner: Runner, metric: Any, columns: Any, projection: Any, standardize: bool | str
) -> tuple[Runner, PartView]:
    """As `Lens.learn`."""
    lens = Lens.asked(metric, columns)
    if is_table(runner.sample):
        lens.learn_table(runner, standardize)
    else:
        lens.items(sparse.csr_array((1, runner.sample.shape[1])))
    lens.settle_metric(projection)
    runner, view = viewed(lens, runner)
    if projection is not None:
        list(runner.ask(_check, view))
        numbers = np.arange(0, view.height, lens.projection_step(view.height))
        lens.learn_projection(projection, take_rows(runner, numbers, view.items))
    if lens.by_trigrams:
        lens.vocabulary = Vocabulary.merged(runner.ask(_holders, view), view.height)
    return runner, view


class Placer(NamedTuple):
    """What places new rows."""

    lens: Lens
    centers: Any
    thresholds: Thresholds
    only_listed: bool

    def place(self, items: Any, threads: Threads, most_members: float | None = None) -> Canopies:
        lens, centers = self.lens, self.centers
        if items.shape[1:] != centers.shape[1:]:
            raise InputError(f"rows of shape {items.shape} do not fit centres of {centers.shape}")
        if sparse.issparse(items) != sparse.issparse(centers):
            centers = centers.toarray() if sparse.issparse(centers) else sparse.csr_array(centers)
        both = lens.rows(items, threads), lens.rows(centers, threads)
        return place_rows(*both, self.thresholds, self.only_listed, most_members)


def _placed(
    part: Part, view: PartView, placer: Placer, field: str, most: float | None = None
) -> Any:
    with numbered_from(part.first):
        return getattr(placer.place(view.items(part), part.threads, most), field)


def collect_placed(runner: Runner, placer: Placer, field: str, dtype: Any) -> Any:
    runner, view = viewed(placer.lens, runner)
    return runner.collect(_placed, view, placer, field, dtype=dtype)


def gather_membership(runner: Runner, placer: Placer, limit: float) -> sparse.csr_array:
    """In main memory. It is refused as soon as the parts so far show that it will not fit."""
    runner, view = viewed(placer.lens, runner)
    most, pieces, entries, height = limit / BYTES_PER_MEMBER, [], 0, 0
    for piece in runner.ask(_placed, view, placer, "membership", most):
        pieces.append(piece)
        entries, height = entries + piece.nnz, height + piece.shape[0]
        if entries > most / 8 and (expected := entries * view.height / height) > most:
            raise InputError(
                f"the membership needs about {expected * BYTES_PER_MEMBER / 1e9:.3g} GB, over the "
                f"limit of {limit / 1e9:.3g} GB; ask membership(X) for fewer rows at a time, "
                "lower loose, or raise memory_limit"
            )
    return sparse.vstack(pieces, "csr")


def _sizes(part: Part, view: PartView, placer: Placer) -> tuple[np.ndarray]:
    members = _placed(part, view, placer, "membership", np.inf)
    return (np.bincount(members.indices, minlength=members.shape[1]),)


def count_members(runner: Runner, placer: Placer) -> np.ndarray:
    runner, view = viewed(placer.lens, runner)
    return runner.add_up(_sizes, view, placer)[0].astype(np.int64)
