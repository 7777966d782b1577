"""A small English grammar that generates sentences with their trees, for the demo."""

from dataclasses import dataclass, field
from random import Random

_NOUNS = "dog cat farmer teacher child doctor bird horse pilot singer student neighbour".split()
_PLACES = "garden river market house station forest school bridge".split()
_ADJECTIVES = "old young quiet small clever tired happy strange".split()
_ADVERBS = "quickly often finally quietly suddenly".split()
_PREPOSITIONS = "near behind in beside".split()
_TRANSITIVE = {"saw": "see", "followed": "follow", "helped": "help", "found": "find"}
_INTRANSITIVE = {"slept": "sleep", "laughed": "laugh", "waited": "wait", "arrived": "arrive"}
_REPORTING = {"said": "say", "knew": "know", "thought": "think"}


@dataclass
class _Node:
    form: str
    upos: str
    relation: str
    lemma: str = ""
    left: list["_Node"] = field(default_factory=list)
    right: list["_Node"] = field(default_factory=list)

    def words(self, head: "_Node | None" = None) -> list[tuple["_Node", "_Node | None"]]:
        before, after = (
            [w for n in side for w in n.words(self)] for side in (self.left, self.right)
        )
        return [*before, (self, head), *after]


class _Grammar:
    def __init__(self, seed: int) -> None:
        self._random = Random(seed)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _word(self, choices: list[str] | dict[str, str], upos: str, relation: str) -> _Node:
        form = self._random.choice(list(choices))
        return _Node(form, upos, relation, choices[form] if isinstance(choices, dict) else form)

    def _noun_phrase(self, relation: str, depth: int, nouns: list[str] = _NOUNS) -> _Node:
        noun = self._word(nouns, "NOUN", relation)
        noun.left.append(self._word(["the", "this", "every"], "DET", "det"))
        if self._chance(0.4):
            noun.left.append(self._word(_ADJECTIVES, "ADJ", "amod"))
        if nouns is _NOUNS and self._chance(0.3 / depth):
            clause = self._verb_phrase("acl:relcl", depth + 1)
            clause.left.insert(0, self._word(["that"], "PRON", "nsubj"))
            noun.right.append(clause)
        return noun

    def _verb_phrase(self, relation: str, depth: int) -> _Node:
        if relation != "acl:relcl" and self._chance(0.25 / depth):
            verb = self._word(_REPORTING, "VERB", relation)
            verb.right.append(self.clause("ccomp", depth + 1))
            verb.right[0].left.insert(0, self._word(["that"], "SCONJ", "mark"))
        elif self._chance(0.6):
            verb = self._word(_TRANSITIVE, "VERB", relation)
            verb.right.append(self._noun_phrase("obj", depth + 1))
        else:
            verb = self._word(_INTRANSITIVE, "VERB", relation)
            verb.right.append(self._noun_phrase("obl", depth + 1, _PLACES))
            verb.right[0].left.insert(0, self._word(_PREPOSITIONS, "ADP", "case"))
        if self._chance(0.25):
            verb.left.append(self._word(_ADVERBS, "ADV", "advmod"))
        return verb

    def clause(self, relation: str, depth: int) -> _Node:
        verb = self._verb_phrase(relation, depth)
        verb.left.insert(0, self._noun_phrase("nsubj", depth))
        return verb


def generate_conllu(sentences: int, seed: int = 0) -> str:
    grammar = _Grammar(seed)
    lines = []
    for number in range(1, sentences + 1):
        root = grammar.clause("root", 1)
        root.right.append(_Node(".", "PUNCT", "punct", "."))
        words = root.words()
        words[0][0].form = words[0][0].form.capitalize()
        ids = {id(word): i for i, (word, _) in enumerate(words, 1)}
        lines.append(f"# sent_id = generated-{number}")
        lines += [
            f"{i}\t{w.form}\t{w.lemma}\t{w.upos}\t_\t_\t{ids.get(id(head), 0)}\t{w.relation}\t_\t_"
            for i, (w, head) in enumerate(words, 1)
        ]
        lines.append("")
    return "\n".join(lines) + "\n"
