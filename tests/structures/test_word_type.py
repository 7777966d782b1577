from collections import Counter

import pytest

from orthoray import Context, Sentence
from orthoray.structures.word_type import STRUCTURE


def test_a_form_keeps_one_label_drawn_with_the_real_frequencies():
    relations = ("root", "obl:tmod", "obl", "obl", "det")
    train = [Sentence(tuple("abcde"), heads=(-1, 0, 0, 0, 0), relations=relations)]
    summary = STRUCTURE.summarise(train)
    forms = tuple(f"word{number}" for number in range(5000))

    def labels(words, split):
        return STRUCTURE.labels(Sentence(words), Context(split, 0, "same_pos", summary=summary))

    found = labels(forms, "train")
    shares = {label: count / len(forms) for label, count in Counter(found).items()}
    assert shares == pytest.approx({"root": 0.2, "obl": 0.6, "det": 0.2}, abs=0.02)
    assert labels(forms[::-1], "test") == found[::-1]
