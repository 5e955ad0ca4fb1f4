"""A search's ranking, in words and as a table."""

import os
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from seedbed.core.errors import InputError
from seedbed.core.wording import aligned, counted, number, shortened

_MOST_LINES, _MOST_FAILURES = 40, 10


def picture_format(path: str | os.PathLike[str]) -> str:
    if (kind := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise InputError(f"cannot tell how to write {path}; end its name with .png, .svg or .pdf")
    return kind


def setting(value: Any) -> str:
    """A parameter's value, briefly."""
    if getattr(value, "ndim", 0) == 2:
        return "{} x {} values".format(*value.shape)
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{float(value):g}"
    return shortened(getattr(value, "__name__", value), 40)


def _score(value: Any) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else number(float(value), 6)


@dataclass(repr=False)
class Standings:
    estimator: str
    results: Any
    sort_by: str
    parameters: list[str]
    reason: str
    higher_is_better: bool
    n_combinations: int
    n_held_out: int  #: 0 for scores on the training rows, 1 for a validation set, or the folds

    @property
    def fitted(self) -> Any:
        return self.results[self.results["error"].isna()]

    @property
    def title(self) -> str:
        return f"Search over {', '.join(self.parameters) or 'one setting'} of {self.estimator}"

    @property
    def outcome(self) -> str:
        fitted, tried = len(self.fitted), len(self.results)
        parts = [f"{counted(fitted, 'model')} fitted"]
        parts += [f"{tried - fitted:,} failed"] * (fitted < tried)
        parts += [f"{self.n_combinations - tried:,} not tried"] * (tried < self.n_combinations)
        rows = {0: "the training rows", 1: "the validation rows"}.get(
            self.n_held_out, f"{self.n_held_out} folds"
        )
        if self.sort_by == "holdout_error":
            rows = f"hidden cells of {rows}"
        first = "highest" if self.higher_is_better else "lowest"
        reason = f": {self.reason}" if self.reason else ""
        return (
            f"{', '.join(parts)}. Scored on {rows}.\n"
            f"Sorted by {self.sort_by}, {first} first{reason}."
        )

    def described(self, row: Any, names: list[str] | None = None) -> str:
        names = self.parameters if names is None else names
        return ", ".join(f"{name}={setting(row[name])}" for name in names)

    def table(self, most: int) -> tuple[list[str], list[list[str]]]:
        fitted = self.fitted
        hidden = {*self.parameters, "error", "seconds"}
        if "k" in fitted and "n_clusters" in fitted and (fitted["k"] == fitted["n_clusters"]).all():
            hidden.add("k")
        scores = [name for name in fitted if name not in hidden]
        rows = [
            [
                *(str(rank), *(setting(row[name]) for name in self.parameters)),
                *(*(_score(row[name]) for name in scores), f"{row['seconds']:.3f}"),
            ]
            for rank, row in enumerate(fitted.head(most).to_dict("records"), 1)
        ]
        return ["rank", *self.parameters, *scores, "seconds"], rows

    def failures(self, most: int) -> list[list[str]]:
        failed = self.results[self.results["error"].notna()].head(most).to_dict("records")
        return [[self.described(row), shortened(row["error"], 200)] for row in failed]

    def __repr__(self) -> str:
        header, rows = self.table(_MOST_LINES)
        text = aligned([header, *rows], range(1, 1 + len(self.parameters)))
        if more := len(self.fitted) - len(rows):
            text += f"\nand {more:,} more"
        parts = [f"{self.title}\n{self.outcome}", text]
        if failures := self.failures(_MOST_FAILURES):
            parts.append("\n".join(["Failed:", *(f"  {what}: {why}" for what, why in failures)]))
        return "\n\n".join(parts)
