"""`orthoray erase`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orthoray.cli.options import (
    AllowUnknown,
    Language,
    MovedModel,
    OnDevice,
    OtherModel,
    ProbeFolder,
    TreebankName,
)


def erase(
    probe: ProbeFolder,
    file: Annotated[Path, Argument(metavar="FILE.conllu", help="The text. It needs no trees.")],
    out: Annotated[Path, Option(help="A folder for erasure.csv and its figure.")],
    sentences: Annotated[int | None, Option(min=2, help="Use only so many of the file's.")] = None,
    treebank: TreebankName = None,
    model: MovedModel = None,
    device: OnDevice = "auto",
    language: Language = None,
    other_model: OtherModel = False,
    allow_unknown: AllowUnknown = False,
) -> None:
    """Measure what a language model loses without a probe's subspace."""
    from orthoray.api import erasing
    from orthoray.report.erasure import figures, is_figure, statements
    from orthoray.support.files import local_path
    from orthoray.support.ownership import guarded_output
    from orthoray.support.spreadsheets import spreadsheet_csv, table_starting_with

    folder = guarded_output(local_path(out, "--out"))
    table = folder.root / "erasure.csv"
    is_table = table_starting_with(erasing.COLUMNS[:4])
    folder.check(table, is_table)
    for suffix in ("png", "pdf"):
        folder.check(table.with_suffix(f".{suffix}"), is_figure)
    found = erasing.erase(
        probe,
        file,
        sentences=sentences,
        treebank=treebank,
        model=model,
        device=device,
        language=language,
        other_model=other_model,
        allow_unknown=allow_unknown,
    )
    remark = {"other_model": found.other_model} if found.other_model else {}
    folder.write(table, spreadsheet_csv(found.table.assign(**remark)), is_table)
    for suffix, content in figures(found.table, found.subject).items():
        folder.write(table.with_suffix(f".{suffix}"), content, is_figure)
    print(f"{found.subject}. Losses are in nats, with 95% intervals.")
    if found.other_model:
        print(f"{found.other_model}.")
    print(*statements(found.table, found.tests), sep="\n")
    print(f"Numbers: {table}\nFigure:  {table.with_suffix('.png')}")
