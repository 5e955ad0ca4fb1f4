"""Reading H2O's options, and refusing those that Seedbed lacks."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from seedbed.core.errors import InputError
from seedbed.core.wording import listed
from seedbed.estimators.glrm_options import number
from seedbed.estimators.grid_trials import Deadline


def choice[T](name: str, value: Any, choices: Mapping[str, T]) -> T:
    """As in H2O, letter case and underscores do not matter."""
    for spelling, meaning in choices.items():
        if str(value).replace("_", "").lower() == spelling.replace("_", "").lower():
            return meaning
    raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def refuse(what: str, options: Mapping[str, Any]) -> None:
    """None is H2O's way to leave an option unset."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"Seedbed's {what} does not support {listed(given)}; leave it out")


def as_seed(seed: Any) -> int | None:
    if seed is not None and not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number; got {seed!r}")
    return None if seed in (None, -1) else int(seed) % 2**64


def deadline_of(max_runtime_secs: Any) -> Deadline:
    return Deadline(number("max_runtime_secs", max_runtime_secs or 0) or None)
