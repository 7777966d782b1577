"""What a structure learns from the training split before it gives any targets."""

import json
from collections.abc import Sequence
from typing import Any

from orthoray.corpus.sentence import Sentence
from orthoray.structures.structure import Structure
from orthoray.support.errors import InputError
from orthoray.support.user_code import called, source_of


def summary_of(structure: Structure, sentences: Sequence[Sentence]) -> Any:
    """Return the structure's summary of the sentences, as a saved probe will give it back."""
    if structure.summarise is None:
        return None
    doing = f"in the summary of the structure {structure.name}"
    summary = called(structure.summarise, sentences, doing=lambda: doing)
    try:
        return json.loads(json.dumps(summary, allow_nan=False))
    except (TypeError, ValueError) as error:
        file, line = source_of(structure.summarise)
        raise InputError(f"{file}:{line}: {error}, {doing}; return what JSON can hold") from None
