"""`orthoray score`."""

import json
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
from orthoray.support.errors import InputError

_FIRST_COLUMNS = {
    "sentences": ["file", "sentence", "objective"],
    "relations": ["file", "objective", "by"],
}


def score(
    probe: ProbeFolder,
    files: Annotated[list[Path], Argument(metavar="FILE.conllu...")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    out: Annotated[
        Path | None, Option(help="A folder for sentences.csv and relations.csv.")
    ] = None,
    treebank: TreebankName = None,
    model: MovedModel = None,
    vectors: Annotated[Path | None, Option(help="The file's stored vectors.")] = None,
    wordnet: Annotated[Path | None, Option(metavar="FILE.tab", help="The file's wordnet.")] = None,
    plugin: Annotated[list[str] | None, Option(help="Code to run, for its structures.")] = None,
    device: OnDevice = "auto",
    language: Language = None,
    other_model: OtherModel = False,
    allow_unknown: AllowUnknown = False,
) -> None:
    """Score a saved probe on CoNLL-U files."""
    import pandas as pd

    from orthoray.api.scoring import score_file
    from orthoray.corpus.reader import read_conllu
    from orthoray.probes.probe import Probe
    from orthoray.report.terminal import print_file_scores
    from orthoray.structures.plugins import load_plugin
    from orthoray.support.files import local_path
    from orthoray.support.ownership import guarded_output
    from orthoray.support.spreadsheets import spreadsheet_csv, table_starting_with

    loaded = Probe.load(probe)
    if vectors and len(files) > 1:
        raise InputError("--vectors: belongs to one CoNLL-U file; score them one at a time")
    folder = guarded_output(local_path(out, "--out")) if out else None
    if folder is not None:
        for name, columns in _FIRST_COLUMNS.items():
            folder.check(folder.root / f"{name}.csv", table_starting_with(columns))
    for own in plugin or ():
        load_plugin(own)
    for file in files[1:]:
        read_conllu(file)  # A fault in any is said before the model runs.
    found, remarks = {}, {}
    for file in files:
        found[str(file)] = scores = score_file(
            loaded,
            file,
            treebank=treebank,
            model=model,
            vectors=vectors,
            wordnet=wordnet,
            device=device,
            language=language,
            other_model=other_model,
            allow_unknown=allow_unknown,
        )
        remark = {"other_model": scores.other_model} if scores.other_model else {}
        remarks[str(file)] = remark
        if as_json:
            print(json.dumps({"file": str(file), **scores.scores, **remark}), flush=True)
        else:
            lengths = scores.sentences.drop_duplicates("sentence")["words"].tolist()
            print_file_scores(str(file), scores.summary, lengths)
            if scores.other_model:
                print(f"{scores.other_model}.")
    if folder is not None:
        for name, columns in _FIRST_COLUMNS.items():
            tables = {
                file: getattr(scores, name).assign(**remarks[file])
                for file, scores in found.items()
            }
            rows = pd.concat(tables, names=["file"]).reset_index("file")
            content = spreadsheet_csv(rows)
            folder.write(folder.root / f"{name}.csv", content, table_starting_with(columns))
