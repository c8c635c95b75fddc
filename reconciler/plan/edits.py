"""Edits by hand as lines with the old and the new value, and without secrets."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reconciler.cluster.job_status import Edit
from reconciler.spec.base import leaves
from reconciler.spec.job import Job
from reconciler.spec.masked_job import masked_job
from reconciler.spec.placeholders import Values
from reconciler.text.masking import MASK, masked, secret_values, with_concealed, without
from reconciler.text.secret_names import is_mere_setting

_LONGEST = 120
_BEFORE_DIFFERENCE = 30


class _Value(NamedTuple):
    """One side of an edit, and what its name and form allow to be shown of it."""

    value: Any
    shown: Any


class _Leaf(NamedTuple):
    """An edited value that has no fields of its own."""

    path: str
    old: _Value
    new: _Value
    is_old_known: bool


def described(edits: Sequence[Edit], applied: Job, values: Values) -> list[str]:
    """The cluster holds the job's secrets in the clear, and an edit may have put one under any name.

    So if the job has any, an old text is shown only if the files show it too. A new one is hidden if it may be a secret
    that has been moved, or the copy of a sensitive value that is not known here.
    """
    if not edits:
        return []
    written = applied.written(exclude={"version_aliases", "secret_params"})
    shown = dict(leaves(masked_job(written, applied.secret_params)))
    public = {str(value) for path, value in leaves(written) if shown.get(path) == value}
    has_secrets = any(shown.get(path) != value for path, value in leaves(written))
    known = [*values.values(), *(one for one in secret_values(written) if not is_mere_setting(one))]
    known = with_concealed([*known, *applied.secret_params])
    found = [leaf for edit in edits for leaf in _leaves_of(edit, known)]
    has_secret_numbers = any(one[-2] == "~" for one in applied.placeholders)

    def is_public(value: Any) -> bool:
        texts = (str(one) for _, one in leaves(value) if isinstance(one, str) or has_secret_numbers)
        return not has_secrets or public.issuperset(texts)

    is_risky = any(not (leaf.is_old_known and is_public(leaf.old.value)) for leaf in found)
    is_risky |= not applied.placeholders <= values.keys()
    lines = []
    for path, old, new, is_old_known in found:
        before = old.shown if is_public(old.value) else MASK
        after = new.shown if is_public(new.value) or not is_risky else MASK
        first, second = _shortened(_text(before, known), _text(after, known))
        lines.append(f"{path}: {first} -> {second}" if is_old_known else f"{path} was edited, and is now {second}")
    return lines


def _leaves_of(edit: Edit, known: Sequence[str]) -> Iterator[_Leaf]:
    def walk(path: str, old: _Value, new: _Value) -> Iterator[_Leaf]:
        if old.value == new.value and edit.is_old_known:
            return
        olds, news = _fields(old), _fields(new)
        if olds is None or news is None or not (olds or news):
            yield _Leaf(path, old, new, edit.is_old_known)
            return
        for key in olds | news:
            yield from walk(path + key, *(side.get(key, _Value(None, None)) for side in (olds, news)))

    old, new = (_Value(value, masked({edit.name: value}, known)[edit.name]) for value in (edit.old, edit.new))
    path = ".".join(filter(None, (edit.within, edit.name)))
    # Without the old value, there is no telling which of its parts was edited.
    return walk(path, old, new) if edit.is_old_known else iter([_Leaf(path, old, new, is_old_known=False)])


def _fields(side: _Value) -> dict[str, _Value] | None:
    """None for what is shown whole, such as a command."""
    value, shown = side
    if isinstance(value, dict):
        return {f".{key}": _Value(one, MASK if shown == MASK else shown[key]) for key, one in value.items()}
    if isinstance(value, list) and all(isinstance(one, dict) for one in value):
        return {f"[{at}]": _Value(one, MASK if shown == MASK else shown[at]) for at, one in enumerate(value)}
    return {} if value is None else None


def _text(shown: Any, secrets: Sequence[str]) -> str:
    if shown is None:
        return "(not set)"
    return MASK if shown == MASK else without(json.dumps(shown, ensure_ascii=False), secrets)


def _shortened(old: str, new: str) -> Iterator[str]:
    """Long values are cut down to where they begin to differ."""
    same = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), 0)
    start = max(0, same - _BEFORE_DIFFERENCE) if max(len(old), len(new)) > _LONGEST else 0
    end = start + _LONGEST
    return ("…" * bool(start) + text[start:end] + "…" * bool(text[end:]) for text in (old, new))
