"""Only storage/ knows which format a file had."""

import ast
import re
from pathlib import Path

import pytest

import orthoray

PACKAGE = Path(orthoray.__file__).parent
USERS_OWN = PACKAGE / "job/schema.py"
"""A job file's `format` is a key that users write."""


def asks_for_a_format(source):
    """The names and keys in some code by which it could learn or choose a stored file's format."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and node.value in ("format", b"format"):
            found.add("the key 'format'")
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "DocumentKind":
            found.add("a new DocumentKind")
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        name = node.name if isinstance(node, ast.alias) else name
        if name and re.search(
            r"FORMAT$|(newest|stored|from)_format|^upgrades$|^with_checksum$", name
        ):
            found.add(name)
    return found


def test_nothing_outside_storage_asks_for_a_format():
    files = set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("storage/*.py")) - {USERS_OWN}
    found = {str(path): asks_for_a_format(path.read_text(encoding="utf-8")) for path in files}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "if card['format'] == 1: pass",
        "old = record.get('format', 1)",
        "from orthoray.storage.sentence_tables import _FORMAT",
        "CARD = DocumentKind([upgrade])",
        "newest = len(JOB_RECORD.upgrades) + 1",
    ],
)
def test_the_check_sees_such_code(source):
    assert asks_for_a_format(source)
