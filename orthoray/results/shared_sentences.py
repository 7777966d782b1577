"""Scoring all of a job's models on the same sentences, where they skip different ones."""

from dataclasses import replace

from orthoray.results.cell_scores import HELD_OUT
from orthoray.results.collecting import RunScores
from orthoray.results.columns import CELL
from orthoray.results.summaries import summarised

_SCORE = ["trial", "treebank", "split", "objective", "metric"]


def uneven_splits(run: RunScores) -> set[tuple[str, str, str]]:
    """Return each model, treebank and held-out split that has sentences which another skips."""
    cells = run.by_sentence
    return {
        (*dataset, split)
        for dataset, record in cells.datasets.items()
        for split in HELD_OUT
        if split in record["splits"] and not cells.shared(dataset, split).all()
    }


def on_shared_sentences(run: RunScores) -> RunScores:
    """Return the scores that the job would have had if every model skipped what any one skips.

    Only dev and test scores change. Those that cannot be taken again, for lack of their values by
    sentence, are left out.
    """
    uneven = uneven_splits(run)
    if not uneven:
        return run
    cells = run.by_sentence.on_shared_sentences()
    rows = run.results.copy()
    is_uneven = rows.set_index(["model", "treebank", "split"]).index.isin(uneven)
    values = {
        (trial, cell["treebank"], cell["split"], *measure): value
        for cell in rows.loc[is_uneven, [*CELL, "split"]].drop_duplicates().to_dict("records")
        for trial, scores in cells.by_trial(tuple(cell[key] for key in CELL), cell["split"])
        for measure, value in scores.values().items()
    }
    keys = rows.loc[is_uneven, _SCORE].itertuples(index=False, name=None)
    rows.loc[is_uneven, "value"] = [values.get(key, float("nan")) for key in keys]
    rows = rows.dropna(subset="value")
    return replace(run, results=rows, summary=summarised(rows, cells), by_sentence=cells)
