"""Everything that decides how one probe is fitted."""

from typing import Annotated, Any, Literal, Self, cast

from pydantic import BaseModel, ConfigDict, Field, model_validator
from typing_extensions import TypedDict

from orthoray.readouts import registry
from orthoray.readouts.description import ReadoutDescription
from orthoray.readouts.readout import Readout
from orthoray.structures.objective import Objective, readout_of

Kind = Annotated[
    Literal["orthogonal", "linear", "scaling", "polar"],
    Field(
        description="`orthogonal`: a rotation, and a scaling vector per objective. "
        "`linear`: Hewitt and Manning's probe. `scaling`: a scaling vector alone. "
        "`polar`: a linear map under which an edge's direction is its relation."
    ),
]
Map = Literal["orthogonal", "linear", "scaling"]
"""The form of the map from a word's vector to y."""
Solver = Annotated[
    Literal["fast", "paper"],
    Field(description="`fast` fits on the constraint. `paper` is the paper's protocol."),
]
Penalty = Annotated[
    Literal["dso", "dso_squared", "so"],
    Field(
        description="The `paper` solver's orthogonality penalty. `dso` has unsquared norms, as in "
        "the released code; `dso_squared` is Eq. 9 and `so` is Eq. 13."
    ),
]
Norm = Annotated[
    Literal["l1", "l2", "l3", "linf"],
    Field(description="The probe predicts the square of this norm."),
]
Strength = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]

PAPER_LAMBDA_O = 0.05


class StrictModel(BaseModel):
    """Options that cannot change, and among which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Settings(StrictModel):
    objectives: tuple[str, ...] = Field(min_length=1)
    kind: Kind = "orthogonal"
    solver: Solver = "fast"
    norm: Norm = "l2"
    penalty: Penalty = "dso"
    lambda_o: Strength = PAPER_LAMBDA_O
    lambda_s: Strength = 0.0
    seed: int = Field(default=0, ge=0, lt=2**32)
    rotations: tuple[int, ...] = Field(default=(), exclude_if=lambda numbers: not numbers)
    """For a probe with several rotations, the number of each training treebank's."""

    @property
    def map(self) -> Map:
        return map_of(self.kind)

    @property
    def is_linear(self) -> bool:
        """Whether the map's columns may lie at any angle, so that it selects no dimensions."""
        return self.map == "linear"

    @property
    def readouts(self) -> dict[str, Readout]:
        """Each objective's readout. A plugin's must be registered."""
        of_kind = registry.READOUT_OF_KIND.get(self.kind)
        return {name: of_kind or readout_of(name) for name in self.objectives}

    @property
    def plugins(self) -> dict[str, ReadoutDescription]:
        """The readouts that come from plugins, by name."""
        names = sorted({readout_of(objective).name for objective in self.objectives})
        return {name: found for name in names if (found := registry.describe(name)).code}

    @property
    def plugin_code(self) -> list[object]:
        """What a trial's name must hash of its plugins' readouts. Built-in ones add nothing."""
        codes = {name: description.code for name, description in self.plugins.items()}
        return [{"readouts": codes}] if codes else []

    @property
    def edge_labels(self) -> str | None:
        """The objective whose labels the probe reads from the edges of its tree, if it does."""
        for objective, readout in self.readouts.items():
            if readout.internals.edge_scores:
                return Objective(Objective.named(objective).structure, "label").name
        return None

    @property
    def labelled(self) -> tuple[str, ...]:
        """The objectives whose labels the probe predicts, from words or from edges."""
        of_words = sorted(name for name, readout in self.readouts.items() if readout.has_labels)
        return (*of_words, *filter(None, [self.edge_labels]))

    @property
    def targets(self) -> tuple[str, ...]:
        """The objectives whose gold values training reads."""
        return tuple(dict.fromkeys([*self.objectives, *self.labelled]))

    @property
    def rotation_count(self) -> int:
        return max(self.rotations, default=0) + 1

    @property
    def penalised(self) -> bool:
        """Whether orthogonality comes from a penalty, so that `penalty` and `lambda_o` apply."""
        return is_penalised(self.kind, self.solver)

    @property
    def pairwise(self) -> int:
        """How many of the objectives have a prediction for each pair of words."""
        return sum(readout.predicts_pairs for readout in self.readouts.values())

    @property
    def p(self) -> float:
        return float(self.norm[1:])

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        # Stored settings are read without their plugins. They were checked when they were made.
        if all(registry.is_registered(Objective.named(name).readout) for name in self.objectives):
            self._check_readouts()
        if self.map != "orthogonal" and len(self.objectives) > 1:
            raise ValueError(
                f"a {self.kind} probe has no rotation for objectives to share; "
                "list it once per objective"
            )
        if self.is_linear and (self.lambda_s or self.norm != "l2"):
            raise ValueError(
                f"a {self.kind} probe takes no lambda_s and no norm but l2; remove them"
            )
        if not self.penalised and (self.penalty, self.lambda_o) != ("dso", PAPER_LAMBDA_O):
            raise ValueError(
                "lambda_o and penalty apply only to orthogonal probes under `solver: paper`; "
                "set that, or remove them"
            )
        return self

    def _check_readouts(self) -> None:
        readouts = list(self.readouts.values())
        extended = readouts[0].internals.extends
        if extended and [Objective.named(name).readout for name in self.objectives] != [extended]:
            raise ValueError(
                f"a {self.kind} probe takes {Objective('dep', extended).name} alone, or another "
                f"structure's {extended}; list just that"
            )
        if self.solver == "paper" and self.labelled:
            raise ValueError("the paper's protocol has no labels; use `solver: fast`")
        if self.solver == "paper" and any(r.parameters or r.chooses_heads for r in readouts):
            raise ValueError(
                "the paper's protocol trains only a rotation and a scaling, on depths and "
                "distances; use `solver: fast`"
            )
        if self.norm != "l2" and not self.is_linear and not any(r.takes_norm for r in readouts):
            raise ValueError(f"a {readouts[0].name} has no norm; list it without one")


def map_of(kind: str) -> Map:
    """Return the map of a kind of probe. A kind that stands for a readout has a linear one."""
    return "linear" if kind in registry.READOUT_OF_KIND else cast(Map, kind)


def is_penalised(kind: str, solver: str) -> bool:
    return (kind, solver) == ("orthogonal", "paper")


class Origin(TypedDict, total=False):
    """What a job's probe was trained on. A probe from `orthoray.fit` has none of it."""

    model: str
    revision: str
    weights: str
    dtype: str
    language: str
    layer: int
    treebank: str | dict[str, str | None]
    """Where the first of the `treebanks` was read from."""
    data_digest: str
    lexical_pairs: str
    max_pieces: int
    orthoray: str
    solver_version: int
    treebanks: list[str]
    """The job's names for the training treebanks, in the order of `Settings.rotations`."""
    wordnets: dict[str, str]
    stored_vectors: bool
    adapted_to: str
    adapted_on: int
    languages: dict[str, str]
    """The language that the model was told for each treebank, if the job gave them by treebank."""
    model_digest: str
    """A name for the model's weights, configuration and tokenizer, whatever files hold them."""
    base_revision: str
    train_sentences: int
    """The size of the sample of the training split, if the probe saw only a sample."""
    site: str
    pooling: str
    spacing: str
    prefix: str
    source: str
    """The registered name of a plugin's source of vectors."""
    source_key: str
    source_keys: dict[str, Any]
    stored_layers: list[int]
    brackets: dict[str, Any]
    """Where each treebank's constituency trees were read from."""
    summaries: dict[str, Any]
    """What each structure that asks for it has noted of the training split."""


class Overlap(TypedDict):
    """The dimensions that two of a probe's objectives both select."""

    objective: str
    other: str
    shared_dims: int
