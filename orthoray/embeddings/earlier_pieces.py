"""The pieces behind vectors that are stored under an entry's plain key.

Under format 1 of the cache, words were cut by transformers' tokenizer as it came, and a word with
any special piece was spelt out. Sentences that are cut the same way today keep their key, and so
their cached vectors and their trials' names. All others have another key.
"""

from collections.abc import Sequence
from functools import lru_cache

from orthoray.embeddings.alignment import Aligner, Pieces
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
    sentences: Sequence[Sequence[str]],
    pieces: Sequence[Pieces],
) -> bool:
    try:
        aligner = _earlier_aligner(checkpoint.folders, checkpoint.revision, language)
    except InputError:
        return False
    return aligner is not None and all(
        (earlier.ids, earlier.counts) == (today.ids, today.counts)
        for earlier, today in zip(aligner.align(sentences), pieces, strict=True)
    )
