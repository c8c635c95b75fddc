"""Generated jobs, and jobs on one base, have parts in common. Each is validated, and digested, only once."""

from collections.abc import Mapping, Sequence
from typing import Any

from reconciler.spec.group import Group
from reconciler.spec.job import Job

_JOB_PARTS = ("update", "constraints", "affinities", "spread")
_GROUP_PARTS = (*_JOB_PARTS, "checks", "services", "restart", "network")

Key = tuple[object, ...]


class KnownParts:
    """The valid parts of the jobs that have been read so far."""

    def __init__(self, references: Mapping[int, Sequence[Any]]) -> None:
        """`references` is that of `BaseIndex`. A part for which it lists none is the same in every job."""
        self._references = references
        self._groups: dict[Key, dict[str, Group]] = {}
        self._of_bases: dict[tuple[str, int], Any] = {}

    def key_of(self, data: Any) -> Key:
        """Equal only for data that is written alike: in the same order, and with the same quotes."""
        kind = type(data)
        if kind is not dict and kind is not list:
            return kind, data if isinstance(data, str) else repr(data)
        if not self._references.get(id(data), True):
            return (id(data),)
        return (kind, *data, *map(self.key_of, data.values())) if kind is dict else (kind, *map(self.key_of, data))

    def put_in(self, data: Any, key: Key) -> Any:
        """The job's data, with models for the parts that are known. `key` is that of its groups."""
        if known := self._groups.get(key):
            return data | {"groups": known}
        if not (self._of_bases and isinstance(data, dict) and isinstance(data.get("groups"), dict)):
            return data
        groups = {name: self._with_parts(group, _GROUP_PARTS) for name, group in data["groups"].items()}
        return self._with_parts(data, _JOB_PARTS) | {"groups": groups}

    def learn(self, data: Any, key: Key, job: Job) -> None:
        self._groups[key] = job.groups
        if self._references:
            self._learn(data, job, _JOB_PARTS)
            for name, group in data["groups"].items():
                self._learn(group, job.groups[name], _GROUP_PARTS)

    def _with_parts(self, data: Any, fields: Sequence[str]) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {
            one: part for one in fields if one in data and (part := self._of_bases.get((one, id(data[one]))))
        }

    def _learn(self, data: dict[str, Any], model: Job | Group, fields: Sequence[str]) -> None:
        for field in fields:
            if field in data and not self._references.get(id(data[field]), True):
                self._of_bases[field, id(data[field])] = getattr(model, field)
