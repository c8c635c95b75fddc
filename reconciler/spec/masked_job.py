"""Which of a job's values look secret. Views and snapshots both go by this."""

from collections.abc import Collection
from typing import Any

from reconciler.spec.base import FieldPath
from reconciler.text.masking import MASK, masked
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


def masked_job(data: Any, secret_params: Collection[str] = (), field: str = "") -> Any:
    """A job's plain data, or that of one field, of the same shape down to each mask."""
    if field == "env" and isinstance(data, dict):  # the name of a secret's variable is no secret
        return masked(data, secret_params) | {name: one for name, one in data.items() if isinstance(one, dict)}
    if field in FREE_FORM:
        return masked(data, secret_params)
    if isinstance(data, dict):
        shown = {
            key: item if isinstance(item, int) else masked_job(item, secret_params, "" if field in BY_NAME else key)
            for key, item in data.items()
        }
        if field == "templates" and looks_secret(data["destination"].rpartition("/")[2]):
            return shown | {"data": MASK}
        if field in ("affinities", "constraints") and looks_secret(data.get("attribute") or "") and data.get("value"):
            return shown | {"value": MASK}
        return shown
    if isinstance(data, list) and all(isinstance(item, dict) for item in data):
        return [masked_job(item, secret_params, field) for item in data]
    # To hide a name or a size, which the plan shows anyway, would give the secret away.
    return masked(data, secret_params if field in FREE_TEXT else ())
