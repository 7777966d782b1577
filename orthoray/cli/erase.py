"""`orthoray erase`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from orthoray.cli.options import (
    AllowUnknown,
    Language,
    MovedModel,
    OnDevice,
    OtherModel,
    Plugins,
    ProbeFolder,
    TreebankName,
)

Method = Annotated[
    Literal["regression", "orthogonal"],
    Option(
        help="regression removes all that is linearly predictable from the subspace. orthogonal "
        "removes only the subspace itself."
    ),
]


def erase(
    probe: ProbeFolder,
    file: Annotated[
        Path, Argument(help="The text: a treebank's file, or plain text with a sentence a line.")
    ],
    out: Annotated[Path, Option(help="A folder for the tables and the figure.")],
    method: Method = "regression",
    refit: Annotated[
        Path | None,
        Option(
            metavar="TRAIN_FILE",
            help="Train new probes on this treebank's erased vectors, and score them on FILE.",
        ),
    ] = None,
    sentences: Annotated[
        int | None, Option(min=2, help="Use only so many of the file's sentences.")
    ] = None,
    treebank: TreebankName = None,
    model: MovedModel = None,
    plugin: Plugins = None,
    device: OnDevice = "auto",
    language: Language = None,
    other_model: OtherModel = False,
    allow_unknown: AllowUnknown = False,
) -> None:
    """Measure what a language model loses without a probe's subspace."""
    from orthoray.api import erasing
    from orthoray.cli.tables_and_figure import TablesAndFigure
    from orthoray.report.erasure import figures, statements
    from orthoray.structures.plugins import load_plugin

    columns = {"erasure": erasing.COLUMNS, "erasure_sentences": erasing.SENTENCE_COLUMNS}
    output = TablesAndFigure(out, columns, figure="erasure")
    for plugin_file in plugin or ():
        load_plugin(plugin_file)
    found = erasing.erase(
        probe,
        file,
        method=method,
        refit=refit,
        sentences=sentences,
        treebank=treebank,
        model=model,
        device=device,
        language=language,
        other_model=other_model,
        allow_unknown=allow_unknown,
    )
    tables = {"erasure": found.table, "erasure_sentences": found.sentences}
    output.save(tables, figures(found.table, found.subject), found.other_model)
    print(f"{found.subject}. Losses are in nats a piece, with 95% intervals.")
    if found.other_model:
        print(f"{found.other_model}.")
    print(*statements(found.table, found.tests), sep="\n")
    print(output.directions)
