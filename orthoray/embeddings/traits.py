"""What is found out by trying a loaded model on a short text."""

from typing import NamedTuple


class Traits(NamedTuple):
    widths: list[int]
    """The width of each layer."""
    sees_padding: bool
    sees_other_sentences: bool
    corrected: bool
    """Whether padded batches and `hidden_states`, taken at their word, would give other vectors."""
    weights_digest: str = ""
    site_refusal: str = ""
    """Why the attention and MLP sites cannot be read. It is empty if they can."""
