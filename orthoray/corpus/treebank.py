"""From the job's `treebank` to training, development and test sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orthoray.corpus.beside import BracketsByWords, unmatched
from orthoray.corpus.brackets import read_brackets
from orthoray.corpus.formats import BRACKETS, read_sentences, reader_of, treebank_stem
from orthoray.corpus.releases import RELEASE, download_release
from orthoray.corpus.sentence import Sentence
from orthoray.corpus.split_files import (
    CHOOSE,
    SPLITS,
    SUFFIXES,
    FoundFiles,
    assign_splits,
    files_below,
    files_of_folder,
    readable_files,
    split_of,
)
from orthoray.support.errors import InputError
from orthoray.support.files import digest, file_digest

Source = str | Mapping[str, str | None]
"""A folder, a file or a release's name; or a file or folder for each split."""
_MOST_UNMATCHED = 0.1
"""The share of a treebank's sentences that may have no tree in its bracket files."""
_MOST_NAMED_FILES = 5
_FEWEST_COPIED = 10
"""A file with fewer sentences is never taken for a copy: two short documents may well agree."""


@dataclass(frozen=True)
class Treebank:
    splits: dict[str, list[Sentence]]
    files: dict[str, str]
    """The SHA-256 of each file that was read."""
    made_of: dict[str, str]
    """What each split is made of, and why any other file that looks like a treebank is not."""
    parts: dict[str, dict[str, list[int]]]
    """If "all" or "train" was split up: the numbers of its sentences that each split got."""

    @cached_property
    def digest(self) -> str:
        """A name for its sentences' words, lemmas, tags, trees and features."""
        return digest(
            {
                split: [[*words_and_tree(s), s.relations, s.features] for s in sentences]
                for split, sentences in self.splits.items()
            }
        )


def words_and_tree(sentence: Sentence) -> list[object]:
    """Return the fields that a digest takes from every sentence, whatever else it has."""
    heads = sentence.heads if sentence.has_heads else None
    return [sentence.identity, sentence.lemmas, sentence.upos, heads]


def load_treebank(
    source: Source, as_target: bool = False, brackets: Source | None = None
) -> Treebank:
    """Read a treebank, and give it the dev and test splits that it lacks.

    With `as_target`, a lone test file such as PUD's is not split, and is the only split.
    `brackets` names the files that hold the same sentences' constituency trees.
    """
    used, unused = _find_files(source)
    if as_target and len(used.get("all", ())) == 1 and split_of(used["all"][0]) == "test":
        used = {"test": used["all"]}
    splits = {name: _join(paths) for name, paths in used.items()}
    made_of = {name: _names(paths) for name, paths in used.items()}
    read = [path for paths in used.values() for path in paths]
    notes = {path.name: f"not used, since {why}" for path, why in unused.items()}
    if brackets is not None:
        splits, notes["brackets"] = with_brackets(splits, brackets)
        read += bracket_files(brackets)

    parts = {}
    whole = "all" if "all" in splits else "train"
    lacking = [split for split in ("dev", "test") if split not in splits]
    if whole in splits and lacking:
        name = made_of[whole]
        sentences = splits[whole]
        parts[whole] = _hold_out(sentences, lacking, name)
        splits |= {s: [sentences[n] for n in numbers] for s, numbers in parts[whole].items()}
        made_of |= dict.fromkeys(lacking, f"10% of {name}")
        made_of["train"] = f"{100 - 10 * len(lacking)}% of {name}"
    return Treebank(
        {split: splits[split] for split in SPLITS if split in splits},
        {str(path): file_digest(path) for path in read},
        {split: made_of[split] for split in SPLITS if split in splits} | notes,
        parts,
    )


def _find_files(source: Source) -> FoundFiles:
    if not isinstance(source, str):
        return FoundFiles({s: readable_files(Path(name)) for s, name in source.items() if name}, {})
    if RELEASE.fullmatch(source):
        return assign_splits(download_release(source), source)
    if Path(source).is_dir():
        return files_of_folder(Path(source))
    if Path(source).exists():
        return FoundFiles({"all": [Path(source)]}, {})
    raise InputError(
        f"treebank: {source} does not exist; give a folder of {SUFFIXES} files, one file, "
        "or a release such as UD_English-EWT@2.6"
    )


def _names(paths: list[Path]) -> str:
    if len(paths) > _MOST_NAMED_FILES:
        return f"{len(paths):,} files, from {paths[0].name} to {paths[-1].name}"
    return " + ".join(path.name for path in paths)


def _join(paths: list[Path]) -> list[Sentence]:
    """Return the sentences of a split's parts, unless one is mostly a copy of the others."""
    sentences: list[Sentence] = []
    earlier: set[tuple[str, ...]] = set()
    for path in paths:
        part = read_sentences(path)
        texts = {sentence.identity for sentence in part}
        smaller = min(len(part), len(earlier))
        is_short_document = smaller < _FEWEST_COPIED and len(paths) > _MOST_NAMED_FILES
        if len(texts & earlier) > smaller / 2 and not is_short_document:
            raise InputError(f"treebank: {path} repeats the sentences of {paths[0].name}; {CHOOSE}")
        sentences += part
        earlier |= texts
    return sentences


def _hold_out(sentences: list[Sentence], splits: list[str], name: str) -> dict[str, list[int]]:
    """Return the sentences' numbers: a tenth for each of `splits`, and the rest for train.

    They are dealt in the order of a hash of the words, so repeats of a sentence stay in one split.
    """
    wordings = [(s.text,) if s.is_marked_text else s.forms for s in sentences]
    distinct = sorted(set(wordings), key=digest)
    if len(distinct) < 10:
        raise InputError(
            f"{name}: splitting a file takes 10 different sentences, and it has {len(distinct)}; "
            f"add sentences, or {CHOOSE}"
        )
    tenth = len(distinct) // 10
    dealt = {words: splits[i // tenth] for i, words in enumerate(distinct[: tenth * len(splits)])}
    return {
        split: [n for n, words in enumerate(wordings) if dealt.get(words, "train") == split]
        for split in ("train", *splits)
    }


def bracket_files(source: Source) -> list[Path]:
    """Return the files that `brackets` names, and the bracket files below its folders."""
    names = [source] if isinstance(source, str) else [source.get(split) for split in SPLITS]
    files = []
    for path in (Path(name).expanduser() for name in names if name):
        if not path.is_dir():
            files.append(path)
            continue
        known = [file for file in files_below(path) if treebank_stem(file.name) is not None]
        found = [file for file in known if reader_of(file) is BRACKETS]
        if not found:
            raise InputError(
                f"brackets: {path} holds no .ptb or .mrg file; name a folder that does"
            )
        # A repeated sentence takes its trees in order, so the splits must come in theirs.
        files += sorted(found, key=lambda file: [*SPLITS, "other"].index(split_of(file)))
    return files


def with_brackets(
    splits: Mapping[str, list[Sentence]], source: Source
) -> tuple[dict[str, list[Sentence]], str]:
    """Return the sentences with their phrases, and a note that counts those without a tree.

    Raise InputError if those are many: over a tenth of all, or over half of a split.
    """
    files = bracket_files(source)
    trees = BracketsByWords(tree for path in files for tree in read_brackets(path))
    matched = {split: trees.added_to(sentences) for split, sentences in splits.items()}
    everything = [sentence for sentences in matched.values() for sentence in sentences]
    groups = [(everything, _MOST_UNMATCHED), *((sentences, 0.5) for sentences in matched.values())]
    for sentences, most in groups:
        if len(lacking := unmatched(sentences)) > most * len(sentences):
            raise InputError(
                f"brackets: {len(lacking):,} of {len(sentences):,} sentences match no tree in "
                f"{_names(files)}, such as the one at {lacking[0].location}; give the trees of "
                "the same sentences, cut into the same words"
            )
    note = _names(files)
    if lacking := unmatched(everything):
        note += (
            f"; {len(lacking):,} of the {len(everything):,} sentences match no tree and have no "
            f"con_ targets, such as the one at {lacking[0].location}"
        )
    return matched, note
