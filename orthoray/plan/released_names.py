"""Whether a trial that is stored under an earlier release's name is the one that a job means.

Those names left out the test split's relations, by which edges are counted, and whether a plugin's
structure is a control. The stored scores show both.
"""

from collections import Counter
from collections.abc import Iterator

from orthoray.datasets.dataset import Dataset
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
        _counted_relations(state, file, part) <= dataset.targets.test_relation_counts
        for file, part, dataset in _test_scores(state, trial)
    )


def _test_scores(state: JobState, trial: Trial) -> Iterator[tuple[str, str, Dataset]]:
    """Yield the file and its part for each test split that a trial's probe has been scored on."""
    for place, member in enumerate(trial.data.members):
        yield f"trials/{trial.name}/scores", part_name("test", place), member
    for transfer in filter(state.is_scored, state.transfers(trial)):
        yield f"transfers/{transfer.name}", "test", transfer.target
    for adapted in filter(state.is_done, state.adapted(trial)):
        assert adapted.adaptation is not None
        yield f"trials/{adapted.name}/scores", "test", adapted.adaptation.target


def _counted_relations(state: JobState, file: str, part: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    scores = state.folder.sentences(file).get(part)
    for tally in scores.tallies if scores else ():
        if tally.by == "relation":
            counts[tally.gold] += tally.number
    return counts
