"""From predictions to trees over the words: undirected, directed, or with labels too."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor

from orthoray.evaluation.arborescence import best_trees
from orthoray.evaluation.predicted import Predicted
from orthoray.evaluation.trees import Heads, Mask, directed_tree, path_sums, rerooted, spanning_tree
from orthoray.structures.objective import ROOT_LABEL, Objective, readout_of


class DecodedTrees(NamedTuple):
    undirected: Heads
    """The minimum spanning tree of the predicted distances."""
    heads: Heads | None = None
    """The directed tree, if anything was predicted that gives edges a direction."""
    relations: Int[Tensor, "*tree word"] | None = None
    """Each word's relation, as an index into `relation_names`."""
    relation_names: tuple[str, ...] = ()
    labelled: str | None = None
    """The objective whose gold labels the relations are compared with."""


def tree_objectives(objectives: Iterable[str]) -> list[str]:
    """Return those objectives that a tree can be decoded from. Those that choose heads lead."""
    pairwise = [name for name in objectives if readout_of(name).predicts_pairs]
    return sorted(pairwise, key=lambda name: not readout_of(name).chooses_heads)


def of_same_structure(objective: str, among: Iterable[str]) -> tuple[str, ...]:
    structure = Objective.named(objective).structure
    return tuple(name for name in among if Objective.named(name).structure == structure)


def companion(objective: str, targets: str, among: Iterable[str]) -> str | None:
    """Return the first of these objectives that has the same structure, and reads such targets."""
    alike = of_same_structure(objective, among)
    return next((name for name in alike if readout_of(name).targets == targets), None)


def decode(
    predicted: Predicted, objective: str, words: Mask, is_directed: bool = True
) -> DecodedTrees:
    """Return the trees over `words` that an objective's predictions give.

    If the structure `is_directed`, so are the edges: by the chosen heads, or else by the
    structure's predicted labels, or else by its predicted depths.
    """
    distances = predicted.distances(objective)
    tree = spanning_tree(distances, words)
    if not is_directed:
        return DecodedTrees(tree)
    chooses_heads = readout_of(objective).chooses_heads
    heads = best_trees(predicted.values[objective], words) if chooses_heads else None
    if labelled := companion(objective, "labels", predicted.labels):
        return _labelled_trees(predicted, objective, labelled, DecodedTrees(tree, heads), words)
    if heads is None and (of_depths := companion(objective, "depths", predicted.values)):
        heads = directed_tree(distances, predicted.values[of_depths], words)
    return DecodedTrees(tree, heads)


def _labelled_trees(
    predicted: Predicted, objective: str, labelled: str, trees: DecodedTrees, words: Mask
) -> DecodedTrees:
    """Return the trees with relations. Undirected ones hang from the word that fits as the root."""
    names = predicted.labels[labelled]
    tree = trees.undirected
    heads = trees.heads
    is_root = torch.tensor([name == ROOT_LABEL for name in names], device=tree.device)
    if edge_scores := predicted.edge_scores.get(objective):
        # A new root turns the edges on its path to the old one, and gains what each gains by that.
        gains = edge_scores(tree, -1).amax(-1) - edge_scores(tree, 1).amax(-1)
        heads = _hung_from_best(tree, path_sums(tree, gains.nan_to_num()), words)
        scores = edge_scores(heads, 1)
    else:
        scores = predicted.values[labelled].log_softmax(-1)
        if heads is None:
            heads = _hung_from_best(tree, (scores * is_root).sum(-1), words)
    relations = scores.masked_fill(is_root, -torch.inf).argmax(-1)
    # The tree decides which word is the root, so that relation comes last, whatever was predicted.
    relations = relations.where(heads >= 0, len(names))
    return DecodedTrees(tree, heads, relations, (*names, ROOT_LABEL), labelled)


def _hung_from_best(tree: Heads, fit_as_root: Tensor, words: Mask) -> Heads:
    return rerooted(tree, fit_as_root.where(words, -torch.inf).argmax(-1))
