"""Whether a probe puts a word of a minimal pair nearer its true head than a distractor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from orthoray.corpus.minimal_pairs import ROLES, MinimalPair
from orthoray.corpus.plain_text import split_words
from orthoray.corpus.sentence import Sentence
from orthoray.embeddings.language_model import LanguageModel
from orthoray.probes.probe import Probe, require_plugins
from orthoray.structures.objective import TREE_DISTANCE, readout_of
from orthoray.support.errors import InputError


class Attachment(NamedTuple):
    """A pair's good sentence, and the indices of the three words that the pair names."""

    sentence: Sentence
    word: int
    head: int
    distractor: int


def attachment_of(pair: MinimalPair) -> Attachment | None:
    """Return what the pair names, or None if it names no word. InputError names a bad line."""
    names = {role: getattr(pair, role) for role in ROLES}
    if not any(names.values()):
        return None
    words = split_words(pair.good)
    indices = [_index(name, role, words, pair.location) for role, name in names.items()]
    if len(set(indices)) < len(indices):
        raise InputError(f"{pair.location}: `word`, `head` and `distractor` must be three words")
    return Attachment(Sentence(tuple(words), text=pair.good), *indices)


def _index(name: str, role: str, words: list[str], location: str) -> int:
    """Return the index of a word that is given as text, or by its number from 1.

    A name such as "hasn't", which is two words to a treebank, stands for the first of them.
    """
    if not name:
        raise InputError(
            f"{location}: has no `{role}`; give all of `word`, `head` and `distractor`, or none"
        )
    parts = split_words(name) if len(name.split()) == 1 else [name]
    for fold in (str, str.casefold):
        wanted = list(map(fold, parts))
        folded = list(map(fold, words))
        found = [n for n in range(len(words)) if folded[n : n + len(wanted)] == wanted]
        if len(found) == 1:
            return found[0]
        if found:
            numbers = " or ".join(str(index + 1) for index in found)
            raise InputError(
                f"{location}: the good sentence has {name!r} more than once; give `{role}` as the "
                f"number of the word that is meant, {numbers}"
            )
    if name.isdecimal() and 1 <= int(name) <= len(words):
        return int(name) - 1
    raise InputError(
        f"{location}: `{role}` is {name!r}, which is no word of the good sentence; give one word "
        f"as it is written there, or its number from 1 to {len(words)}"
    )


def attaching_objective(probe: Probe, objective: str | None) -> str | None:
    """Return the objective whose distances are compared, or None if the probe has no such one."""
    candidates = [objective] if objective else list(probe.objectives)
    require_plugins(probe, candidates)
    fitting = [name for name in candidates if readout_of(name).targets in ("distances", "heads")]
    if TREE_DISTANCE in fitting:
        return TREE_DISTANCE
    if len(fitting) > 1:
        raise InputError(f"this probe is joint; name one of {', '.join(fitting)} with --objective")
    return fitting[0] if fitting else None


def attachment_distances(
    model: LanguageModel, probe: Probe, objective: str, attachments: Sequence[Attachment]
) -> Float[np.ndarray, "pair 2"]:
    """Return each word's distance to its head and to the distractor.

    The sentences are read as the probe's job read its treebank, so these are the distances that
    `orthoray parse` builds its tree from.
    """
    pieces = model.source.aligner.align([attachment.sentence for attachment in attachments])
    # A readout that chooses heads predicts logits, which are high where a word is near.
    sign = -1 if readout_of(objective).chooses_heads else 1
    distances = np.empty((len(attachments), 2))
    with torch.no_grad():
        for row, vectors, found in zip(
            distances, model.word_vectors(pieces), attachments, strict=True
        ):
            predicted = probe.predict(vectors.to(probe.scales.device), objective)
            row[:] = sign * predicted[found.word, [found.head, found.distractor]].cpu().numpy()
    return distances
