"""The rows under the table of best layers: selectivity, and means over objectives."""

from collections.abc import Iterator, Sequence

import pandas as pd

from orthoray.job.presets import PAPER_OBJECTIVES
from orthoray.report.table import digits_of
from orthoray.results.analysis import Analysis, joined
from orthoray.structures.objective import readout_of

PAPER_ROW = "selectivity"
_COLUMN = ["place", "probe"]


def derived_cells(analysis: Analysis) -> pd.DataFrame:
    """Return the table's cells that are worked out from its others."""
    scores = analysis.at_best_layer(analysis.plain(analysis.seeds[analysis.seeds["main"]]))
    wide = scores.pivot(index=[*_COLUMN, "seed"], columns="objective", values="value")
    wide = wide[[name for name in analysis.objectives if name in wide]]
    parts = [*_by_objective(wide, analysis.controls), *_means(wide, analysis.controls)]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["row"])


def _by_objective(wide: pd.DataFrame, controls: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Yield each objective's score less that of each control with its readout."""
    for name in (name for name in wide.columns if name not in controls):
        readout = readout_of(name)
        for control in (own for own in wide if own in controls and readout_of(own) == readout):
            title = f"selectivity of {name} against {control}"
            yield _cells(title, _less(wide[name], wide[control]), digits_of(readout.metric))


def _means(wide: pd.DataFrame, controls: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Yield the mean ρ of the real structures, and the paper's selectivity where it applies."""
    correlated = [name for name in wide.columns if readout_of(name).metric == "spearman"]
    has = wide[[name for name in correlated if name not in controls]].notna()
    # Means over different objectives do not compare, so only the fullest set has one.
    fullest = has.columns[has.iloc[has.sum(axis=1).argmax()]] if len(has) else []
    if len(fullest) > 1:
        yield _cells("mean without controls", wide[fullest].mean(axis=1, skipna=False), 3)
    if set(PAPER_OBJECTIVES) <= set(wide):
        real, random = (
            wide[[name for name in PAPER_OBJECTIVES if (name in controls) == is_control]]
            for is_control in (False, True)
        )
        means = (own.mean(axis=1, skipna=False) for own in (real, random))
        yield _cells(PAPER_ROW, _less(*means), 3)


def _less(scores: pd.Series, controls: pd.Series) -> pd.Series:
    """Return the difference seed by seed, or from the control's mean if it has other seeds."""
    has_same_seeds = (scores.isna() == controls.isna()).groupby(_COLUMN).transform("all")
    return scores - controls.where(has_same_seeds, controls.groupby(_COLUMN).transform("mean"))


def _cells(title: str, by_seed: pd.Series, digits: int) -> pd.DataFrame:
    by_probe = by_seed.dropna().groupby(_COLUMN, sort=False)
    cells = by_probe.agg(mean="mean", std="std", n="count").reset_index()
    names = [joined(title, place) for place in cells.pop("place")]
    return cells.rename(columns={"probe": "column"}).assign(row=names, digits=digits)


def caption(cells: pd.DataFrame) -> str:
    """Return the sentences that define the selectivities among `derived_cells`."""
    titles = {row.partition(", ")[0] for row in cells["row"]}
    text = ""
    if any(title.startswith("selectivity of") for title in titles):
        text += " An objective's selectivity is its score less that of the control."
    if PAPER_ROW in titles:
        text += (
            " Selectivity alone is the paper's: the mean of its six objectives less that of its "
            "two controls."
        )
    return text
