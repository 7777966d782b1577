"""WordNet's hypernym graph, through NLTK.

Distances are computed here, because NLTK's `path_similarity` is slow for each pair of senses and
has changed between releases.
"""

import warnings
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from orthoray.corpus.downloads import download, in_each_cache
from orthoray.support.errors import InputError, first_line
from orthoray.support.files import cache_root, digest, file_digest

URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip"
_ARCHIVE = "corpora/wordnet.zip"
_ZIPPED = f"{_ARCHIVE}/wordnet/"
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
    level = [sense]
    edges = 0
    while level:  # Breadth first, not recursive: the verbs have a cycle.
        found.update((synset.name(), edges) for synset in level)
        above = {up for s in level for up in s.hypernyms() + s.instance_hypernyms()}
        level = [synset for synset in above if synset.name() not in found]
        edges += 1
    return found


@cache
def _reader() -> Any:
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class EnglishOnly(WordNetCorpusReader):  # type: ignore[misc]
        def map_wn(self, version: str = "wordnet") -> None:
            """Skip the slow mapping between versions, which only other languages use."""

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        return EnglishOnly(fetch(), None)


def content_digest() -> str:
    """Return a digest of the files of the WordNet that is used."""
    found = fetch()
    if hasattr(found, "zipfile"):
        return file_digest(Path(found.zipfile.filename))
    return digest([file_digest(path) for path in sorted(Path(found).iterdir()) if path.is_file()])


def fetch() -> Any:
    """Return NLTK's pointer to WordNet. If NLTK has none, it is downloaded to the cache, once."""
    import nltk

    ours = cache_root() / "nltk_data"
    caches = list(map(str, in_each_cache(ours)))
    others = [folder for folder in nltk.data.path if str(folder) not in caches]
    for name in ("corpora/wordnet", _ZIPPED):
        with suppress(LookupError, BadZipFile):
            return nltk.data.find(name, others)
    folder = next((Path(cache) for cache in caches if _is_whole(Path(cache) / _ARCHIVE)), None)
    try:
        if folder is None:
            folder = ours
            _download(ours / _ARCHIVE)
        for path in (folder, (folder / _ARCHIVE).parent, folder / _ARCHIVE):
            if (mode := path.stat().st_mode) & 0o022:  # NLTK reads nothing that others may write.
                path.chmod(mode & ~0o022)
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(
            f"the lex_ objectives need WordNet, which could not be downloaded "
            f"({first_line(error)}); run `orthoray fetch` where there is a network, or get {URL} "
            "another way, put it in FOLDER/corpora, and set NLTK_DATA to that FOLDER"
        ) from None
    nltk.data.path[:] = [*others, str(folder)]  # NLTK reads only below these folders.
    return nltk.data.find(_ZIPPED, [str(folder)])


def _download(archive: Path) -> None:
    """Fetch it with pooch. NLTK's downloader takes no lock, and refuses a shared folder."""
    download(archive.parent, lambda _: URL, lambda: {archive.name: None}, is_whole=_is_whole)


def _is_whole(archive: Path) -> bool:
    with suppress(OSError, BadZipFile, zlib.error), ZipFile(archive) as opened:
        return "wordnet/data.noun" in opened.namelist() and opened.testzip() is None
    return False
