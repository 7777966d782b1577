"""Searches on made-up scores, with workers that take their steps in any order."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orthoray.job.probe_options import SearchRange
from orthoray.plan.goals import CandidateScore, winner
from orthoray.sweep.assignments import Assignments
from orthoray.sweep.halving import Halving, rungs_for, survivors

EPOCHS = 6
FEWEST_DIMS = SearchRange(min=1, max=2)
BEST_SPEARMAN = SearchRange(min=1, max=2, goal="best_spearman")


def search(
    rule, histories, workers=1, seed=0, most_held=16, stack_size=1, deaths=0, known=({}, {})
):
    """Return the stopped candidates' histories, and the number of epochs that were trained."""
    finished, stopped = known
    numbers = [number for number in range(len(histories)) if number not in finished | stopped]
    halving = Halving(rule, rungs_for(len(histories), EPOCHS), numbers, finished, stopped)
    stacks = [numbers[start : start + stack_size] for start in range(0, len(numbers), stack_size)]
    assignments = Assignments(halving, stacks, most_held)
    epochs_done = {worker: Counter() for worker in range(workers)}
    chance, stops, trained = random.Random(seed), dict(stopped), 0
    for _ in range(100_000):
        if not epochs_done:
            assert not halving.open
            return stops, trained
        worker = chance.choice(list(epochs_done))
        task = assignments.next_for(worker)
        done = epochs_done[worker] = Counter({s: epochs_done[worker][s] for s in task.held})
        if task.is_dismissed:
            del epochs_done[worker]
        elif deaths and chance.random() < 0.1:
            deaths -= 1
            done.clear()
            assert assignments.lose(worker, retries=5) == []
        elif task.train is not None:
            done[task.train] += 1
            for number in set(stacks[task.train]) - task.ended:
                note = halving.finish if done[task.train] == EPOCHS else halving.report
                note(number, histories[number][: done[task.train]])
                trained += 1
            stops |= halving.decide()
    pytest.fail("the search did not end")


def steady(scores):
    return [[CandidateScore(*score)] * EPOCHS for score in scores]


@pytest.mark.parametrize("order", [1, -1])
def test_as_many_stop_when_each_beats_the_earlier_ones_as_in_the_reverse_order(order):
    histories = steady([(0.5 + number / 100, 9) for number in range(12)][::order])
    stops, trained = search(BEST_SPEARMAN, histories)
    assert set(stops) == set(list(range(12))[::order][:8])
    assert trained == 6 * 3 + 2 * 5 + 4 * 6 <= 0.75 * 12 * EPOCHS


def test_the_best_spearman_stays_known_so_that_the_grids_winner_wins():
    """Early on, too sparse a probe still looks good. It must not set the bar at the end."""
    histories = [
        [
            CandidateScore(0.8 - number**2 / 8000 * epoch / EPOCHS, 100 - 8 * number)
            for epoch in range(1, EPOCHS + 1)
        ]
        for number in range(12)
    ]
    stops, _ = search(FEWEST_DIMS, histories)
    finished = [number for number in range(12) if number not in stops]
    found = finished[winner(FEWEST_DIMS, [histories[number][-1] for number in finished])]
    assert found == winner(FEWEST_DIMS, [history[-1] for history in histories]) == 8
    assert finished[winner(FEWEST_DIMS, [histories[n][-1] for n in finished[1:]]) + 1] > 8


def test_candidates_that_nothing_tells_apart_all_go_on():
    scores = dict.fromkeys(range(12), CandidateScore(0.5, 9))
    assert survivors(FEWEST_DIMS, scores, 6) == survivors(BEST_SPEARMAN, scores, 6) == set(scores)


SCORES = st.builds(CandidateScore, st.integers(70, 80).map(lambda n: n / 100), st.integers(1, 9))
HISTORIES = st.lists(st.lists(SCORES, min_size=EPOCHS, max_size=EPOCHS), min_size=2, max_size=13)
RULES = st.sampled_from([FEWEST_DIMS, BEST_SPEARMAN])


@given(RULES, HISTORIES, st.tuples(*[st.integers(1, 5)] * 5))
def test_the_stops_depend_on_no_order_no_layout_and_no_death(rule, histories, layout):
    assert search(rule, histories, *layout)[0] == search(rule, histories)[0]


@given(RULES, HISTORIES, st.sets(st.integers(0, 12)))
def test_a_resumed_search_stops_what_an_unbroken_one_does(rule, histories, saved):
    stops, _ = search(rule, histories)
    saved = [number for number in saved if number < len(histories)]
    finished = {number: histories[number] for number in saved if number not in stops}
    stopped = {number: stops[number] for number in saved if number in stops}
    assert search(rule, histories, known=(finished, stopped))[0] == stops


def test_a_candidate_that_kills_every_worker_fails_alone():
    assignments = Assignments(Halving(FEWEST_DIMS, [], [0, 1], {}, {}), [[0], [1]], most_held=2)
    given_up = []
    for _ in range(3):
        assert assignments.next_for(0).train == 0
        given_up.append(assignments.lose(0, retries=2))
    assert given_up == [[], [], [0]]
