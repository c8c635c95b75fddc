"""Field-level differences between two definitions of a job, with secrets masked."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from reconciler.plan.model import FieldChange
from reconciler.spec.base import FieldPath, digest, with_leaves
from reconciler.spec.job import DERIVED, Job
from reconciler.spec.masked_job import masked_job
from reconciler.text.masking import MASK, PLACEHOLDER, secret_values, without

_CHANGED_MASK = "(sensitive, changed)"
_TASK_DEPTH = len(("groups", "GROUP", "tasks", "TASK"))


class _Leaf(NamedTuple):
    """The value of one field, and what may be shown of it."""

    value: Any
    shown: Any


_ABSENT = _Leaf(None, None)


class _Definition:
    """One side of the comparison, as nested plain data."""

    def __init__(self, job: Job, secret_params: Collection[str]) -> None:
        self._secret_params = secret_params
        self.full = _with_dynamic_ports(job.model_dump(mode="json", exclude=DERIVED))
        self.written = _with_dynamic_ports(job.written(exclude=DERIVED))

    @cached_property
    def shown(self) -> Any:
        return masked_job(self.full, self._secret_params)


def field_changes(old: Job, new: Job, sensitive: Collection[str] = ()) -> tuple[FieldChange, ...]:
    """`sensitive` are texts to hide under whatever name they stand."""
    first, second = (_Definition(job, {*old.secret_params, *new.secret_params}) for job in (old, new))
    before, after, written = dict[str, _Leaf](), dict[str, _Leaf](), set[str]()
    for path in _differing_paths(first.full, second.full):
        for side, found in ((first, before), (second, after)):
            found.update(_leaves_at(path, side.full, side.shown))
            # A default is not listed as added or removed with the group or task that holds it.
            written.update(name for name, _ in _leaves_at(path, side.written, side.written))
    pairs = ((name, before.get(name, _ABSENT), after.get(name, _ABSENT)) for name in sorted(written))
    # Two paths can have one name, as a key may hold a dot.
    return tuple(
        _change(name, was, now, sensitive) for name, was, now in pairs if digest(was.value) != digest(now.value)
    )


def _differing_paths(old: dict[str, Any], new: dict[str, Any]) -> set[FieldPath]:
    plain: set[FieldPath] = set()
    first, second = (with_leaves(side, _on_one_line) for side in _left_to_compare(old, new, plain))
    if not (first or second):
        return plain

    from deepdiff import DeepDiff  # slow to import, and most plans change only an image, a command or a count

    tree = DeepDiff(
        first,
        second,
        view="tree",
        zip_ordered_iterables=True,
        threshold_to_diff_deeper=0,
        ignore_private_variables=False,  # or it would skip a key such as __TOKEN
    )
    nested = (level.path(output_format="list") for levels in tree.values() for level in levels)
    return plain | {_field_at(path, old, new) for path in nested}


def _on_one_line(path: FieldPath, value: Any) -> Any:
    """deepdiff would work out which lines of a text differ, which can take minutes."""
    return repr(value) if isinstance(value, str) else value


def _left_to_compare(
    old: dict[str, Any], new: dict[str, Any], plain: set[FieldPath], at: FieldPath = ()
) -> tuple[Any, Any]:
    """deepdiff is slow, so digests settle what they can of the job, its groups and their tasks.

    That is each field that is equal, and each that is shown whole. Those that differ are added to `plain`.
    """
    old, new = dict(old), dict(new)
    for key in old.keys() & new.keys():
        if digest(old[key]) == digest(new[key]):
            del old[key], new[key]
        elif not (_has_fields(old[key]) and _has_fields(new[key])):
            plain.add((*at, key))
            del old[key], new[key]
        elif len(at) < _TASK_DEPTH and isinstance(old[key], dict) and isinstance(new[key], dict):
            old[key], new[key] = _left_to_compare(old[key], new[key], plain, (*at, key))
            if not (old[key] or new[key]):
                del old[key], new[key]
    return old, new


def _field_at(path: list[str | int], old: Any, new: Any) -> FieldPath:
    """The path up to a list that is shown whole, such as a command."""
    for end, step in enumerate(path[:-1], start=1):
        old, new = old[step], new[step]
        if not (_has_fields(old) and _has_fields(new)):
            return tuple(path[:end])
    return tuple(path)


def _change(path: str, before: _Leaf, after: _Leaf, sensitive: Collection[str]) -> FieldChange:
    old, new = before.shown, after.shown
    texts = secret_values([old, new], is_secret=True) if sensitive else ()
    if _is_sealed(before) != _is_sealed(after) or any(without(text, sensitive) != text for text in texts):
        # Both sides go whole, as the other may hold an earlier value of the variable, which is not known here.
        old, new = (None if side is None else MASK for side in (old, new))
    if old == new and MASK in str(new):
        new = _marked_changed(new)
    return FieldChange(path, old, new)


def _is_sealed(leaf: _Leaf) -> bool:
    return any(PLACEHOLDER.search(text) for text in secret_values(leaf.value, is_secret=True))


def _marked_changed(shown: Any) -> Any:
    if isinstance(shown, list):
        return [_marked_changed(item) for item in shown]
    return shown.replace(MASK, _CHANGED_MASK) if isinstance(shown, str) else shown


def _with_dynamic_ports(job: dict[str, Any]) -> dict[str, Any]:
    """A dynamic port has no field of its own that could show that it came or went."""
    for part in (part for group in job["groups"].values() for part in (group, *group["tasks"].values())):
        ports = part.get("ports", {})
        ports.update({label: "dynamic" for label, port in ports.items() if not any(port.values())})
    return job


def _has_fields(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and all(isinstance(item, dict) for item in value))


def _leaves_at(path: FieldPath, value: Any, shown: Any, name: str = "") -> Iterator[tuple[str, _Leaf]]:
    """The fields at or under `path`, by name. `shown` has the shape of `value`, down to where it is masked."""
    if _has_fields(value):
        items = value if isinstance(value, dict) else dict(enumerate(value))
        for key in items.keys() & path[:1] if path else items:
            inner = f"{name}[{key}]" if isinstance(key, int) else f"{name}.{key}" if name else key
            yield from _leaves_at(path[1:], items[key], MASK if shown == MASK else shown[key], inner)
    elif value is not None:
        yield name, _Leaf(value, shown)
