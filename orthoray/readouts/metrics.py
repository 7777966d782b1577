"""The metrics that follow from a readout's targets, and those that a readout adds.

A metric's name alone says how it is averaged, so stored scores can be read without any plugin.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

Scale = Literal["correlation", "percent", "mean"]
"""A correlation is taken within each sentence. A percentage or a mean pools all targets."""


@dataclass(frozen=True)
class Metric:
    """A score that a readout adds to the usual ones. It is a mean over all targets of a split.

    Attributes:
        name: Its name in the result files, in lower-case letters, digits and underscores.
        values: A function of the predictions and the gold values, which are those that the
            readout's `loss` gets. It returns a value for each target, or NaN to leave one out.
        title: Its heading in the report. By default that is its name.
        higher_is_better: False for an error or a cost. A search for its best value minimises it.
    """

    name: str
    values: Callable[[Tensor, Tensor], Tensor]
    _: KW_ONLY
    title: str = ""
    higher_is_better: bool = True


class MetricDescription(NamedTuple):
    title: str
    scale: Scale
    higher_is_better: bool = True


STANDARD_METRICS = {
    "spearman": MetricDescription("ρ", "correlation"),
    "pearson": MetricDescription("Pearson's r", "correlation"),
    "kendall": MetricDescription("Kendall's τ", "correlation"),
    "spearman_offdiag": MetricDescription("ρ off the diagonal", "correlation"),
    "spearman_rowwise": MetricDescription("ρ by row", "correlation"),
    "spearman_selected": MetricDescription("ρ in the selected dimensions", "correlation"),
    "spearman_drop25": MetricDescription("ρ without 25% of the dimensions", "correlation"),
    "spearman_drop33": MetricDescription("ρ without 33% of the dimensions", "correlation"),
    "spearman_drop50": MetricDescription("ρ without 50% of the dimensions", "correlation"),
    "uuas": MetricDescription("UUAS", "percent"),
    "uas": MetricDescription("UAS", "percent"),
    "las": MetricDescription("LAS", "percent"),
    "root_accuracy": MetricDescription("root accuracy", "percent"),
    "label_accuracy": MetricDescription("label accuracy", "percent"),
    "bracket_precision": MetricDescription("bracket precision", "percent"),
    "bracket_recall": MetricDescription("bracket recall", "percent"),
    "bracket_f1": MetricDescription("bracket F1", "percent"),
}

OTHER_RESULTS = frozenset(
    "loss dims undefined_sentences parameters degrees_of_freedom sparsity_applied "
    "train_seconds".split()
)
"""The other names in a result file's `metric` column. These have no value for each sentence."""


def scale_of(metric: str) -> Scale:
    return STANDARD_METRICS[metric].scale if metric in STANDARD_METRICS else "mean"
