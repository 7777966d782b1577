"""Text files as people save them."""

import json
import lzma
import re
import zipfile
import zlib
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from orthoray.support.errors import InputError

_OTHER_LINE_END = re.compile(r"\r(?:\r*\n)?")


def _lines(text: str) -> list[str]:
    # Not str.splitlines, which also breaks at U+2028, U+0085 and others that a word may hold.
    return _OTHER_LINE_END.sub("\n", text).split("\n")


def read_lines(path: Path) -> list[str]:
    """Return the lines of a file in UTF-8, UTF-16 or UTF-32, which may be compressed.

    Other encodings cannot be told apart, and a wrong guess changes words, so they are refused.
    """
    try:
        with LocalFileSystem().open(str(path.expanduser().absolute()), compression="infer") as file:
            raw = file.read()
        text = raw.decode(json.detect_encoding(raw))
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read it ({cause}); check the path and the file") from None
    except UnicodeDecodeError as error:
        line = len(_lines(error.object[: error.start].decode(error.encoding, "replace")))
        raise InputError(
            f"{path}:{line}: byte 0x{error.object[error.start]:02x} is not "
            f"{error.encoding.upper()}; save the file as UTF-8"
        ) from None
    if "\0" in text:
        line = len(_lines(text[: text.index("\0")]))
        raise InputError(f"{path}:{line}: holds a NUL byte; save the file as UTF-8 text")
    # Files that were joined with `cat` have marks in the middle.
    return [line.lstrip("\ufeff") for line in _lines(text)]
