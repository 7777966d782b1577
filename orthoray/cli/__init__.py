"""The command line. Commands import what they need, so that `--help` answers at once."""

import io
import signal
import sys
from typing import Annotated

from typer import Exit, Option, Typer

from orthoray.cli import (
    cache,
    check,
    demo,
    doctor,
    erase,
    fetch,
    find,
    judge,
    parse,
    report,
    run,
    score,
    status,
)
from orthoray.support.errors import InputError, RunError
from orthoray.support.version import __version__

app = Typer(
    help="Which structures does a language model encode, in which layers and dimensions?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_JOB_COMMANDS = (
    run.run,
    demo.demo,
    check.check,
    fetch.fetch,
    status.status,
    find.find,
    report.report,
    report.ui,
)
_PROBE_COMMANDS = score.score, parse.parse, erase.erase, judge.judge
for _command in (*_JOB_COMMANDS, *_PROBE_COMMANDS, doctor.doctor):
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every locale has ρ, or a treebank's words.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="orthoray")
    except InputError as error:
        run.stop(2, str(error))
    except (RunError, OSError) as error:
        run.stop(1, f"{error}. What had finished is kept; mend this and run the command again.")
