"""Results go to standard output; notices and progress go to standard error."""

import contextlib
import json
import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # it brings NumPy, which --help should not wait for
    from seedbed.core.progress import Listener, Progress


def notice(message: object) -> None:
    """One line, with no control character that a cell could have smuggled in."""
    line = "".join(each if each.isprintable() else " " for each in str(message))
    print(f"seedbed: {line}", file=sys.stderr)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_plain(result), allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


@contextlib.contextmanager
def working(task: str) -> Iterator[Listener | None]:
    """On a terminal, shows a bar while the block runs, and gives a listener that moves it."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[detail]}"),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False
    ) as bars:
        bar = bars.add_task(task, total=None, detail="")

        def listen(event: Progress) -> None:
            # A total of one more keeps the clock running between stages.
            detail, total = f"{event.done}/{event.total} {event.time_left()}", event.total + 1
            bars.update(
                bar, description=event.stage, completed=event.done, total=total, detail=detail
            )

        yield listen
