"""`orthoray report` and `orthoray ui`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folder = Annotated[Path, Argument(metavar="DIR", help="A job's output folder.")]


def report(folder: Folder) -> None:
    """Draw the report again from the finished trials, and rebuild MLflow."""
    from orthoray.api.publishing import publish
    from orthoray.output.folder import OutputFolder
    from orthoray.report.terminal import print_summary

    print_summary(publish(OutputFolder(folder), force=True))


def ui(
    folder: Folder,
    port: Annotated[int, Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Show the results in MLflow."""
    from orthoray.api.ui import serve
    from orthoray.output.folder import OutputFolder

    serve(OutputFolder(folder), port, browser)
