"""What a run prints at its end."""

import shlex

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from orthoray.report.analysis import Analysis
from orthoray.report.findings import cautions
from orthoray.report.tables import best_layers


def print_summary(analysis: Analysis) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for table in best_layers(analysis) if analysis.results.finished else ():
        grid = Grid("", *table.columns, box=box.SIMPLE_HEAD, collapse_padding=True)
        for row, cells in table.grid.items():
            grid.add_row(row, *(f"{cell.text}\n{cell.note}" for cell in cells))
        if not console.is_terminal:
            console.width = max(console.width, 24 + 20 * len(table.columns))
        solvers = " and ".join(table.data["solver"].dropna().unique())
        console.print(f"\n{analysis.model}, {solvers} solver: Spearman's ρ, mean ± std over seeds")
        on_train = "; controls on train" if analysis.controls else ""
        console.print(f"Layers are picked on dev and scored on test{on_train}.", grid)
    folder = analysis.results.folder
    lines = [
        *cautions(analysis),
        f"Report:  {folder / 'report.html'}",
        f"Numbers: {folder / 'summary.csv'}",
        f"Probes:  {folder / 'trials'}",
        f"MLflow:  orthoray ui {shlex.quote(str(folder))}",
    ]
    console.print("\n".join(lines), soft_wrap=True)
