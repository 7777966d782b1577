"""Filling the marked blocks of a page, which lie between `<!-- generated: NAME -->` and its end."""

import re
from collections.abc import Callable
from pathlib import Path

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(page: Path, text_of: Callable[[str], str | None]) -> str:
    """Return the page with each block's text, given its name. None leaves a block as it is."""

    def replaced(block: re.Match[str]) -> str:
        text = text_of(block[2])
        return block[0] if text is None else f"{block[1]}\n{text}\n\n{block[3]}"

    return _BLOCK.sub(replaced, page.read_text(encoding="utf-8"))
