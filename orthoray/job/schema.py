"""The top of a job file.

Each key is declared once, here or in a file that this one imports. The checks and the reference
page both come from these declarations.
"""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, Tag, model_validator

from orthoray.job.fields import (
    as_list,
    named,
    tagged,
)
from orthoray.job.models import (
    FilesBesideTreebanks,
    Model,
    ModelKeys,
    Models,
    OneModel,
    named_models,
)
from orthoray.job.probe_options import Options, ProbeEntry
from orthoray.job.series import SeriesPoint, series_points
from orthoray.job.treebanks import SplitFiles, Treebanks, TreebankSource, treebank_name
from orthoray.structures.structure import LexicalPairs
from orthoray.support.errors import unknown

FORMAT = 1
TreebankPaths = str | dict[str, str | None]
"""Where a treebank is: one path or release, or a path for each split."""


class Job(Options, ModelKeys):
    """The top of a job file. It has `model` or `models`, and `treebank` or `treebanks`."""

    model: OneModel | None = Field(
        default=None,
        description="A Hugging Face hub name, a local folder, or a mapping with the keys of a "
        "model.",
    )
    models: Models | None = Field(
        default=None,
        description="Several models, as a list or as `NAME: MODEL`. Each may be a mapping with the "
        "keys of a model, which are listed below.",
    )
    treebank: TreebankSource | None = Field(
        default=None,
        description="A folder with `*train*`, `*dev*` and `*test*` files of CoNLL-U, brackets or "
        "graphs; `{train: ..., dev: ..., test: ...}`; one file, which is then split; or a release "
        "of Universal Dependencies, as in `UD_English-EWT@2.6`.",
    )
    treebanks: Treebanks | None = Field(
        default=None, description="Several treebanks, as a list or as `NAME: TREEBANK`."
    )
    brackets: FilesBesideTreebanks | None = Field(
        default=None,
        description="The constituency trees of a CoNLL-U treebank's sentences, for the `con_` "
        "objectives: a folder, a file or `{train: ..., dev: ..., test: ...}`. If the job has "
        "several treebanks, give these files under each treebank's name.",
    )
    allow_unknown: bool = Field(
        default=False,
        description="Go on although much of the text is only the unknown piece to a model.",
    )
    wordnets: Annotated[
        Annotated[dict[str, str], Tag("<map>")] | Annotated[str, Tag("<path>")],
        tagged(map=dict, path=object),
    ] = Field(
        default={},
        description="The wordnet for the `lex_` objectives: a tab file of the Open Multilingual "
        "Wordnet. If the job has several treebanks, give each file under its treebank's name. A "
        "treebank without one gets the English WordNet.",
    )
    plugins: Annotated[tuple[str, ...], BeforeValidator(as_list)] = Field(
        default=(),
        description="Python files or modules that register structures, readouts, readers or "
        "sources. **Their code is run.**",
    )
    probes: Annotated[tuple[ProbeEntry, ...], BeforeValidator(as_list)] = Field(
        default=(ProbeEntry(preset="A", objectives=("dep_depth", "dep_distance")),),
        min_length=1,
        description="The probes to train: a list of entries.",
    )
    lexical_pairs: Annotated[LexicalPairs, named("lexical_pairs", LexicalPairs)] = Field(
        default="same_pos",
        description="`same_pos` follows the paper's text; `published` its code and its Table 1.",
    )
    max_pieces: int | None = Field(
        default=None,
        ge=1,
        description="Skip sentences of more pieces, special ones included. "
        "Without it, what the model can take.",
    )
    name: str | None = Field(
        default=None,
        min_length=1,
        max_length=255,
        description="What the report and MLflow call the job. By default it is the file's name.",
    )
    format: int = Field(default=FORMAT, ge=1, description="The job file format's version.")

    @model_validator(mode="before")
    @classmethod
    def _readable(cls, value: Any) -> Any:
        written = str(value.get("format", "")) if isinstance(value, dict) else ""
        if written.isdecimal() and int(written) > FORMAT:
            raise ValueError(f"format {written} is newer than {FORMAT}; upgrade orthoray")
        return value

    @model_validator(mode="after")
    def _has_inputs(self) -> Self:
        for key in ("model", "treebank"):
            given = [getattr(self, spelling) is not None for spelling in (key, f"{key}s")]
            if all(given):
                raise ValueError(f"{key}: stands beside {key}s; keep one")
            if not any(given):
                raise ValueError(f"{key}: is required; add it")
        for key in ("revision", "base_revision", "step"):
            if self.models and getattr(self, key) is not None:
                raise ValueError(f"{key}: belongs to one model; write {{model: ..., {key}: ...}}")
        series_points(self.named_models)
        self._check_languages()
        self._check_by_treebank("wordnets", "wn-data-spa.tab")
        self._check_by_treebank("brackets", "data/const")
        return self

    def _check_by_treebank(self, key: str, example: str) -> None:
        """Check a key that gives something for one treebank, or for several by their names."""
        given = getattr(self, key)
        treebanks = self.named_treebanks
        if isinstance(given, dict):
            for name in sorted(given.keys() - treebanks):
                raise ValueError(f"{key}: {unknown('treebank', name, treebanks)}")
        elif given is not None and len(treebanks) > 1:
            first = next(iter(treebanks))
            raise ValueError(f"{key}: say whose it is, as in {{{first}: {example}}}")

    def _check_languages(self) -> None:
        treebanks = self.named_treebanks
        for name, model in self.named_models.items():
            if not isinstance(model.language, dict):
                continue
            is_in_item = self.models and self.models[name].language
            key = f"models.{name}.language" if is_in_item else "language"
            for other in sorted(model.language.keys() - treebanks):
                raise ValueError(f"{key}: {unknown('treebank', other, treebanks)}")
            for missing in sorted(treebanks.keys() - model.language):
                raise ValueError(f"{key}: has none for the treebank {missing}; add its code")

    @property
    def series_points(self) -> dict[str, SeriesPoint]:
        """The training run and the step of each model that has a step, by its name."""
        return series_points(self.named_models)

    @property
    def named_models(self) -> dict[str, Model]:
        """The models by their names in the tables, with what the job sets for all of them."""
        return named_models(self.model, self.models, self)

    @property
    def named_treebanks(self) -> dict[str, TreebankPaths]:
        """The treebanks by their names in the tables."""
        treebanks = self.treebanks or {treebank_name(self.treebank): self.treebank or ""}
        return {name: _paths(source) for name, source in treebanks.items()}

    @property
    def named_brackets(self) -> dict[str, TreebankPaths]:
        """The bracket files, by the name of their treebank."""
        if isinstance(self.brackets, dict):
            return {name: _paths(source) for name, source in self.brackets.items()}
        return dict.fromkeys(self.named_treebanks, _paths(self.brackets)) if self.brackets else {}

    @property
    def named_wordnets(self) -> dict[str, str]:
        """The wordnets' files, by the name of their treebank."""
        if isinstance(self.wordnets, str):
            return dict.fromkeys(self.named_treebanks, self.wordnets)
        return self.wordnets


def _paths(source: str | SplitFiles) -> TreebankPaths:
    return source if isinstance(source, str) else source.model_dump(exclude_none=True)
