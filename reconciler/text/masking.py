"""Keep secrets out of what people read: by the name that a value stands under, and by the value where it is known."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from reconciler.text.secret_forms import spans_to_mask
from reconciler.text.secret_names import SECRET_WORD
from reconciler.text.secret_shapes import follows_secret_flag, is_secret_entry, spans_in_command, with_secrets_replaced
from reconciler.text.spans import Span, merged, spliced

MASK = "(sensitive)"
# What a snapshot holds in the place of a value.
SEAL = re.compile(r"\(sensitive:(?P<cost>1[0-4]):(?P<salt>[0-9a-f]{16}):[0-9a-f]{16}\)")

# What a job holds in the place of a sensitive variable's value. Its ends are no characters, so no value has them.
PLACEHOLDER = re.compile("\ufdd0(?P<name>[^\ufdd0\ufdd1]*):(?P<fingerprint>[0-9a-f]*)(?P<typed>~?)\ufdd1")

_SECRET_VARIABLE = rf"(?i)(?:{SECRET_WORD})$"
_SHORTEST_FRAGMENT = 8
# To mask every 1 would garble a report, and give the value away.
SHORTEST_SECRET = 3

# Like the environment itself, these belong to the process.
_secret_variables: set[str] = set()
_secret_texts: set[str] = set()


def masked(data: Any, known: Collection[str] = (), spans: Iterable[Span] = ()) -> Any:
    """Plain data for showing: of the same shape, down to a mask for all that looks secret or is among `known`.

    Both are sought in the text as it is, since a mask for the one could hide the other from the search.
    """
    if isinstance(data, str):
        return _masked_text(data, (*spans, *known_spans(data, known)) if known else tuple(spans))
    if isinstance(data, Mapping):
        return {key: MASK if is_secret_entry(data, key) else masked(item, known) for key, item in data.items()}
    if isinstance(data, list | tuple):
        parts = spans_in_command(data)
        return [
            MASK if follows_secret_flag(data, index) else masked(item, known, parts.get(index, ()))
            for index, item in enumerate(data)
        ]
    return MASK if known and known_spans(str(data), known) else data


@lru_cache(maxsize=4096, typed=True)
def _masked_text(text: str, spans: tuple[Span, ...]) -> str:
    if text.isalnum() and not spans:  # every telling form has a sign or a space
        return text
    stand_ins = (found.span() for pattern in (SEAL, PLACEHOLDER) for found in pattern.finditer(text))
    return spliced(text, dict.fromkeys(merged([*spans_to_mask(text), *spans, *stand_ins]), MASK))


def secret_values(data: Any, *, is_secret: bool = False) -> list[str]:
    """The texts in plain data that look secret."""
    found = []

    def note(path: object, value: Any) -> Any:
        found.append(str(value))
        return value

    with_secrets_replaced(data, note, is_secret=is_secret)
    return found


def conceal_texts(texts: Iterable[str]) -> None:
    """From now on, `redacted` knows that these are secrets."""
    _secret_texts.update(texts)


def conceal_variables(names: Iterable[str]) -> None:
    """From now on, `redacted` knows that these environment variables hold secrets."""
    _secret_variables.update(names)


def redacted(text: str, values: Iterable[str] = ()) -> str:
    """Text from outside, without `values`, all that is concealed, or the environment's tokens."""
    return without(text, with_concealed(values))


def with_concealed(values: Iterable[str]) -> list[str]:
    """All that `redacted` looks for."""
    known = [
        value
        for name, value in os.environ.items()
        if name in _secret_variables or (len(value) >= _SHORTEST_FRAGMENT and _is_secret_variable(name))
    ]
    return [value for value in (*values, *known, *_secret_texts) if len(value) >= SHORTEST_SECRET]


@cache
def _is_secret_variable(name: str) -> bool:
    return bool(re.search(_SECRET_VARIABLE, name))


def without(text: str, values: Iterable[str]) -> str:
    return spliced(text, dict.fromkeys(known_spans(text, values), MASK))


def known_spans(text: str, values: Iterable[str]) -> list[Span]:
    """Where the values stand, also as JSON, Python or a URL would escape them. Those that overlap count as one."""
    forms = {form for value in values for form in _spellings(value) if form in text}
    return merged((span for form in forms for span in _places(form, text)), touching=False)


def _places(form: str, text: str) -> Iterator[Span]:
    """A short form counts only as a whole word, and none counts within a mask."""
    escaped, at = re.escape(form), 0
    pattern = re.compile(escaped if len(form) >= _SHORTEST_FRAGMENT else rf"(?:(?<!\w)|(?<=-p)){escaped}(?!\w)")
    while found := pattern.search(text, at):
        start, end = found.span()
        if MASK not in text[max(0, end - len(MASK)) : start + len(MASK)]:
            yield start, end
        at = start + 1


def _spellings(value: str) -> set[str]:
    as_json = json.dumps(value, ensure_ascii=False)[1:-1]
    as_go_json = re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", as_json)
    raw = value.encode(errors="replace")
    escaped = {as_json, as_go_json, json.dumps(value)[1:-1], repr(value)[1:-1], quote(raw, safe=""), quote_plus(raw)}
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_FRAGMENT}
    return {form for form in (value, " ".join(value.split()), *escaped, *lines) if form.strip()}
