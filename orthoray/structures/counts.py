"""Counts and sums of a file's gold targets, for `orthoray check`."""

from collections.abc import Sequence

import numpy as np

from orthoray.corpus.sentence import Sentence
from orthoray.structures.gold import SplitContext, gold_values
from orthoray.structures.needs import lack_of_annotation, objection_to
from orthoray.structures.objective import readout_of
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.registry import objectives, structure_of, structures
from orthoray.structures.structure import LexicalPairs, Structure
from orthoray.structures.summaries import summary_of


def _made_for(sentences: Sequence[Sentence]) -> list[Structure]:
    """Return the structures, less those that are made for another kind of treebank."""
    return [s for s in structures() if lack_of_annotation(s, sentences) is None]


def count_targets(
    sentences: Sequence[Sentence], lexical_pairs: LexicalPairs, wordnet: OpenWordnet | None = None
) -> dict[str, dict[str, int]]:
    """Return the number and sum of each kind of depth and distance. A pair of words counts once."""
    totals = {}
    # A file that a wordnet does not know has its count of 0 shown.
    counted = [
        structure
        for structure in _made_for(sentences)
        if "wordnet" in structure.needs or objection_to(structure, sentences) is None
    ]
    for objective in objectives():
        structure = structure_of(objective)
        if structure not in counted or not readout_of(objective).is_correlated:
            continue
        summary = summary_of(structure, sentences)
        shared = SplitContext("check", lexical_pairs, wordnet, summary=summary)
        gold = gold_values(objective, sentences, shared)
        values = np.concatenate(
            [g if g.ndim == 1 else g[~np.tri(len(g), dtype=bool)] for g in gold]
        )
        totals[objective] = {
            "count": int(np.isfinite(values).sum()),
            "sum": round(float(np.nansum(values, dtype=np.float64))),
        }
    return totals


def unsupported_structures(
    sentences: Sequence[Sentence], wordnet: OpenWordnet | None = None
) -> dict[str, str]:
    """Return why the sentences cannot serve a structure, among those for their kind of treebank."""
    causes = {s.name: objection_to(s, sentences, wordnet) for s in _made_for(sentences)}
    return {name: cause for name, cause in causes.items() if cause is not None}
