"""What `orthoray score` prints."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as Grid

from orthoray.evaluation.sentence_scores import counts_every_length
from orthoray.readouts.metrics import STANDARD_METRICS, scale_of
from orthoray.report.sections.wording import every_length_note

_Row = Mapping[Hashable, Any]


def print_file_scores(file: str, summary: pd.DataFrame, lengths: Sequence[int] = ()) -> None:
    """Print a file's main scores. `lengths` are those of its scored sentences, in words."""
    baselines = list(summary.columns[summary.columns.get_indexer(["sentences"])[0] + 1 :])
    titles = [name.replace("_", " ") for name in baselines]
    grid = Grid("", "", "score", "95% interval", "sentences", *titles, box=box.SIMPLE_HEAD)
    for row in _main_rows(summary):
        digits = _digits(row)
        grid.add_row(
            *_names(row),
            _number(row["value"], digits),
            _interval(row, digits),
            f"{row['sentences']:,}",
            *(_number(row[name], digits) for name in baselines),
        )
    console = _console()
    console.print(file, soft_wrap=True)
    console.print(grid)
    if counts_every_length(np.array(lengths)) and (summary["metric"] == "spearman").any():
        console.print(every_length_note("this file"), soft_wrap=True)


def print_nonce_scores(nonce: pd.DataFrame) -> None:
    columns = ("real", "nonce", "baseline", "lead that survives", "95% interval")
    grid = Grid("", "", *columns, box=box.SIMPLE_HEAD)
    for row in _main_rows(nonce):
        scores = (_number(row[key], _digits(row)) for key in ("real", "nonce", "baseline_value"))
        no_share = "no clear lead" if row["baseline"] else ""
        share = no_share if pd.isna(row["survives"]) else f"{row['survives']:.0f}%"
        grid.add_row(*_names(row), *scores, share, _interval(row, 0))
    console = _console()
    console.print(f"In the nonce text, {nonce['replaced'].max():.0f}% of the words are replaced.")
    console.print(grid)


def _main_rows(table: pd.DataFrame) -> Iterator[_Row]:
    """Yield the rows, without the variants of a correlation."""
    for row in table.to_dict("records"):
        if row["metric"] == "spearman" or scale_of(row["metric"]) != "correlation":
            yield row


def _names(row: _Row) -> tuple[str, str]:
    metric = row["metric"]
    return row["objective"], STANDARD_METRICS[
        metric
    ].title if metric in STANDARD_METRICS else metric


def _digits(row: _Row) -> int:
    return 1 if scale_of(row["metric"]) == "percent" else 3


def _number(value: float, digits: int) -> str:
    return "" if pd.isna(value) else f"{value:.{digits}f}"


def _interval(row: _Row, digits: int) -> str:
    ends = (_number(row[key], digits) for key in ("ci_low", "ci_high"))
    return "" if pd.isna(row["ci_low"]) else f"[{', '.join(ends)}]"


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 130
    return console
