"""The tables of docs/job-reference.md, from the schema. `make docs` writes them."""

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orthoray.job.models import Model, ModelKeys
from orthoray.job.probe_options import Options, ProbeEntry, SearchRange
from orthoray.job.schema import Job

_TITLES: dict[type[BaseModel], str] = {
    Job: "The job",
    Model: "A model",
    ModelKeys: "How a model is run",
    ProbeEntry: "An entry under `probes`",
    Options: "How probes are trained",
    SearchRange: "A search",
}


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in ((), {}, ""):
        return ""
    value = field.default[0] if isinstance(field.default, tuple) else field.default
    if isinstance(value, ProbeEntry):
        return f"`{{preset: {value.preset}, objectives: [{', '.join(value.objectives or ())}]}}`"
    return "" if value is None else f"`{value}`"


def _bases(model: type[BaseModel]) -> list[type[BaseModel]]:
    """Return the other tables that list some of this one's keys."""
    return [base for base in _TITLES if base is not model and issubclass(model, base)]


def _table(model: type[BaseModel]) -> str:
    rows = [
        f"| `{key}` | {_default(field)} | {field.description} |"
        for key, field in model.model_fields.items()
        if not any(key in base.model_fields for base in _bases(model))
    ]
    header = ["| key | default | meaning |", "| --- | --- | --- |"]
    return "\n".join(
        [f"## {_TITLES[model]}", "", " ".join(str(model.__doc__).split()), "", *header, *rows]
    )


def reference() -> str:
    tables = [_table(model) for model in _TITLES]
    preface = "Generated from the schema by `make docs`. [Job files](jobs.md) has examples."
    return "\n\n".join(["# Job file reference", preface, *tables]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
