import pytest

from orthoray import Sentence
from orthoray.corpus.reader import read_conllu
from orthoray.datasets.baselines import score_baselines
from orthoray.datasets.targets import Targets
from orthoray.plan.baselines import baseline_key


def sentence(tags, relations):
    words = ("w",) * len(tags.split())
    heads = (-1, *[0] * (len(words) - 1))
    return Sentence(words, words, tuple(tags.split()), heads, tuple(relations.split()))


@pytest.mark.parametrize(
    ("tags", "relations", "marks"),
    [
        ("VBP , HYPH -LRB- $", "root dep punct punct dep", [0, 1, 1, 1, 0]),
        ("VBP NFP", "ROOT P", [0, 1]),
        ("_ _ _", "root punct nsubj", [0, 1, 0]),
        ("VERB PUNCT SYM", "root dep punct", [0, 1, 0]),
    ],
)
def test_punctuation_is_known_by_other_tags_and_by_its_relation(tags, relations, marks):
    assert sentence(tags, relations).punctuation == list(map(bool, marks))


def test_penn_tags_give_the_scores_of_universal_ones(treebank, tmp_path):
    penn = treebank.read_text().replace("\tPUNCT\t", "\t.\t").replace("\tNOUN\t", "\tNN\t")
    (tmp_path / "penn.conllx").write_text(penn)
    universal, other = (
        Targets({"test": read_conllu(path)}, ["dep_distance"], "same_pos", None, None)
        for path in (treebank, tmp_path / "penn.conllx")
    )
    assert score_baselines(other, "test").values() == score_baselines(universal, "test").values()


def test_baselines_follow_punctuation_that_only_the_relation_shows():
    def key(relations):
        splits = {"dev": [sentence("NN NFP", relations)], "test": [sentence("NN NN", "root dep")]}
        return baseline_key(Targets(splits, ["dep_distance"], "same_pos", None, None))

    assert key("root punct") != key("root dep")


def test_a_relation_loses_the_subtypes_of_ud_and_of_sud():
    found = sentence("X X X X", "root subj@expl comp:obj@x nsubj:pass").universal_relations
    assert found == ["root", "subj", "comp", "nsubj"]
