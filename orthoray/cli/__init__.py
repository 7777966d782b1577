"""The command line. Commands import what they need, so that `--help` answers at once."""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated

from typer import Exit, Option, Typer

from orthoray.cli import cache, check, demo, doctor, erase, parse, report, run, score
from orthoray.support.errors import InputError, RunError
from orthoray.support.version import __version__

app = Typer(
    help="Which structures does a language model encode, in which layers and dimensions?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_OF_JOBS = run.run, demo.demo, check.check, report.report, report.ui
for _command in (*_OF_JOBS, score.score, parse.parse, erase.erase, doctor.doctor):
    app.command()(_command)
app.add_typer(cache.app, name="cache", help="List or prune the cache of word vectors.")


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(__version__)
        raise Exit


def _end_on_sigterm() -> None:
    """Treat SIGTERM as Ctrl-C, so that Ray is stopped and half-written files are cleared."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def main() -> None:
    _end_on_sigterm()
    gc.set_threshold(50_000)  # Libraries and treebanks make a million objects, and no garbage.
    atexit.register(gc.freeze)  # Nor does the end of the process have to collect them.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every locale has ρ, or a treebank's words.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="orthoray")
    except InputError as error:
        run.stop(2, str(error))
    except (RunError, OSError) as error:
        run.stop(1, f"{error}. What had finished is kept; mend this and run the command again.")
