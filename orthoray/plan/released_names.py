"""Whether a trial that is stored under an earlier release's name is the one that a job means.

Those names left out the test split's relations, by which edges are counted, and whether a plugin's
structure is a control. The stored scores show both.
"""

from collections import Counter
from collections.abc import Iterator

from orthoray.datasets.dataset import Dataset
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.output.sentence_files import part_name
from orthoray.plan.state import JobState
from orthoray.plan.trials import Trial


def scores_still_hold(state: JobState, trial: Trial) -> bool:
    """Return whether all that is stored of a trial fits the job's treebanks and structures."""
    if (scores := state.scores(trial)) is None:
        return True
    rows = [row for part in (scores["rows"], *scores.get("treebanks", ())) for row in part]
    scored_on_train = {objective for objective, split, _, _ in rows if split == "train"}
    controls = trial.data.members[0].targets.controls.intersection(trial.settings.objectives)
    return scored_on_train == controls and all(
        _counted_relations(scores) <= dataset.targets.test_relation_counts
        for scores, dataset in _test_scores(state, trial)
    )


def _test_scores(state: JobState, trial: Trial) -> Iterator[tuple[SentenceScores | None, Dataset]]:
    """Yield the scores by sentence on each test split that a trial's probe has been scored on."""
    folder = state.folder_with(trial)
    parts = folder.sentences(f"trials/{trial.name}/scores")
    for index, member in enumerate(trial.data.members):
        yield parts.get(part_name("test", index)), member
    for transfer in state.transfers(trial):
        if folder.transfer(transfer.name) is not None:
            yield folder.sentences(f"transfers/{transfer.name}").get("test"), transfer.target
    for adapted in filter(state.is_done, state.adapted(trial)):
        assert adapted.adaptation is not None
        parts = state.folder_with(adapted).sentences(f"trials/{adapted.name}/scores")
        yield parts.get("test"), adapted.adaptation.target


def _counted_relations(scores: SentenceScores | None) -> Counter[str]:
    counts: Counter[str] = Counter()
    for tally in scores.tallies if scores else ():
        if tally.by == "relation":
            counts[tally.gold] += tally.number
    return counts
