"""A field's change as lines. Only what stays the same is left out."""

import json
import re
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import Any

from reconciler.plan.model import FieldChange
from reconciler.report.lines import Line
from reconciler.spec.units import format_memory

_LONGEST_UNCUT = 200
_CHARACTERS_AROUND = 40
_LINES_AROUND = 2
_MOST_PAIRS = 20_000**2
_SIZE = re.compile(
    r"groups\.[^.]+\.(disk|tasks\.[^.]+\.resources\.memory(_max)?)|namespaces\.[^.]+\.(quota|borrow)\.memory"
)


def sides_of(change: FieldChange) -> list[Any]:
    """The old value and the new. A size has its unit, as in a file."""
    is_size = _SIZE.fullmatch(change.path)
    return [format_memory(side) if is_size and isinstance(side, int) else side for side in (change.old, change.new)]


def field_lines(change: FieldChange) -> list[Line]:
    path, (old, new) = change.path, sides_of(change)
    if old is None:
        heading, value = Line(f"    + {path}:", "add"), _json(new)
    elif new is None:
        heading, value = Line(f"    - {path}:", "remove"), _json(old)
    else:
        heading, value = Line(f"    ~ {path}:", "change"), " -> ".join(_shortened(old, new))
    if (_has_lines(old) or _has_lines(new)) and (hunks := list(_hunks(_lines(old), _lines(new)))):
        return [heading, *hunks]
    if old is not None and new is not None and len(value) > 2 * _LONGEST_UNCUT:
        return [heading, *_hunks(*([side] for side in _shortened(old, new)))]
    return [Line(f"{heading.text} {value}", heading.tone)]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shortened(before: Any, after: Any) -> Iterator[str]:
    old, new = _json(before), _json(after)
    head = tail = 0
    if max(len(old), len(new)) > _LONGEST_UNCUT:
        same = _alike(old, new)
        head = max(0, same - _CHARACTERS_AROUND)
        tail = max(0, _alike(old[same:][::-1], new[same:][::-1]) - _CHARACTERS_AROUND)
    return ("…" * bool(head) + text[head : len(text) - tail] + "…" * bool(tail) for text in (old, new))


def _alike(one: str, other: str) -> int:
    """For how many characters they begin alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (left, right) in pairs if left != right), min(len(one), len(other)))


def _has_lines(value: Any) -> bool:
    return any(map(_has_lines, value)) if isinstance(value, list) else isinstance(value, str) and "\n" in value


def _lines(value: Any) -> list[str]:
    """A command's words each get a line, and a script among them gets its own."""
    if isinstance(value, list):
        return [line for item in value for line in _lines(item)]
    if _has_lines(value):
        return list(value.removesuffix("\n").split("\n"))
    return [] if value is None else [_json(value)]


class _Matcher(SequenceMatcher[str]):
    """difflib's hunks around another library's matches. Its own search takes minutes for a long template."""

    a: list[str]
    b: list[str]

    def get_matching_blocks(self) -> list[Match]:
        from rapidfuzz.distance import Indel, Levenshtein  # slow to import, and few plans change a long text

        numbers = {line: number for number, line in enumerate((*self.a, *self.b))}
        # Indel keeps every line that can be kept, but takes one bit of memory for each pair of lines.
        search = Indel if len(self.a) * len(self.b) <= _MOST_PAIRS else Levenshtein
        edits = search.editops(*([numbers[line] for line in side] for side in (self.a, self.b)))
        return [Match(*block) for block in edits.as_matching_blocks()]


def _hunks(old: list[str], new: list[str]) -> Iterator[Line]:
    for number, hunk in enumerate(_Matcher(None, old, new).get_grouped_opcodes(_LINES_AROUND)):
        yield from [Line("          …", "faint")] * bool(number)
        for kind, old_start, old_end, new_start, new_end in hunk:
            if kind == "equal":
                yield from (Line(f"          {line}", "faint") for line in old[old_start:old_end])
            else:
                yield from (Line(f"    -     {line}", "remove") for line in old[old_start:old_end])
                yield from (Line(f"    +     {line}", "add") for line in new[new_start:new_end])
