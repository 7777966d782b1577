"""CSV files that hold users' text, and that a spreadsheet may open."""

import re
from collections.abc import Sequence

import pandas as pd

from orthoray.support.ownership import Recogniser, starting_with

_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")


def spreadsheet_csv(table: pd.DataFrame) -> str:
    """Return the table as CSV, with an apostrophe before text that would be run as a formula."""
    return str(table.astype(object).map(_defused).to_csv(index=False))


def _defused(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value


def table_starting_with(columns: Sequence[str]) -> Recogniser:
    """Return a recogniser of the CSV files whose first columns are these."""
    return starting_with(",".join(columns).encode())
