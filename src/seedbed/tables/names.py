"""Finding columns by name, whatever their letter case or spacing."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from seedbed.core.errors import InputError
from seedbed.core.wording import listed


def unmarked(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text[:1] == "'" and text[1:].lstrip().startswith((*"=+-@",)) else text


def folded(text: Any) -> str:
    """What is left of a name or label without the differences that typing makes."""
    plain = " ".join(unicodedata.normalize("NFKC", unmarked(str(text))).casefold().split())
    return plain.rstrip(".") or plain


def _key(name: Any) -> str:
    return folded(name).replace("_", "").replace(" ", "")


def places_of(wanted: Iterable[Any], names: Sequence[Any]) -> list[int | None]:
    """Where each wanted name is: spelt exactly, or else spelt alike by just one column."""
    exact = {name: place for place, name in enumerate(names)}
    wanted, alike = list(wanted), dict[str, int | None]()
    if any(name not in exact for name in wanted):
        taken = set(wanted)
        for place, name in enumerate(names):
            if name not in taken:
                alike[_key(name)] = None if _key(name) in alike else place
    return [exact[name] if name in exact else alike.get(_key(name)) for name in wanted]


def find_columns(wanted: Iterable[Any], names: Sequence[Any], what: str = "the table") -> list[int]:
    """As `places_of`, but a column that is not there is an error."""
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    places = places_of(wanted, names)
    missing = [name for name, place in zip(wanted, places, strict=True) if place is None]
    if missing:
        others = [str(name) for place, name in enumerate(names) if place not in places]
        close = difflib.get_close_matches(str(missing[0]), others, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(names)}"
        raise InputError(f"{what} has no column {listed(missing)}; {hint}")
    return [place for place in places if place is not None]


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with _2, _3, ... after any that is taken or repeated."""
    seen, result = set(taken), []
    for name in names:
        candidate, number = name, 1
        while candidate in seen:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(candidate)
        result.append(candidate)
    return result
