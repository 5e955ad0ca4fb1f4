"""Options that several commands share. Nothing slow is imported until a file is read."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from seedbed.cli.console import notice, working
from seedbed.core.errors import InputError

if TYPE_CHECKING:
    from seedbed.tables.reading import Source
    from seedbed.tables.scanned.series import Scan

_MOST_NOTICES, _PATIENCE = 10, "3s"

File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="Delimited text (also compressed), Parquet, xlsx, JSON Lines or .npy; "
        "- is standard input.",
    ),
]
Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        help="Delimited text (also compressed), Parquet, xlsx, JSON Lines or .npy: one file, "
        "many, a folder or a quoted pattern; - is standard input.",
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

    def read(self, path: Path, **choices: Any) -> Source:
        """Read a file, and say what was assumed. `choices` go to `read_source`, and come first."""
        with working(f"reading {path}"):
            from seedbed.tables.reading import read_source

            source = read_source(path, **self._arguments() | choices)
        _say_surprises(path, source.notes)
        return source

    def scan(self, paths: list[Path], name: str, **choices: Any) -> Scan:
        with working(f"reading {name}"):
            from seedbed.tables.scanned.source import scan_files

            scan = scan_files(paths, **self._arguments() | choices)
        _say_surprises(name, scan.notes)
        return scan

    def gives_array(self, path: Path, as_table: bool, **choices: Any) -> bool:
        from seedbed.tables.scanned.source import gives_array

        picked = {"ignore": self.ignore or (), "categorical": self.categorical or ()}
        return gives_array([path], as_table, **picked | choices)

    def _arguments(self) -> dict[str, Any]:
        from seedbed.tables.files import Dialect

        dialect = Dialect(self.sep, self.header, self.skip, self.encoding, self.sheet)
        forms = {"dialect": dialect, "decimal": self.decimal, "dates": self.dates}
        return forms | {"ignore": self.ignore or (), "categorical": self.categorical or ()}


def _say_surprises(name: object, notes: list[str]) -> None:
    """Those are the notes that say that something in the files was passed over."""
    surprises = [note for note in notes if note.startswith(("skipped ", "used only "))]
    for note in surprises[:_MOST_NOTICES]:
        notice(f"{name}: {note}")
    if more := surprises[_MOST_NOTICES:]:
        notice(f"{name}: skipped rows in {len(more):,} more places")


@dataclasses.dataclass(frozen=True)
class Scale:
    """Where rows are held."""

    memory_limit: Annotated[
        str | None,
        Option(metavar="SIZE", help="Such as 2GB. Files that need more are streamed from disk."),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run on this Dask cluster, which must see the files."),
    ] = None

    device = "auto"

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        if not self.scheduler:
            yield
            return
        try:
            from distributed import Client

            client = Client(self.scheduler, timeout=_PATIENCE)
        except ImportError:
            wanted = '"dask[array,dataframe,distributed]"'
            raise InputError(f"--scheduler needs Dask: pip install {wanted}") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a scheduler at {self.scheduler}: {error}") from None
        with client:
            yield


@dataclasses.dataclass(frozen=True)
class ScaleAndDevice(Scale):
    device: Annotated[str, Option(metavar="cpu|cuda", help="Default: the CPU.")] = "auto"


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's keyword-only `reading` and `scale` with the options that make them."""
    given = inspect.signature(command).parameters
    groups = {name: given[name].annotation for name in ("scale", "reading") if name in given}
    shared = {name: inspect.signature(group).parameters for name, group in groups.items()}
    own = [each for each in given.values() if each.name not in groups]
    own += [each for group in shared.values() for each in group.values()]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{field: options.pop(field) for field in shared[name]})
        with options.get("scale", Scale()).connected():
            command(**options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
