"""The keys of a job file that say which probes to train, and how."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from orthoray.job.fields import (
    LIST,
    MAX_TRIALS,
    NUMBERS,
    RANGE,
    as_list,
    named,
    no_decimal_comma,
    one_of,
    tagged,
)
from orthoray.job.names import Name
from orthoray.job.presets import PRESETS
from orthoray.probes import settings
from orthoray.probes.settings import PAPER_LAMBDA_O, Kind, Norm, Penalty, Solver, Strength
from orthoray.structures import registry

_Strength = Annotated[Strength, BeforeValidator(no_decimal_comma)]
Weights = Literal["pretrained", "random"]


def _goal(goal: str) -> str:
    """Check the goal's form. Planning finds out whether the probe has the metric."""
    if not re.fullmatch(r"fewest_dims|best_[a-z][a-z0-9_]*", goal):
        raise ValueError(
            f"give `fewest_dims`, or `best_` and a metric, as in `best_uuas`, not {goal!r}"
        )
    return goal


class SearchRange(settings.StrictModel):
    """A log-uniform range of λ, searched by successive halving with the first seed."""

    min: float = Field(gt=0, le=1e6, description="The lowest λ.")
    max: float = Field(gt=0, le=1e6, description="The highest λ.")
    trials: int = Field(default=12, ge=2, le=1000, description="How many values to try.")
    goal: Annotated[str, AfterValidator(_goal)] = Field(
        default="fewest_dims",
        description="What wins, on dev. `fewest_dims` is the probe with the fewest dimensions "
        "among those within `tolerance` of the best main metric, which is ρ, a label's accuracy "
        "or a head's UAS. `best_` with a metric, as in `best_uuas`, `best_bits` or `best_loss`, "
        "is the probe with its best value. `best_spearman` goes by the main metric.",
    )
    tolerance: float = Field(
        default=0.01,
        ge=0,
        le=2,
        description="How much of the main metric `fewest_dims` may give up, as a fraction of 1.",
    )

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max")
        return self


Lambda = Annotated[
    Annotated[tuple[_Strength, ...], *LIST, Tag("<list>")]
    | Annotated[SearchRange, Tag("<search>")],
    tagged(search=(dict, SearchRange), list=object),
]
Layers = Annotated[
    Annotated[Literal["all"], Tag("<all>")]
    | Annotated[tuple[Annotated[int, Field(ge=0)], ...], *NUMBERS, Tag("<list>")],
    Discriminator(lambda value: "<all>" if value == "all" else "<list>"),
]
Seeds = Annotated[
    Annotated[int, Field(ge=1, le=MAX_TRIALS), Tag("<count>")]
    | Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], *NUMBERS, Tag("<list>")],
    Discriminator(
        lambda value: (
            "<list>"
            if isinstance(value, list | tuple) or RANGE.fullmatch(str(value))
            else "<count>"
        )
    ),
]


def _word_or_list(*words: str) -> BeforeValidator:
    """Let one of these words stand as it is, and any other name for a list of itself."""
    return BeforeValidator(lambda value: value if value in words else as_list(value))


def _groups(value: object) -> object:
    value = value["groups"] if isinstance(value, dict) and set(value) == {"groups"} else value
    if isinstance(value, list | tuple) and all(isinstance(item, list | tuple) for item in value):
        return value
    if value not in ("one", "each"):
        raise ValueError("give `one`, `each`, or groups of treebanks such as [[es, fr], [en]]")
    return value


def _count_or_all(value: object) -> object:
    if value == "all":
        return value
    if not str(value).isdecimal() or str(value).startswith("0"):
        raise ValueError(f"give a whole number above 0, without separators, or `all`, not {value}")
    return int(str(value))


SampleSize = Annotated[int | Literal["all"], BeforeValidator(_count_or_all)]
_Names = Annotated[tuple[Name, ...], *LIST]
_WORD_OR_LIST = tagged(word=str, list=object)
_Word = Annotated[str, Tag("<word>")]
_Treebanks = Annotated[_Word | Annotated[_Names, Tag("<list>")], _WORD_OR_LIST]
_Groups = Annotated[_Word | Annotated[tuple[_Names, ...], *LIST, Tag("<list>")], _WORD_OR_LIST]


class Options(settings.StrictModel):
    """What a job sets for all its probes, and an entry under `probes` may set for itself."""

    layers: Layers = Field(
        default="all",
        description="A list, a range such as `6-9`, or `all`. 0 is the input embeddings.",
    )
    seeds: Seeds = Field(
        default=3, description="A count, which starts at seed 0, a list or a range."
    )
    solver: Annotated[Solver, named("solver", Solver)] = "fast"
    lambda_s: Lambda = Field(
        default=(0.0,), description="The sparsity penalty's weight: a number, a list or a search."
    )
    lambda_o: Lambda = Field(
        default=(PAPER_LAMBDA_O,),
        description="The orthogonality penalty's weight under the `paper` solver: "
        "a number, a list or a search.",
    )
    penalty: Annotated[Penalty, named("penalty", Penalty)] = "dso"
    norm: Annotated[tuple[Annotated[Norm, named("norm", Norm)], ...], *LIST] = Field(
        default=("l2",),
        description="`l1`, `l2`, `l3` or `linf`, or a list. The probe predicts the norm's square.",
    )
    weights: Annotated[Weights, named("weights", Weights)] = Field(
        default="pretrained",
        description="`random` probes an untrained copy of the model, as a control.",
    )
    train_on: Annotated[_Treebanks, _word_or_list("each", "all", "all_but_one")] = Field(
        default="each",
        description="`each` trains a probe for each treebank. `all`, or a list of treebanks, "
        "trains one probe on them together. `all_but_one` trains a probe for each way of leaving "
        "one treebank out.",
    )
    rotations: Annotated[_Groups, BeforeValidator(_groups)] = Field(
        default="one",
        description="How many rotations a probe on several treebanks has: `one` for all of them, "
        "one for `each`, or one for each group, as in `[[es, fr], [en]]`. The scaling vectors are "
        "always shared.",
    )
    test_on: Annotated[_Treebanks, _word_or_list("own", "all")] = Field(
        default="own",
        description="`own` tests a probe on the treebanks that it is trained on. `all`, or a list "
        "of treebanks, tests it on those as well.",
    )
    adapt: Annotated[tuple[Annotated[int, Field(ge=1)], ...], *LIST] = Field(
        default=(),
        description="A list of numbers of sentences. For each number, and each unseen treebank "
        "under `test_on`, a copy of the rotation is tuned on that many of its training sentences.",
    )
    sentences: Annotated[tuple[SampleSize, ...], *LIST] = Field(
        default=("all",),
        description="How many sentences of each treebank to train on: a number or `all`. A list, "
        "such as `[30, 300, all]`, gives a learning curve. Each seed draws its own sample, and a "
        "smaller sample is part of a larger one.",
    )

    @property
    def seed_list(self) -> Sequence[int]:
        return range(self.seeds) if isinstance(self.seeds, int) else self.seeds

    @property
    def search(self) -> SearchRange | None:
        """The range that is searched, if either λ has one. Two ranges share their rule."""
        ranges = [
            value for value in (self.lambda_s, self.lambda_o) if isinstance(value, SearchRange)
        ]
        if len({(search.trials, search.goal, search.tolerance) for search in ranges}) > 1:
            raise ValueError("give both searches one trials, goal and tolerance")
        return ranges[0] if ranges else None


class ProbeEntry(Options):
    """An item under `probes`. A preset or an objective may also stand alone, by its name."""

    preset: Annotated[str, one_of("preset", lambda: PRESETS)] | None = Field(
        default=None,
        description="`I`: scaling only. `II`: linear. `A`: each objective alone. `B`: depth and "
        "distance together. `C`: all distances. `D`: all depths. `E`: everything together.",
    )
    objectives: (
        Annotated[tuple[Annotated[str, one_of("objective", registry.objectives)], ...], *LIST]
        | None
    ) = Field(
        default=None,
        description="Structures with their readouts, such as `dep_distance`, `con_depth` or "
        "`graph_label`. They train jointly. Beside a preset, they replace its eight objectives, "
        "and are grouped in its way.",
    )
    kind: Annotated[Kind, named("kind", Kind)] = "orthogonal"

    @staticmethod
    def spelt_out(name: str) -> dict[str, str]:
        return {"objectives" if "_" in name else "preset": name}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return cls.spelt_out(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.preset is None and self.objectives is None:
            raise ValueError("give a preset or objectives")
        if self.preset is not None and "kind" in self.model_fields_set:
            raise ValueError("a preset decides the kind; remove one of the two")
        return self
