"""Nonce text: sentences that keep their syntax and lose their meaning.

Each noun, verb, adjective and adverb is replaced by another of the same UPOS, FEATS and relation
from the same file (Hall Maudslay and Cotterell, 2021; Arps et al., 2024).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from orthoray.corpus.sentence import Sentence

CONTENT_TAGS = frozenset(["NOUN", "VERB", "ADJ", "ADV"])

_WordClass = tuple[str, str, str]
"""A word's UPOS, FEATS and DEPREL."""


class _Filler(NamedTuple):
    """A word that can take another's position."""

    form: str
    lemma: str
    xpos: str


def nonce_sentences(sentences: Sequence[Sentence], seed: int = 0) -> list[Sentence]:
    """Return the sentences with other content words. A word whose class has no other stays.

    Words are drawn as often as the file has them. A repeated sentence counts once in that, and all
    its copies get the same words.
    """
    fillers: dict[_WordClass, list[_Filler]] = defaultdict(list)
    for sentence in {sentence.identity: sentence for sentence in sentences}.values():
        for index, word_class in _content_words(sentence):
            fillers[word_class].append(_filler(sentence, index))
    choices = {
        word_class: sorted(words)
        for word_class, words in fillers.items()
        if len({word.form.casefold() for word in words}) > 1
    }
    return [_with_words(sentence, _drawn(sentence, choices, seed)) for sentence in sentences]


def _content_words(sentence: Sentence) -> Iterator[tuple[int, _WordClass]]:
    """Yield the content words, but for those that are fused with others into one token."""
    fused = {
        index
        for token in sentence.multiwords
        for index in range(token.first, token.last + 1)
        if "".join(sentence.forms[token.first : token.last + 1]) != token.form
    }
    for index, tag in enumerate(sentence.upos):
        if tag in CONTENT_TAGS and index not in fused:
            yield index, (tag, sentence.features[index], sentence.relations[index])


def _first_word(sentence: Sentence) -> int:
    return next((index for index, mark in enumerate(sentence.punctuation) if not mark), 0)


def _filler(sentence: Sentence, index: int) -> _Filler:
    """Return a word without the capital that it has only because it starts its sentence."""
    form = sentence.forms[index]
    lemma = sentence.lemmas[index]
    if form.istitle() and not lemma[:1].isupper() and index == _first_word(sentence):
        form = form.lower()
    return _Filler(form, lemma, sentence.xpos[index])


def _drawn(
    sentence: Sentence, choices: dict[_WordClass, list[_Filler]], seed: int
) -> dict[int, _Filler]:
    draw = Random(f"{seed} {' '.join(sentence.forms)}").random  # Stable across Python versions.
    drawn = {}
    for index, word_class in _content_words(sentence):
        if (words := choices.get(word_class)) is None:
            continue
        form = sentence.forms[index]
        word = _filler(sentence, index)
        while word.form.casefold() == form.casefold():
            word = words[int(draw() * len(words))]
        if form[0].isupper() and index == _first_word(sentence):
            word = word._replace(form=word.form[0].upper() + word.form[1:])
        drawn[index] = word
    return drawn


def _with_words(sentence: Sentence, drawn: dict[int, _Filler]) -> Sentence:
    """Return the sentence with these words, and with its text spaced as it was."""
    text, spans = sentence.written()
    forms = list(sentence.forms)
    lemmas = list(sentence.lemmas)
    xpos = list(sentence.xpos)
    for index in sorted(drawn, reverse=True):
        forms[index], lemmas[index], xpos[index] = drawn[index]
        start, end = spans[index]
        text = text[:start] + forms[index] + text[end:]
    multiwords = tuple(
        token._replace(form="".join(forms[token.first : token.last + 1]))
        if any(token.first <= index <= token.last for index in drawn)
        else token
        for token in sentence.multiwords
    )
    return replace(
        sentence,
        forms=tuple(forms),
        lemmas=tuple(lemmas),
        xpos=tuple(xpos),
        text=text,
        multiwords=multiwords,
    )


def replaced_share(sentences: Sequence[Sentence], nonce: Sequence[Sentence]) -> float:
    """Return the share of all words, punctuation included, that the nonce text has replaced."""
    real, other = (
        [form for sentence in text for form in sentence.forms] for text in (sentences, nonce)
    )
    return sum(a != b for a, b in zip(real, other, strict=True)) / len(real)
