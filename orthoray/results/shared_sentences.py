"""Scoring all of a job's models on the same sentences, where they skip different ones."""

from dataclasses import replace

from orthoray.results.cells import HELD_OUT
from orthoray.results.results import CELL, Results, summarised

_SCORE = ["trial", "treebank", "split", "objective", "metric"]


def uneven_splits(results: Results) -> set[tuple[str, str, str]]:
    """Return each model, treebank and held-out split that has sentences which another skips."""
    if (cells := results.by_sentence) is None:
        return set()
    return {
        (model, treebank, split)
        for (model, treebank), dataset in cells.datasets.items()
        for split in HELD_OUT
        if split in dataset["splits"] and not cells.shared(model, treebank, split).all()
    }


def on_shared_sentences(results: Results) -> Results:
    """Return the results that the job would have had if every model skipped what any one skips.

    Only dev and test scores change. Those that cannot be taken again, for lack of their values by
    sentence, are left out.
    """
    if results.by_sentence is None or not (uneven := uneven_splits(results)):
        return results
    cells, rows = results.by_sentence.on_shared_sentences(), results.results
    is_uneven = rows.set_index(["model", "treebank", "split"]).index.isin(uneven)
    values = {
        (trial, own["treebank"], own["split"], *measure): value
        for own in rows.loc[is_uneven, [*CELL, "split"]].drop_duplicates().to_dict("records")
        for trial, scores in cells.by_trial(tuple(own[key] for key in CELL), own["split"])
        for measure, value in scores.values().items()
    }
    keys = rows.loc[is_uneven, _SCORE].itertuples(index=False, name=None)
    rows = rows.copy()
    rows.loc[is_uneven, "value"] = [values.get(key, float("nan")) for key in keys]
    rows = rows.dropna(subset="value")
    return replace(results, results=rows, summary=summarised(rows, cells), by_sentence=cells)
