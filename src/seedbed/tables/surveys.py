"""Learning and typing a table's columns when its rows are in parts."""

import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.engine.parts import Each, Part, Runner
from seedbed.tables.cells import Spelling, Typist
from seedbed.tables.columns import kind_of, number_block
from seedbed.tables.digests import Digest, chance_among, decide
from seedbed.tables.frames import as_text, to_series
from seedbed.tables.kinds import TYPED
from seedbed.tables.learning import Learnt, Wishes, holds_lists
from seedbed.tables.tallies import Stretch, moments_of

_ROW = "the row with index"


class Recipe(NamedTuple):
    """How a part's column is to be read."""

    place: int
    kind: str
    spelling: Spelling | None = None
    code_of: dict[Any, int] | None = None

    def stretch(self, cells: pd.Series, weights: np.ndarray | None = None) -> Stretch:
        spelling = self.spelling
        if spelling is None and kind_of(cells) == "text" != self.kind:
            # A gap can make objects of booleans.
            spelling = Spelling("text" if self.kind == "category" else self.kind)
        return Stretch(cells.name, cells if spelling is None else retyped(cells, spelling), weights)


def numbered(part: Part) -> pd.DataFrame:
    """The part's table, indexed by the rows' numbers among all rows."""
    return part.rows().set_axis(pd.RangeIndex(part.first, part.first + part.height))


def retyped(cells: pd.Series, how: Spelling) -> pd.Series:
    typed = Typist.read_as(cells.name, as_text(cells), how, lambda at: f"{_ROW} {cells.index[at]}")
    return to_series(typed.values).set_axis(cells.index)


@contextlib.contextmanager
def placing_rows(runner: Runner) -> Iterator[None]:
    """A part knows a faulty row by its number; the runner knows which file it is in."""
    try:
        yield
    except InputError as error:
        placed = re.sub(rf"{_ROW} (\d+)", lambda found: runner.place(int(found[1])), str(error))
        raise InputError(placed) from None


def by_part(runner: Runner, *columns: np.ndarray | None) -> Each:
    """Each part's slices of these arrays, any of which can be None."""
    ends = enumerate(itertools.pairwise([0, *np.cumsum(runner.heights)]))
    return {n: tuple(c if c is None else c[a:b] for c in columns) for n, (a, b) in ends}


def _by_column(part: Part, task: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    calls = [(item,) for item in items]
    return part.threads.map(task, calls, part.threads.usable(10 * part.height))


def _joined(answers: Iterable[list[Any]]) -> list[Any]:
    """Each column's tallies, joined in row order. One None makes the whole None."""
    joined = next(answers := iter(answers))
    for later in answers:
        joined = [a and b and a.joined(b) for a, b in zip(joined, later, strict=True)]
    return joined


def _digests(part: Part, places: list[int], chance: float) -> list[Digest | None]:
    frame = part.rows()

    def digest(cells: pd.Series) -> Digest | None:
        if holds_lists(cells):
            return None
        plain = Typist([]).read_plain(text := as_text(cells))
        return Digest.of(text, part.first, plain and plain.values, chance)

    return _by_column(part, digest, (frame.iloc[:, place] for place in places))


def spellings_of(
    runner: Runner, places: list[int], as_text: Collection[int] = (), expected: bool = False
) -> dict[int, Spelling]:
    """How each of these columns of text is to be read. Those that hold lists are left out."""
    if not places:
        return {}
    found = _joined(runner.ask(_digests, places, chance_among(runner.heights.sum())))
    digests = {place: each for place, each in zip(places, found, strict=True) if each}
    return decide(digests, runner.sample.columns.tolist(), runner.place, as_text, expected)


def _by_recipe(
    part: Part,
    recipes: Collection[Recipe],
    task: Callable[[Recipe, pd.Series], Any],
    amounts: Iterable[Recipe],
    together: Callable[[np.ndarray, list[Any]], Iterable[Any]],
) -> list[Any]:
    """`together` does the task for the block of those `amounts` that are numbers already."""
    frame = numbered(part)
    places, block = number_block(frame, (each.place for each in amounts if each.kind == "number"))
    dtypes = frame.dtypes.tolist()
    done = dict(zip(places, together(block, [dtypes[at] for at in places]), strict=True))
    rest = [(each, frame.iloc[:, each.place]) for each in recipes if each.place not in done]
    answers = _by_column(part, lambda pair: task(*pair), rest)
    done |= {each.place: answer for (each, _), answer in zip(rest, answers, strict=True)}
    return [done[each.place] for each in recipes]


def _tallies(part: Part, asked: Mapping[Recipe, Any], weights: Any) -> list[Any]:
    return _by_recipe(
        part,
        asked,
        lambda recipe, cells: asked[recipe](recipe.stretch(cells, weights)),
        (recipe for recipe, question in asked.items() if question is Stretch.moments),
        lambda block, dtypes: moments_of(block, dtypes, weights),
    )


def values_of(part: Part, recipes: list[Recipe]) -> list[np.ndarray]:
    return _by_recipe(
        part,
        recipes,
        lambda recipe, cells: recipe.stretch(cells).values(recipe.code_of),
        (recipe for recipe in recipes if recipe.code_of is None),
        lambda block, _: block.T,
    )


def gaps_of(part: Part, recipes: list[Recipe]) -> list[np.ndarray]:
    return _by_recipe(
        part,
        recipes,
        lambda recipe, cells: np.asarray(recipe.stretch(cells).series.array.isna()),
        recipes,
        lambda block, _: np.isnan(block).T,
    )


def learn_over_parts(
    runner: Runner, weights: np.ndarray | None, wishes: Wishes
) -> tuple[list[Learnt | str], list[Recipe]]:
    """An answer for each column, and recipes for those that are used. It takes 1 to 5 passes."""
    series = dict(enumerate(cells for _, cells in runner.sample.items()))
    kinds = {at: kind_of(cells) for at, cells in series.items() if at not in wishes.ignored}
    known = runner.sample.attrs.get(TYPED, {})
    notes = {at: known[name] for at, name in enumerate(wishes.names) if name in known}
    texts = [place for place, kind in kinds.items() if kind == "text" and place not in notes]
    spellings = spellings_of(runner, texts, wishes.forced)
    answers: list[Learnt | str] = ["lists" if at in kinds else "ignored" for at in series]
    asking, recipes = {}, []
    for place, kind in kinds.items():
        if (how := spellings.get(place)) or place not in texts:
            recipe = Recipe(place, how.kind if how else kind, how)
            note = how.note if how else notes.get(place, "")
            asking[recipe] = wishes.learn(place, recipe.kind, series[place].dtype, note)
    tallies, each = dict.fromkeys(asking), by_part(runner, weights)
    while True:
        asked = {}
        for recipe, tally in tallies.items():
            try:
                asked[recipe] = asking[recipe].send(tally)
            except StopIteration as end:
                answers[recipe.place] = end.value
                if isinstance(end.value, Learnt):
                    recipes.append(recipe._replace(code_of=end.value.code_of))
        if not asked:
            return answers, sorted(recipes, key=lambda recipe: recipe.place)
        with placing_rows(runner):
            tallies = dict(zip(asked, _joined(runner.ask(_tallies, asked, each=each)), strict=True))
