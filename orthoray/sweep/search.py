"""What a λ search is after. All figures are from dev."""

from collections.abc import Sequence
from typing import NamedTuple

from orthoray.job.schema import Search

_TOO_WEAK = 1e6


class Standing(NamedTuple):
    """Averaged over a probe's objectives."""

    spearman: float
    dims: float


def merit(rule: Search, standing: Standing, best_spearman: float) -> float:
    """Higher is better. Any probe within the tolerance beats any probe outside it."""
    if rule.goal == "best_spearman":
        return standing.spearman
    shortfall = best_spearman - rule.tolerance - standing.spearman
    return -_TOO_WEAK * (1 + shortfall) if shortfall > 0 else standing.spearman / 4 - standing.dims


def winner(rule: Search, standings: Sequence[Standing]) -> int:
    best = max(standing.spearman for standing in standings)
    return max(range(len(standings)), key=lambda i: merit(rule, standings[i], best))
