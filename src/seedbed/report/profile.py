"""What sets each cluster apart, in figures and in words."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seedbed.core.wording import number, share, shortened
from seedbed.tables.columns import Column

#: A difference below this many deviations is not worth words.
_NOTABLE = 0.3
_MOST_TRAITS, _TRAITS_IN_A_NAME = 4, 2
#: Shares are judged on one scale, that of an even split, so that rare levels do not win.
_SHARE_DEVIATION = 0.5


class Trait(NamedTuple):
    words: str  #: "high spend"
    value: str  #: in the cluster
    overall: str


def show(column: Column, value: float) -> str:
    """A value of a column without levels, in its own units."""
    if column.kind == "number" or np.isnan(value):
        # 2,014.6 against 2,015.2 needs more digits than 12.3 against 45.6.
        ratio = abs(column.mean) / column.deviation if column.deviation else 1
        return number(value, 3 + int(np.clip(np.log10(max(ratio, 1)), 0, 8)))
    if column.kind == "date":
        moment = np.datetime64(round(value * 86_400), "s")
        return str(moment.astype("M8[D]") if column.deviation > 2 else moment).replace("T", " ")
    sizes = {"days": 86_400, "h": 3600, "min": 60}
    unit = next((unit for unit, size in sizes.items() if abs(value) >= 2 * size), "s")
    return f"{number(value / sizes.get(unit, 1), 3)} {unit}"


@dataclass
class Profile:
    """A feature is a column without levels, or one level of a column. Gaps count in neither."""

    columns: list[Column]
    column_of: np.ndarray  #: for each feature
    level_of: np.ndarray
    means: np.ndarray  #: for each cluster and feature; for a level, its share of the rows
    overall: np.ndarray
    deviations: np.ndarray

    def __post_init__(self) -> None:
        has_levels = np.array([column.has_levels for column in self.columns])[self.column_of]
        scales = np.where(has_levels, _SHARE_DEVIATION, self.deviations)
        differences = np.nan_to_num(self.means - self.overall)
        #: How far each cluster is from all rows, in deviations.
        self.effects = differences / np.where(scales > 0, scales, np.inf)
        # "Mostly X" says more than "seldom Y".
        self._interest = np.abs(self.effects) * np.where(has_levels & (self.effects < 0), 0.6, 1)

    def label(self, feature: int, length: int = 28) -> str:
        column = self.columns[self.column_of[feature]]
        if not column.has_levels:
            return shortened(column.name, length)
        level = column.levels[self.level_of[feature]]
        level = ("no", "yes")[level] if column.kind == "boolean" else level
        return f"{shortened(column.name, length)}: {shortened(level, length)}"

    def text(self, feature: int, value: float) -> str:
        column = self.columns[self.column_of[feature]]
        if column.has_levels and not np.isnan(value):
            return share(round(value, 12) + 0.0)
        return show(column, value)

    def traits(self, cluster: int) -> list[Trait]:
        """The largest differences from all rows, one for each column."""
        interest, traits = self._interest[cluster].copy(), list[Trait]()
        while len(traits) < _MOST_TRAITS and interest.max() >= _NOTABLE:
            feature = int(interest.argmax())
            interest[self.column_of == self.column_of[feature]] = 0
            value, overall = self.means[cluster, feature], self.overall[feature]
            words = self._words(feature, self.effects[cluster, feature], value)
            traits.append(Trait(words, self.text(feature, value), self.text(feature, overall)))
        return traits

    def _words(self, feature: int, effect: float, value: float) -> str:
        column, label = self.columns[self.column_of[feature]], self.label(feature)
        if column.has_levels:
            return (
                label
                if effect > 0 and value > 0.5
                else f"{('less', 'more')[int(effect > 0)]} {label}"
            )
        pairs = {"date": ("early", "recent"), "duration": ("short", "long")}
        word = pairs.get(column.kind, ("low", "high"))[int(effect > 0)]
        return f"{'very ' * int(abs(effect) > 2)}{word} {label}"

    def names(self) -> list[str]:
        """A few words for each cluster: more of them where two would sound alike."""
        words = [[trait.words for trait in self.traits(each)] for each in range(len(self.means))]
        names = [", ".join(each[:_TRAITS_IN_A_NAME]) for each in words]
        for count in range(_TRAITS_IN_A_NAME + 1, _MOST_TRAITS + 1):
            _, groups, sizes = np.unique(names, return_inverse=True, return_counts=True)
            for cluster in np.flatnonzero(sizes[groups] > 1):
                names[cluster] = ", ".join(words[cluster][:count])
        return [name or ("near the average" if len(names) > 1 else "all rows") for name in names]

    def strongest(self, count: int, sizes: Any) -> np.ndarray:
        """The features that differ most, with each column's together, strongest column first."""
        spread = np.sqrt(np.average(self.effects**2, axis=0, weights=sizes))
        strength, of_column = spread + np.abs(self.effects).max(axis=0) / 4, self.column_of
        for place, column in enumerate(self.columns):
            if len(column.levels) == 2:  # one says it all
                strength[np.flatnonzero(of_column == place)[0]] = -1
        best = np.full(len(self.columns), -np.inf)
        np.maximum.at(best, of_column, strength)
        worthy = (strength == best[of_column]) | (strength > _NOTABLE / 2)
        worthy &= strength >= min(0.02, strength.max())
        chosen = np.argsort(-strength, kind="stable")
        chosen = chosen[worthy[chosen]][:count]
        return chosen[np.lexsort((of_column[chosen], -best[of_column[chosen]]))]
