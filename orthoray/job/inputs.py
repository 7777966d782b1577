"""A job's models and treebanks, as they are written and as they are named in tables."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from orthoray.corpus.reader import conllu_stem
from orthoray.job.fields import named, tagged
from orthoray.probes.settings import StrictModel

_RESERVED = ("each", "all", "own", "all_but_one", "word_order", "commonest_label")
_JOINERS = "\u200c\u200d"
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


def _is_mark(character: str) -> bool:
    """Return whether this is part of a word but no letter, as Hindi's and Tamil's vowel signs."""
    return unicodedata.category(character) in ("Mn", "Mc") or character in _JOINERS


def _name_of(others: str) -> AfterValidator:
    def check(name: str) -> str:
        letters = name[:1] + "".join("a" if _is_mark(sign) else sign for sign in name[1:])
        if not re.fullmatch(rf"\w(?:[\w .@{others}-]{{0,98}}[\w.])?", letters) or name in _RESERVED:
            raise ValueError(
                f"{name!r} cannot be a name; use letters, digits, spaces and `.@_-`, and none of "
                f"the words {', '.join(_RESERVED)}"
            )
        return name

    return AfterValidator(check)


Name = Annotated[str, _name_of("")]


class SplitFiles(StrictModel):
    train: str | None = None
    dev: str | None = None
    test: str

    @model_validator(mode="after")
    def _no_dev_alone(self) -> Self:
        if self.dev and not self.train:
            raise ValueError("has dev but no train; add train, or give test alone for a target")
        return self


TreebankSource = Annotated[
    Annotated[str, Field(min_length=1), Tag("<path>")] | Annotated[SplitFiles, Tag("<files>")],
    tagged(files=(dict, SplitFiles), path=object),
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


def _as_name(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    marks = "".join(filter(_is_mark, text))
    name = re.sub(rf"[^\w .@{marks}-]+", "-", text).lstrip(f" .@-{marks}").rstrip(" .@-")
    name = name[:100].rstrip(" @-") or "unnamed"
    return f"{name}_" if name in _RESERVED else name


def model_name(model: Any) -> str:
    """Return the name of a model that was given none: its hub name, or its folder's."""
    if isinstance(model, dict):
        return "@".join([model_name(model.get("model")), *filter(None, [model.get("revision")])])
    text = str(model or "vectors")
    return (
        _as_name(Path(text).name)
        if os.path.isabs(text)
        else "/".join(map(_as_name, text.split("/")))
    )


def treebank_name(source: Any) -> str:
    """Return the name of a treebank that was given none: its release's, folder's or file's."""
    if isinstance(source, SplitFiles | dict):
        return _as_name(Path(str(dict(source).get("test"))).parent.name)
    name = Path(str(source)).name
    return _as_name(conllu_stem(name) or name)


def _by_name(name_of: Callable[[Any], str]) -> BeforeValidator:
    def keyed(value: object) -> object:
        if isinstance(value, dict) or value is None:
            return value
        items = value if isinstance(value, list | tuple) else [value]
        names = list(map(name_of, items))
        for name in (name for name, count in Counter(names).items() if count > 1):
            raise ValueError(f"two would be named {name}; name them yourself, as `NAME: VALUE`")
        return dict(zip(names, items, strict=True))

    return BeforeValidator(keyed)


Models = Annotated[
    dict[Annotated[str, _name_of("/")], Model], Field(min_length=1), _by_name(model_name)
]
Treebanks = Annotated[dict[Name, TreebankSource], Field(min_length=1), _by_name(treebank_name)]
