"""Text files as people save them."""

import codecs
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from fsspec.implementations.local import LocalFileSystem

from orthoray.support.errors import InputError

MOST_BYTES = 2_000_000_000
MOST_LINES = 20_000_000
"""Both hold after unpacking. The largest UD treebanks have about 3.5 million words."""
LONGEST_LINE = 1_000_000
_CHUNK_BYTES = 2**20
_OTHER_LINE_END = re.compile(r"\r(?:\r*\n)?")
# zipfile raises RuntimeError for a password, and for a method of compression that it lacks.
_UNREADABLE = OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError


class BadLineError(Exception):
    """A fault in a line of the file that is being read. `naming_lines` adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"{line}: {cause}")


@contextmanager
def naming_lines(path: Path) -> Iterator[None]:
    """Turn a BadLineError, or a lack of memory, into an InputError that names the file."""
    try:
        yield
    except BadLineError as fault:
        raise InputError(f"{path}:{fault}") from None
    except MemoryError:
        raise InputError(
            f"{path}: does not fit in this machine's memory; use a part of it"
        ) from None


def read_lines(path: Path, most_bytes: int = MOST_BYTES, kind: str = "a file") -> Iterator[str]:
    """Yield the lines of a file in UTF-8, UTF-16 or UTF-32, which may be compressed.

    Other encodings cannot be told apart, and a wrong guess changes words, so they are refused. The
    file is measured before its first line is yielded, so one that is too large is refused at once.
    `kind` says in that error what the limit applies to.
    """
    too_large = InputError(
        f"{path}: {kind} may have {most_bytes:,} bytes at most, unpacked; check that this is the "
        "right file, or split it"
    )
    try:
        with _unpacked(path, most_bytes, too_large) as file:
            _measure(file, path, most_bytes, too_large)
        with _unpacked(path, most_bytes, too_large) as file:
            yield from _decoded_lines(file, path)
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read it ({cause}); check the path and the file") from None


@contextmanager
def _unpacked(path: Path, most_bytes: int, too_large: InputError) -> Iterator[IO[bytes]]:
    whole = path.expanduser().absolute()
    if path.suffix.lower() != ".zip":
        with LocalFileSystem().open(str(whole), compression="infer") as file:
            yield file
        return
    with zipfile.ZipFile(whole) as archive:
        member = _only_member(archive, path)
        if member.file_size > most_bytes:
            raise too_large
        with archive.open(member) as file:
            yield file


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    """Return the archive's one file. Folders and macOS's hidden files do not count."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not PurePosixPath(member.filename).name.startswith(("._", ".DS_Store"))
    ]
    if not members:
        raise InputError(f"{path}: holds no file; check the archive")
    if len(members) > 1:
        first, second, *_ = (member.filename for member in members)
        raise InputError(
            f"{path}: holds {len(members)} files, such as {first} and {second}; unpack it and name "
            "the folder or a file, or pack each file separately"
        )
    return members[0]


def _measure(file: IO[bytes], path: Path, most_bytes: int, too_large: InputError) -> None:
    """Raise InputError as soon as the file is past a limit. Nothing of it is kept."""
    size = 0
    lines = 0
    while chunk := file.read(_CHUNK_BYTES):
        size += len(chunk)
        line_ends = max(chunk.count(b"\n"), chunk.count(b"\r") if b"\r" in chunk else 0)
        lines += line_ends
        if size > most_bytes:
            raise too_large
        if lines > MOST_LINES:
            raise InputError(
                f"{path}: a file may have {MOST_LINES:,} lines at most; check that this is the "
                "right file, or split it"
            )
        if len(chunk) > LONGEST_LINE and not line_ends:
            raise _line_too_long(path, lines + 1)


def _decoded_lines(file: IO[bytes], path: Path) -> Iterator[str]:
    chunk = file.read(_CHUNK_BYTES)
    decoder = codecs.getincrementaldecoder(json.detect_encoding(chunk))()
    unfinished = ""
    number = 1
    while True:
        try:
            text = unfinished + decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            before = unfinished + error.object[: error.start].decode(error.encoding, "replace")
            raise InputError(
                f"{path}:{number + len(_lines(before)) - 1}: byte "
                f"0x{error.object[error.start]:02x} is not {error.encoding.upper()}; save the file "
                "as UTF-8"
            ) from None
        if "\0" in text:
            line = number + len(_lines(text[: text.index("\0")])) - 1
            raise InputError(f"{path}:{line}: holds a NUL byte; save the file as UTF-8 text")
        # A carriage return at the end of a chunk may belong to a line feed in the next one.
        settled = text.rstrip("\r") if chunk else text
        lines = _lines(settled)
        lines[-1] += text[len(settled) :]
        if len(longest := max(lines, key=len)) > LONGEST_LINE:
            raise _line_too_long(path, number + lines.index(longest))
        unfinished = lines.pop() if chunk else ""
        # Files that were joined with `cat` have marks in the middle.
        yield from [line.lstrip("\ufeff") for line in lines]
        if not chunk:
            return
        number += len(lines)
        chunk = file.read(_CHUNK_BYTES)


def _lines(text: str) -> list[str]:
    # Not str.splitlines, which also breaks at U+2028, U+0085 and others that a word may hold.
    return _OTHER_LINE_END.sub("\n", text).split("\n")


def _line_too_long(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}:{line}: a line may have {LONGEST_LINE:,} bytes at most; check that this is "
        "the right file"
    )
