"""Universal Dependencies releases, downloaded by name and cached."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from orthoray.support.downloads import download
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
    """Return the release's .conllu files.

    Checksums are known, or are those of the first download.
    """
    repository, version = name.split("@")

    def listing() -> Mapping[str, str | None]:
        if name in _KNOWN:
            return _KNOWN[name]
        import requests

        response = requests.get(
            LISTING_URL.format(repository=repository, version=version), timeout=30
        )
        response.raise_for_status()
        names = (Path(item["name"]).name for item in json.loads(response.text))
        return dict.fromkeys(name for name in names if name.endswith(".conllu"))

    def url_of(file: str) -> str:
        return FILE_URL.format(repository=repository, version=version, file=file)

    try:
        return download(cache_root() / "treebanks" / name, url_of, listing)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"treebank: cannot download {name} ({first_line(error)}); check the name and the "
            f"connection, or get release r{version} of github.com/UniversalDependencies/"
            f"{repository} another way and pass treebank=FOLDER"
        ) from None
