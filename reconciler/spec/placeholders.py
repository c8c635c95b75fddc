"""A sensitive value is in no plan and no record. A placeholder with its fingerprint stands there until apply."""

import re
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

from reconciler.spec.base import FieldPath, Unquoted, fingerprint, typed, with_leaves
from reconciler.spec.job import Job
from reconciler.spec.masked_job import FREE_TEXT, field_among
from reconciler.spec.templates import delimiters, is_template_data, with_texts
from reconciler.text.masking import PLACEHOLDER
from reconciler.text.secret_shapes import is_further_part

Values = Mapping[str, str]
"""By placeholder. Of several for one name, the last is the present one."""

ENDS = re.compile("[\ufdd0-\ufdd2]")
_COLLECTIONS = frozenset({"command", "config", "env", "meta", "native", "tags"})


def placeholder(path: FieldPath, value: str | None, salt: str = "") -> str:
    """`path` is the variable's name, and the place within its value. Without `value`, the fingerprint is left open."""
    name = "/".join(re.sub(r"[^A-Za-z0-9_.-]", "_", str(step)) for step in path)
    mark = "" if value is None else fingerprint(f"{salt}/var.{name}", value)
    return f"\ufdd0{name}:{mark}{'~' * (value is not None and not isinstance(typed(value), str))}\ufdd1"


def stands_for(candidate: str, value: str, salt: str) -> bool:
    found = PLACEHOLDER.fullmatch(candidate)
    assert found
    return not ENDS.search(value) and found["fingerprint"] == fingerprint(f"{salt}/var.{found['name']}", value)


def name_of(placeholder: str) -> str:
    return placeholder[1:].rpartition(":")[0]


def variable_of(placeholder: str) -> str:
    return name_of(placeholder).partition("/")[0]


def is_open(placeholder: str) -> bool:
    """Whether it stands for a value that has never been given."""
    return placeholder[:-1].endswith(":")


def may_hold_placeholder(path: FieldPath, text: str) -> bool:
    """Elsewhere the planner reads the field, or it has a form that a placeholder would break."""
    field = field_among(FREE_TEXT, path)
    if field == "artifacts":
        return path[-1] in ("source", "destination") or not {"options", "headers", "native"}.isdisjoint(path[6:-1])
    if field in _COLLECTIONS:
        return field_among(FREE_TEXT, path[:-1]) is not None and path[-1] != "from_env"
    return text.startswith("/") if field == "path" else field is not None


def revealed_text(text: Any, values: Values) -> Any:
    if not isinstance(text, str):
        return text
    whole = PLACEHOLDER.fullmatch(text)
    if whole and whole["typed"] and text in values:
        return Unquoted(values[text])
    return PLACEHOLDER.sub(lambda found: values.get(found[0], found[0]), text) if ENDS.search(text) else text


def revealed_leaf(job: Any, path: FieldPath, text: Any, values: Values) -> Any:
    """`job` is the plain data that has `text` at `path`."""
    if not (isinstance(text, str) and is_template_data(path)) or PLACEHOLDER.fullmatch(text):
        return revealed_text(text, values)
    texts = [values.get(found[0], found[0]) for found in PLACEHOLDER.finditer(text)]
    code = PLACEHOLDER.split(text)[:: PLACEHOLDER.groups + 1]
    return with_texts(code, texts, *delimiters(reduce(getitem, path[:-1], job))) if texts else text


def revealed(job: Job, values: Values) -> Job:
    """The job with those of its values that are known, and with the digests that this gives."""
    if job.placeholders.isdisjoint(values):
        return without_aliases(job)
    data = job.written(exclude={"version_aliases"})
    return Job.model_validate(with_leaves(data, lambda path, text: revealed_leaf(data, path, text, values)))


def further_parts(values: Values) -> Values:
    """Those which the previous release stored in the clear, beside the placeholders of the others."""
    return {one: value for one, value in values.items() if is_further_part(name_of(one))}


def without_aliases(job: Job) -> Job:
    return job.model_copy(update={"version_aliases": {}}) if job.version_aliases else job


def with_versions_of(job: Job, same: Job) -> Job:
    """`same` is the same job, but with placeholders for values or the other way round."""
    pairs = (pair for name, own in job.own_versions.items() for pair in zip(own, same.versions[name], strict=True))
    return job.model_copy(update={"version_aliases": {own: borne for own, borne in pairs if own != borne}})
