"""How many sentences and words each split has, and how many a model could not read."""

from collections.abc import Iterator

from orthoray.report.rendering.table import Table, text_cells
from orthoray.results.analysis import Analysis
from orthoray.results.labels import joined

_SHARED_PIECES = "straddled_words", "uncut_words"


def data_table(analysis: Analysis) -> Iterator[Table]:
    datasets = analysis.job["datasets"]
    splits = {
        joined(analysis.labels.dataset(dataset["model"], dataset["treebank"]), split): dict(counts)
        for dataset in datasets
        for split, counts in dataset["splits"].items()
    }
    shares_pieces = any(counts[key] for counts in splits.values() for key in _SHARED_PIECES)
    rows = {
        heading: {
            key.replace("_", " "): f"{count:,}"
            for key, count in counts.items()
            if count is not None and (shares_pieces or key not in _SHARED_PIECES)
        }
        for heading, counts in splits.items()
    }
    limits = " or ".join(map(str, sorted({dataset["max_pieces"] for dataset in datasets})))
    description = (
        f"Sentences of over {limits} pieces are skipped. An erased word is one that the tokenizer "
        "drops, and it is given the unknown piece. An unknown word has no other piece than that. "
        "A training sentence is left out if dev or test also has it."
    )
    if shares_pieces:
        description += (
            " A straddled word shares a piece with a neighbour. An uncut word is in a contraction "
            "that cannot be cut, and shares all of its pieces."
        )
    yield Table("treebank", "Data", description, text_cells(rows))
