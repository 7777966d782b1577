"""The tree that a saved probe sees in any sentence, for `orthoray parse`."""

import io
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from conllu import Token, TokenList
from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from orthoray.api.embedding import word_vectors
from orthoray.api.probed_model import ModelChoice, check_known_words, model_of
from orthoray.corpus.reader import conllu_stem, read_words
from orthoray.embeddings.source import ModelOptions
from orthoray.evaluation.decoding import Predicted, decode, relation_names
from orthoray.evaluation.parsing import tree_objectives
from orthoray.evaluation.predictions import Predictor
from orthoray.evaluation.trees import rerooted
from orthoray.probes.probe import Probe
from orthoray.structures.objective import ROOT_LABEL, TREE_DEPTH, TREE_DISTANCE, TREE_LABEL
from orthoray.support.errors import InputError
from orthoray.support.text import read_lines

_CLITIC = re.compile(r"(?i)(.+?)(n['’]t|['’](?:s|re|ve|ll|d|m))")


@dataclass(frozen=True)
class Parse:
    words: list[str]
    heads: list[int]
    directed: bool
    relations: Sequence[str] = ()
    other_model: str | None = None
    """Names both models, if the vectors were not those of the probe's own."""

    def conllu(self) -> str:
        relations = self.relations or ["dep" if head >= 0 else ROOT_LABEL for head in self.heads]
        tokens = [
            Token(id=i, form=word, lemma=None, upos=None, xpos=None, feats=None)
            | Token(head=head + 1, deprel=relations[i - 1], deps=None, misc=None)
            for i, (word, head) in enumerate(zip(self.words, self.heads, strict=True), 1)
        ]
        comments = {"text": " ".join(self.words)}
        if self.other_model:
            comments["other_model"] = " ".join(self.other_model.split())
        return str(TokenList(tokens, comments).serialize())  # type: ignore[arg-type]

    def outline(self) -> str:
        labels = [f" ({name})" for name in self.relations] or [""] * len(self.words)
        nodes = [Tree(Text(word + label)) for word, label in zip(self.words, labels, strict=True)]
        for node, head in zip(nodes, self.heads, strict=True):
            if head >= 0:
                nodes[head].children.append(node)
        console = Console(file=(text := io.StringIO()), width=10**5, color_system=None)
        console.print(nodes[self.heads.index(-1)])
        return text.getvalue()


def _is_punctuation(word: str) -> bool:
    return all(unicodedata.category(char).startswith("P") for char in word)


def split_words(text: str) -> list[str]:
    """Split text at spaces, then take punctuation and English clitics off, as UD does."""
    words: list[str] = []
    for token in unicodedata.normalize("NFC", text).split():
        inner = [i for i, char in enumerate(token) if not _is_punctuation(char)]
        start, end = (inner[0], inner[-1] + 1) if inner else (0, len(token))
        clitic = _CLITIC.fullmatch(token[start:end])
        words += [
            *token[:start],
            *(clitic.groups() if clitic else [token[start:end]]),
            *token[end:],
        ]
    return words


def read_sentences(text_or_file: str) -> list[list[str]]:
    """Return a CoNLL-U file's words; or else a sentence a line, of a file or of the text itself."""
    if conllu_stem(text_or_file) is not None:
        return read_words(Path(text_or_file))
    is_file = os.path.isfile(os.path.expanduser(text_or_file)) or re.fullmatch(
        r"\S+\.txt", text_or_file
    )
    lines = read_lines(Path(text_or_file)) if is_file else text_or_file.split("\n")
    if sentences := [words for line in lines if (words := split_words(line))]:
        return sentences
    raise InputError("there are no words to parse; give a sentence, or a file with one a line")


def parse(
    probe: Probe,
    sentences: list[list[str]],
    depth_probe: Probe | None = None,
    model: str | None = None,
    treebank: str | None = None,
    *,
    language: str | None = None,
    other_model: bool = False,
    allow_unknown: bool = False,
) -> Iterator[Parse]:
    probe, depth_probe = (
        probe.for_treebank(treebank),
        depth_probe and depth_probe.for_treebank(treebank),
    )
    if TREE_DISTANCE not in probe.objectives or "model" not in probe.origin:
        raise InputError(
            f"parsing takes a probe that a job trained on {TREE_DISTANCE}; name such a trial"
        )
    origin = probe.origin
    if depth_probe is not None and TREE_LABEL in probe.labels:
        raise InputError(
            "--depth-probe: this probe's labels direct its edges; leave the option out"
        )
    if depth_probe is not None and (
        TREE_DEPTH not in depth_probe.objectives
        or any(
            depth_probe.origin.get(key) != origin.get(key)
            for key in ("revision", *ModelOptions._fields)
        )
    ):
        raise InputError(f"--depth-probe: name a {TREE_DEPTH} trial of the same model")
    layer, depth_layer = origin["layer"], (depth_probe or probe).origin["layer"]
    source, remark = model_of(probe, ModelChoice(model, treebank, language, other_model), sentences)
    check_known_words(source, sentences, "the text", allow_unknown)
    vectors = word_vectors(source, sentences, sorted({layer, depth_layer}))
    predict = Predictor([probe], tree_objectives(probe), torch.device("cpu"))
    for words, own, for_depths in zip(sentences, vectors[layer], vectors[depth_layer], strict=True):
        predicted = predict(own[None])
        if depth_probe is not None:
            depths = {TREE_DEPTH: depth_probe.depths(for_depths, TREE_DEPTH)[None, None]}
            predicted = predicted._replace(values={**predicted.values, **depths})
        yield replace(_decode(words, predicted), other_model=remark)


def _decode(words: list[str], predicted: Predicted) -> Parse:
    """Return the tree of one probe's predictions for one sentence.

    Punctuation is left out of the tree, as in scoring, and then hung on its nearest word.
    """
    inside = torch.tensor([not _is_punctuation(word) for word in words])
    inside |= not inside.any()
    distances, trees = predicted.values[TREE_DISTANCE][0, 0], decode(predicted, inside[None])
    if trees.heads is None:
        # The edges have no direction: turn them away from the most central word.
        central = distances[:, inside].sum(1).where(inside, torch.inf).argmin()
        heads = rerooted(trees.undirected[0, 0], central)
    else:
        heads = trees.heads[0, 0]
    heads = heads.where(inside, distances.where(inside, torch.inf).argmin(1))
    relations = []
    if trees.relations is not None:
        names, numbers = relation_names(predicted), trees.relations[0, 0].tolist()
        relations = [names[n] if word else "punct" for n, word in zip(numbers, inside, strict=True)]
    return Parse(words, heads.tolist(), trees.heads is not None, relations)
