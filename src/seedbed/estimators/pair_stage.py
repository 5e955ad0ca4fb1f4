"""What the second stages on pairs share: their rows, and which pairs they may measure."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from seedbed.canopy.custom import LETTERS_PER_EDIT, letter_counts
from seedbed.canopy.pairs import Pairs
from seedbed.canopy.records import RecordMeasure
from seedbed.canopy.rows import Measure, Rows, only
from seedbed.canopy.thresholds import text_radius
from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.estimators.canopy import Canopy, fitted_canopy, note_columns, refuse_parts
from seedbed.estimators.lens import KINDS, Lens
from seedbed.kernels.canopy.hits import Hits
from seedbed.tables.kinds import is_table

#: Records are compared with up to about this many others each, or in this many pairs.
_RECORD_NEIGHBOURS, _RECORD_PAIRS = 30, 2_000_000
#: Up to this many texts, the letter counts of every pair are compared.
_MOST_COUNTED = 20_000


class Stage:
    """Sets the model's `metric_`, `columns_` and `canopy_`.

    Without given canopies, identical rows are taken as one unless `keep_copies`, and so make no
    pairs. `measure` then has only the `distinct` rows, and `places` says which each row became.
    `bounded` says that only pairs within a known distance matter.
    """

    def __init__(
        self, model: Any, X: Any, keep_copies: bool = False, bounded: bool = False
    ) -> None:
        why = (
            "it measures pairs from anywhere among them; Canopy takes rows in parts, "
            "and its canopies can be clustered one at a time"
        )
        refuse_parts(X, model, why)
        threads, asked = Threads(model.n_jobs), model.metric
        by_fields = isinstance(asked, str) and asked == "record"
        lens, items = Lens.learn(X, "text" if by_fields else asked, model.columns)
        self._rows = lens.rows(items, threads)
        self.measure: Measure = self._rows
        self.height = self._rows.height
        self.by_trigrams = lens.form == "text" and lens.metric in ("text", "cosine")
        model.metric_, model.canopy_ = lens.metric, None
        if by_fields or (asked == "auto" and lens.form == "text"):
            self.measure, model.metric_ = RecordMeasure(self._rows, lens.fields(X)), "record"
        note_columns(model, X, lens)
        self.pairs, canopy = None, model.canopy
        counts_edits = isinstance(lens.metric, str) and lens.metric in LETTERS_PER_EDIT
        by_letters = canopy is None and bounded and counts_edits and self.height <= _MOST_COUNTED
        if canopy is None and not by_letters and lens.metric not in ("text", *KINDS):
            if lens.form == "objects" and not is_table(X):
                raise InputError("these rows have no cheap distance; pass a canopy with a metric")
            canopy = Canopy(
                members="all", columns=model.columns, n_jobs=model.n_jobs, random_state=0
            )
        if sparse.issparse(canopy):
            if canopy.shape[0] != self.height:
                raise InputError(f"the membership has {canopy.shape[0]} rows, for {self.height}")
            self.pairs = Pairs(sparse.csr_array(canopy != 0), threads)
        elif canopy is not None:
            model.canopy_ = fitted_canopy(canopy, X)
            self.pairs = model.canopy_.pairs()
        self.distinct = self.places = np.arange(self.height, dtype=np.int32)
        if self.pairs is None and not keep_copies:
            self._merge_copies(items)
        #: A cheap distance that bounds the number of edits, if that is how pairs are found.
        self.letters: Rows | None = None
        if by_letters:
            self.letters = letter_counts(items[self.distinct], threads, self.measure.blank)
            self._letters_per_edit = LETTERS_PER_EDIT[lens.metric]

    def _merge_copies(self, items: Any) -> None:
        keys = items
        if items.ndim == 2:
            direction = np.random.default_rng(0).random(items.shape[1])
            keys = (
                items @ direction if sparse.issparse(items) else np.einsum("ij,j", items, direction)
            )
        codes, rows = pd.factorize(keys)[0], self.places
        if codes.max() + 1 == self.height:
            return
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]
        alike = rows[firsts != rows]
        apart = alike[self.measure.between(firsts[alike], alike) > 0]
        firsts[apart] = apart
        self.distinct, self.places = rows[firsts == rows], (np.cumsum(firsts == rows) - 1)[firsts]
        self.measure = self.measure.take(self.distinct)

    @property
    def searched(self) -> Rows | None:
        """The rows, if no canopy is given and every pair within a radius can be found."""
        unaided = self.pairs is None and self.letters is None
        return self.measure if unaided and isinstance(self.measure, Rows) else None

    def text_reach(self, loosest: float) -> float:
        """`loosest`, or less if that would compare too many records."""
        measure = self.measure.joined if isinstance(self.measure, RecordMeasure) else self.measure
        neighbours, before = (
            max(_RECORD_NEIGHBOURS, 2 * _RECORD_PAIRS / self.height),
            measure.measured,
        )
        radius = text_radius(measure, loosest, neighbours)
        measure.measured = before
        return radius

    def covered(self, radius: float) -> Iterator[Hits]:
        """The pairs in given canopies, or else those whose text is within `radius`, measured."""
        if self.pairs is not None:
            return self.pairs.measured(self.measure)
        if self.letters is not None:
            return self._few_edits(self.letters, radius)
        assert isinstance(self.measure, RecordMeasure)
        return self.measure.candidates(min(radius, 1.0))

    def _few_edits(self, letters: Rows, radius: float) -> Iterator[Hits]:
        reach = self._letters_per_edit * (np.ceil(radius) - 1) + 0.5
        for left, right, _ in letters.close_pairs(reach):
            distances = self.measure.between(left, right)
            yield only(Hits(left, right, distances), distances < radius)
