"""`python -m scripts.interval_coverage TRIAL_FOLDER...`: how often the 95% intervals are right.

A trial's test sentences stand for the language. Splits of several sizes are drawn from them, and
each split's interval is held against the score of all.
"""

import sys
from pathlib import Path

import numpy as np

from orthoray.evaluation.intervals import intervals
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.output import sentence_files
from orthoray.readouts.metrics import STANDARD_METRICS
from orthoray.results.metrics import PERCENTAGES
from scripts.markdown import markdown

SIZES = 2, 5, 10, 30, 100, 400, 2000
_LENGTH_DRAWS = 40
_SPLITS_EACH = 50
_LIKE_LENGTH = 0.15
"""A sentence stands in for those whose length is within this share, since long ones are rare."""


def coverage(scores: SentenceScores, size: int, random: np.random.Generator) -> float:
    """Return the share of splits of this size whose interval holds the truth, for one measure."""
    defined = np.flatnonzero(scores.counts[0])
    sums = scores.sums[0, defined]
    counts = scores.counts[0, defined]
    lengths = scores.lengths[defined]
    is_pooled = scores.are_pooled.item()
    covered = []
    for _ in range(_LENGTH_DRAWS):
        wanted = random.choice(lengths, size)
        # A correlation is for the lengths that the split has. An accuracy is for all sentences.
        pools = {
            length: np.flatnonzero(is_pooled | (abs(lengths - length) <= _LIKE_LENGTH * length))
            for length in np.unique(wanted)
        }
        truth = np.mean([sums[pool].sum() / counts[pool].sum() for pool in pools.values()])
        truth *= 100 if is_pooled else 1
        drawn = np.stack([random.choice(pools[length], _SPLITS_EACH) for length in wanted], 1)
        splits = SentenceScores(scores.measures * _SPLITS_EACH, sums[drawn], counts[drawn], wanted)
        low, high = intervals(splits).T
        covered.append((low <= truth) & (truth <= high))
    return float(np.mean(covered))


def main(folders: list[str]) -> None:
    random = np.random.default_rng(0)
    lines = []
    for folder in folders:
        scores = sentence_files.read(Path(folder) / "scores.safetensors")["test"]
        for objective, metric in scores.measures:
            if metric == "spearman" or metric in PERCENTAGES:
                shares = (coverage(scores.only([(objective, metric)]), n, random) for n in SIZES)
                title = f"{objective} {STANDARD_METRICS[metric].title}"
                lines.append([title, *(f"{share:.0%}" for share in shares)])
    print(markdown(["sentences", *SIZES], lines))


if __name__ == "__main__":
    main(sys.argv[1:])
