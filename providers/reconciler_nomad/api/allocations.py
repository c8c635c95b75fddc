"""Allocations as Nomad lists them, and what can be read from one.

There may be 100,000, so only the fields that are declared here are decoded.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from operator import attrgetter

from msgspec import Raw, Struct, field

from reconciler.plugins import Instance, ProviderError, Resources
from reconciler_nomad.api.allotments import Allotment, read_allotment
from reconciler_nomad.api.client import Client, ForbiddenError
from reconciler_nomad.api.devices import models
from reconciler_nomad.api.jobs import JobKey

# Beyond this many jobs or nodes, reading every allocation is cheaper for the server than a filter.
_MOST_TO_FILTER = 20
_HOLDING_ROOM = ("pending", "running")
_FAILURES = ("Terminated", "Driver Failure", "Setup Failure", "Failed Validation")

GroupKey = tuple[str, str, str]
"""A namespace, a Nomad job and a group."""


class Event(Struct, rename="pascal"):
    """Something that has happened to a task."""

    type: str
    time: int
    display_message: str = ""
    exit_code: int = 0
    fails_task: bool = False


class TaskState(Struct, rename="pascal"):
    """What a client has reported of one task."""

    state: str = ""
    failed: bool = False
    restarts: int = 0
    started_at: str | None = None
    finished_at: str | None = None
    events: list[Event] | None = None

    @property
    def has_finished(self) -> bool:
        """Whether it ended well and by itself. Nomad also calls an allocation that it stopped complete."""
        kinds = [event.type for event in self.events or ()]
        if self.state != "dead" or self.failed or "Terminated" not in kinds:
            return False
        return "Killing" not in kinds[: len(kinds) - kinds[::-1].index("Terminated")]


class DeploymentStatus(Struct, rename="pascal", frozen=True):
    """An allocation's part in a deployment."""

    canary: bool = False
    healthy: bool | None = None


class DesiredTransition(Struct, rename="pascal", frozen=True):
    """What the scheduler has been asked to do with an allocation."""

    force_reschedule: bool | None = None


_UNREPORTED = TaskState()
_RESTARTS = attrgetter("restarts")


class Allocation(Struct, rename="pascal", kw_only=True, dict=True):
    """One listed allocation."""

    id: str = field(name="ID")
    name: str
    namespace: str
    job_id: str = field(name="JobID")
    job_version: int
    group: str = field(name="TaskGroup")
    node_id: str = field(name="NodeID")
    node_name: str
    status: str = field(name="ClientStatus")
    desired_status: str
    desired_description: str
    desired_transition: DesiredTransition
    deployment_status: DeploymentStatus | None = None
    next_allocation: str = ""
    task_states: dict[str, TaskState] | None = None
    allocated_resources: Raw = Raw(b"null")
    create_index: int
    modify_index: int
    create_time: int

    @cached_property
    def allotment(self) -> Allotment:
        return read_allotment(bytes(self.allocated_resources))

    @property
    def tasks(self) -> dict[str, TaskState]:
        return self.task_states or {}

    @property
    def job(self) -> JobKey:
        return JobKey(self.namespace, self.job_id)

    @property
    def index(self) -> int:
        index = self.name.rpartition("[")[2].removesuffix("]")
        return int(index) if index.isdecimal() else 0

    @property
    def holds_room(self) -> bool:
        """A stopped allocation holds its room until its client reports it dead."""
        return self.status in _HOLDING_ROOM

    @property
    def is_wanted(self) -> bool:
        return self.desired_status == "run"

    @property
    def is_live(self) -> bool:
        return self.desired_status == "run" and self.status in _HOLDING_ROOM

    @property
    def is_counted(self) -> bool:
        """Whether it takes one of its group's places. One that has failed does, until Nomad replaces it."""
        return self.is_wanted and not self.next_allocation

    @property
    def is_canary(self) -> bool:
        return self.deployment_status is not None and self.deployment_status.canary

    @property
    def resources(self) -> Resources:
        return self.allotment.resources

    @property
    def main_tasks(self) -> Sequence[str]:
        return self.allotment.main_tasks

    @property
    def ports(self) -> Mapping[str, tuple[str, int]]:
        return self.allotment.ports

    def held_for(self, instance: Instance) -> Resources:
        """Its `resources`, without the models of devices for which any model would have done."""
        size = self.resources
        return (
            size.only(size.others.keys() - (models(size.others) - instance.peak.others.keys())) if size.others else size
        )

    @property
    def restarts(self) -> int:
        return sum(map(_RESTARTS, self.tasks.values()))

    @property
    def started_at(self) -> float | None:
        """A task's `StartedAt` moves with each restart, and Nomad keeps only its last ten events."""
        times = []
        for task in self.tasks.values():
            if task.started_at and task.events:
                starts = (one.time for one in task.events if one.type == "Started")
                is_whole = task.events[0].type == "Received" or not task.restarts
                times.append((next(starts, None) if is_whole else None) or self.create_time)
        return min(times) / 1e9 if times else None

    @property
    def ended_at(self) -> float | None:
        if self.holds_room:
            return None
        ends = [datetime.fromisoformat(one.finished_at).timestamp() for one in self.tasks.values() if one.finished_at]
        return max(ends, default=None)

    @property
    def last_failure(self) -> str:
        events = [
            (event.time, f"task {name}: {event.display_message}")
            for name, task in self.tasks.items()
            if task.restarts
            for event in task.events or ()
            if event.type == "Driver Failure" or (event.type == "Terminated" and event.exit_code)
        ]
        return max(events)[1] if events else ""

    def runs(self, tasks: Iterable[str]) -> bool:
        return all(self.tasks.get(name, _UNREPORTED).state == "running" for name in tasks)

    def has_started(self, tasks: Iterable[str]) -> bool:
        return all(self.tasks.get(name, _UNREPORTED).started_at for name in tasks)

    def has_finished(self, tasks: Iterable[str]) -> bool:
        return all(self.tasks.get(name, _UNREPORTED).has_finished for name in tasks)

    @property
    def trouble(self) -> str:
        """The latest event that explains a failure or a restart."""
        latest = 0, ""
        for name, task in self.tasks.items():
            if task.failed or (task.restarts and task.state != "running"):
                for event in task.events or ():
                    if event.type in _FAILURES or (event.fails_task and event.type != "Not Restarting"):
                        latest = max(latest, (event.time, f"task {name}: {event.display_message}"))
        return latest[1]


def list_allocations(client: Client, jobs: Collection[str] | None = None) -> list[Allocation]:
    """All allocations in all namespaces, or at least those of these Nomad jobs."""
    return [] if jobs is not None and not jobs else _listed(client, "JobID", jobs or ())


def allocations_on(client: Client, node_ids: Collection[str]) -> list[Allocation]:
    """At least those on these nodes."""
    return _listed(client, "NodeID", node_ids)


def _listed(client: Client, field: str, values: Collection[str]) -> list[Allocation]:
    narrow = {"filter": " or ".join(f"{field} == {json.dumps(value)}" for value in values)}
    params = narrow if 0 < len(values) <= _MOST_TO_FILTER else {}
    return client.every_as(Allocation, attrgetter("id"), "allocations", namespace="*", resources="true", **params)


def by_group(allocations: Iterable[Allocation]) -> dict[GroupKey, list[Allocation]]:
    """Each group's allocations, with the one that best stands for it last."""
    groups = defaultdict(list)
    for one in sorted(allocations, key=attrgetter("is_live", "create_index")):
        groups[one.namespace, one.job_id, one.group].append(one)
    return groups


def failing_check(client: Client, allocation: Allocation) -> str:
    """Empty if all of a running allocation's Nomad checks pass."""
    try:
        checks = client.get(f"client/allocation/{allocation.id}/checks", namespace=allocation.namespace)
    except ForbiddenError:
        raise
    except ProviderError as error:
        return f"its checks cannot be read: {error}"
    for check in (checks or {}).values():
        if check["Status"] != "success":
            result = f"status {check['StatusCode']}" if check.get("StatusCode") else check["Output"].strip()[:200]
            return f"the check '{check['Check']}' does not pass: {result}"
    return "" if checks else "its checks have not run yet"
