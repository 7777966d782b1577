"""The output of `erase` and `judge`: CSV files and a figure, in a folder that may be a user's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from orthoray.report.figure_files import SUFFIXES, is_figure
from orthoray.support.files import local_path
from orthoray.support.ownership import guarded_output
from orthoray.support.spreadsheets import spreadsheet_csv, table_starting_with

_ROWS_AT_A_TIME = 10_000
_RECOGNISED_COLUMNS = 4


class TablesAndFigure:
    """Making one raises InputError if a user's file has one of the names, before any work is done.

    `columns` has each table's columns by its name. The figure takes the name of one of the tables.
    """

    def __init__(self, out: Path, columns: Mapping[str, Sequence[str]], figure: str) -> None:
        self._folder = guarded_output(local_path(out, "--out"))
        self._figure = self._folder.root / figure
        self._recognisers = {
            name: table_starting_with(names[:_RECOGNISED_COLUMNS])
            for name, names in columns.items()
        }
        for name, is_ours in self._recognisers.items():
            self._folder.check(self._folder.root / f"{name}.csv", is_ours)
        for suffix in SUFFIXES:
            self._folder.check(self._figure.with_suffix(f".{suffix}"), is_figure)

    @property
    def directions(self) -> str:
        table = self._figure.with_suffix(".csv")
        return f"Numbers: {table}\nFigure:  {table.with_suffix('.png')}"

    def save(
        self,
        tables: Mapping[str, pd.DataFrame],
        figures: Mapping[str, bytes],
        other_model: str | None,
    ) -> None:
        """Write the tables that have rows. An earlier run's file of an empty one is removed."""
        remark = {"other_model": other_model} if other_model else {}
        for name, table in tables.items():
            path = self._folder.root / f"{name}.csv"
            if table.empty:
                self._folder.remove(path, self._recognisers[name])
                continue
            with self._folder.scratch(path) as scratch:
                with (scratch / path.name).open("x", encoding="utf-8", newline="") as file:
                    for start in range(0, len(table), _ROWS_AT_A_TIME):
                        part = table.iloc[start : start + _ROWS_AT_A_TIME].assign(**remark)
                        text = spreadsheet_csv(part)
                        print(text.partition("\n")[2] if start else text, end="", file=file)
                self._folder.move_in(scratch / path.name, path, self._recognisers[name])
        for suffix, content in figures.items():
            self._folder.write(self._figure.with_suffix(f".{suffix}"), content, is_figure)
