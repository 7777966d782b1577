"""The targets of phrases and graphs, and which structures are scored as trees."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import orthoray
from orthoray import InputError, Sentence, Structure
from orthoray.corpus.formats import read_sentences
from orthoray.corpus.sentence import Edge
from orthoray.datasets.baselines import score_baselines
from orthoray.datasets.targets import Targets
from orthoray.evaluation import trees
from orthoray.plan.baselines import baseline_key
from orthoray.structures import registry
from orthoray.structures.gold import SplitContext, gold_values
from orthoray.structures.structure import WORD_ORDER, Baseline
from orthoray.structures.trees import are_tree_distances, tree_distances
from tests.planted import breadth_first, random_tree

NAN = np.nan


@pytest.fixture(autouse=True)
def structures_of_this_test(monkeypatch):
    monkeypatch.setattr(registry, "_STRUCTURES", dict(registry._STRUCTURES))


def gold(objective, sentence):
    return gold_values(objective, [sentence], SplitContext("test"))[0]


def targets_of(sentences, *objectives):
    return Targets({"test": sentences}, objectives, "same_pos", None, lambda _, x: InputError(x))


def graph(size, *edges, order=None):
    spans = tuple((2 * position, 2 * position + 1) for position in order or range(size))
    edges = tuple(Edge(*edge) for edge in edges)
    return Sentence(["a"] * size, text="a " * size, spans=spans, edges=edges)


def test_the_targets_of_phrases(tmp_path):
    tree = "(ROOT (S (NP (PRP I)) (VP (VBD saw) (NP (DT the) (NN dog))) (. .)))"
    (tmp_path / "a.ptb").write_text(tree)
    [sentence] = read_sentences(tmp_path / "a.ptb")
    assert gold("con_depth", sentence).tolist() == [2, 2, 3, 3, 1]
    assert gold("con_label", sentence).tolist() == ["NP", "VP", "NP", "NP", "S"]
    assert gold("con_distance", sentence).tolist() == [
        [0, 3, 3, 3, 3],
        [3, 0, 2, 2, 3],
        [3, 2, 0, 1, 3],
        [3, 2, 1, 0, 3],
        [3, 3, 3, 3, 0],
    ]


@pytest.mark.parametrize(
    ("edges", "from_first", "depths", "labels"),
    [
        ([(1, 0, "a"), (1, 2, "b"), (2, 3)], [0, 1, 2, 3], [1, 0, 1, 2], ["a", "root", "b", None]),
        ([(0, 1, "a"), (2, 3, "a")], [0, 1, NAN, NAN], [NAN] * 4, [None, "a", None, "a"]),
        ([(0, 2, "a"), (1, 2, "b"), (2, 3, "a")], [0, 2, 1, 2], [NAN] * 4, [None] * 3 + ["a"]),
        ([(0, 1), (1, 2), (2, 3), (0, 3), (3, 3)], [0, 1, 2, 1], [0, 1, 2, 1], [None] * 4),
        ([(0, 1), (2, 3), (3, 2)], [0, 1, NAN, NAN], [NAN] * 4, [None] * 4),
    ],
    ids=["a tree", "two parts", "two parents", "two ways down", "a cycle apart"],
)
def test_the_targets_of_graphs(edges, from_first, depths, labels):
    np.testing.assert_array_equal(gold("graph_distance", graph(4, *edges))[0], from_first)
    np.testing.assert_array_equal(gold("graph_depth", graph(4, *edges)), depths)
    assert gold("graph_label", graph(4, *edges)).tolist() == labels


def test_word_order_is_that_of_the_text_and_only_trees_count_in_attachment_scores():
    chain = [(2, 0), (0, 3), (3, 1)]
    order = [1, 3, 0, 2]
    graphs = [
        graph(4, *chain, order=order),
        graph(4, (2, 0), (3, 0), (3, 1), order=order),  # A tree, but with two roots.
        graph(4, *chain, (1, 2), order=order),
        graph(4, *chain[:2], order=order),
    ]
    scores = score_baselines(targets_of(graphs, "graph_distance", "graph_depth"), "test")
    for metric, counts in (("uuas", [3, 3, 0, 0]), ("uas", [4, 0, 0, 0])):
        row = scores.measures.index(("graph_distance", metric))
        assert scores.sums[row].tolist() == scores.counts[row].tolist() == counts
    assert {tally.gold for tally in scores.tallies if tally.by == "edge_length"} == {"1"}
    assert gold("pos_depth", graphs[0]).tolist() == order


@given(st.integers(1, 17), st.integers(0, 1000))
def test_distances_from_heads_on_the_device_equal_breadth_first_search(size, seed):
    heads = random_tree(size, np.random.default_rng(seed))
    found = trees.tree_distances(torch.tensor([heads]), torch.ones(1, size, dtype=torch.bool))
    assert np.array_equal(found[0], breadth_first(heads))
    assert are_tree_distances(found[0].numpy())
    assert size < 3 or not are_tree_distances(found[0].numpy() ** 2)


@pytest.mark.parametrize(
    ("power", "declared", "is_scored"), [(1, {}, True), (2, {}, False), (1, {"tree": None}, False)]
)
def test_a_plugins_tree_is_scored_as_one_under_any_name(treebank, power, declared, is_scored):
    mine = Structure("mine", distances=lambda s, _: tree_distances(s.heads) ** power, **declared)
    orthoray.register_structure(mine)
    targets = targets_of(read_sentences(treebank), "mine_distance", "dep_distance")
    values = score_baselines(targets, "test").values()
    expected = values["dep_distance", "uuas"] if is_scored else None
    assert values.get(("mine_distance", "uuas")) == expected


def test_a_structure_names_its_baselines_and_editing_one_scores_it_again(treebank):
    def with_baseline(guess):
        baselines = [Baseline("mine", depths=guess), WORD_ORDER]
        orthoray.register_structure(Structure("mine", letters, baselines=baselines))
        return targets_of(read_sentences(treebank), "mine_depth")

    def letters(sentence, _):
        return list(map(len, sentence.forms))

    targets = with_baseline(letters)
    key = baseline_key(targets)
    first, second = (
        score_baselines(targets, "test", further).values()["mine_depth", "spearman"]
        for further in (None, "word_order")
    )
    assert first == pytest.approx(1) and second < 0.5
    assert baseline_key(with_baseline(lambda sentence, _: range(len(sentence)))) != key


def test_only_a_structure_that_reads_the_heads_needs_them(tmp_path):
    rows = ["1\tRain\t_\t_\t_\t_\t_\t_\t_\tStress=2", "2\tfell\t_\t_\t_\t_\t_\t_\t_\tStress=1"]
    (tmp_path / "a.conllu").write_text("# sent_id = 1\n" + "\n".join(rows))
    sentences = read_sentences(tmp_path / "a.conllu")
    for structure in (
        Structure("stress", lambda s, _: [int(misc[-1]) for misc in s.misc]),
        Structure("lazy", lambda s, _: s.heads),
        Structure("counted", lambda s, _: np.abs(s.heads)),
        Structure("tagged", lambda s, _: [1, 2], needs=["xpos"]),
    ):
        orthoray.register_structure(structure)
    corpus = targets_of(sentences, "stress_depth", "pos_distance").corpus
    assert corpus.splits["test"].gold["stress_depth"].tolist() == [2, 1]
    for objective in ("dep_depth", "lazy_depth", "counted_depth"):
        with pytest.raises(InputError, match=r"a\.conllu:2: HEAD is '_'.* has no trees"):
            targets_of(sentences, objective)
    for objective, cause in (("tagged_depth", "as its `xpos`"), ("con_depth", "`brackets`")):
        with pytest.raises(InputError, match=cause):
            targets_of(sentences, objective)


@pytest.mark.parametrize(
    ("declared", "message"),
    [({"needs": ["head"]}, "did you mean 'heads'"), ({"tree": True}, "`tree` must be")],
)
def test_a_declaration_is_checked(declared, message):
    with pytest.raises(InputError, match=message):
        orthoray.register_structure(Structure("mine", **declared))
