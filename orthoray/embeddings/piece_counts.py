"""How a model's tokenizer cuts the sentences of a split, as the cache's entry.json holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from orthoray.embeddings.alignment import Aligner, Words
from orthoray.embeddings.unknown import UnknownWords
from orthoray.storage.vector_cache import ENTRY_DESCRIPTION

_TYPES = dict.fromkeys(("pieces", "erased", "unknown", "straddled", "uncut"), list[int])


@dataclass
class PieceCounts:
    """Each list of numbers has a count for each sentence, as in `SplitVectors`."""

    pieces: list[int]
    erased: list[int]
    unknown: list[int]
    straddled: list[int]
    uncut: list[int]
    unknown_examples: Sequence[str]

    @classmethod
    def count(cls, aligner: Aligner, sentences: Sequence[Words]) -> "PieceCounts":
        aligned = aligner.align(sentences)
        return cls(
            pieces=[len(pieces.ids) for pieces in aligned],
            erased=[pieces.erased for pieces in aligned],
            unknown=[len(pieces.unknown) for pieces in aligned],
            straddled=[pieces.straddled for pieces in aligned],
            uncut=[pieces.uncut for pieces in aligned],
            unknown_examples=UnknownWords.among(sentences, aligned).examples,
        )

    @classmethod
    def read(cls, path: Path, sentences: int) -> "PieceCounts | None":
        """Return the stored counts, if they are whole and of so many sentences."""
        stored = ENTRY_DESCRIPTION.read(path, _TYPES)
        if stored is None or not stored["is_reliable"] or len(stored["pieces"]) != sentences:
            return None
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

    def text(self) -> str:
        return ENTRY_DESCRIPTION.text({**vars(self), "is_reliable": True})
