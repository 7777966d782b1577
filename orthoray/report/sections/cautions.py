"""What a reader should bear in mind: unfinished work, lost files, and data that was left out."""

from collections.abc import Iterator
from itertools import islice

from orthoray.output.records import DatasetRecord
from orthoray.report.sections.models import equal_steps
from orthoray.report.sections.wording import counted
from orthoray.results.analysis import Analysis
from orthoray.results.collecting import RunScores

_MOST_FAILURES = 10
_MANY_UNKNOWN = 0.01
"""From this share of unknown words on, the report mentions them."""


def cautions(analysis: Analysis) -> Iterator[str]:
    yield from _unfinished_work(analysis.run)
    yield from _stored_files(analysis.run)
    yield from equal_steps(analysis)
    yield from dict.fromkeys(_data(analysis))
    yield from _scores(analysis)


def _unfinished_work(run: RunScores) -> Iterator[str]:
    if run.pending:
        yield (
            f"Part-finished: {run.pending} of {len(run.job['trials'])} trials have not run. "
            "Run the job again to finish it."
        )
    for trial, cause in islice(run.failed.items(), _MOST_FAILURES):
        yield f"{trial} failed: {cause}"
    if run.failed:
        yield (
            f"In all, {len(run.failed)} failed. Their causes are in unfinished/, and running the "
            "job again tries only those."
        )


def _stored_files(run: RunScores) -> Iterator[str]:
    if run.without_weights:
        yield (
            f"The weights of {len(run.without_weights)} of {run.finished} trials are missing or "
            "damaged. Their scores are shown. Figures and similarities that need the weights are "
            "left out, or stay as they were. Run the job again to remake the weights."
        )
    if run.without_sentences:
        yield (
            f"Scores by sentence are missing or damaged, as in {run.without_sentences[0]}. The "
            "intervals, tests and tables that need them are left out. Run the job again to remake "
            "them."
        )
    yield from run.job["notes"]
    for note, trials in run.notes.items():
        yield f"In {trials} of {run.finished} trials, {note}"
    versions = {(trial["solver"], trial["solver_version"]) for trial in run.job["trials"].values()}
    if len(versions) > len({solver for solver, _ in versions}):
        yield (
            "Some cells are from an older version of their solver, and job.json says which. No "
            "mean mixes two versions. Use a new output folder to have one version throughout."
        )


def _data(analysis: Analysis) -> Iterator[str]:
    for dataset in analysis.job["datasets"]:
        yield from _dataset(analysis, dataset)
    for trial in analysis.job["trials"].values():
        for treebank, count in trial.get("left_out", {}).items():
            yield (
                f"Training leaves out {counted(count, 'more sentence')} of {treebank} wherever a "
                "probe is scored on them in another treebank."
            )


def _dataset(analysis: Analysis, dataset: DatasetRecord) -> Iterator[str]:
    model = analysis.labels.model(dataset["model"]) or "this model"
    treebank = analysis.labels.treebank(dataset["treebank"])
    of_treebank = f" of {treebank}" if treebank else ""
    for split, counts in dataset["splits"].items():
        if counts["left_out"]:
            yield (
                f"Training leaves out {counted(counts['left_out'], 'sentence')}{of_treebank} that "
                "dev or test also has."
            )
        if counts["skipped_sentences"]:
            skipped = counted(counts["skipped_sentences"], f"{split} sentence")
            yield f"The job skips {skipped}{of_treebank} as too long for {model}."
        if counts["straddled_words"] and split == "test":
            yield (
                f"In the test split{of_treebank}, {counted(counts['straddled_words'], 'word')} "
                f"share a piece with a neighbour for {model}."
            )
        if counts["uncut_words"] and split == "test":
            yield (
                f"In the test split{of_treebank}, {counted(counts['uncut_words'], 'word')} are in "
                f"a contraction that cannot be cut, and share all its pieces for {model}."
            )
        share = (counts["unknown_words"] or 0) / counts["words"]
        if share >= _MANY_UNKNOWN:
            yield (
                f"{share:.0%} of the {split} words{of_treebank} are only the unknown piece to "
                f"{model}."
            )


def _scores(analysis: Analysis) -> Iterator[str]:
    run = analysis.run
    if run.finished and not run.notes and not analysis.summary["main"].any():
        yield (
            "No correlation is defined. It takes sentences of more than two words, whose vectors "
            "differ."
        )
    if idle := len(run.results.query("metric == 'sparsity_applied' and value == 0")):
        yield (
            f"In {counted(idle, 'trial')}, the orthogonality penalty never fell below 1.5, so the "
            "sparsity penalty λ_S never began. Raise lambda_o."
        )
