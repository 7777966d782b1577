"""Telling from the names of a folder's files which split each belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from orthoray.corpus.formats import of_first_format, reader_of, treebank_stem
from orthoray.support.errors import InputError

SPLITS = ("train", "dev", "test")
CHOOSE = "name the files as {train: ..., dev: ..., test: ...}"
SUFFIXES = ".conllu, .ptb, .mrg or .jsonl"
_SUFFIX_INSIDE = re.compile(r"\.(?:conll|ptb|mrg|jsonl)", re.IGNORECASE)
_MOST_NAMED = 12
_SPELLINGS = "(train(?:ing)?)", "(dev(?:el|elopment)?|val(?:id|idation)?)", "(test(?:ing)?)"
# A word ends where its letters do, or where a capital follows a small letter.
_EDGE = "(?:(?<![A-Za-z])|(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_WHOLE_WORD = re.compile(f"{_EDGE}(?i:(?:{'|'.join(_SPELLINGS)})(?:set|data)?){_EDGE}")
_INSIDE_A_WORD = re.compile("(?i)(train)|(dev)|(test)")
_ROW = re.compile(rb"^1(\t[^\t\n]+){9}$", re.MULTILINE)


class FoundFiles(NamedTuple):
    used: dict[str, list[Path]]
    """The files of each split. Under "all" stand those that are yet to be split."""
    unused: dict[Path, str]
    """The other files that look like a treebank, and why each is left out."""


def files_below(folder: Path) -> list[Path]:
    """Return the files at any depth below a folder that are not hidden, in the order of paths."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    )


def readable_files(path: Path) -> list[Path]:
    """Return a file itself, or the treebank files at any depth below a folder."""
    if not path.is_dir():
        return [path]
    stems, _ = _readable(files_below(path))
    if not stems:
        raise InputError(f"treebank: {path} holds no {SUFFIXES} file; name a folder that does")
    return list(stems)


def files_of_folder(folder: Path) -> FoundFiles:
    """Return a folder's splits. Its files' names tell them, or else those of its subfolders."""
    entries = sorted(folder.glob("[!.]*"))
    files = [path for path in entries if not path.is_dir()]
    stems, unused = _readable(files)
    subfolders = _by_split({path: path.name for path in entries if path.is_dir()}, _WHOLE_WORD)
    if not stems and {"train", "test"} <= subfolders.keys():
        for found in subfolders.values():
            _check_parts(found, str(folder))
        used = {
            split: [file for part in subfolders[split] for file in readable_files(part)]
            for split in SPLITS
            if split in subfolders
        }
        return FoundFiles(used, unused)
    if not subfolders and not _named_splits(stems):
        documents = list(stems or _readable(files_below(folder))[0])
        if documents and reader_of(documents[0]).is_one_file_a_document:
            return FoundFiles({"all": readable_files(folder)}, unused)
    return assign_splits(files, str(folder))


def assign_splits(paths: list[Path], treebank: str) -> FoundFiles:
    """Give each of these files its split, or a reason why it is left out."""
    stems, unused = _readable(paths)
    named = _named_splits(stems)
    unread = {path: path.name for path in unused if treebank_stem(path.name) is None}
    for split, found in _by_split(unread, _WHOLE_WORD).items():
        if split not in named:
            problem = f"{min(found)} looks like the {split} split, but {unused[min(found)]}"
            raise InputError(f"treebank: {problem}; unpack it, and end its name in {SUFFIXES}")
    if len(stems) == 1:
        return FoundFiles({"all": list(stems)}, unused)
    others = [path for path in stems if not any(path in found for found in named.values())]
    for split in SPLITS:
        if split in named:
            _check_parts(named[split], treebank)
        elif split != "dev" or others:  # One of the others may be meant as dev.
            names = ", ".join(path.name for path in list(stems)[:_MOST_NAMED])
            has = f" (it has {names})" if stems else ""
            raise InputError(
                f"treebank: {treebank} has no *{split}* file that ends in {SUFFIXES}{has}; add it, "
                f"name one file to be split, or {CHOOSE}"
            )
    unused |= dict.fromkeys(others, "its name has none of the words train, dev and test")
    return FoundFiles({split: list(named[split]) for split in SPLITS if split in named}, unused)


def _named_splits(stems: dict[Path, str]) -> dict[str, dict[Path, re.Match[str]]]:
    named = _by_split(stems, _WHOLE_WORD)
    if "train" not in named and len(glued := _by_split(stems, _INSIDE_A_WORD)) == len(SPLITS):
        return glued  # As in mytrain, mydev and mytest.
    return named


def _readable(paths: list[Path]) -> tuple[dict[Path, str], dict[Path, str]]:
    """Return the stems of the files that are read, and why other likely files are not."""
    chosen = set(of_first_format(paths))
    by_stem: dict[tuple[Path, str], Path] = {}
    unused = {}
    for path in sorted(paths, key=lambda path: (path.suffix.lower() != ".conllu", path)):
        if (stem := treebank_stem(path.name)) is None:
            if _SUFFIX_INSIDE.search(path.name) or _has_a_row(path):
                unused[path] = "its extension is not one that is read"
        elif path not in chosen:
            unused[path] = f"{min(chosen).name} has another format, which is read"
        elif by_stem.setdefault((path.parent, stem), path) != path:
            unused[path] = f"{by_stem[path.parent, stem].name} is read in its place"
    return dict(sorted((path, stem) for (_, stem), path in by_stem.items())), unused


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


def _check_parts(files: dict[Path, re.Match[str]], treebank: str) -> None:
    """Raise InputError unless the files are parts of one split.

    The names of parts agree up to the split's name and then go on, as `train-a` and `train-b` do.
    """
    starts = {match.string[: match.end()].lower() for match in files.values()}
    has_whole = any(match.end() == len(match.string) for match in files.values())
    if len(files) > 1 and (len(starts) > 1 or has_whole):
        first, second, *_ = files
        raise InputError(f"treebank: {treebank} has both {first.name} and {second.name}; {CHOOSE}")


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
