"""What a readout is."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orthoray.readouts.metrics import OTHER_RESULTS, STANDARD_METRICS, Metric
from orthoray.readouts.targets import ReadsTargets, TargetKind
from orthoray.support.errors import InputError, unknown

if TYPE_CHECKING:
    from torch import Tensor

    from orthoray.readouts.gradients import Gradients, RowInputs

_USUAL_METRICS: dict[TargetKind, tuple[str, ...]] = {
    "depths": ("spearman", "pearson", "kendall"),
    "distances": ("spearman", "pearson", "kendall", "spearman_offdiag", "spearman_rowwise"),
    "labels": ("label_accuracy",),
    "heads": ("uas", "uuas"),
}
"""The metrics that all targets of a kind have, whatever their structure. The main one is first."""


@dataclass(frozen=True)
class Parameter:
    """A tensor that a readout trains beside the rotation and the scaling. Each objective has one.

    Attributes:
        shape: Its sizes. "labels" stands for the number of labels. "rank" stands for the number of
            coordinates of y, and must come last.
        start: Its value at the start, or a function of the shape and a seeded NumPy generator.
        rate: Adam's learning rate, which decays to zero, or a function of the shape that gives it.
        update: A function `update(values, gradient, descend)` that takes a step in place of plain
            Adam, for example to keep a constraint. `descend(gradient)` takes Adam's step. Both
            tensors have a leading axis for the trials that are trained together.
    """

    shape: tuple[int | Literal["labels", "rank"], ...] = ()
    _: KW_ONLY
    start: float | Callable[[tuple[int, ...], np.random.Generator], ArrayLike] = 0.0
    rate: float | Callable[[tuple[int, ...]], float] = 0.02
    update: Callable[[Tensor, Tensor, Callable[[Tensor], None]], None] | None = None

    def __post_init__(self) -> None:
        is_sequence = isinstance(self.shape, tuple | list)
        if not is_sequence or "rank" in self.shape[:-1] or not all(map(_is_size, self.shape)):
            raise InputError(
                f"a Parameter cannot have the shape {self.shape!r}; give a tuple of positive "
                'integers, "labels" and, in the last position, "rank"'
            )

    @property
    def has_rank(self) -> bool:
        """Whether its last axis runs over the coordinates of y."""
        return "rank" in self.shape

    def sized(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Return its shape, given the numbers that "labels" and "rank" stand for."""
        return tuple(sizes[size] if isinstance(size, str) else size for size in self.shape)

    def starting_values(
        self, shape: tuple[int, ...], random: np.random.Generator
    ) -> NDArray[np.float32]:
        """Return the values that it starts with."""
        values = self.start(shape, random) if callable(self.start) else self.start
        return np.broadcast_to(np.asarray(values, np.float32), shape)


def _is_size(size: object) -> bool:
    return size in ("labels", "rank") or (isinstance(size, int) and size > 0)


@dataclass(frozen=True)
class Internals:
    """What only built-in readouts set, because it is tied to the solvers' layouts and constants."""

    gradients: Callable[[RowInputs], Iterator[Gradients]] | None = None
    """Hand-derived gradients, which take the place of autograd's."""
    edge_scores: Callable[..., Tensor] | None = None
    """How well each label fits each edge of a tree, if the readout reads labels from edges too."""
    classifier: tuple[str, ...] = ()
    """The parameters that a probe holds as one matrix, a row a label: weights, and any biases."""
    extends: str = ""
    """For a readout that a job asks for by `kind`, the one that its objective is named after."""
    shrinkage: float = 0.0
    """How much is added to λ_S on a small treebank."""
    noise: float = 1.0
    """The noise that is added to the vectors of a small treebank, as a multiple of the usual."""
    sparsity: float = 0.0
    """What is always added to λ_S."""
    columns: int | None = None
    """The number of columns of V, if it is fixed. Otherwise a probe that needs more gets more."""


_NO_INTERNALS = Internals()


@dataclass(frozen=True, eq=False)
class Readout(ReadsTargets):
    """What a probe predicts from y = d ⊙ Vᵀh, the rotated and scaled words.

    Once it is registered, every structure that has its targets has an objective
    `<structure>_<name>`. Gradients come from autograd.

    The flags are promises that let orthoray take a shortcut. All are False by default, which is
    right for any readout.

    Attributes:
        name: Up to 20 lower-case letters and digits.
        targets: Which of a structure's gold values it learns: "depths", "distances", "labels" or
            "heads".
        predict: A function of y, shaped (..., words, rank), and of each parameter by its name. It
            returns depths (..., words), distances (..., words, words), a logit for each label
            (..., words, labels), or a logit for each word's choice of each head (..., words,
            words), where the diagonal stands for the root.
        loss: A function of the predictions and the gold values that returns a loss for each
            target. Where there is no target, gold is NaN and the loss is ignored; a loss that
            compares several targets must leave those out itself. A label is given as its
            number, and a head as its column. A word of another sentence has the logit -∞. The
            default is the absolute error for depths and distances, and the cross-entropy for
            labels and heads.
        parameters: The readout's own trained tensors, by name.
        metrics: The scores that it adds to those that its targets always have.
        metric: The score by which layers and settings are chosen. By default that is `spearman`,
            `label_accuracy` or `uas`. It must be one for which higher is better.
        local: A prediction and its loss depend only on their own word or pair of words. Then
            sentences may be padded, cut, or packed side by side, which is much faster. Otherwise
            the functions get only whole sentences of one length.
        shift_invariant: Adding one vector to all words changes nothing, so they may be centred.
        symmetric: The distance from i to j is that from j to i, and a word's to itself is 0, so
            one triangle of the matrix may be scored for both.
        additive: A prediction is a sum over the coordinates of y, so ablations may share terms.
        prunable: Leaving out a coordinate that is 0 for all words changes nothing, so unused
            columns of V may be dropped. Parameters are 0 in such coordinates, and lose them too.
        rotation_invariant: Rotating y, and the parameters along their "rank" axis, changes
            nothing, so a linear probe may be stored as its singular value decomposition.
        takes_norm: `predict` takes the job's `norm` as the number `p`. Otherwise it must be l2.
        traceable: The functions use tensor operations alone and never read a value back, so a GPU
            may replay them in a CUDA graph, and `torch.vmap` may run them for many trials at once.
        starting_scale: A function of sample words (trial, word, rank), the objectives' mean targets
            (trial, objective) and p that returns the size at which d starts (trial, objective).
            By default, a range of sizes is tried, and the one with the least loss is taken.
        internals: The hand-derived gradients and tuned constants of a built-in readout.
    """

    name: str
    targets: TargetKind
    predict: Callable[..., Tensor]
    _: KW_ONLY
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    metrics: Sequence[Metric] = ()
    metric: str = ""
    local: bool = False
    shift_invariant: bool = False
    symmetric: bool = False
    additive: bool = False
    prunable: bool = False
    rotation_invariant: bool = False
    takes_norm: bool = False
    traceable: bool = False
    starting_scale: Callable[[Tensor, Tensor, float], Tensor] | None = None
    internals: Internals = _NO_INTERNALS

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[a-z][a-z0-9]{0,19}", self.name):
            raise self._error("use up to 20 lower-case letters and digits as its name")
        if self.targets not in get_args(TargetKind):
            raise self._error(unknown("targets", str(self.targets), get_args(TargetKind)))
        if not callable(self.predict) or not (self.loss is None or callable(self.loss)):
            raise self._error("give functions as `predict` and `loss`")
        self._check_parameters()
        self._check_metrics()

    @property
    def needs_whole_sentences(self) -> bool:
        """Whether a sentence must keep all its words, even those without a target."""
        return self.chooses_heads or not self.local

    def _check_parameters(self) -> None:
        if not isinstance(self.parameters, Mapping) or not all(
            isinstance(name, str) and name.isidentifier() and isinstance(parameter, Parameter)
            for name, parameter in self.parameters.items()
        ):
            raise self._error("give `parameters` as {name: orthoray.Parameter(...)}")
        uses_labels = any("labels" in parameter.shape for parameter in self.parameters.values())
        if uses_labels and not (self.has_labels or self.internals.edge_scores):
            raise self._error(f'its {self.targets} have no "labels"; give the size as a number')

    def _check_metrics(self) -> None:
        if not isinstance(self.metrics, tuple | list) or not all(
            isinstance(metric, Metric) for metric in self.metrics
        ):
            raise self._error("give `metrics` as a list of orthoray.Metric")
        taken = {*STANDARD_METRICS, *OTHER_RESULTS}
        for metric in self.metrics:
            if metric.name in taken or not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", metric.name):
                raise self._error(
                    f"its metric {metric.name!r} needs a name that no other metric has, of up to "
                    "30 lower-case letters, digits and underscores"
                )
            taken.add(metric.name)
        choices = list(_USUAL_METRICS[self.targets])
        choices += [metric.name for metric in self.metrics if metric.higher_is_better]
        object.__setattr__(self, "metric", self.metric or choices[0])
        if self.metric not in choices:
            raise self._error(f"its main `metric` must be one of {', '.join(choices)}")

    def _error(self, problem: str) -> InputError:
        return InputError(f"readout {self.name!r}: {problem}")
