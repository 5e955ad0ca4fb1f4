"""Options that several commands share. Nothing slow is imported until a file is read."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from seedbed.cli.console import notice, working

if TYPE_CHECKING:
    from seedbed.tables.reading import Source

File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="Delimited text (also compressed), Parquet, xlsx, JSON Lines or .npy; "
        "- is standard input.",
    ),
]
Seed = Annotated[int, Option(metavar="N", min=0, help="Seed for the random choices.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, help="Threads. Default: all cores.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Model = Annotated[Path | None, Option(metavar="OUT", help="Save the model (.npz).")]
Report = Annotated[Path | None, Option(metavar="OUT", help="Write an HTML report.")]


def table_output(what: str) -> Any:
    """An option that names a table to write."""
    return Option(metavar="OUT", help=f"Write {what} (.csv, .tsv, .parquet or .xlsx).")


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a table. `with_reading` turns the fields into a command's options."""

    ignore: Annotated[
        list[str] | None, Option(metavar="COL", help="Leave a column out. Can be repeated.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Take a column's values as labels. Can be repeated."),
    ] = None
    sep: Annotated[
        str | None, Option(metavar="CHAR", help="Separator: a character, tab or whitespace.")
    ] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row is names.")
    ] = None
    skip: Annotated[int | None, Option(metavar="N", min=0, help="Lines above the table.")] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Needed unless UTF-8, UTF-16 or cp1252.")
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Worksheet. Default: the largest.")
    ] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="Decimal mark.")] = None
    dates: Annotated[
        str | None, Option(metavar="dmy|mdy", help="The order in dates such as 01/02/2024.")
    ] = None

    def read(self, path: Path, **choices: Any) -> "Source":
        """Read a file, and say what was assumed. `choices` go to `read_source`, and come first."""
        with working(f"reading {path}"):
            from seedbed.tables.files import Dialect
            from seedbed.tables.reading import read_source

            dialect = Dialect(self.sep, self.header, self.skip, self.encoding, self.sheet)
            given = {"ignore": self.ignore or (), "categorical": self.categorical or ()}
            source = read_source(
                path, dialect, decimal=self.decimal, dates=self.dates, **given | choices
            )
        for note in source.surprises:
            notice(f"{path}: {note}")
        return source


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's keyword-only `reading: Reading` with the options that make one."""
    shared = inspect.signature(Reading).parameters
    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "reading"
    ]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(reading=Reading(**{name: options.pop(name) for name in shared}), **options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
