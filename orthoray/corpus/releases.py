"""Universal Dependencies releases, downloaded by name and cached."""

import os
import re
from pathlib import Path

from orthoray.corpus.downloads import PATIENCE_SECONDS, Checksums, download
from orthoray.support.errors import InputError, first_line
from orthoray.support.files import cache_root

RELEASE = re.compile(r"(UD_\w+-\w+)@([0-9]+\.[0-9]+)", re.ASCII)
FILE_URL = "https://raw.githubusercontent.com/UniversalDependencies/{repository}/r{version}/{file}"
LISTING_URL = (
    "https://api.github.com/repos/UniversalDependencies/{repository}/contents?ref=r{version}"
)

_KNOWN = {
    "UD_English-EWT@2.6": {
        f"en_ewt-ud-{split}.conllu": checksum
        for split, checksum in (
            ("train", "efd02bc9a51b38e235332498e808e834d192fb9dae8fc1950a48f2ffa7ca00e7"),
            ("dev", "c374bf85ed0d3b573dd0483c882ba89613b0412e62276f4be6776c8791fc8da7"),
            ("test", "ecb7f754375977d84976fe825416ab104ecb9b79be84cf50be872597963d59af"),
        )
    }
}


def download_release(name: str) -> list[Path]:
    """Return the release's .conllu files. Once they are in the cache, this needs no network.

    Their checksums are known, or are those of the first download.
    """
    repository, version = name.split("@")
    token = os.environ.get("GITHUB_TOKEN", "").strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}

    def listing() -> Checksums:
        url = LISTING_URL.format(repository=repository, version=version)
        return _KNOWN.get(name) or _listed_files(url, headers)

    def url_of(file: str) -> str:
        return FILE_URL.format(repository=repository, version=version, file=file)

    try:
        return download(cache_root() / "treebanks" / name, url_of, listing, headers)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"treebank: cannot download {name} ({first_line(error)}); {_advice(error, token)}, or "
            f"get release r{version} of github.com/UniversalDependencies/{repository} another "
            "way and pass treebank=FOLDER"
        ) from None


def _listed_files(url: str, headers: dict[str, str]) -> Checksums:
    import requests

    response = requests.get(url, headers=headers, timeout=PATIENCE_SECONDS)
    response.raise_for_status()
    names = (Path(item["name"]).name for item in response.json())
    return dict.fromkeys(name for name in names if name.endswith(".conllu"))


def _advice(error: Exception, token: str) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is None:
        return "run `orthoray fetch` where there is a network"
    if token:  # GitHub answers a request for a raw file with 404 if its token is bad.
        return "check the name, and that GITHUB_TOKEN is valid"
    if status in (403, 429):
        return "GitHub limits requests without a token, so set GITHUB_TOKEN"
    return "check the name"
