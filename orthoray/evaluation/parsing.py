"""Attachment scores, over the words that are not punctuation and pooled over all sentences."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from orthoray.evaluation.decoding import Predicted, Trees, decode, relation_names
from orthoray.evaluation.predictions import Predictor
from orthoray.evaluation.scoreboard import Answers, Scoreboard
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.evaluation.trees import directed_tree, shallowest, shared_edges, spanning_tree
from orthoray.probes.blocks import Block, blocks
from orthoray.probes.data import Split
from orthoray.probes.gold import renumbering
from orthoray.probes.probe import Probe
from orthoray.structures.objective import TREE_DEPTH, TREE_DISTANCE, TREE_LABEL
from orthoray.support.products import tensor_float_32

_EDGE_LENGTHS = {"1": 1, "2": 2, "3-4": 3, "5-7": 5, "8+": 8}


def add_attachments(board: Scoreboard, block: Block, predicted: Predicted) -> None:
    """Add the accuracies that these predictions allow."""
    words = block.not_punctuation
    if (depths := predicted.values.get(TREE_DEPTH)) is not None:
        right = shallowest(depths, words) == shallowest(block.gold(TREE_DEPTH), words)
        board.count(TREE_DEPTH, "root_accuracy", block, right, words.any(1))
    for name in (name for name in predicted.values if name in predicted.labels):
        _add_labels(
            board, block, name, name, predicted.values[name].argmax(-1), predicted.labels[name]
        )
    if TREE_DISTANCE not in predicted.values:
        return
    trees = decode(predicted, words)
    gold = spanning_tree(block.gold(TREE_DISTANCE), words)
    found = shared_edges(gold, trees.undirected)
    board.count(TREE_DISTANCE, "uuas", block, found, gold >= 0)
    if block.split.relations is not None:
        _tally_edges(board, block, gold, found)
    if trees.heads is not None:
        _add_directed(board, block, predicted, trees)


def _gold_heads(block: Block) -> Tensor:
    if block.split.heads is not None:
        return block.heads
    return directed_tree(block.gold(TREE_DISTANCE), block.gold(TREE_DEPTH), block.real)


def _add_directed(board: Scoreboard, block: Block, predicted: Predicted, trees: Trees) -> None:
    assert trees.heads is not None
    attached, words = _gold_heads(block) == trees.heads, block.not_punctuation
    board.count(TREE_DISTANCE, "uas", block, attached, words)
    if trees.relations is None:
        return
    names, objective = relation_names(predicted), TREE_LABEL
    if predicted.polar is not None:
        objective = TREE_DISTANCE
        _add_labels(board, block, objective, TREE_LABEL, trees.relations, names)
    right, asked = _is_right(block, TREE_LABEL, trees.relations, names)
    board.count(objective, "las", block, attached & right, asked)


def _is_right(
    block: Block, labelled: str, predicted: Tensor, names: Sequence[str]
) -> tuple[Tensor, Tensor]:
    """Return which labels are right, and which count. One that the probe lacks is an error."""
    gold, numbers = block.gold(labelled), renumbering(names, block.split.labels[labelled])
    return block.split.on_device(numbers)[predicted] == gold, block.not_punctuation & ~gold.isnan()


def _add_labels(
    board: Scoreboard,
    block: Block,
    objective: str,
    labelled: str,
    predicted: Tensor,
    names: Sequence[str],
) -> None:
    right, asked = _is_right(block, labelled, predicted, names)
    board.count(objective, "label_accuracy", block, right, asked)
    if block.split.relations is not None:
        numbers, rows = block.gold(labelled)[asked].long().cpu(), asked.nonzero()[:, 0].cpu()
        gold, sentences = np.array(block.split.labels[labelled]), block.sentences[rows.numpy()]
        answers = Answers(sentences, gold[numbers.numpy()], predicted[:, asked], names)
        board.tally(objective, "label", answers)


def _tally_edges(board: Scoreboard, block: Block, gold: Tensor, found: Tensor) -> None:
    """Count the gold edges that were found, by their dependent's relation and by their length."""
    heads, relations, ends = block.split.heads, block.split.relations, gold.cpu().numpy()
    assert heads is not None and relations is not None
    sentences, here = np.nonzero(ends >= 0)
    there, answers = ends[sentences, here], found[:, gold >= 0]
    dependents = np.where(heads[block.words[sentences, there]] == here, there, here)
    bands = np.searchsorted(list(_EDGE_LENGTHS.values()), abs(here - there), "right") - 1
    for by, values in (
        ("relation", relations[block.words[sentences, dependents]]),
        ("edge_length", np.array(list(_EDGE_LENGTHS))[bands]),
    ):
        own = Answers(block.sentences[sentences], values, answers, ["missed", "found"])
        board.tally(TREE_DISTANCE, by, own)


@torch.inference_mode()
@tensor_float_32(False)
def separate_uas(
    depth_probes: Sequence[Probe], distance_probes: Sequence[Probe], split: Split
) -> list[SentenceScores]:
    """Return UAS from each pair of probes that were trained apart."""
    depths = Predictor(depth_probes, [TREE_DEPTH], split.vectors.device)
    distances = Predictor(distance_probes, [TREE_DISTANCE], split.vectors.device)
    board = Scoreboard(split, len(depth_probes))
    for block in blocks(split):
        vectors, words = block.vectors(), block.not_punctuation
        heads = directed_tree(
            distances(vectors).values[TREE_DISTANCE], depths(vectors).values[TREE_DEPTH], words
        )
        board.count(TREE_DISTANCE, "uas", block, heads == _gold_heads(block), words)
    return board.result()


def tree_objectives(probe: Probe) -> list[str]:
    return [name for name in probe.objectives if name in (TREE_DEPTH, TREE_LABEL, TREE_DISTANCE)]


@torch.inference_mode()
@tensor_float_32(False)
def predicted_trees(
    probes: Sequence[Probe], split: Split, sentences: Sequence[int]
) -> list[list[list[int]]]:
    """Return each probe's trees for the sentences: directed if it reads depths or labels too."""
    trees: list[list[list[int]]] = [[] for _ in probes]
    kinds = {tuple(tree_objectives(probe)) for probe in probes if TREE_DISTANCE in probe.objectives}
    for names in kinds if sentences else ():
        numbers = [n for n, probe in enumerate(probes) if tuple(tree_objectives(probe)) == names]
        block = Block(split, np.array(sentences))
        predict = Predictor([probes[number] for number in numbers], names, split.vectors.device)
        found = decode(predict(block.vectors()), block.not_punctuation)
        heads: torch.Tensor = found.undirected if found.heads is None else found.heads
        for number, rows in zip(numbers, heads.tolist(), strict=True):
            trees[number] = [row[:n] for row, n in zip(rows, block.lengths, strict=True)]
    return trees
