"""A result table, and its forms: a grid for HTML and the terminal, CSV and LaTeX."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from orthoray.evaluation.sentence_scores import ACCURACIES
from orthoray.support.spreadsheets import spreadsheet_csv

_TEXT = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_MATH = {"±": "pm", "ρ": "rho", "τ": "tau", "λ": "lambda", "≥": "geq"}
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: rf"\text{name}{{}}" for char, name in (_TEXT | {"|": "bar"}).items()},
    **{char: rf"$\{name}$" for char, name in _MATH.items()},
    **{char: f"{{{char}}}" for char in "[*"},  # After a row's \\, these would be its options.
}


_KEPT = ["row", "column", "solver", "layer", "split", "mean", "std", "n", "digits"]
_KEPT += ["ci_low", "ci_high", "sentences"]


class Cell(NamedTuple):
    text: str = ""
    note: str = ""
    best: bool = False
    tied: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    description: str
    data: pd.DataFrame
    """A line per cell: `row`, `column`, and `mean`, `std`, `n` and `digits`, or else `text`."""

    @property
    def caption(self) -> str:
        if "solver" not in self.data:
            return self.description
        spread = "".join(f" Throughout, {key} is {value}." for key, value in self._constant.items())
        if "std" in self.data and self.data["std"].notna().any():
            spread += " ± is the standard deviation over n seeds."
        if "ci_low" in self.data and self.data["ci_low"].notna().any():
            low, high = (f"{count:,.0f}" for count in self.data["sentences"].agg(["min", "max"]))
            count = low if low == high else f"{low} to {high}"
            spread += f" In brackets, a 95% interval over the {count} distinct sentences scored."
        solvers = sorted(self.data["solver"].dropna().unique())
        named = f"Solver: {solvers[0]}." if len(solvers) == 1 else "Solvers: both, as labelled."
        return f"{self.description}{spread} {named}"

    @property
    def _constant(self) -> dict[str, int]:
        """The layer and the number of seeds, where a wide table has them in its caption alone."""
        keys = [key for key in ("layer", "n") if key in self.data and len(self.columns) > 6]
        return {key: int(self.data[key].max()) for key in keys if self.data[key].nunique() == 1}

    @property
    def columns(self) -> list[str]:
        column = self.data["column"]
        return list(
            column.sort_values().unique() if column.dtype == "category" else column.unique()
        )

    @property
    def grid(self) -> dict[str, list[Cell]]:
        rows = self.data.drop(columns=list(self._constant)).to_dict("records")
        cells = {(row["row"], row["column"]): _cell(row) for row in rows}
        columns = self.columns
        return {
            row: [cells.get((row, column), Cell()) for column in columns]
            for row in self.data["row"].unique()
        }

    def csv(self) -> str:
        """Return one line per cell, with numbers as numbers. No text can be taken for a formula."""
        data = self.data.drop(columns="digits", errors="ignore")
        return spreadsheet_csv(data)

    def latex(self) -> str:
        lines = [" & ".join(["", *map(escape_latex, self.columns)]) + r" \\", r"\midrule"]
        for row, cells in self.grid.items():
            lines.append(" & ".join([escape_latex(row), *map(_latex_cell, cells)]) + r" \\")
            if any(cell.note for cell in cells):
                notes = (rf"{{\scriptsize {escape_latex(cell.note)}}}" for cell in cells)
                lines.append(" & ".join(["", *notes]) + r" \\")
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}.",
                r"\begin{table*}\centering\small",
                rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}",
                r"\toprule",
                *lines,
                r"\bottomrule",
                r"\end{tabular}",
                rf"\caption{{{escape_latex(f'{self.title}. {self.caption}')}}}",
                rf"\label{{tab:{self.name}}}",
                "\\end{table*}\n",
            ]
        )


def mean_and_std(row: Any, digits: int = 3) -> str:
    spread = "" if pd.isna(row["std"]) else f" ± {row['std']:,.{digits}f}"
    return f"{row['mean']:,.{digits}f}{spread}"


def interval_text(row: Any, digits: int = 3) -> str:
    if pd.isna(row["ci_low"]):
        return "(no interval)"
    return f"[{row['ci_low']:.{digits}f}, {row['ci_high']:.{digits}f}]"


def digits_of(metric: str) -> int:
    return 0 if metric == "dims" else 1 if metric in ACCURACIES else 3


def cells_of(rows: pd.DataFrame, row: object, column: object) -> pd.DataFrame:
    """Return rows of a summary as a table's data, at these rows and columns."""
    cells = rows.assign(row=row, column=column, digits=rows["metric"].map(digits_of))
    return cells[_KEPT].reset_index(drop=True)


def baseline_cells(rows: pd.DataFrame, row: object, column: object) -> pd.DataFrame:
    """Return the baselines of a summary's rows as a table's data, once for each cell."""
    cells = rows.assign(row=row, column=column, digits=rows["metric"].map(digits_of))
    cells = cells.assign(mean=cells["baseline"], std=float("nan")).dropna(subset="mean")
    return cells.drop_duplicates(["row", "column"])[
        ["row", "column", "split", "mean", "std", "digits"]
    ]


def _cell(row: dict[Any, Any]) -> Cell:
    if pd.notna(row.get("text")):
        return Cell(row["text"])
    notes = {"layer": "layer {:.0f}", "share": "{:.0%}", "n": "n={:.0f}"}
    notes |= {"gain_kept": "{:.0%} kept"}
    note = ", ".join(form.format(row[key]) for key, form in notes.items() if pd.notna(row.get(key)))
    if pd.notna(row.get("ci_low")):
        note = f"{interval_text(row, int(row['digits']))}\n{note}".strip()
    text = mean_and_std(row, int(row["digits"]))
    return Cell(text, note, row.get("best") is True, row.get("tied") is True)


def escape_latex(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in " ".join(text.split()))
    return re.sub(r"\$\\lambda\$\\_([SO])", r"$\\lambda_\1$", escaped)


def _latex_cell(cell: Cell) -> str:
    text = escape_latex(cell.text)
    text = rf"\textbf{{{text}}}" if cell.tied else text
    return rf"\underline{{{text}}}" if cell.best else text
