"""Whether the tokenizer file cuts sentences as transformers' tokenizer class alone would.

Earlier releases used the class as it came, and spelt out a word with any special piece. Sentences
that are cut the same way under both keep one key, and so their cached vectors and their trials'
names. All others have another key.
"""

from collections.abc import Sequence
from functools import lru_cache

from orthoray.embeddings.alignment import Aligner, Pieces, Words
from orthoray.embeddings.checkpoint import Checkpoint
from orthoray.embeddings.folders import Folders
from orthoray.embeddings.languages import tell_tokenizer
from orthoray.embeddings.library import reading
from orthoray.embeddings.tokenizer import is_random, plain_tokenizer
from orthoray.support.errors import InputError


class _EarlierAligner(Aligner):
    def _is_marker(self, piece: int) -> bool:
        return True


@lru_cache(maxsize=1)
def _earlier_aligner(folders: Folders, _revision: str, language: str | None) -> Aligner | None:
    """Return None for a tokenizer whose pieces were random."""
    tokenizer = plain_tokenizer(folders)
    with reading("tokenizer", folders.tokenizer):
        tell_tokenizer(tokenizer, language)
        return None if is_random(tokenizer) else _EarlierAligner(tokenizer)


def were_cut_alike(
    checkpoint: Checkpoint,
    language: str | None,
    sentences: Sequence[Words],
    pieces: Sequence[Pieces],
) -> bool:
    try:
        aligner = _earlier_aligner(checkpoint.folders, checkpoint.revision, language)
    except InputError:
        return False
    return aligner is not None and all(
        (earlier.ids, earlier.words) == (today.ids, today.words)
        for earlier, today in zip(aligner.align(sentences), pieces, strict=True)
    )
