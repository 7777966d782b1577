"""Counts and sums of a file's gold targets, for `orthoray check`."""

from collections.abc import Iterable, Sequence

import numpy as np

from orthoray.corpus.sentence import Sentence
from orthoray.structures import lexical
from orthoray.structures.objective import LABEL, readout_of
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.registry import LexicalPairs, gold_values, objectives, structure_of
from orthoray.support.user_code import called


def count_targets(
    sentences: Sequence[Sentence], lexical_pairs: LexicalPairs, wordnet: OpenWordnet | None = None
) -> dict[str, dict[str, int]]:
    """Return the number and sum of each kind of depth and distance. A pair of words counts once."""
    totals = {}
    for objective in (name for name in objectives() if readout_of(name) != LABEL):
        gold = gold_values(objective, sentences, "check", lexical_pairs, wordnet)
        values = np.concatenate(
            [g if g.ndim == 1 else g[~np.tri(len(g), dtype=bool)] for g in gold]
        )
        totals[objective] = {
            "count": int(np.isfinite(values).sum()),
            "sum": round(float(np.nansum(values, dtype=np.float64))),
        }
    return totals


def unsupported_structures(
    sentences: Sequence[Sentence], wanted: Iterable[str] = (), wordnet: OpenWordnet | None = None
) -> dict[str, str]:
    """Return why the sentences cannot serve a structure: of the `wanted` objectives, or of all."""
    structures = dict.fromkeys(map(structure_of, wanted or objectives()))
    causes = {
        own.name: lexical.objection(sentences, wordnet)
        if own is lexical.STRUCTURE
        else called(own.objection, sentences, doing=lambda: "in a structure's objection")
        for own in structures
    }
    return {name: cause for name, cause in causes.items() if cause is not None}
