"""The PNG and the PDF of a figure that a command writes beside its table."""

import io
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

from orthoray.support.progress import say

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = "png", "pdf"


def is_figure(path: Path) -> bool:
    """Return whether `figure_files` could have made this file, and its table lies beside it."""
    return path.with_suffix(".csv").exists() and b"Matplotlib v" in path.read_bytes()


def figure_files(figure: "Figure", title: str) -> dict[str, bytes]:
    """Give the figure a title, and return its files by their suffixes."""
    from matplotlib import rc_context

    from orthoray.report.rendering.lettering import choose_fonts

    figure.suptitle(fill(title, int(12 * figure.get_figwidth())), fontsize=10)
    if key := choose_fonts(figure):
        say(key.strip())
    files = {suffix: io.BytesIO() for suffix in SUFFIXES}
    with rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default, Type 3.
        for suffix, file in files.items():
            figure.savefig(file, format=suffix, dpi=150)
    return {suffix: file.getvalue() for suffix, file in files.items()}
