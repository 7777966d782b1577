"""Words that are only a tokenizer's unknown piece, and which a model therefore cannot read."""

from collections.abc import Sequence
from typing import NamedTuple

from orthoray.embeddings.alignment import Pieces, Words, forms_of

_MOST_NAMED = 5
_SHARE_REFUSED = 0.1
_COUNT_REFUSED = 20


class UnknownWords(NamedTuple):
    number: int
    total: int
    """All the words of the text."""
    examples: Sequence[str]

    @classmethod
    def among(cls, sentences: Sequence[Words], aligned: Sequence[Pieces]) -> "UnknownWords":
        pairs = zip(map(forms_of, sentences), aligned, strict=True)
        found = [words[number] for words, pieces in pairs for number in pieces.unknown]
        examples = list(dict.fromkeys(found))[: _MOST_NAMED + 1]
        return cls(len(found), sum(map(len, sentences)), examples)

    @property
    def are_too_many(self) -> bool:
        """Whether they are over half of the text, or a tenth of it and at least 20."""
        are_many = self.number >= max(_COUNT_REFUSED, _SHARE_REFUSED * self.total)
        return are_many or 2 * self.number > self.total

    def described(self, model: str) -> str:
        share = self.number / self.total
        amount = f"{share:.0%}" if share >= 0.01 else "under 1%"
        named = ", ".join(map(repr, self.examples[:_MOST_NAMED]))
        if len(self.examples) > _MOST_NAMED:
            named += ", …"
        return (
            f"{self.number:,} of {self.total:,} words ({amount}) "
            f"{'is' if self.number == 1 else 'are'} only the unknown piece to {model}"
            + (f" ({named})" if named else "")
        )

    def refusal(self, model: str, way_out: str) -> str:
        return (
            f"{self.described(model)}, so it sees little but their positions; use a model that is "
            f"made for this script, or {way_out} if that is meant"
        )
