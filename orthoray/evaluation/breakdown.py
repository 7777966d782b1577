"""Accuracy by relation, by edge length and by label, from the tallies of a split."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from orthoray.evaluation.intervals import share_interval
from orthoray.evaluation.sentence_scores import SentenceScores, Tally

if TYPE_CHECKING:  # Planning imports this module, and needs no scipy.
    from scipy.sparse import csr_array

_SHARES = {"precision": "predicted", "recall": "gold"}
"""Each percentage, and the count that it divides the correct ones by."""


def breakdown(scores: SentenceScores, seeds: int = 1) -> pd.DataFrame:
    """Return the counts, averaged over seeds, and the percentages with their 95% intervals.

    Edges have no precision, since a wrongly predicted edge has no gold relation.
    """
    from scipy.sparse import csr_array

    scores = scores.distinct()
    rows = pd.DataFrame(scores.tallies, columns=Tally._fields)
    of_labels = rows["by"] == "label"
    numbers = rows["number"].to_numpy(int)
    right = rows["predicted"] == rows["gold"].where(of_labels, "found")
    counted = {
        "gold": rows.assign(value=rows["gold"]),
        "predicted": rows.assign(value=rows["predicted"])[of_labels],
        "correct": rows.assign(value=rows["gold"])[right],
    }
    keys = {name: part[["objective", "by", "value"]] for name, part in counted.items()}
    index = pd.MultiIndex.from_frame(pd.concat(keys.values())).unique().sort_values()

    def sums(tallies: pd.DataFrame) -> csr_array:
        """Return the matrix that adds up these tallies for each of the table's rows."""
        entries = index.get_indexer(pd.MultiIndex.from_frame(tallies)), tallies.index
        return csr_array((np.full(len(tallies), 1 / seeds), entries), (len(index), len(rows)))

    adding = {name: sums(tallies) for name, tallies in keys.items()}
    table = index.to_frame(index=False)
    for name, matrix in adding.items():
        table[name] = (matrix @ numbers).round(6)
    table["predicted"] = table["predicted"].where(table["by"] == "label")
    for share, total in _SHARES.items():
        table[share] = 100 * table["correct"] / table[total]
    tallied = _by_sentence(scores, numbers)
    for share, total in _SHARES.items():
        ends = np.full((len(table), 2), np.nan)
        if tallied is not None and (known := np.flatnonzero(table[share].notna())).size:
            correct = adding["correct"][known] @ tallied
            asked = adding[total][known] @ tallied
            ends[known] = 100 * share_interval(correct, asked, scores.lengths)
        table[[f"{share}_ci_low", f"{share}_ci_high"]] = ends
    return table


def _by_sentence(scores: SentenceScores, numbers: np.ndarray) -> "csr_array | None":
    """Return each tally's count in each sentence, if that was stored."""
    from scipy.sparse import csr_array

    if not scores.has_tallied_sentences:
        return None
    entries = np.ones(len(scores.tallied)), scores.tallied, np.cumsum([0, *numbers])
    return csr_array(entries, (len(numbers), len(scores.lengths)))


def confusions(tallies: Sequence[Tally], seeds: int = 1) -> pd.DataFrame:
    """Return how often each label is taken for another, the commonest first."""
    rows = pd.DataFrame(tallies, columns=Tally._fields).query("by == 'label' and gold != predicted")
    counts = rows.groupby(["objective", "gold", "predicted"])["number"].sum() / seeds
    return counts.sort_values(ascending=False, kind="stable").reset_index()
