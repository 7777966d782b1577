"""The tables of docs/job-reference.md, from the schema. `make docs` writes them."""

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orthoray.job.models import Model
from orthoray.job.schema import Job, Options, ProbeEntry, SearchRange


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in ((), {}):
        return ""
    value = field.default[0] if isinstance(field.default, tuple) else field.default
    if isinstance(value, ProbeEntry):
        return f"`{{preset: {value.preset}, objectives: [{', '.join(value.objectives or ())}]}}`"
    return "" if value is None else f"`{value}`"


def _table(model: type[BaseModel]) -> str:
    rows = [
        f"| `{key}` | {_default(field)} | {field.description} |"
        for key, field in model.model_fields.items()
        if model is Options or key not in Options.model_fields
    ]
    header = ["| key | default | meaning |", "| --- | --- | --- |"]
    return "\n".join(
        [f"## {model.__name__}", "", " ".join(str(model.__doc__).split()), "", *header, *rows]
    )


def reference() -> str:
    tables = [_table(model) for model in (Job, Model, Options, ProbeEntry, SearchRange)]
    preface = "Generated from the schema by `make docs`. [Job files](jobs.md) has examples."
    return "\n\n".join(["# Job file reference", preface, *tables]) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
