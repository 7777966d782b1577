"""YAML into plain lists, dicts and strings, with the line of every value.

Scalars stay strings and the schema converts them. YAML 1.1's own guesses would make `5e-3` a
string, `010` eight and a revision of digits a number.
"""

from typing import Any

import yaml

from orthoray.job.fields import MAX_TRIALS, RANGE
from orthoray.support.errors import InputError

Place = tuple[str | int, ...]
# Aliases and ranges can make a small file stand for a huge one.
_MOST_VALUES = 200_000
_MOST_CHARACTERS = 2_000_000
_MOST_IN_RANGES = 1_000_000
_DEEPEST = 20


class Document:
    def __init__(self, text: str, source: str) -> None:
        self.source = source
        self.lines: dict[Place, int] = {}
        self._values = 0
        self._characters = 0
        self._in_ranges = 0
        try:
            node = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{source}:{line}: not valid YAML: {error.problem}; "
                "check the brackets and quotes, and indent with spaces"
            ) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise InputError(f"{source}:{line}: holds a control character; remove it") from None
        except RecursionError:
            raise InputError(f"{source}: is nested too deeply to be a job; flatten it") from None
        self.value: Any = None if node is None else self._convert(node, ())

    def _convert(self, node: yaml.Node, place: Place) -> Any:
        line = self.lines.setdefault(place, node.start_mark.line + 1)
        self._values += 1
        if self._values > _MOST_VALUES or len(place) > _DEEPEST:
            raise InputError(
                f"{self.source}:{line}: too large or deep for a job; use fewer aliases"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*place, i)) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            self._count(node.value, line)
            return None if not node.style and node.value in ("", "~", "null") else node.value
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{self.source}:{line}: a key must be a word; write `key: value`")
            if key.value in mapping:
                raise InputError(f"{self.source}:{line}: {key.value} is given twice; keep one")
            self._count(key.value, line)
            self.lines[*place, key.value] = line
            mapping[key.value] = self._convert(value, (*place, key.value))
        if isinstance(mapping.get("<<"), dict):
            merged = mapping.pop("<<")
            return merged | mapping
        return mapping

    def _count(self, text: str, line: int) -> None:
        """Add a key or a value to the size that the job has when all of it is spelt out."""
        self._characters += len(text)
        if self._characters > _MOST_CHARACTERS:
            raise InputError(
                f"{self.source}:{line}: with its aliases spelt out, a job may have "
                f"{_MOST_CHARACTERS:,} characters at most; use fewer aliases"
            )
        if ends := RANGE.fullmatch(text):  # The schema refuses a single range that is too long.
            self._in_ranges += min(max(int(ends[2]) - int(ends[1]), 0), MAX_TRIALS)
        if self._in_ranges > _MOST_IN_RANGES:
            raise InputError(
                f"{self.source}:{line}: the ranges of a job may hold {_MOST_IN_RANGES:,} numbers "
                "in all; shorten them"
            )
