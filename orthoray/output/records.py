"""What the output folder's JSON files hold, beside their `format`."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic checks only this one under Python 3.11.

from orthoray.probes.settings import Kind, Norm, Overlap, Penalty, Solver

MANY_UNKNOWN = 0.01
"""From this share of `unknown_words` on, the report names them."""


class ModelRecord(TypedDict):
    name: str
    revision: str
    layers: int
    width: int
    widths: NotRequired[Sequence[int]]
    max_pieces: int
    series: NotRequired[str]
    step: NotRequired[int]
    """Of a checkpoint: the training run that it is from, and how far that had come."""
    same_as: NotRequired[str]
    """Of one of a run's first steps, the earliest model that has the same weights."""


class SplitCounts(TypedDict):
    sentences: int
    words: int
    skipped_sentences: int
    erased_words: int
    unknown_words: NotRequired[int]
    also_in_train: int
    """The sentences that were trained on as well. From format 3 on there are none."""
    left_out: NotRequired[int]
    """Of train, the sentences that are also in dev or test. No other figure counts them."""


class ExampleRecord(TypedDict):
    words: Sequence[str]
    upos: Sequence[str]
    heads: Sequence[int]


class TrialRecord(TypedDict):
    """A trial's `Settings`, and what it was trained on."""

    objectives: list[str]
    kind: Kind
    solver: Solver
    norm: Norm
    penalty: Penalty
    lambda_o: float
    lambda_s: float
    seed: int
    layer: int
    weights: str
    solver_version: NotRequired[int]
    model: str
    trained_on: list[str]
    rotations: NotRequired[list[int]]
    left_out: NotRequired[dict[str, int]]
    """Per treebank, the further training sentences that it is scored on in other treebanks."""
    adapted_to: NotRequired[str]
    adapted_on: NotRequired[int]
    transfers: NotRequired[dict[str, str]]
    """Per unseen treebank that it is tested on, the name of its file in transfers/."""


class TreebankRecord(TypedDict):
    made_of: NotRequired[dict[str, str]]
    files: dict[str, str]
    digest: str
    gold_digests: dict[str, str]
    max_pieces: int
    splits: dict[str, SplitCounts]
    examples: list[ExampleRecord]


class DatasetRecord(TreebankRecord):
    """A treebank as one model has it."""

    model: str
    treebank: str
    baseline: NotRequired[str]
    """The name of its file in baselines/."""
    skipped: NotRequired[dict[str, list[int]]]
    """Per split, the numbers of the sentences that are too long for the model.

    Training sentences that are left out have no number.
    """
    repeats: NotRequired[dict[str, list[tuple[int, int]]]]
    """Per split, each scored sentence that has an earlier one's words, and that earlier one.

    Skipped sentences have no number here.
    """
    wordnet: NotRequired[str]


class SearchRecord(TypedDict):
    name: str
    goal: str
    tolerance: float
    candidates: list[str]
    winner: str | None
    also_listed: NotRequired[list[str]]
    """The candidates that the job also asks for outside a search."""


class JobRecord(TypedDict):
    """job.json. The options under `job` are declared by `Job`."""

    name: str
    job: dict[str, Any]
    lexical_pairs: str
    versions: dict[str, str | None]
    model: ModelRecord
    treebank: TreebankRecord
    """The first of `models`, and of `datasets`."""
    models: dict[str, ModelRecord]
    datasets: list[DatasetRecord]
    controls: list[str]
    searches: list[SearchRecord]
    pairs: dict[str, str]
    trials: dict[str, TrialRecord]


Rows = list[tuple[str, str, str, float]]
"""Each is an objective, a split, a metric and its value."""


class ScoresRecord(TypedDict):
    """A trial's scores.json."""

    rows: Rows
    treebanks: NotRequired[list[Rows]]
    """Of a probe that was trained on several, the scores on each. `rows` then has the rest."""
    overlaps: list[Overlap]
    trees: list[list[int]]
    standings: list[tuple[float, float]]
    """Of a search's candidate, its dev ρ and dimensions after each epoch."""
    evaluation_seconds: float


class UnfinishedRecord(TypedDict):
    """A trial that "failed" for a `cause`, or was "stopped" by a `search`."""

    status: Literal["failed", "stopped"]
    cause: NotRequired[str]
    search: NotRequired[str]
    standings: NotRequired[list[tuple[float, float]]]
    earlier_stops: NotRequired[dict[str, list[tuple[float, float]]]]
    """The standings at which other searches stopped the trial."""
