"""Phrases from distances, for many trials and sentences at once.

A bracketing is a matrix of flags, in which [i, j] marks the phrase from word i to word j, both
included. Words are counted among those that are kept, so punctuation is in no phrase.
"""

import torch
from jaxtyping import Bool, Int
from torch import Tensor
from torch.nn.functional import pad

from orthoray.evaluation.trees import Distances, Mask

Bracketing = Bool[Tensor, "*tree first last"]


def kept_first(words: Mask) -> Int[Tensor, "*tree word"]:
    """Return the indices of the kept words in their order, followed by those of the others."""
    return (~words).byte().argsort(stable=True)


def _among_kept(distances: Distances, words: Mask) -> Distances:
    order = kept_first(words)
    rows = distances.gather(-2, order[..., :, None].expand(distances.shape))
    return rows.gather(-1, order[..., None, :].expand(distances.shape))


def joined_phrases(distances: Distances, words: Mask) -> Bracketing:
    """Return the binary tree that comes of joining the nearest adjacent groups, again and again.

    Two groups are as near as their nearest words. Of equally near pairs, the earliest is joined.
    Taking the mean over their words instead lost 4 points of F1; see docs/constituency.md.
    """
    size = distances.shape[-1]
    phrases = torch.zeros_like(distances, dtype=torch.bool).flatten(-2)
    between = _among_kept(distances, words)  # A group has the row and column of its first word.
    # Gap g lies before word g. The group on its left begins at `starts`, and the group on its right
    # stops before `ends`.
    gaps = torch.arange(1, size, device=distances.device).expand(*distances.shape[:-2], -1)
    starts = gaps - 1
    ends = gaps + 1
    is_open = gaps < words.sum(-1, keepdim=True)
    for _ in range(size - 1):
        across = between.flatten(-2).gather(-1, starts * size + gaps)
        chosen = across.where(is_open, torch.inf).argmin(-1, keepdim=True)
        start = starts.gather(-1, chosen)
        end = ends.gather(-1, chosen)
        is_join = is_open.gather(-1, chosen)
        phrases.scatter_(-1, (start * size + end - 1) * is_join, is_join)
        is_open.scatter_(-1, chosen, False)
        _merge(between, start, chosen + 1)
        starts = start.where(gaps == end, starts)
        ends = end.where(gaps == start, ends)
    return phrases.view(distances.shape)


def _merge(between: Distances, left: Int[Tensor, "*tree 1"], right: Int[Tensor, "*tree 1"]) -> None:
    """Give the left group the lesser of its own and the right group's distances, in place."""
    left, right = (group.expand(between.shape[:-1])[..., None, :] for group in (left, right))
    row = torch.minimum(between.gather(-2, left), between.gather(-2, right))
    between.scatter_(-2, left, row).scatter_(-1, left.mT, row.mT)


def gold_phrases(heights: Distances, words: Mask) -> Bracketing:
    """Return the phrases of a tree whose distances are the heights of the lowest common phrases.

    A span is a phrase if taking in the word on either side of it would raise that height.
    """
    heights = _among_kept(heights, words)
    is_kept = torch.arange(heights.shape[-1], device=heights.device) < words.sum(-1, keepdim=True)
    heights = heights.where(is_kept[..., :, None] & is_kept[..., None, :], torch.inf)
    from_one_before = pad(heights[..., :-1, :], (0, 0, 1, 0), value=torch.inf)
    to_one_after = pad(heights[..., 1:], (0, 1), value=torch.inf)
    return ((heights < from_one_before) & (heights < to_one_after)).triu(1)


def without_the_whole(phrases: Bracketing, words: Mask) -> Bracketing:
    """Return the phrases without that of the whole sentence, which every tree has."""
    index = torch.arange(phrases.shape[-1], device=phrases.device)
    is_last = index == words.sum(-1, keepdim=True) - 1
    return phrases & ~((index == 0)[:, None] & is_last[..., None, :])
