"""A job's models, as they are written."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from orthoray.job.fields import named, tagged
from orthoray.job.names import as_name, valid_name
from orthoray.job.treebanks import TreebankSource
from orthoray.probes.settings import StrictModel

STEP = re.compile(r"(?i)(?:step|checkpoint|ckpt)s?[-_]?([0-9]+)(k\b)?")
Precision = Literal["float32", "float16", "bfloat16"]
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
Language = Annotated[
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
        max_length=100,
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


def _files_shape(value: Any) -> str:
    by_split = isinstance(value, dict) and {"train", "dev", "test"} & set(value)
    return "<map>" if isinstance(value, dict) and not by_split else "<one>"


class Model(StrictModel):
    """An item under `models`. A hub name or a folder may also stand alone."""

    model: str | None = Field(default=None, min_length=1, description="A hub name, or a folder.")
    revision: Revision = None
    dtype: Dtype = "float32"
    language: Language = None
    gpus: Gpus = 1
    series: Series = None
    step: Step = None
    vectors: (
        Annotated[
            Annotated[TreebankSource, Tag("<one>")]
            | Annotated[dict[str, TreebankSource], Tag("<map>")],
            Discriminator(_files_shape),
        ]
        | None
    ) = Field(
        default=None,
        description="In place of `model`, stored vectors: a file for each of the treebank's, as "
        "`{train: ..., dev: ..., test: ...}` or alone. If the job has several treebanks, give "
        "these files under each treebank's name.",
    )

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.model is None) == (self.vectors is None):
            raise ValueError("give either model or vectors")
        if self.vectors is not None and self.model_fields_set - {"vectors", "series", "step"}:
            raise ValueError(
                "stored vectors have no revision, dtype, language or gpus; remove the key"
            )
        return self

    def language_on(self, treebank: str) -> str | None:
        """Return the language that the model is told on one of the job's treebanks."""
        return self.language[treebank] if isinstance(self.language, dict) else self.language

    @property
    def training_step(self) -> int | None:
        text = self.revision or (
            Path(self.model).name if os.path.isabs(self.model or "") and self.model else ""
        )
        found = STEP.search(text)
        return (
            self.step
            if self.step is not None or not found
            else int(found[1]) * (1000 if found[2] else 1)
        )


def model_name(model: Any) -> str:
    """Return the name of a model that was given none: its hub name, or its folder's."""
    if isinstance(model, dict):
        return "@".join([model_name(model.get("model")), *filter(None, [model.get("revision")])])
    text = str(model or "vectors")
    return (
        as_name(Path(text).name) if os.path.isabs(text) else "/".join(map(as_name, text.split("/")))
    )


Models = Annotated[
    dict[Annotated[str, valid_name("/")], Model], Field(min_length=1), keyed_by_name(model_name)
]
