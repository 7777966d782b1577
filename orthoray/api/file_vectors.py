"""The vectors of a file's sentences for a saved probe: from the probe's source, or stored ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from orthoray.api.probed_model import ModelChoice, check_read_words, source_of
from orthoray.corpus.sentence import Sentence
from orthoray.embeddings.source import Kept, SplitVectors, Vectors
from orthoray.embeddings.stored import StoredSplit, VectorFile
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Origin
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath
from orthoray.support.progress import say


class FileVectors(NamedTuple):
    vectors: SplitVectors
    layer: int
    kept: Kept
    """Which sentences are short enough for the probe's job."""
    other_model: str | None
    """What a result has to say, if the vectors are not from the probe's own model."""

    def read(self, device: torch.device) -> Vectors:
        """Return a row for each word of the kept sentences. This may run the model."""
        return self.vectors.compute([self.layer], self.kept, device, use_cache=True)[self.layer]


def file_vectors(
    probe: Probe,
    choice: ModelChoice,
    sentences: Sequence[Sentence],
    path: AnyPath,
    stored: AnyPath | None = None,
    allow_unknown: bool = False,
) -> FileVectors:
    """Check that the sentences of the file at `path` can get vectors, or raise InputError.

    `stored` is a file of vectors that takes the place of the probe's source.
    """
    origin = probe.origin
    layer = origin.get("layer", 0)
    if stored:
        vectors: SplitVectors = _stored_split(Path(stored), sentences, origin)
        return FileVectors(vectors, layer, _short_enough(vectors, origin, None, path), None)
    if origin.get("stored_vectors"):
        raise InputError(
            "this probe was trained on stored vectors; give this file's with --vectors"
        )
    source, remark = source_of(probe, choice, sentences)
    vectors = source.vectors("other", sentences)
    kept = _short_enough(vectors, origin, source.shape.max_pieces, path)
    check_read_words(source, vectors, sentences, kept, str(path), allow_unknown)
    return FileVectors(vectors, layer, kept, remark)


def _short_enough(vectors: SplitVectors, origin: Origin, limit: int | None, path: AnyPath) -> Kept:
    limits = [origin.get("max_pieces"), limit, vectors.pieces.max()]
    kept = vectors.pieces <= min(filter(None, limits))
    if not kept.any():
        raise InputError(f"{path}: all its sentences are too long for the probe's job; split them")
    if not kept.all():
        say(f"{path}: skipped as too long, as in the probe's job: {(~kept).sum()} sentences.")
    return kept


def _stored_split(path: Path, sentences: Sequence[Sentence], origin: Origin) -> StoredSplit:
    """Open a file that has the probe's layer alone, or the layers that its job's source had."""
    file = VectorFile(path.expanduser())
    file.check(dict(enumerate(sentences)))
    layer = origin.get("layer", 0)
    count = file.shape.layers + 1
    first = 0 if origin.get("site", "residual") == "residual" else 1
    held = origin.get("stored_layers", list(range(first, first + count)))
    if count == 1:
        held = [layer]
    elif count != len(held):
        raise InputError(
            f"{path}: has {count} layers, and the files of the probe's job had {len(held)}; store "
            f"the same ones, or only layer {layer}"
        )
    elif layer not in held:
        raise InputError(f"{path}: has layers {held[0]}-{held[-1]}, and the probe reads {layer}")
    return StoredSplit(file, range(len(sentences)), held)
