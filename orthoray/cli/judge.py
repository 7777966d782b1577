"""`orthoray judge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orthoray.cli.erase import Method
from orthoray.cli.options import AllowUnknown, Language, OnDevice, OtherModel, Plugins, TreebankName
from orthoray.embeddings.options import Precision


def judge(
    model: Annotated[str, Argument(help="A causal or a masked model: its name, or its folder.")],
    pairs: Annotated[
        list[Path],
        Argument(help="Files of pairs: BLiMP's, or JSON Lines, CSV or TSV with `good` and `bad`."),
    ],
    out: Annotated[Path, Option(help="A folder for the tables and the figure.")],
    probe: Annotated[
        Path | None,
        Option(metavar="PROBE_DIR", help="Also score the pairs without this probe's subspace."),
    ] = None,
    method: Method = "regression",
    objective: Annotated[
        str | None, Option(help="Erase only this objective's subspace of a joint probe.")
    ] = None,
    text: Annotated[
        Path | None,
        Option(metavar="FILE", help="Measure the layer on this text, and not on the pairs."),
    ] = None,
    revision: Annotated[str | None, Option(help="A branch, tag or commit on the hub.")] = None,
    dtype: Annotated[
        Precision | None, Option(help="The model's precision. The default is float32.")
    ] = None,
    treebank: TreebankName = None,
    plugin: Plugins = None,
    device: OnDevice = "auto",
    language: Language = None,
    other_model: OtherModel = False,
    allow_unknown: AllowUnknown = False,
) -> None:
    """Count how often a language model prefers the good sentence of minimal pairs."""
    from orthoray.api import judging
    from orthoray.cli.tables_and_figure import TablesAndFigure
    from orthoray.evaluation.pair_tables import COLUMNS
    from orthoray.report import judgement
    from orthoray.structures.plugins import load_plugin

    output = TablesAndFigure(out, COLUMNS, figure="accuracy")
    for file in plugin or ():
        load_plugin(file)
    found = judging.judge(
        model,
        pairs,
        probe=probe,
        method=method,
        objective=objective,
        text=text,
        revision=revision,
        dtype=dtype,
        treebank=treebank,
        device=device,
        language=language,
        other_model=other_model,
        allow_unknown=allow_unknown,
    )
    figures = judgement.figures(found.accuracy, found.overall, found.subject)
    output.save({name: getattr(found, name) for name in COLUMNS}, figures, found.other_model)
    print(f"{found.subject}. Accuracies are in percent, with 95% intervals.")
    if found.other_model:
        print(f"{found.other_model}.")
    for line in (
        *judgement.accuracy_lines(found.accuracy, found.overall),
        *judgement.erasure_statements(found.overall, found.tests),
        *judgement.association_statements(found.association),
    ):
        print(line)
    print(output.directions)
