import pytest

from orthoray import InputError
from orthoray.api.running import open_job
from orthoray.job.probe_options import SearchRange
from orthoray.plan.goals import CandidateScore, can_be_ranked, final_score, winner
from tests.studies import SPLITS, sentences, write_study


def test_the_goal():
    scores = [
        CandidateScore(0.84, 160),
        CandidateScore(0.835, 70),
        CandidateScore(0.832, 70),
        CandidateScore(0.78, 20),
    ]
    assert winner(SearchRange(min=1, max=2), scores) == 1
    assert winner(SearchRange(min=1, max=2, tolerance=0.1), scores) == 3
    assert winner(SearchRange(min=1, max=2, goal="best_spearman"), scores) == 0


@pytest.mark.parametrize(("goal", "best"), [("spearman", 0), ("uuas", 1), ("bits", 2), ("loss", 3)])
def test_a_goal_may_be_any_metric_and_a_cost_is_minimised(goal, best):
    metrics = ["uas", "uuas", "bits", "loss"]
    values = [[70, 60, 3, 2], [60, 70, 3, 2], [60, 60, 2, 2], [60, 60, 3, 1]]
    records = [
        {"rows": [("dep_head", "dev", *pair) for pair in zip(metrics, row, strict=True)]}
        for row in values
    ]
    records[3 - best]["rows"] += [
        ("dep_head", "test", name, 99 * (-1) ** (n > 1)) for n, name in enumerate(metrics)
    ]
    rule = SearchRange(min=1, max=2, goal=f"best_{goal}")
    scores = [final_score(record, rule) for record in records]
    assert winner(rule, scores) == best
    assert can_be_ranked(rule, scores)
    assert not can_be_ranked(SearchRange(min=1, max=2, goal="best_las"), scores)


def test_a_goal_that_the_probe_lacks_is_refused_with_those_that_it_has(tmp_path):
    treebank = {split: sentences(6, number) for number, split in enumerate(SPLITS)}

    def plan(goal, *objectives):
        probe = {"objectives": objectives, "lambda_s": {"min": 0.1, "max": 1, "goal": goal}}
        return open_job(write_study(tmp_path, {"a": treebank}, probes=[probe]), tmp_path / "out")

    assert plan("best_las", "dep_head", "dep_label").trials()
    with pytest.raises(InputError, match="for dep_depth, unknown goal 'best_uuas'"):
        plan("best_uuas", "dep_depth")
    with pytest.raises(InputError, match="did you mean 'best_bits'"):
        plan("best_bit", "dep_head")
