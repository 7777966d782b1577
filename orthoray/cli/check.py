"""`orthoray check`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from orthoray.support.errors import InputError

if TYPE_CHECKING:
    from orthoray.corpus.sentence import Sentence


def check(
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    lexical_pairs: Annotated[
        Literal["same_pos", "published"], Option(help="The variant of lex_distance.")
    ] = "same_pos",
    wordnet: Annotated[
        Path | None,
        Option(metavar="FILE.tab", help="The language's wordnet, if it is not English."),
    ] = None,
    brackets: Annotated[
        Path | None, Option(help="A file or folder with the same sentences' constituency trees.")
    ] = None,
    plugin: Annotated[
        list[str] | None, Option(help="A file or module to run, for its readers and structures.")
    ] = None,
) -> None:
    """Check CoNLL-U, bracket or graph files and count their gold targets. This needs no model."""
    from orthoray.structures.counts import count_targets, unsupported_structures
    from orthoray.structures.lexical import coverage
    from orthoray.structures.open_wordnet import OpenWordnet
    from orthoray.structures.plugins import load_plugin

    for name in plugin or ():
        load_plugin(name)
    if open_wordnet := OpenWordnet(wordnet) if wordnet else None:
        open_wordnet.check_synsets()
    for path, sentences in [(path, _read(path, brackets, bool(plugin))) for path in files]:
        targets = count_targets(sentences, lexical_pairs, open_wordnet)
        counts = {"file": str(path), "sentences": len(sentences), "words": sum(map(len, sentences))}
        known, wanted = coverage(sentences, open_wordnet)
        unmatched = sum(sentence.phrases is None for sentence in sentences)
        if as_json:
            covered = {"wordnet": {"nouns_and_verbs": wanted, "known": known}} if wordnet else {}
            lacking = {"without_brackets": unmatched} if brackets else {}
            print(json.dumps(counts | {"targets": targets} | covered | lacking))
            continue
        print(f"{path}: {counts['sentences']:,} sentences, {counts['words']:,} words")
        for objective, totals in targets.items():
            print(f"  {objective:<14}{totals['count']:>12,} targets, sum {totals['sum']:,}")
        if brackets:
            print(f"  {unmatched:,} sentences match no tree in {brackets}.")
        if sentences[0].is_marked_text:
            print(f"  Its first graph's nodes are {', '.join(map(repr, sentences[0].forms))}.")
        if sentences[0].has_heads:
            relations = {name for s in sentences for name in s.universal_relations if name}
            print(f"  It has {len(relations)} universal relations.")
            print(f"  The wordnet knows {known:,} of its {wanted:,} nouns and verbs.")
        for structure, cause in unsupported_structures(sentences, open_wordnet).items():
            print(f"  It cannot serve the {structure}_ objectives: {cause}.")


def _read(path: Path, brackets: Path | None, has_plugins: bool) -> list["Sentence"]:
    """Return a file's sentences. One without any tree is at fault, unless it is for a plugin."""
    from orthoray.corpus.formats import read_sentences
    from orthoray.corpus.treebank import with_brackets
    from orthoray.structures.needs import lack_of_heads

    sentences = read_sentences(path)
    if brackets is not None:
        return with_brackets({"test": sentences}, str(brackets))[0]["test"]
    for sentence in () if has_plugins else sentences:
        if not sentence.has_heads and sentence.phrases is None and sentence.edges is None:
            raise InputError(
                f"{lack_of_heads(sentence)}; a job can use it for structures that read no heads"
            )
    return sentences
