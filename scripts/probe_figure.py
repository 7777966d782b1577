"""The README's figure: a sentence's tree beside its words in a probe's subspace."""

from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Arc

import orthoray
from orthoray.evaluation.trees import spanning_tree
from orthoray.report.rendering.plotting import COLOURS

_LAYER = 7
_WORDS = "The old farmer saw a cat in the garden".split()
_HEADS = [2, 2, 3, -1, 5, 3, 8, 8, 3]
_OFFSETS = {0: (0, -15), 2: (-8, -15), 6: (-8, -14)}
"""Where some words' labels go, in points from their dots, so that none lies on a line."""


def draw_probe(folder: Path, path: Path) -> None:
    results = orthoray.Results.load(folder)
    [trial] = results.find(objectives="dep_distance", kind="orthogonal", layer=_LAYER, seed=0)
    probe = orthoray.Probe.load(trial)
    [vectors] = orthoray.embed(probe.origin["model"], [[*_WORDS, "."]], layer=_LAYER)
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_gold_tree(left)
    _draw_subspace(right, probe, vectors[:-1])
    for panel in (left, right):
        panel.set_axis_off()
    figure.savefig(path, dpi=120)


def _draw_gold_tree(panel: Axes) -> None:
    for word, head in enumerate(_HEADS):
        panel.text(word, -0.1, _WORDS[word], ha="center", va="top")
        if head >= 0:
            gap = abs(head - word)
            middle = (word + head) / 2, 0
            panel.add_patch(Arc(middle, gap, gap, theta2=180, color=COLOURS[0], lw=1.5))
    panel.set(xlim=(-0.6, len(_WORDS) - 0.4), ylim=(-0.8, 2.8))
    panel.set_title("A sentence's dependency tree")


def _draw_subspace(panel: Axes, probe: orthoray.Probe, vectors: torch.Tensor) -> None:
    projected = probe(vectors)
    directions, sizes, _ = torch.linalg.svd(projected - projected.mean(0), full_matrices=False)
    points = (directions * sizes)[:, :2].numpy()
    every_word = torch.ones(len(vectors), dtype=torch.bool)
    for word, head in enumerate(spanning_tree(probe.distances(vectors), every_word).tolist()):
        offset = _OFFSETS.get(word, (5, 4))
        panel.annotate(_WORDS[word], points[word], offset, textcoords="offset points")
        if head >= 0:
            panel.plot(*points[[word, head]].T, "o-", color=COLOURS[1])
    panel.set_title(
        "BERT's words after the probe (two principal axes),\nwith their minimum spanning tree"
    )
    panel.margins(0.12)
