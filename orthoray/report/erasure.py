"""An erasure's figure, and what its controls allow one to say."""

import io
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from orthoray.evaluation.intervals import SIGNIFICANCE
from orthoray.report.plotting import COLOURS, new_panels
from orthoray.report.table import interval_text
from orthoray.support.progress import say

_NAMES = {
    "probe": "the probe's subspace",
    "random": "a random one",
    "variance_matched": "one of equal variance",
}
_AXES = {"loss_increase": "Rise in loss (nats)", "kl": "KL from intact (nats)"}


def statements(table: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    """Yield a few lines on each objective."""
    for name, own in table.query("metric == 'loss_increase'").groupby("objective", sort=False):
        rows = own.set_index("erased")
        yield f"{name}: erasing {rows.loc['probe', 'dims']} dimensions raises the loss by"
        for key, title in _NAMES.items():
            row = rows.loc[key]
            share = f"{row['variance']:.1%} of the variance"
            yield f"  {row['value']:.3f} {interval_text(row)} for {title}, with {share}"
        mine = tests[tests["objective"] == name]
        beaten = mine.loc[(mine["difference"] > 0) & (mine["p"] < SIGNIFICANCE), "control"]
        if len(beaten) == len(mine):
            yield (
                "  That is more than both controls, so the model relies on something in this "
                "subspace. It need not be the structure itself."
            )
        else:
            level = " or for ".join(
                _NAMES[key] for key in mine["control"] if key not in set(beaten)
            )
            yield f"  That is not clearly more than for {level}: no evidence of a special reliance."


def is_figure(path: Path) -> bool:
    """Return whether the file is a figure that `figures` could have made, beside its table."""
    return path.with_suffix(".csv").exists() and b"Matplotlib v" in path.read_bytes()


def figures(table: pd.DataFrame, subject: str) -> dict[str, bytes]:
    """Return the figure's files by their suffixes."""
    from orthoray.report.lettering import choose_fonts

    groups = table[table["erased"].isin(_NAMES)].groupby(["objective", "metric"], sort=False)
    titles = [f"{own['objective'].iloc[0]}, {own['dims'].iloc[0]} dimensions" for _, own in groups]
    figure, panels = new_panels(titles, "", "", 1.5)
    for (_, own), panel in zip(groups, panels, strict=True):
        panel.barh(own["erased"].map(_NAMES), own["value"], color=[COLOURS[1], "0.7", "0.7"])
        panel.hlines(range(len(own)), own["ci_low"], own["ci_high"], color="black")
        panel.set(xlabel=_AXES[own["metric"].iloc[0]], ylim=(len(own) - 0.5, -0.5))
    figure.suptitle(f"{subject}; 95% intervals", fontsize=10)
    if key := choose_fonts(figure):
        say(key.strip())
    files = {suffix: io.BytesIO() for suffix in ("png", "pdf")}
    for suffix, file in files.items():
        figure.savefig(file, format=suffix, dpi=150)
    return {suffix: file.getvalue() for suffix, file in files.items()}
