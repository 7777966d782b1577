"""From the job's `treebank` to training, development and test sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orthoray.corpus.formats import read_sentences
from orthoray.corpus.releases import RELEASE, download_release
from orthoray.corpus.sentence import Sentence
from orthoray.corpus.split_files import CHOOSE, SPLITS, SplitFiles, assign_splits, split_of
from orthoray.support.errors import InputError
from orthoray.support.files import digest, file_digest


@dataclass(frozen=True)
class Treebank:
    splits: dict[str, list[Sentence]]
    files: dict[str, str]
    """The SHA-256 of each file that was read."""
    made_of: dict[str, str]
    """What each split is made of, and why any other file that looks like a treebank is not."""
    parts: dict[str, dict[str, list[int]]]
    """Per file that was split, "all" or "train": the numbers of its sentences in each split."""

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


def load_treebank(source: str | Mapping[str, str | None], as_target: bool = False) -> Treebank:
    """Read a folder, one file, a release by its name, or a file for each split.

    With `as_target`, a lone test file such as PUD's is not split, and is the only split.
    """
    files = _find_files(source)
    if as_target and "all" in files.used and split_of(files.used["all"][0]) == "test":
        files = files._replace(used={"test": files.used["all"]})
    splits = {name: _join(paths) for name, paths in files.used.items()}
    made_of = {name: " + ".join(path.name for path in paths) for name, paths in files.used.items()}
    whole, parts = "all" if "all" in splits else "train", {}
    if whole in splits and (wanted := [split for split in ("dev", "test") if split not in splits]):
        name, sentences = made_of[whole], splits[whole]
        parts[whole] = _hold_out(sentences, wanted, name)
        splits |= {split: [sentences[n] for n in own] for split, own in parts[whole].items()}
        made_of |= dict.fromkeys(wanted, f"10% of {name}")
        made_of["train"] = f"{100 - 10 * len(wanted)}% of {name}"
    unused = {path.name: f"not used, since {why}" for path, why in files.unused.items()}
    return Treebank(
        {split: splits[split] for split in SPLITS if split in splits},
        {str(path): file_digest(path) for paths in files.used.values() for path in paths},
        {split: made_of[split] for split in SPLITS if split in splits} | unused,
        parts,
    )


def _find_files(source: str | Mapping[str, str | None]) -> SplitFiles:
    if not isinstance(source, str):
        return SplitFiles({split: [Path(name)] for split, name in source.items() if name}, {})
    if RELEASE.fullmatch(source):
        return assign_splits(download_release(source), source)
    if Path(source).is_dir():
        return assign_splits(list(Path(source).glob("[!.]*")), source)
    if Path(source).exists():
        return SplitFiles({"all": [Path(source)]}, {})
    raise InputError(
        f"treebank: {source} does not exist; give a folder of .conllu files, one file, "
        "or a release such as UD_English-EWT@2.6"
    )


def _join(paths: list[Path]) -> list[Sentence]:
    """Return the sentences of a split's parts, unless one is mostly a copy of the others."""
    sentences = read_sentences(paths[0])
    for path in paths[1:]:
        part, earlier = read_sentences(path), {sentence.forms for sentence in sentences}
        if len(earlier.intersection(s.forms for s in part)) > min(len(part), len(earlier)) / 2:
            raise InputError(f"treebank: {path} repeats the sentences of {paths[0].name}; {CHOOSE}")
        sentences += part
    return sentences


def _hold_out(sentences: list[Sentence], splits: list[str], name: str) -> dict[str, list[int]]:
    """Return the sentences' numbers: a tenth for each of `splits`, and the rest for train.

    They are dealt in the order of a hash of the words, so repeats of a sentence stay in one split.
    """
    texts = sorted({sentence.forms for sentence in sentences}, key=digest)
    if len(texts) < 10:
        raise InputError(
            f"{name}: splitting a file takes 10 different sentences, and it has {len(texts)}; "
            f"add sentences, or {CHOOSE}"
        )
    tenth = len(texts) // 10
    place = {text: splits[i // tenth] for i, text in enumerate(texts[: tenth * len(splits)])}
    return {
        split: [n for n, own in enumerate(sentences) if place.get(own.forms, "train") == split]
        for split in ("train", *splits)
    }
