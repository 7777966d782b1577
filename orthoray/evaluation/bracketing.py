"""Phrases from distances, for many trials and sentences at once.

A bracketing is a matrix of flags, in which [i, j] marks the phrase from word i to word j, both
included. Words are counted among those that are kept, so punctuation is in no phrase.
"""

import torch
from jaxtyping import Bool, Float, Int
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
    """Return the binary tree that comes of joining, again and again, the two adjacent groups of
    words whose mean distance is least. Of equal means, the earliest is taken.
    """
    size = distances.shape[-1]
    phrases = torch.zeros_like(distances, dtype=torch.bool).flatten(-2)
    sums = pad(_among_kept(distances, words).double().cumsum(-1).cumsum(-2), (1, 0, 1, 0))
    # Gap g lies before word g. The group on its left begins at `starts`, and the group on its right
    # stops before `ends`.
    gaps = torch.arange(1, size, device=distances.device).expand(*distances.shape[:-2], -1)
    starts = gaps - 1
    ends = gaps + 1
    is_open = gaps < words.sum(-1, keepdim=True)
    for _ in range(size - 1):
        means = _mean_across(sums, starts, gaps, ends).where(is_open, torch.inf)
        chosen = means.argmin(-1, keepdim=True)
        start = starts.gather(-1, chosen)
        end = ends.gather(-1, chosen)
        is_join = is_open.gather(-1, chosen)
        phrases.scatter_(-1, (start * size + end - 1) * is_join, is_join)
        is_open.scatter_(-1, chosen, False)
        starts = start.where(gaps == end, starts)
        ends = end.where(gaps == start, ends)
    return phrases.view(distances.shape)


def _mean_across(
    sums: Float[Tensor, "*tree end end"], starts: Tensor, gaps: Tensor, ends: Tensor
) -> Float[Tensor, "*tree gap"]:
    """Return the mean distance between the words on each gap's left and those on its right.

    `sums[i, j]` is the sum of the first i rows of the distances over their first j columns.
    """

    def at(rows: Tensor, columns: Tensor) -> Tensor:
        return sums.flatten(-2).gather(-1, rows * sums.shape[-1] + columns)

    total = at(gaps, ends) - at(starts, ends) - at(gaps, gaps) + at(starts, gaps)
    return total / ((gaps - starts) * (ends - gaps))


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
