"""The `seedbed` command."""

import atexit
import gc
import io
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from seedbed.cli.console import notice
from seedbed.core.errors import InputError

#: Each is a function of that name in a module of that name here, with its examples in EXAMPLES.
#: A module imports what is slow inside the function, so that --help does not wait for it.
COMMANDS: list[str] = [
    "canopy",
    "dedupe",
    "glrm",
    "grid",
    "kmeans",
    "predict",
]

_EXAMPLES = """
seedbed kmeans customers.csv -k auto --labels out.csv --model m.npz --report r.html
seedbed predict m.npz new.csv --labels new-out.csv
"""


def _epilog(examples: str) -> str:
    # \b stops the lines from being wrapped into one paragraph.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in examples.strip().splitlines())


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"seedbed {version('seedbed')}")
        raise typer.Exit


def _seedbed(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Cluster the rows of a table."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2, after one line, for a user's mistake."""
    if arguments is None:  # the process is ours, and a fifth of a short run would go on collecting
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
        # Unwinding removes half-written outputs, and the working copy that a cluster was given.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(epilog=_epilog(_EXAMPLES))(_seedbed)
    for name in COMMANDS:
        module = import_module(f"seedbed.cli.{name}")
        app.command(name, epilog=_epilog(module.EXAMPLES))(getattr(module, name))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: notice(message)
        try:
            return typer.main.get_command(app).main(words, "seedbed", standalone_mode=False) or 0
        except InputError as error:
            notice(error)
        except typer.TyperException as error:
            notice(error.format_message())
        except OSError as error:
            notice(error)
        except MemoryError:
            notice("there is not enough memory for this input")
    return 2
