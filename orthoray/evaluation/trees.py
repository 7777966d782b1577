"""Trees from distances and depths, for many trials and sentences at once.

A tree is each word's head; the root has -1, and so have the words that are left out.
"""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

Distances = Float[Tensor, "*tree word word"]
Depths = Float[Tensor, "*tree word"]
Mask = Bool[Tensor, "*#tree word"]
Heads = Int[Tensor, "*tree word"]


def spanning_tree(distances: Distances, words: Mask) -> Heads:
    """Return the minimum spanning tree over `words`, by Prim's algorithm from the first of them.

    scipy's takes a distance of zero for no edge.
    """
    shape = distances.shape[:-1]
    outside = words.expand(shape).clone()
    heads = torch.full(shape, -1, device=distances.device)
    nearest = distances.new_full(shape, torch.inf)  # From the tree, for the words outside it.
    joined = outside.byte().argmax(-1, keepdim=True)
    for _ in range(shape[-1] - 1):
        outside.scatter_(-1, joined, False)
        nearest.scatter_(-1, joined, torch.inf)
        offer = distances.gather(-2, joined.expand(shape)[..., None, :])[..., 0, :]
        closer = (offer < nearest).logical_and_(outside)
        nearest = offer.where(closer, nearest)
        heads = joined.where(closer, heads)
        joined = nearest.argmin(-1, keepdim=True)
    return heads


def directed_tree(distances: Distances, depths: Depths, words: Mask) -> Heads:
    """Return the lightest tree in which each head is shallower than its dependent.

    Such edges form no cycle, so Chu-Liu-Edmonds ends after its first step: each word takes the
    nearest shallower one. Of two words at one depth, the earlier counts as shallower.
    """
    rank = depths.argsort(stable=True).argsort()
    allowed = (rank[..., None, :] < rank[..., :, None]) & words[..., None, :] & words[..., :, None]
    return distances.where(allowed, torch.inf).argmin(-1).where(allowed.any(-1), -1)


def rerooted(heads: Heads, root: Int[Tensor, " *tree"]) -> Heads:
    """Return the same edges, directed away from `root`."""
    turned = heads.clone()
    word = root[..., None]
    previous = torch.full_like(word, -1)
    for _ in range(heads.shape[-1]):
        turned.scatter_(-1, word, previous)
        above = heads.gather(-1, word)
        previous = word.where(above >= 0, previous)
        word = above.where(above >= 0, word)
    return turned


def path_sums(heads: Heads, values: Depths) -> Depths:
    """Return for each word the sum of the values on its way up to the root, without the root's."""
    itself = torch.arange(heads.shape[-1], device=heads.device)
    sums = values.where(heads >= 0, 0)
    above = heads.where(heads >= 0, itself)
    for _ in range(heads.shape[-1].bit_length()):  # Each round doubles the length of the way.
        sums = sums + sums.gather(-1, above)
        above = above.gather(-1, above)
    return sums


def tree_distances(heads: Heads, words: Mask) -> Distances:
    """Return the number of edges between each two of `words`, or NaN where no path leads."""
    itself = torch.arange(heads.shape[-1], device=heads.device)
    above = heads.where(heads >= 0, itself)
    lineage = (itself[:, None] == itself).expand(*heads.shape, -1)
    for _ in range(heads.shape[-1].bit_length()):
        lineage = lineage | lineage.gather(-2, above[..., None].expand_as(lineage))
        above = above.gather(-1, above)
    shared = lineage.float() @ lineage.float().mT  # The words that lie above both.
    depths = shared.diagonal(dim1=-2, dim2=-1)
    distances = depths[..., :, None] + depths[..., None, :] - 2 * shared
    return distances.where((shared > 0) & words[..., :, None] & words[..., None, :], torch.nan)


def shallowest(depths: Depths, words: Mask) -> Int[Tensor, " *tree"]:
    return depths.where(words, torch.inf).argmin(-1)


def shared_edges(a: Heads, b: Heads) -> Bool[Tensor, "*tree word"]:
    """Return for each word whether b has a's edge to its head too, in either direction."""
    a, b = torch.broadcast_tensors(a, b)
    reversed_in_b = b.gather(-1, a.clamp(min=0)) == torch.arange(a.shape[-1], device=a.device)
    return (a >= 0) & ((a == b) | reversed_in_b)
