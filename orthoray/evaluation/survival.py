"""How much of a probe's lead over a baseline survives a change of the text."""

import math
from typing import NamedTuple

import numpy as np

from orthoray.evaluation.intervals import effective_number, mean_interval, resampled
from orthoray.evaluation.sentence_scores import Measure, SentenceScores


class Survival(NamedTuple):
    """A share of the lead in percent, with its 95% interval. All are NaN if there is no lead."""

    survives: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan


def surviving_lead(
    measure: Measure, real: SentenceScores, changed: SentenceScores, baseline: SentenceScores
) -> Survival:
    """Return (changed - baseline) / (real - baseline), from three scores of the same sentences.

    The interval is Fieller's: the shares s for which a paired test cannot tell the changed text's
    lead from s times the real one. It is bounded only if the real lead is itself significant, and
    without that no share is given.
    """
    scores = [of_text.only([measure]) for of_text in (real, changed, baseline)]
    values = np.array([of_text.values()[measure] for of_text in scores])
    draws = np.concatenate([resampled(of_text) for of_text in scores])
    draws = draws[:, np.isfinite(draws).all(0)]
    lead, changed_lead = values[:2] - values[2]
    lead_draws = draws[:2] - draws[2]
    sentences = effective_number(scores[0].distinct().terms()[1][0])
    lowest_lead, _ = mean_interval(lead, lead_draws[0], sentences)
    if not lowest_lead > 0:
        return Survival()

    covariance = np.cov(lead_draws, bias=True)
    covariance *= (lead - lowest_lead) ** 2 / covariance[0, 0]  # Now it holds squared margins.
    # The ends solve (changed_lead - s * lead)² = its squared margin, which is quadratic in s.
    a = lead**2 - covariance[0, 0]
    b = lead * changed_lead - covariance[0, 1]
    c = changed_lead**2 - covariance[1, 1]
    half_width = math.sqrt(max(b**2 - a * c, 0)) / a
    ends = b / a - half_width, b / a + half_width
    return Survival(*(100 * float(share) for share in (changed_lead / lead, *ends)))
