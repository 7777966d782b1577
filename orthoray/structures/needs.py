"""What a structure needs of a treebank, and what to say if the treebank lacks it."""

from collections.abc import Sequence

from orthoray.corpus.sentence import WORD_COLUMNS, Sentence
from orthoray.structures import lexical
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.structure import Structure
from orthoray.support.user_code import called

ANNOTATIONS = ("heads", "phrases", "edges")
"""What a treebank is a treebank of. Most have only one of these."""
NEEDS = (*ANNOTATIONS, *WORD_COLUMNS, "id", "text", "comments", "wordnet")


def objection_to(
    structure: Structure, sentences: Sequence[Sentence], wordnet: OpenWordnet | None = None
) -> str | None:
    """Return why the sentences cannot serve a structure, or None if they can."""
    for need in structure.needs:
        if need == "wordnet":
            cause = lexical.wordnet_objection(sentences, wordnet)
        else:
            cause = _lack_of(need, sentences)
        if cause is not None:
            return cause
    cause = called(structure.objection, sentences, doing=lambda: "in a structure's objection")
    return None if cause is None else str(cause)


def lack_of_annotation(structure: Structure, sentences: Sequence[Sentence]) -> str | None:
    """Return why the sentences are another kind of treebank than the structure is made for."""
    causes = (_lack_of(need, sentences) for need in structure.needs if need in ANNOTATIONS)
    return next(filter(None, causes), None)


def _lack_of(field: str, sentences: Sequence[Sentence]) -> str | None:
    if field == "heads":
        return next((lack_of_heads(s) for s in sentences if not s.has_heads), None)
    if field == "phrases":
        if all(sentence.phrases is None for sentence in sentences):
            return "it has no constituency trees (`brackets` or --brackets names their files)"
    elif field == "edges":
        if any(sentence.edges is None for sentence in sentences):
            return "it is no file of graphs (.jsonl)"
    elif field in WORD_COLUMNS:
        if all(cell == "_" for sentence in sentences for cell in getattr(sentence, field)):
            return f"every word has '_' as its `{field}`"
    elif not any(getattr(sentence, field) for sentence in sentences):
        return f"no sentence has any `{field}`"
    return None


def lack_of_heads(sentence: Sentence) -> str:
    if sentence.edges is not None:
        return f"{sentence.location} has a graph, and no dependency tree"
    if sentence.phrases is not None:
        return f"{sentence.location} has brackets, and no dependency tree"
    return f"{sentence.location}: HEAD is '_', so the text has no trees until it is parsed"
