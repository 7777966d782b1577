"""A job's models, as they are written."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from orthoray.embeddings.options import Pooling, Precision, Site, Spacing
from orthoray.embeddings.registry import STORED, TRANSFORMERS, source_names
from orthoray.embeddings.stored import is_by_treebank
from orthoray.job.fields import NUMBERS, named, one_of, tagged
from orthoray.job.names import as_name, keyed_by_name, valid_name
from orthoray.job.treebanks import TreebankSource
from orthoray.probes.settings import StrictModel
from orthoray.support.errors import InputError, unknown
from orthoray.support.model_names import is_folder_name

STEP = re.compile(r"(?i)(?:step|checkpoint|ckpt)s?[-_]?([0-9]+)(k\b)?")
Dtype = Annotated[
    Precision,
    named("dtype", Precision),
    Field(
        description="The precision that the model runs in. `bfloat16` and `float16` halve its "
        "memory, and round its vectors."
    ),
]
Revision = Annotated[
    str | None, Field(min_length=1, description="A hub model's branch, tag or commit.")
]
_Code = Annotated[str, Field(min_length=1)]
LanguageCodes = Annotated[
    Annotated[
        Annotated[dict[str, _Code], Tag("<map>")] | Annotated[_Code, Tag("<one>")],
        tagged(map=dict, one=object),
    ]
    | None,
    Field(
        description="The language's code, for a model that is told one, such as `fr_XX` for "
        "mBART and X-MOD. Give one for all treebanks, or one for each: `{en: en_XX, fr: fr_XX}`."
    ),
]
Step = Annotated[
    int | None,
    Field(
        ge=0,
        description="The training step, where no revision such as `step1000` or folder such as "
        "`checkpoint-1000` says it.",
    ),
]
Series = Annotated[
    str | None,
    Field(
        min_length=1,
        max_length=5000,
        description="The training run that the model is a checkpoint of. A run's checkpoints are "
        "drawn as one curve. Without it, a run is the revisions of one hub model, or the folders "
        "in one place, whose names differ only in the step.",
    ),
]
Gpus = Annotated[
    int,
    Field(
        ge=1,
        le=64,
        description="The number of one node's GPUs to spread the model over, if one cannot hold "
        "it. `--dry-run` says how many it needs. It has no effect on CPUs, and renames no trial.",
    ),
]


_OF_ANY_SOURCE = frozenset({"source", "arguments", "series", "step"})
_OF_STORED_VECTORS = frozenset({"vectors", "layers"})


FilesBesideTreebanks = Annotated[
    Annotated[TreebankSource, Tag("<one>")] | Annotated[dict[str, TreebankSource], Tag("<map>")],
    Discriminator(lambda value: "<map>" if is_by_treebank(value) else "<one>"),
]
"""Files that go with a job's one treebank, or with each of several under its name."""


class ModelKeys(StrictModel):
    """The keys of a model that may also stand at the top of a job, for all of its models."""

    revision: Revision = None
    base_revision: str | None = Field(
        default=None,
        min_length=1,
        description="For an adapter whose base is on the hub, the base's branch, tag or commit.",
    )
    dtype: Dtype = "float32"
    language: LanguageCodes = None
    site: Annotated[Site, named("site", Site)] = Field(
        default="residual",
        description="Where layer k is read: in the `residual` stream after block k, or as what the "
        "`attention` or the `mlp` of block k adds to that stream. Those two have no layer 0.",
    )
    pooling: Annotated[Pooling, named("pooling", Pooling)] = Field(
        default="mean",
        description="Whether a word's vector is the `mean` of its pieces, or its `first` or its "
        "`last` piece.",
    )
    spacing: Annotated[Spacing, named("spacing", Spacing)] = Field(
        default="words",
        description="`words` gives the model a space before each word but the first. `natural` "
        "gives it the sentence as it was written.",
    )
    prefix: str = Field(
        default="",
        description="Text before each sentence, such as an instruction or a start token. It gets "
        "no vectors. Put it in quotes, with any space that is to follow it.",
    )
    gpus: Gpus = 1
    series: Series = None
    step: Step = None


class Model(ModelKeys):
    """An item under `models`. A hub name or a folder may also stand alone."""

    model: str | None = Field(default=None, min_length=1, description="A hub name, or a folder.")
    vectors: FilesBesideTreebanks | None = Field(
        default=None,
        description="In place of `model`, stored vectors: a file for each of the treebank's, as "
        "`{train: ..., dev: ..., test: ...}` or alone. If the job has several treebanks, give "
        "these files under each treebank's name.",
    )
    layers: Annotated[tuple[Annotated[int, Field(ge=0, le=10_000)], ...], *NUMBERS] | None = Field(
        default=None,
        description="Beside `vectors`, the model's number for each layer that the files hold, such "
        "as `14` or `1-12`. Without it, they count from 0.",
    )
    source: Annotated[str, one_of("source", source_names)] | None = Field(
        default=None,
        description="In place of `model`, the name of a source that a plugin has registered. "
        f"`model` alone means the source `{TRANSFORMERS}`, and `vectors` the source `{STORED}`.",
    )
    arguments: dict[str, Any] = Field(
        default={},
        description="What a plugin's source is made with. These keys may also stand beside "
        "`source`, unless they are called `series` or `step`.",
    )

    @model_validator(mode="before")
    @classmethod
    def _in_full(cls, value: object) -> object:
        """Spell out a name that stands alone, and gather a plugin's keys under `arguments`."""
        if isinstance(value, str):
            return {"model": value}
        if not isinstance(value, dict) or value.get("source") in (None, TRANSFORMERS, STORED):
            return value
        ours = {key: item for key, item in value.items() if key in _OF_ANY_SOURCE}
        theirs = {key: item for key, item in value.items() if key not in _OF_ANY_SOURCE}
        gathered = value.get("arguments", {})
        return ours | {"arguments": gathered | theirs} if isinstance(gathered, dict) else ours

    @model_validator(mode="after")
    def _has_keys_of_its_source(self) -> Self:
        if self.source_name not in (TRANSFORMERS, STORED):
            return self
        is_stored = self.source_name == STORED
        if (self.model is None) != is_stored or (self.vectors is None) == is_stored:
            raise ValueError("give either model or vectors")
        if self.arguments:
            raise ValueError("arguments: are for a plugin's `source`; remove the key")
        foreign = sorted(self.model_fields_set - _OF_ANY_SOURCE - _OF_STORED_VECTORS)
        if is_stored and foreign:
            raise ValueError(f"stored vectors have no {foreign[0]}; remove the key")
        if not is_stored and self.layers is not None:
            raise ValueError(
                "layers: beside a model, says what stored `vectors` hold; to choose a model's "
                "layers, move the key to the top of the job or into a probe's entry"
            )
        return self

    @property
    def source_name(self) -> str:
        """The name under which its source is registered."""
        return self.source or (TRANSFORMERS if self.vectors is None else STORED)

    @property
    def source_keys(self) -> dict[str, Any]:
        """The keys that its source is made with."""
        chosen = self.model_dump(exclude=set(_OF_ANY_SOURCE), exclude_defaults=True)
        return chosen | self.arguments

    def check_treebanks(self, treebanks: Collection[str]) -> None:
        """Raise InputError unless its stored vectors, if it has any, are for these treebanks."""
        if isinstance(self.vectors, dict):
            for other in sorted(self.vectors.keys() - treebanks):
                raise InputError(f"vectors: {unknown('treebank', other, treebanks)}")
        elif self.vectors is not None and len(treebanks) > 1:
            first = next(iter(treebanks))
            raise InputError(f"vectors: give them by treebank, as in {{{first}: ..., ...}}")

    @property
    def training_step(self) -> int | None:
        """The step that the job gives, or else the one in the revision's or the folder's name."""
        if self.step is not None:
            return self.step
        folder = Path(self.model).name if self.model and os.path.isabs(self.model) else ""
        found = STEP.search(self.revision or folder)
        return int(found[1]) * (1000 if found[2] else 1) if found else None


def model_name(model: Any) -> str:
    """Return the name of an unnamed model: its hub name, its folder's or its source's."""
    if isinstance(model, Model):
        model = model.model_dump()
    if isinstance(model, dict):
        is_plugin = model.get("source") not in (None, TRANSFORMERS, STORED)
        if is_plugin:
            return as_name(str(model["source"]))
        revision = model.get("revision")
        return model_name(model.get("model")) + (f"@{revision}" if revision else "")
    text = str(model or "vectors")
    return (
        as_name(Path(text).name) if os.path.isabs(text) else "/".join(map(as_name, text.split("/")))
    )


OneModel = Annotated[
    Annotated[str, Field(min_length=1), Tag("<one>")] | Annotated[Model, Tag("<model>")],
    tagged(model=(dict, Model), one=object),
]
Models = Annotated[
    dict[Annotated[str, valid_name("/")], Model], Field(min_length=1), keyed_by_name(model_name)
]


def named_models(
    model: str | Model | None, models: Mapping[str, Model] | None, top: ModelKeys
) -> dict[str, Model]:
    """Return a job's models by their names in the tables, with the keys at the job's top.

    Those that say how a model is run go only to transformers models. If the job has none, they
    raise ValueError.
    """
    items = models or {model_name(model): Model.model_validate(model)}
    shared = {key: getattr(top, key) for key in top.model_fields_set & set(ModelKeys.model_fields)}
    if not any(item.model for item in items.values()):
        for key in sorted(shared.keys() - _OF_ANY_SOURCE):
            raise ValueError(f"{key}: is for a transformers model, and the job has none; remove it")

    def completed(item: Model) -> Model:
        keys = shared.keys() if item.model else shared.keys() & _OF_ANY_SOURCE
        return item.model_copy(update={key: shared[key] for key in keys - item.model_fields_set})

    return {name: completed(item) for name, item in items.items()}


def anchored_model(item: Any, start: Path) -> Any:
    """Return a model as a job file has it, with its paths made absolute from this folder.

    A name that is no folder, and is not spelt like one, is a hub name. A value of a plugin's source
    is a path if it starts with `./`, `../` or `~/`.
    """

    def absolute(name: str) -> str:
        return os.path.normpath(start / os.path.expanduser(name))

    def anchored(value: Any, beginnings: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: anchored(part, beginnings) for key, part in value.items()}
        if isinstance(value, list):
            return [anchored(part, beginnings) for part in value]
        is_path = isinstance(value, str) and value and value.startswith(beginnings)
        return absolute(value) if is_path else value

    if not isinstance(item, dict):
        is_folder = isinstance(item, str) and item and is_folder_name(item, start)
        return absolute(item) if is_folder else item
    if item.get("source") not in (None, TRANSFORMERS, STORED):
        return anchored(item, ("./", "../", "~/"))
    paths = {
        "model": anchored_model(item.get("model"), start),
        "vectors": anchored(item.get("vectors"), ("",)),
    }
    return {key: paths.get(key, value) for key, value in item.items()}
