"""How the time to read a file of brackets or graphs grows with its size."""

import time

from orthoray.corpus.families import generate_families
from orthoray.corpus.formats import read_sentences

_TREE = "(ROOT\n  (S\n    (NP-SBJ (DT The) (JJ old) (NN dog{0}))\n    (VP (VBD saw)\n"
_TREE += (
    "      (NP (NP (DT a) (NN cat)) (PP (IN in) (NP (DT the) (NN garden{0})))))\n    (. .)))\n\n"
)
_SMALL = 3000


def _seconds(path, text):
    path.write_text(text)
    times = []
    for _ in range(3):
        start = time.process_time()
        read_sentences(path)
        times.append(time.process_time() - start)
    return min(times)


def reading(options, scratch):
    files = {
        "trees": (scratch / "a.ptb", lambda count: "".join(map(_TREE.format, range(count)))),
        "graphs": (scratch / "a.jsonl", generate_families),
    }
    for name, (path, text) in files.items():
        small, large = (_seconds(path, text(count)) for count in (_SMALL, 10 * _SMALL))
        yield (
            f"reading {10 * _SMALL:,} {name}, over reading {_SMALL:,}",
            "at most 12",
            f"{large / small:.1f} ({large:.2f} s and {small:.2f} s)",
        )
