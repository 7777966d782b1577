"""Text files as people save them."""

import codecs
import re
from pathlib import Path

from orthoray.errors import InputError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Not str.splitlines, which also breaks at U+2028, U+0085 and others that a word may hold.
_LINE_END = re.compile(r"\r*\n|\r")


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, or of a UTF-16 or UTF-32 one that has a byte-order mark.

    Other encodings cannot be told apart, and a wrong guess changes words, so they are refused.
    """
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}); check the path") from None
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), "utf-8")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(_LINE_END.split(raw[: error.start].decode(encoding, "replace")))
        raise InputError(
            f"{path}:{line}: byte 0x{raw[error.start]:02x} is not {encoding.upper()}; "
            "save the file as UTF-8"
        ) from None
    if "\0" in text:
        line = len(_LINE_END.split(text[: text.index("\0")]))
        raise InputError(f"{path}:{line}: holds a NUL byte; save the file as UTF-8 text")
    # Files that were joined with `cat` have marks in the middle.
    return [line.lstrip("\ufeff") for line in _LINE_END.split(text)]
