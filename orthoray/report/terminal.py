"""What a run prints at its end."""

import shlex
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as Grid

from orthoray.evaluation.sentence_scores import counts_every_length
from orthoray.report.findings import cautions
from orthoray.report.languages import language_tables
from orthoray.report.models import comparison_table
from orthoray.report.table import digits_of, interval_text
from orthoray.report.tables import best_layers
from orthoray.results.analysis import METRIC_NAMES, Analysis, every_length_note


def print_summary(analysis: Analysis) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    makers = (comparison_table, language_tables, best_layers) if analysis.results.finished else ()
    for table in islice(chain.from_iterable(make(analysis) for make in makers), 1):
        grid = Grid("", *table.columns, box=box.SIMPLE_HEAD, collapse_padding=True)
        for row, cells in table.grid.items():
            grid.add_row(
                row,
                *("\n".join(filter(None, [c.text, c.note])) for c in cells),
            )
        title = analysis.model if table.name == "best_layers" else table.title
        if not console.is_terminal:
            console.width = max(console.width, 32 + 20 * len(table.columns))
        console.print(f"\n{title}. {table.caption}", grid)
    folder = analysis.results.folder
    lines = [
        *cautions(analysis),
        f"Report:  {folder / 'report.html'}",
        f"Numbers: {folder / 'summary.csv'}",
        f"Probes:  {folder / 'trials'}",
        f"MLflow:  orthoray ui {shlex.quote(str(folder))}",
    ]
    console.print("\n".join(lines), soft_wrap=True)


def print_file_scores(file: str, summary: pd.DataFrame, lengths: Sequence[int] = ()) -> None:
    """Print a file's main scores. `lengths` are those of its scored sentences, in words."""
    grid = Grid("", "", "score", "95% interval", "sentences", "word order", box=box.SIMPLE_HEAD)
    for row in summary[summary["metric"].isin(METRIC_NAMES)].to_dict("records"):
        digits = digits_of(row["metric"])
        value, baseline = (
            f"{row[key]:.{digits}f}" if pd.notna(row[key]) else ""
            for key in ("value", "word_order")
        )
        names = row["objective"], METRIC_NAMES[row["metric"]]
        grid.add_row(*names, value, interval_text(row, digits), f"{row['sentences']:,}", baseline)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 100
    console.print(file, soft_wrap=True)
    console.print(grid)
    if counts_every_length(np.array(lengths)) and (summary["metric"] == "spearman").any():
        console.print(every_length_note("this file"), soft_wrap=True)
