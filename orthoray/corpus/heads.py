"""Telling whether heads form a tree."""

from collections.abc import Sequence


def is_tree(heads: Sequence[int]) -> bool:
    """Return whether one word has the head -1, and every other word leads to that one."""
    reached = 0
    level = {-1}
    while level := {word for word, head in enumerate(heads) if head in level}:
        reached += len(level)
    return reached == len(heads) and list(heads).count(-1) == 1
