"""Short stories that tell who is whose parent, each with its family tree, for the demo."""

import json
import re
from random import Random

_WOMEN = (
    "Ann Alice Clara Diana Emma Eva Grace Helen Irene Jane Julia Kate Laura Lucy Maria Nina Olga "
    "Rita Ruth Sarah"
).split()
_MEN = (
    "Adam Ben Carl David Eric Frank George Henry Ivan Jack John Leo Mark Nick Oscar Paul Peter "
    "Simon Tom Victor"
).split()
_WORDINGS = (
    "{parent} is {child}'s {role}.",
    "{child}'s {role} is {parent}.",
    "{child} is the {kin} of {parent}.",
    "{parent} has a {kin}, {child}.",
)
_FEWEST_PEOPLE = 5
_MOST_PEOPLE = 10


def generate_families(stories: int, seed: int = 0) -> str:
    """Return the lines of a graph file. An edge leads from a mother or a father to a child."""
    random = Random(seed)
    graphs = ({"id": f"generated-{n}", **_story(random)} for n in range(1, stories + 1))
    return "".join(json.dumps(graph) + "\n" for graph in graphs)


def _story(random: Random) -> dict[str, object]:
    """Return a story with a sentence for each edge, in a random order."""
    people = random.sample(_WOMEN + _MEN, random.randint(_FEWEST_PEOPLE, _MOST_PEOPLE))
    facts = [(random.choice(people[:index]), people[index]) for index in range(1, len(people))]
    random.shuffle(facts)
    text = " ".join(
        random.choice(_WORDINGS).format(
            parent=parent,
            child=child,
            role=_role(parent),
            kin="daughter" if child in _WOMEN else "son",
        )
        for parent, child in facts
    )
    # A node is a person's last mention, by which a causal model has read all that is said of them.
    spans = {word[0]: word.span() for word in re.finditer(r"\w+", text) if word[0] in people}
    nodes = sorted(people, key=spans.__getitem__)
    edges = [[nodes.index(parent), nodes.index(child), _role(parent)] for parent, child in facts]
    return {"text": text, "nodes": [spans[person] for person in nodes], "edges": edges}


def _role(parent: str) -> str:
    return "mother" if parent in _WOMEN else "father"
