"""Scores, intervals and p-values as text."""

from typing import Any

import pandas as pd


def mean_and_std(row: Any, digits: int = 3) -> str:
    spread = "" if pd.isna(row["std"]) else f" ± {row['std']:,.{digits}f}"
    return f"{row['mean']:,.{digits}f}{spread}"


def interval_text(row: Any, digits: int = 3) -> str:
    if pd.isna(row["ci_low"]):
        return "(no interval)"
    return f"[{row['ci_low']:.{digits}f}, {row['ci_high']:.{digits}f}]"


def gap_text(test: Any, digits: int = 3) -> str:
    """Return the size of a test's difference with its interval, whichever side is ahead."""
    if test["difference"] >= 0:
        ends = test
    else:
        ends = {"ci_low": -test["ci_high"], "ci_high": -test["ci_low"]}
    return f"{abs(test['difference']):.{digits}f} {interval_text(ends, digits)}"


def p_text(p: float) -> str:
    return "< .001" if p < 0.001 else f"{p:.3f}".removeprefix("0")
