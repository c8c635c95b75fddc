"""Which parts of plain data look secret: a value under a telling name, or a part of a text that has a telling form."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from reconciler.text.secret_forms import client_option_spans, first_spans, further_spans
from reconciler.text.secret_names import FIRST_WORD, FURTHER_WORD, REFERENCE_TO_SECRET, looks_secret
from reconciler.text.spans import Span, gaps, merged, spliced

Path = tuple[str | int, ...]

_END_OF_PLACEHOLDER = "\ufdd1"
_FURTHER_PLACEHOLDER = r"/-\d+:[0-9a-f]*~?\ufdd1"


def is_secret_entry(mapping: Mapping[Any, Any], key: Any) -> bool:
    """Also the value of a pair such as {name: DB_PASSWORD, value: …}."""
    if str(key).lower() == "value":
        return any(str(label).lower() in ("name", "key") and looks_secret(str(one)) for label, one in mapping.items())
    return looks_secret(str(key)) and not _only_names_one(str(key), mapping[key])


def _only_names_one(key: str, value: Any) -> bool:
    """As a pod does that reads a Secret."""
    if isinstance(value, Mapping):
        return key in ("secretKeyRef", "configMapKeyRef", "secretRef") or (key == "secret" and "secretName" in value)
    return key in ("secretName", "imagePullSecrets")


def follows_secret_flag(words: Sequence[Any], index: int) -> bool:
    flag = words[index - 1] if index else None
    return isinstance(flag, str) and flag.startswith("-") and "=" not in flag and looks_secret(flag)


def spans_in_command(words: Sequence[Any]) -> dict[int, list[Span]]:
    """By the index of a word: its parts that are secret only in that command, as in `mysql -pX`."""
    if not all(isinstance(word, str) for word in words):
        return {}
    spans = _spans_in_words(tuple(words))
    starts = accumulate((len(word) + 1 for word in words), initial=0) if spans else ()
    return {
        index: [(start - at, min(end - at, len(word))) for start, end in spans if at <= start < at + len(word)]
        for index, (word, at) in enumerate(zip(words, starts, strict=False))
    }


@lru_cache(maxsize=1024)
def _spans_in_words(words: tuple[str, ...]) -> tuple[Span, ...]:
    """A space or an operator within a word ends neither the word nor the command."""
    return tuple(client_option_spans(" ".join(re.sub(r"[\s|;&]", "_", word) for word in words)))


def with_secrets_replaced(
    data: Any, stand_in: Callable[[Path, Any], Any], path: Path = (), *, is_secret: bool = False
) -> Any:
    """Plain data of the same shape. `stand_in` gets each secret scalar, and each secret part of any other text."""

    def walk(value: Any, at: Path, is_secret: bool, spans: Iterable[Span] = ()) -> Any:
        if isinstance(value, Mapping):
            return {
                key: one if key == "from_env" else walk(one, (*at, key), is_secret or is_secret_entry(value, key))
                for key, one in value.items()
            }
        if isinstance(value, list | tuple):
            parts = spans_in_command(value)
            return [
                walk(one, (*at, index), is_secret or follows_secret_flag(value, index), parts.get(index, ()))
                for index, one in enumerate(value)
            ]
        if is_secret:
            return value if value in (None, "") else stand_in(at, value)
        if isinstance(value, str):
            parts_of_text = _numbered_parts(value, spans).items()
            text = spliced(value, {span: stand_in((*at, key), value[slice(*span)]) for span, key in parts_of_text})
            return value if text == value else text
        return value

    return walk(data, path, is_secret)


def _numbered_parts(text: str, more: Iterable[Span]) -> dict[Span, int]:
    """Stored placeholders bear these numbers. So the further forms count down from -1, and only fill the gaps."""
    if re.search(_FURTHER_PLACEHOLDER, text):
        return {}
    first = [] if _END_OF_PLACEHOLDER in text else merged([*first_spans(text), *more])
    parts = {span: number for number, one in enumerate(first) if (span := _literal(text, one))}
    further = filter(None, (_literal(text, one) for one in merged(further_spans(text))))
    left = (gap for one in further if _END_OF_PLACEHOLDER not in text[slice(*one)] for gap in gaps(one, parts))
    return parts | {gap: -number for number, gap in enumerate(left, 1)}


def is_further_part(name: str) -> bool:
    """Whether only a further word or form has given a placeholder this name."""
    is_by_word = re.search(FURTHER_WORD, name, re.IGNORECASE) and not re.search(FIRST_WORD, name, re.IGNORECASE)
    return bool(is_by_word or re.search(r"/-\d+$", name))


def _literal(text: str, span: Span) -> Span | None:
    """Without its quotes. None if it only refers to a secret."""
    start, end = span
    if end - start > 2 and text[start] == text[end - 1] and text[start] in "'\"":
        start, end = start + 1, end - 1
    return None if re.search(REFERENCE_TO_SECRET, text[start:end]) else (start, end)
