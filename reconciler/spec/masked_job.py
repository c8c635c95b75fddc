"""Which of a job's values look secret. Views and snapshots both go by this."""

from collections.abc import Collection
from typing import Any

from reconciler.spec.base import FieldPath, with_leaves
from reconciler.text.masking import MASK, masked, without
from reconciler.text.secret_names import looks_secret

# Users name the keys within these fields. Elsewhere a name such as `token-service` says nothing about its values.
FREE_FORM = frozenset({"artifacts", "config", "env", "meta", "native"})
BY_NAME = frozenset({"groups", "mounts", "ports", "targets", "tasks", "volumes"})
FREE_TEXT = FREE_FORM | {"command", "data", "image", "path", "tags"}
"""The fields that only the cluster reads, and in which any text may stand."""


def field_among(fields: Collection[str], path: FieldPath) -> str | None:
    """Which of these fields of a job the path leads into."""
    steps = iter(path)
    for step in steps:
        if step in fields:
            return str(step)
        if step in BY_NAME:
            next(steps, None)
    return None


def masked_job(data: Any, secret_params: Collection[str] = ()) -> Any:
    """A job's plain data, of the same shape down to each mask."""
    return _masked(without_params(data, secret_params))


def without_params(data: Any, secret_params: Collection[str]) -> Any:
    """Only in free text. To hide a name or a size, which the plan shows anyway, would give the secret away."""

    def hidden(path: FieldPath, value: Any) -> Any:
        if path[-1] == "from_env" or not field_among(FREE_TEXT, path):
            return value
        return value if (text := without(str(value), secret_params)) == str(value) else text

    return with_leaves(data, hidden) if secret_params else data


def _masked(value: Any, field: str = "") -> Any:
    if field == "env" and isinstance(value, dict):  # the name of a secret's variable is no secret
        return masked(value) | {name: one for name, one in value.items() if isinstance(one, dict)}
    if field in FREE_FORM:
        return masked(value)
    if isinstance(value, dict):
        shown = {
            key: item if isinstance(item, int) else _masked(item, "" if field in BY_NAME else key)
            for key, item in value.items()
        }
        if field == "templates" and looks_secret(value["destination"].rpartition("/")[2]):
            return shown | {"data": MASK}
        if field in ("affinities", "constraints") and looks_secret(value.get("attribute") or "") and value.get("value"):
            return shown | {"value": MASK}
        return shown
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return [_masked(item, field) for item in value]
    return masked(value)
