"""`orthoray score`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from orthoray.support.errors import InputError

if TYPE_CHECKING:
    from orthoray.api.scoring import FileScores
    from orthoray.support.ownership import GuardedFolder

_FIRST_COLUMNS = {
    "sentences": ["file", "sentence", "objective"],
    "relations": ["file", "objective", "by"],
    "nonce": ["file", "objective", "metric"],
}
"""The tables of `--out`. An earlier file of orthoray's is known by these columns."""
_NONCE_KEYS = ["real", "nonce", "baseline", "baseline_value", "survives", "ci_low", "ci_high"]


def score(
    probe: ProbeFolder,
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    out: Annotated[
        Path | None, Option(help="A folder for sentences.csv, relations.csv and nonce.csv.")
    ] = None,
    nonce: Annotated[
        bool, Option("--nonce", help="Also score the text with its content words replaced.")
    ] = False,
    seed: Annotated[int, Option(help="The seed by which --nonce draws words.")] = 0,
    treebank: TreebankName = None,
    model: MovedModel = None,
    vectors: Annotated[
        Path | None, Option(help="A file of stored vectors for these sentences.")
    ] = None,
    wordnet: Annotated[
        Path | None, Option(metavar="FILE.tab", help="The wordnet of the files' language.")
    ] = None,
    brackets: Annotated[
        Path | None, Option(help="A file or folder with the same sentences' constituency trees.")
    ] = None,
    plugin: Plugins = None,
    device: OnDevice = "auto",
    language: Language = None,
    other_model: OtherModel = False,
    allow_unknown: AllowUnknown = False,
) -> None:
    """Score a saved probe on CoNLL-U, bracket or graph files."""
    from orthoray.api.scoring import score_file
    from orthoray.corpus.formats import read_sentences
    from orthoray.probes.probe import Probe
    from orthoray.structures.plugins import load_plugin

    loaded = Probe.load(probe)
    if vectors and len(files) > 1:
        raise InputError("--vectors: belongs to one file; score the files one at a time")
    tables = [name for name in _FIRST_COLUMNS if nonce or name != "nonce"]
    folder = _checked_folder(out, tables) if out else None
    for name in plugin or ():
        load_plugin(name)
    for file in files[1:]:
        read_sentences(file)  # A fault in any is said before the model runs.
    found = {}
    for file in files:
        found[str(file)] = score_file(
            loaded,
            file,
            treebank=treebank,
            model=model,
            vectors=vectors,
            wordnet=wordnet,
            brackets=brackets,
            nonce=nonce,
            seed=seed,
            device=device,
            language=language,
            other_model=other_model,
            allow_unknown=allow_unknown,
        )
        (_print_json if as_json else _print_tables)(str(file), found[str(file)])
    if folder is not None:
        _save_tables(folder, tables, found)


def _remark(scores: "FileScores") -> dict[str, str]:
    return {"other_model": scores.other_model} if scores.other_model else {}


def _print_json(file: str, scores: "FileScores") -> None:
    line: dict[str, object] = {"file": file, **scores.scores, **_remark(scores)}
    if (nonce := scores.nonce) is not None:
        line["nonce"] = {"replaced": nonce["replaced"].max()} | {
            objective: json.loads(rows.set_index("metric")[_NONCE_KEYS].to_json(orient="index"))
            for objective, rows in nonce.groupby("objective", sort=False)
        }
    print(json.dumps(line), flush=True)


def _print_tables(file: str, scores: "FileScores") -> None:
    from orthoray.report.file_scores import print_file_scores, print_nonce_scores

    lengths = scores.sentences.drop_duplicates("sentence")["words"].tolist()
    print_file_scores(file, scores.summary, lengths)
    if scores.nonce is not None:
        print_nonce_scores(scores.nonce)
    if scores.other_model:
        print(f"{scores.other_model}.")


def _checked_folder(out: Path, tables: list[str]) -> "GuardedFolder":
    """Return the output folder, or raise InputError if a user's file is in a table's way."""
    from orthoray.support.files import local_path
    from orthoray.support.ownership import guarded_output
    from orthoray.support.spreadsheets import table_starting_with

    folder = guarded_output(local_path(out, "--out"))
    for name in tables:
        folder.check(folder.root / f"{name}.csv", table_starting_with(_FIRST_COLUMNS[name]))
    return folder


def _save_tables(
    folder: "GuardedFolder", tables: list[str], found: dict[str, "FileScores"]
) -> None:
    import pandas as pd

    from orthoray.support.spreadsheets import spreadsheet_csv, table_starting_with

    for name in tables:
        of_files = {
            file: getattr(scores, name).assign(**_remark(scores)) for file, scores in found.items()
        }
        rows = pd.concat(of_files, names=["file"]).reset_index("file")
        is_ours = table_starting_with(_FIRST_COLUMNS[name])
        folder.write(folder.root / f"{name}.csv", spreadsheet_csv(rows), is_ours)
