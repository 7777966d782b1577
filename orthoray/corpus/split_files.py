"""Telling from the names of a folder's files which split each belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from orthoray.corpus.formats import treebank_stem
from orthoray.support.errors import InputError

SPLITS = ("train", "dev", "test")
CHOOSE = "name the files as {train: ..., dev: ..., test: ...}"
_SPELLINGS = "(train(?:ing)?)", "(dev(?:el|elopment)?|val(?:id|idation)?)", "(test(?:ing)?)"
# A word ends where its letters do, or where a capital follows a small letter.
_EDGE = "(?:(?<![A-Za-z])|(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_WHOLE_WORD = re.compile(f"{_EDGE}(?i:(?:{'|'.join(_SPELLINGS)})(?:set|data)?){_EDGE}")
_INSIDE_A_WORD = re.compile("(?i)(train)|(dev)|(test)")
_ROW = re.compile(rb"^1(\t[^\t\n]+){9}$", re.MULTILINE)


class SplitFiles(NamedTuple):
    used: dict[str, list[Path]]
    """Per split; or under "all", one file that is to be split."""
    unused: dict[Path, str]
    """The other files that look like a treebank, and why each is left out."""


def assign_splits(paths: list[Path], place: str) -> SplitFiles:
    """Account for each of these files that looks like a treebank."""
    stems, unused = _readable(paths)
    named = _by_split(stems, _WHOLE_WORD)
    if "train" not in named and len(glued := _by_split(stems, _INSIDE_A_WORD)) == len(SPLITS):
        named = glued  # As in mytrain, mydev and mytest.
    unread = {path: path.name for path in unused if treebank_stem(path.name) is None}
    for split, found in _by_split(unread, _WHOLE_WORD).items():
        if split not in named:
            problem = f"{min(found)} looks like the {split} split, but {unused[min(found)]}"
            raise InputError(f"treebank: {problem}; unpack it, and end its name in .conllu")
    if len(stems) == 1:
        return SplitFiles({"all": list(stems)}, unused)
    others = [path for path in stems if not any(path in found for found in named.values())]
    for split in SPLITS:
        if split in named:
            _check_parts(named[split], place)
        elif split != "dev" or others:  # One of the others may be meant as dev.
            has = f" (it has {', '.join(path.name for path in stems)})" if stems else ""
            raise InputError(
                f"treebank: {place} has no *{split}*.conllu file{has}; add it, name one file to "
                f"be split, or {CHOOSE}"
            )
    unused |= dict.fromkeys(others, "its name has none of the words train, dev and test")
    return SplitFiles({split: list(named[split]) for split in SPLITS if split in named}, unused)


def _readable(paths: list[Path]) -> tuple[dict[Path, str], dict[Path, str]]:
    """Return the stems of the files that can be read, and why other likely ones cannot."""
    by_stem: dict[str, Path] = {}
    unused = {}
    for path in sorted(paths, key=lambda path: (path.suffix.lower() != ".conllu", path)):
        if (stem := treebank_stem(path.name)) is None:
            if ".conll" in path.name.lower() or _has_a_row(path):
                unused[path] = "its extension is not one that is read"
        elif by_stem.setdefault(stem, path) != path:
            unused[path] = f"{by_stem[stem].name} is read in its place"
    return dict(sorted((path, stem) for stem, path in by_stem.items())), unused


def _has_a_row(path: Path) -> bool:
    if path.suffix.lower() not in ("", ".txt", ".tsv", ".cupt") or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_ROW.search(file.read(4096))) and not path.stem.upper().startswith("README")


def _by_split(
    stems: dict[Path, str], names: re.Pattern[str]
) -> dict[str, dict[Path, re.Match[str]]]:
    """Return each split's files. The last name counts: an earlier one may be the treebank's."""
    found: dict[str, dict[Path, re.Match[str]]] = defaultdict(dict)
    for path, stem in stems.items():
        for match in list(names.finditer(stem))[-1:]:
            found[SPLITS[(match.lastindex or 1) - 1]][path] = match
    return found


def _check_parts(files: dict[Path, re.Match[str]], place: str) -> None:
    """Refuse files that are not parts of one split: those agree up to its name, and go on."""
    starts = {match.string[: match.end()].lower() for match in files.values()}
    has_whole = any(match.end() == len(match.string) for match in files.values())
    if len(files) > 1 and (len(starts) > 1 or has_whole):
        first, second, *_ = files
        raise InputError(f"treebank: {place} has both {first.name} and {second.name}; {CHOOSE}")


def split_of(path: Path, treebank: object = None) -> str:
    """Return the split that a lone file is, or "other".

    That is the split under which a job's `treebank` lists the file, or else what its name says.
    """
    listed = treebank.items() if isinstance(treebank, Mapping) else ()
    for split, name in listed:
        if name and os.path.realpath(name) == os.path.realpath(path):
            return str(split)
    return next(
        iter(_by_split({path: treebank_stem(path.name) or path.stem}, _WHOLE_WORD)), "other"
    )
