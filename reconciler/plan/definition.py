"""What may be shown of a new job's definition."""

from collections.abc import Collection
from typing import Any

from reconciler.spec.base import FieldPath, leaves, with_leaves
from reconciler.spec.dispatch import PAYLOAD_FILE
from reconciler.spec.group import Group, per_group
from reconciler.spec.job import DERIVED, Job
from reconciler.spec.masked_job import FREE_TEXT, field_among, masked_job
from reconciler.text.masking import MASK, without


def paths_holding(job: Job, sensitive: Collection[str]) -> tuple[FieldPath, ...]:
    """Where the job spells out one of these texts. Only the planner knows them, and a view may be made later."""
    found = leaves(job.written(exclude=DERIVED)) if sensitive else ()
    # To hide a count or a size, which the plan shows anyway, would give the secret away.
    texts = ((path, str(value)) for path, value in found if isinstance(value, str) or field_among(FREE_TEXT, path))
    return tuple(path for path, text in texts if without(text, sensitive) != text)


def shown_definition(job: Job, hidden: Collection[FieldPath] = ()) -> dict[str, Any]:
    """As it would be written in a file, without defaults. A dispatched payload is as private as a secret."""
    own = masked_job(job.written(exclude={*DERIVED, "name"}), job.secret_params)
    groups = {name: _shown_group(group, job.secret_params) for name, group in job.groups.items()}
    shown = {"name": job.name, **own, "groups": groups}
    return with_leaves(shown, lambda path, value: MASK if path in hidden else value) if hidden else shown


@per_group
def _shown_group(group: Group, secret_params: tuple[str, ...]) -> Any:
    written = group.written(exclude=DERIVED["groups"]["__all__"])
    shown = masked_job({"groups": {"": written}}, secret_params)["groups"][""]
    for part in (shown, *shown["tasks"].values()):
        if "ports" in part:
            part["ports"] = {label: port or "dynamic" for label, port in part["ports"].items()}
        for template in part.get("templates", ()):
            if template["destination"] == PAYLOAD_FILE:
                template["data"] = MASK
    return shown
