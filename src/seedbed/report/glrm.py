"""A low rank model in words and tables, for the terminal and for the report."""

from typing import Any

import numpy as np

from seedbed.core.wording import aligned, counted, number, share, shortened
from seedbed.glrm.problem import Problem

Table = tuple[list[str], list[list[str]]]
_STOPS = {
    "closed form": "solved in closed form",
    "converged": "converged after {}",
    "max_iter": "stopped at the limit of {}",
    "callback": "was stopped after {}",
}
_MOST_COLUMNS, _MOST_COMPONENTS = 200, 12
_PRINTED_COLUMNS, _PRINTED_COMPONENTS = 40, 6


def component_name(index: int) -> str:
    return f"component_{index}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return number(value)
    return shortened(value.round("s") if hasattr(value, "total_seconds") else _day(value), 24)


def _day(value: Any) -> Any:
    return value.strftime("%Y-%m-%d") if hasattr(value, "strftime") else value


class Summary:
    """`str` gives the text."""

    def __init__(self, model: Any, problem: Problem, errors: Any = None) -> None:
        self.model, self.errors, self.sources = model, errors, problem.layout.sources
        self._terms = [(term.regularizer.name, term.gamma) for term in (problem.on_x, problem.on_y)]
        self.held_out = bool(errors and errors.held_out)
        self.singular_values, self.right_vectors = model.svd()
        squares = self.singular_values**2
        #: Each singular value's share of the sum of squares of XY.
        self.shares = squares / (squares.sum() or 1.0)

    @property
    def title(self) -> str:
        model = self.model
        columns = counted(len(model.losses_), "column")
        return f"Rank {len(model.components_)} model of {counted(model.n_rows_, 'row')}, {columns}"

    @property
    def outcome(self) -> str:
        stop = _STOPS[self.model.stop_reason_].format(counted(self.model.n_iter_, "iteration"))
        terms = [
            f"{name.replace('_', ' ')}{f' (gamma {gamma:g})' * bool(gamma)} on {side}"
            for side, (name, gamma) in zip("XY", self._terms, strict=True)
            if name != "none"
        ]
        regularised = f"Regularisers: {', '.join(terms)}." if terms else "No regularisers."
        return f"Objective {number(self.model.objective_, 7)}; {stop}. {regularised}"

    @property
    def error_line(self) -> str:
        errors = self.errors
        if errors is None:
            return ""
        cells = counted(errors.numcnt + errors.catcnt, "held-out cell" if self.held_out else "cell")
        return (
            f"Error on {cells}: {number(errors.error, 3)}, against "
            f"{number(errors.baseline, 3)} for means and commonest levels."
        )

    @property
    def left_out(self) -> str:
        pairs = [f"{shortened(name)} ({why})" for name, why in self.model.left_out_.items()]
        more = f" and {len(pairs) - 12:,} more" * (len(pairs) > 12)
        return f"Left out: {', '.join(pairs[:12])}{more}." if pairs else ""

    def columns(self, most: int = _MOST_COLUMNS, components: int = _MOST_COMPONENTS) -> Table:
        """Each column's loss, its errors, and its value in the first archetypes."""
        archetypes, losses = self.model.archetypes_.head(components), self.model.losses_
        header = ["column", "loss", *["error", "mean or mode"] * (self.errors is not None)]
        rows = []
        for name in list(losses)[:most]:
            row = [shortened(name), losses[name]]
            if self.errors is not None:
                own = self.errors.by_column[name]
                shown = share if own.has_levels and own.cells else number
                row += [shown(own.error), shown(own.baseline)]
            rows.append([*row, *map(_cell, archetypes[name].tolist())])
        return [*header, *(f"archetype {index}" for index in archetypes.index)], rows

    def omitted(self, most: int = _MOST_COLUMNS, components: int = _MOST_COMPONENTS) -> str:
        extra = (
            (len(self.model.losses_) - most, "more column"),
            (len(self.model.components_) - components, "more archetype"),
        )
        parts = [counted(*each) for each in extra if each[0] > 0]
        return f"Not shown: {' and '.join(parts)}." if parts else ""

    def spectrum(self, most: int) -> Table:
        rows = zip(self.singular_values, self.shares, np.cumsum(self.shares), strict=True)
        return ["axis", "singular value", "share", "running share"], [
            [str(axis), number(value), share(part), share(whole)]
            for axis, (value, part, whole) in zip(range(most), rows, strict=False)
        ]

    def __str__(self) -> str:
        limits = _PRINTED_COLUMNS, _PRINTED_COMPONENTS
        (header, rows), (names, axes) = self.columns(*limits), self.spectrum(_MOST_COMPONENTS)
        paragraphs = (
            (f"{self.title}.", self.outcome, self.error_line, self.left_out),
            (aligned([header, *rows], (0, 1)), self.omitted(*limits)),
            (aligned([names, *axes]),),
        )
        return "\n\n".join("\n".join(filter(None, lines)) for lines in paragraphs)

    __repr__ = __str__
