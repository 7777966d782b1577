"""Minimal pairs of subject-verb agreement across a distractor, from three templates.

`python -m scripts.agreement_pairs 300 > agreement.csv` writes so many pairs, with the columns
`word`, `head` and `distractor`. The distractor always has the other number than the subject.
"""

import csv
import random
import sys
from collections.abc import Iterator

_NOUNS = """author pilot surgeon farmer senator teacher officer manager customer guard dancer
    architect judge student doctor lawyer driver singer soldier painter""".split()
_VERBS = "laugh smile swim wait work sleep arrive agree win talk complain travel".split()
_TRANSITIVE_VERBS = "liked admired met called thanked followed visited helped".split()
_PREPOSITIONS = "near behind beside".split()
_TEMPLATES = {
    "prepositional_phrase": "The {head} {preposition} the {distractor} {verb}.",
    "subject_relative": "The {head} that {transitive} the {distractor} {verb}.",
    "object_relative": "The {head} that the {distractor} {transitive} {verb}.",
}


def agreement_pairs(count: int) -> Iterator[dict[str, str]]:
    """Yield different pairs. The templates take turns, and so do the subject's two numbers."""
    generator = random.Random(0)
    seen: set[str] = set()
    while len(seen) < count:
        group = list(_TEMPLATES)[len(seen) % len(_TEMPLATES)]
        is_plural = len(seen) % 2 == 1
        head, distractor = generator.sample(_NOUNS, 2)
        verb = generator.choice(_VERBS)
        words = {
            "head": f"{head}s" if is_plural else head,
            "distractor": distractor if is_plural else f"{distractor}s",
        }
        others = {
            "preposition": generator.choice(_PREPOSITIONS),
            "transitive": generator.choice(_TRANSITIVE_VERBS),
        }
        right, wrong = (verb, f"{verb}s") if is_plural else (f"{verb}s", verb)
        good, bad = (_TEMPLATES[group].format(**words, **others, verb=v) for v in (right, wrong))
        if good not in seen:
            seen.add(good)
            yield {"good": good, "bad": bad, "group": group, "word": right} | words


if __name__ == "__main__":
    pairs = list(agreement_pairs(min(int(sys.argv[1]), 30_000)))
    writer = csv.DictWriter(sys.stdout, list(pairs[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(pairs)
