"""WordNet's hypernym graph, through NLTK. Distances are computed here, not by NLTK, whose
`path_similarity` is slow per pair of senses and has changed between releases."""

import os
import sys
import warnings
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from orthoray.support.documents import is_document, json_text, read_json
from orthoray.support.downloads import discard, download
from orthoray.support.errors import InputError, first_line
from orthoray.support.files import cache_root, digest, file_digest
from orthoray.support.ownership import by_name, guarded_cache

URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip"
_ZIPPED = "corpora/wordnet.zip/wordnet/"
_FORMAT = 1
_MEMO = {"folders": list[str]}
POS = {"NOUN": "n", "VERB": "v"}


@dataclass(frozen=True, slots=True)
class Lemma:
    """All senses of a lemma in one part of speech, merged by taking the least of each figure."""

    depth: int
    ancestors: dict[str, int]
    """Edges up to each synset, the senses themselves included."""
    to_root: int
    """Edges to the simulated root, which lies one edge above a sense's farthest ancestor."""

    def edges_to(self, other: "Lemma", simulate_root: bool) -> float:
        shared = self.ancestors.keys() & other.ancestors.keys()
        paths = [self.ancestors[name] + other.ancestors[name] for name in shared]
        if simulate_root:
            paths.append(self.to_root + other.to_root)
        return min(paths, default=float("nan"))


@cache
def look_up(lemma: str, upos: str) -> Lemma | None:
    """Return the lemma's senses, if it is a NOUN or VERB that WordNet has as such."""
    return merged(_reader().synsets(lemma, POS[upos]) if upos in POS else [])


def synset_at(pos: str, offset: int) -> Any:
    return _reader().synset_from_pos_and_offset(pos, offset)


@cache
def offsets(pos: str) -> frozenset[int]:
    """Return the offsets by which WordNet knows the synsets of a part of speech."""
    with _reader().open({"n": "data.noun", "v": "data.verb"}[pos]) as file:
        return frozenset(int(line[:8]) for line in file.read().splitlines() if line[:8].isdigit())


def merged(senses: list[Any]) -> Lemma | None:
    """Return a lemma with these synsets as its senses, if there are any."""
    if not senses:
        return None
    ancestors: dict[str, int] = {}
    for sense in senses:
        for name, edges in _ancestors(sense).items():
            ancestors[name] = min(edges, ancestors.get(name, edges))
    return Lemma(
        depth=min(sense.min_depth() for sense in senses),
        ancestors=ancestors,
        to_root=min(max(_ancestors(sense).values()) for sense in senses) + 1,
    )


@cache
def _ancestors(sense: Any) -> dict[str, int]:
    found: dict[str, int] = {}
    level, edges = [sense], 0
    while level:  # Breadth first, not recursive: the verbs have a cycle.
        found.update((synset.name(), edges) for synset in level)
        above = {up for s in level for up in s.hypernyms() + s.instance_hypernyms()}
        level, edges = [synset for synset in above if synset.name() not in found], edges + 1
    return found


@cache
def _reader() -> Any:
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class EnglishOnly(WordNetCorpusReader):  # type: ignore[misc]
        def map_wn(self, version: str = "wordnet") -> None:
            """Skip the slow mapping between versions, which only other languages use."""

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        return EnglishOnly(locate(), None)


def content_digest() -> str:
    """Return a digest of every WordNet that NLTK could find, and so of the one that it uses."""

    def files() -> list[Path]:
        patterns = "corpora/wordnet.zip", "corpora/wordnet/*"
        return [
            f for place in _search_path() for p in patterns for f in sorted(Path(place).glob(p))
        ]

    if not files():
        locate()
    return digest([file_digest(path) for path in files() if path.is_file()])


def _search_path() -> list[str]:
    """Return NLTK's folders, and ours. They are remembered, since importing NLTK takes seconds."""
    circumstances = [os.environ.get("NLTK_DATA"), str(Path.home()), sys.prefix, version("nltk")]
    memo = cache_root() / "gold" / f"nltk-{digest(circumstances)}.json"
    own = str(cache_root() / "nltk_data")
    if "nltk" in sys.modules:  # The caller may have added folders.
        return list(dict.fromkeys([*map(str, sys.modules["nltk"].data.path), own]))
    if (stored := read_json(memo, _FORMAT, _MEMO)) is None:
        import nltk

        stored = {"format": _FORMAT, "folders": list(map(str, nltk.data.path))}
        with suppress(OSError, InputError):
            guarded_cache().write(memo, json_text(stored), by_name)
    return list(dict.fromkeys([*stored["folders"], own]))


def is_search_path_memo(path: Path) -> bool:
    return is_document(path, _FORMAT, _MEMO)


def locate() -> Any:
    """Return WordNet from where NLTK looks for it, or else from the cache, fetched on first use."""
    import nltk

    own = cache_root() / "nltk_data"
    archive = own / "corpora/wordnet.zip"
    others = [place for place in nltk.data.path if str(place) != str(own)]
    for name in ("corpora/wordnet", _ZIPPED):
        with suppress(LookupError, BadZipFile):
            return nltk.data.find(name, others)
    try:
        download(archive.parent, lambda _: URL, partial(_listing, archive))
        for path in (own, archive.parent, archive):
            if (mode := path.stat().st_mode) & 0o022:  # NLTK reads nothing that others may write.
                path.chmod(mode & ~0o022)
        nltk.data.path[:] = [*others, str(own)]  # NLTK reads only below these folders.
        return nltk.data.find(_ZIPPED, [str(own)])
    except InputError:
        raise
    except (ValueError, OSError, LookupError, BadZipFile) as error:
        discard(archive.parent)  # What came may be a proxy's page.
        cause = (
            "NLTK cannot read what came" if isinstance(error, LookupError) else first_line(error)
        )
        raise InputError(
            f"the lex_ objectives need WordNet, which could not be downloaded "
            f"({cause}); get {URL} another way, put it in FOLDER/corpora, and set "
            "NLTK_DATA to that FOLDER"
        ) from None


def _listing(archive: Path) -> dict[str, str | None]:
    """Return the archive's checksum if a whole one is there already, which NLTK may have left."""
    with suppress(OSError, BadZipFile, zlib.error), ZipFile(archive) as opened:
        if opened.testzip() is None:
            return {archive.name: file_digest(archive)}
    return {archive.name: None}
