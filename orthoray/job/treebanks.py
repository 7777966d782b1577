"""A job's treebanks, as they are written."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, Tag, model_validator

from orthoray.corpus.formats import treebank_stem
from orthoray.job.fields import tagged
from orthoray.job.names import Name, as_name, keyed_by_name
from orthoray.probes.settings import StrictModel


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


def treebank_name(source: Any) -> str:
    """Return the name of a treebank that was given none: its release's, folder's or file's."""
    if isinstance(source, SplitFiles | dict):
        return as_name(Path(str(dict(source).get("test"))).parent.name)
    name = Path(str(source)).name
    return as_name(treebank_stem(name) or name)


Treebanks = Annotated[dict[Name, TreebankSource], Field(min_length=1), keyed_by_name(treebank_name)]
