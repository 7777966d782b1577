"""Words that share their pieces, as they can where a model reads a text as it was written."""

from collections.abc import Iterator, Sequence

from orthoray.embeddings.source import Kept, SplitVectors


def shared_piece_notes(splits: Sequence[tuple[SplitVectors, Kept]], total: int) -> Iterator[str]:
    """Say how many of the `total` words of the kept sentences share pieces, for each cause."""
    if straddled := sum(int((vectors.straddled * kept).sum()) for vectors, kept in splits):
        yield f"{straddled:,} of {total:,} words share a piece with a neighbouring word"
    if uncut := sum(int((vectors.uncut * kept).sum()) for vectors, kept in splits):
        yield (
            f"{uncut:,} of {total:,} words are in a contraction that cannot be cut, and share all "
            "its pieces"
        )
