"""`orthoray parse`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orthoray.cli.options import AllowUnknown, Language, MovedModel, OtherModel, TreebankName
from orthoray.support.errors import InputError


def parse(
    probe: Annotated[Path, Argument(metavar="PROBE_DIR", help="A dep_distance trial's folder.")],
    text: Annotated[str, Argument(metavar="TEXT_OR_FILE", help="A sentence, or a file of them.")],
    conllu: Annotated[bool, Option("--conllu", help="Print CoNLL-U.")] = False,
    draw: Annotated[Path | None, Option(metavar="FILE.svg", help="Also draw the trees.")] = None,
    depth_probe: Annotated[Path | None, Option(help="A dep_depth trial, to direct edges.")] = None,
    model: MovedModel = None,
    treebank: TreebankName = None,
    language: Language = None,
    other_model: OtherModel = False,
    allow_unknown: AllowUnknown = False,
) -> None:
    """Print the tree that a probe sees."""
    from orthoray.api import parsing
    from orthoray.probes.probe import Probe
    from orthoray.report.arcs import draw_tree

    sentences = parsing.read_sentences(text)
    drawings = None if draw is None else _drawings(draw, len(sentences))
    depths = Probe.load(depth_probe) if depth_probe else None
    trees = parsing.parse(
        Probe.load(probe),
        sentences,
        depths,
        model,
        treebank,
        language=language,
        other_model=other_model,
        allow_unknown=allow_unknown,
    )
    for index, tree in enumerate(trees):
        if tree.other_model and index == 0 and not conllu:  # CoNLL-U has it as a comment.
            print(f"{tree.other_model}.\n")
        print(tree.conllu() if conllu else tree.outline() + "\n", end="")
        if drawings is not None:
            drawings[index](draw_tree(tree.words, tree.heads, tree.directed, None, tree.relations))


def _drawings(draw: Path, sentences: int) -> list[Callable[[str], None]]:
    """Return a function for each sentence that saves its tree, or refuse before any is drawn.

    The file that the user named may be replaced. A numbered one may only if it is an earlier tree.
    """
    from orthoray.report.arcs import is_drawn_tree
    from orthoray.support.files import local_path
    from orthoray.support.ownership import by_name, guarded_output

    draw = local_path(draw, "--draw")
    if draw.suffix.lower() != ".svg":
        raise InputError(f"--draw: trees are drawn as SVG; name {draw.stem}.svg")
    folder = guarded_output(draw.parent, "--draw")
    numbered = [draw.with_stem(f"{draw.stem}-{number}") for number in range(1, sentences + 1)]
    paths = [draw] if sentences == 1 else numbered
    is_ours = by_name if sentences == 1 else is_drawn_tree
    for path in paths:
        folder.check(path, is_ours)
    return [partial(folder.write, path, is_ours=is_ours) for path in paths]
