"""Our instances, from the records and from what Nomad shows now."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from reconciler.plugins import Instance, Launch, Launches, Resources, Version
from reconciler_nomad.api.allocations import Allocation, GroupKey, by_group, failing_check, list_allocations
from reconciler_nomad.api.client import Client, Json, in_parallel
from reconciler_nomad.api.jobs import JobKey, Jobs, groups_of
from reconciler_nomad.api.nodes import Nodes
from reconciler_nomad.context import Context
from reconciler_nomad.observe.runs import KEPT_RUNS, Runs
from reconciler_nomad.state import baseline
from reconciler_nomad.state.records import DelegatedGroup, DelegatedJob, InstanceEntry, JobEntry

COLLECTED = "Nomad no longer has it, so how it ended is not known"

OLDER = Version("", "", "")
_NOTHING = Resources()


@dataclass
class Observation:
    """One reading of Nomad's allocations, which turns records into instances."""

    client: Client
    jobs: Jobs
    nodes: Nodes
    allocations: Mapping[GroupKey, list[Allocation]]
    edited: dict[JobKey, Json | None] = field(default_factory=dict)
    """The delegated jobs that have been written since our last write, once `delegated_instances` has read them."""

    @classmethod
    def of(cls, nomad: Context, allocations: list[Allocation]) -> Self:
        nodes = nomad.nodes()
        # A node may have joined or come back since the nodes were read.
        if not all(map(nodes.is_up, {one.node_id for one in allocations if one.is_live})):
            nodes = nomad.nodes(fresh=True)
        return cls(nomad.client, nomad.jobs, nodes, by_group(allocations))

    @classmethod
    def of_shards(cls, nomad: Context, entries: Iterable[tuple[JobEntry, InstanceEntry]]) -> Self:
        """Reads only the allocations of the shards that these instances are in."""
        return cls.of(nomad, list_allocations(nomad.client, {entry.shard for _, entry in entries}))

    @cached_property
    def listed(self) -> dict[JobKey, Json]:
        return self.jobs.listed()

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.listed, self.allocations, self.nodes)

    def exact_instances(
        self, entries: Iterable[tuple[JobEntry, InstanceEntry]], *, with_edits: bool = True
    ) -> list[Instance]:
        shown = [(record, entry) for record, entry in entries if entry.phase != "stopped"]
        shards = {(record.job, entry.shard): (record, entry.shard) for record, entry in shown}
        edited = self._possibly_edited(shards.values()) if with_edits else {}
        groups = {(*key, name): group for key, live in edited.items() for name, group in groups_of(live).items()}
        instances = []
        for record, entry in shown:
            instance = self._placed(record, entry)
            group = groups.get((record.namespace, entry.shard, entry.group)) if groups else None
            if group and instance.is_live:
                instance = replace(instance, edits=baseline.edits(entry.baseline, baseline.of_group(group)))
            instances.append(instance)
        checked = [at for at, (_, entry) in enumerate(shown) if entry.has_checks and instances[at].healthy]
        checked = [at for at in checked if instances[at].is_live and not shown[at][1].is_batch]
        failures = in_parallel(lambda at: failing_check(self.client, self.allocations_of(*shown[at])[-1]), checked)
        for at, failure in zip(checked, failures, strict=True):
            instances[at] = replace(instances[at], healthy=not failure, detail=failure)
        return instances

    def allocations_of(self, record: JobEntry, entry: InstanceEntry) -> list[Allocation]:
        found = self.allocations.get((record.namespace, entry.shard, entry.group), [])
        return sorted(found, key=lambda one: one.id == entry.allocation) if entry.allocation else found

    def _placed(self, record: JobEntry, entry: InstanceEntry) -> Instance:
        instance, found = entry.instance, self.allocations_of(record, entry)
        if entry.outcome:
            status, detail = entry.outcome
            instance = replace(instance, started_at=entry.times[0], ended_at=entry.times[1])
            return replace(instance.ended("unknown" if detail == COLLECTED else status, detail), healthy=True)
        if not found:
            if entry.is_batch and entry.phase == "open" and JobKey(record.namespace, entry.shard) not in self.listed:
                return replace(instance.ended("unknown", COLLECTED), healthy=True)
            return instance.ended("lost", "it has no allocation")
        allocation = found[-1]
        if entry.allocation not in (None, allocation.id):
            return instance.ended("lost", "its allocation is gone, and only an apply may start it again")
        instance = replace(instance).also_holding(allocation.held_for(instance))
        instance = self._seen(instance, allocation, entry.main_tasks, is_batch=entry.is_batch)
        if entry.is_batch and len(found) > 1:
            instance = _after(instance, found[:-1])
        if not instance.is_live:
            return instance
        if entry.phase == "stopping":
            return instance.ended("lost", "it is being stopped")
        if entry.phase == "reserved":
            instance = replace(instance, status="reserved")
        if entry.released:
            return replace(instance, resources=instance.steady)
        can_release = bool(entry.ballast or entry.successor)
        if can_release and allocation.has_finished({*entry.prestart_tasks} & {*allocation.allotment.tasks}):
            return replace(instance, releasable=True)
        return instance

    def _seen(self, instance: Instance, allocation: Allocation, mains: Sequence[str], *, is_batch: bool) -> Instance:
        """Fills in `instance`, which must be a new one: a copy of each would take longer than all the rest."""
        started, trouble, given = allocation.has_started(mains), allocation.trouble, allocation.allotment
        instance.node = self.nodes.names.get(allocation.node_id, instance.node)
        instance.status = "running" if started else "starting"
        instance.healthy = started if is_batch else allocation.runs(mains) and not trouble
        instance.restarts = allocation.restarts
        instance.started_at, instance.ended_at = allocation.started_at, allocation.ended_at
        instance.last_failure = allocation.last_failure if instance.restarts else ""
        instance.addresses = given.addresses
        if given.static_ports or instance.static_ports:
            instance.static_ports = tuple(sorted({*given.static_ports, *instance.static_ports}))
        instance.detail = trouble
        if allocation.status == "failed":
            return instance.ended("failed", trouble or "its allocation failed")
        if is_batch and allocation.status == "complete" and allocation.has_finished(mains):
            return instance.ended("complete")
        if not self.nodes.is_up(allocation.node_id):
            return instance.ended("lost", "its node is down or gone")
        if not allocation.is_live:
            return instance.ended("lost", f"its allocation was stopped: {allocation.desired_description}")
        return instance

    def delegated_instances(self, records: Iterable[JobEntry]) -> list[Instance]:
        submitted = [(record, record.delegated) for record in records if record.delegated]
        edited = self.edited = self._possibly_edited((record, record.name) for record, _ in submitted)
        submitted = [(record, delegated) for record, delegated in submitted if not delegated.is_periodic]
        instances: list[Instance] = []
        for record, delegated in submitted:
            key = JobKey(record.namespace, record.name)
            live = None if record.is_displaced_by(self.listed.get(key)) else edited.get(key)
            for name in delegated.groups:
                edits = _delegated_edits(delegated, live, name, record.shard_groups) if live else ()
                seen = self._of_delegated_group(record, delegated, name)
                instances += (replace(one, edits=edits) for one in seen) if edits else seen
        groups = {(record.job, name): group for record, one in submitted for name, group in one.groups.items()}
        checked = [at for at, one in enumerate(instances) if one.is_up and groups[one.job, one.group].has_checks]
        by_id = {one.id: one for alike in self.allocations.values() for one in alike} if checked else {}
        failures = in_parallel(lambda at: failing_check(self.client, by_id[instances[at].id]), checked)
        for at, failure in zip(checked, failures, strict=True):
            instances[at] = replace(instances[at], healthy=not failure, detail=failure)
        return instances

    def counts(self, records: Iterable[JobEntry]) -> dict[str, dict[str, int]]:
        """Of the jobs that an autoscaler may change, and of those that are yet to be adopted."""
        keys = {
            record.job: key
            for record in records
            if (delegated := record.delegated) and (key := JobKey(record.namespace, record.name)) in self.listed
            if delegated.nomad_version is None or any(group.is_scaled_outside for group in delegated.groups.values())
            if not (self.listed[key]["Stop"] or record.is_displaced_by(self.listed[key]))
        }
        found = zip(keys, in_parallel(self.jobs.read, keys.values()), strict=True)
        return {job: {name: group["Count"] for name, group in groups_of(live).items()} for job, live in found}

    def _of_delegated_group(self, record: JobEntry, delegated: DelegatedJob, name: str) -> Iterator[Instance]:
        group, is_batch, is_system = delegated.groups[name], "batch" in delegated.type, delegated.type.startswith("sys")
        blank = _blank(record.job, name, group)
        stub = self.listed.get(JobKey(record.namespace, record.name))
        found = self.allocations.get((record.namespace, record.name, name), [])
        if record.is_displaced_by(stub):
            stub, found = None, []
        if delegated.is_one_run:
            found = [one for one in found if one.holds_room or not delegated.is_void(one)]
        if delegated.is_launcher and stub and not stub["Stop"]:
            indexes = self.nodes.ids if is_system else map(str, range(group.count))
            unseen = _unseen(blank, indexes, "Nomad launches its runs, and has none that has ended")
            yield from (self.runs.as_last_ended(one, is_system=is_system) for one in unseen)
            return
        collected = replace(blank, status="unknown")
        if delegated.type == "batch" and not (delegated.is_launcher or stub):
            yield from _unseen(collected, map(str, range(group.count)), COLLECTED)
            return
        if group.ran_on:
            shown = {self.nodes.names.get(one.node_id) for one in found}
            yield from _unseen(collected, sorted((self.nodes.ids.keys() & group.ran_on) - shown), COLLECTED)
        latest: dict[str, Instance] = {}
        is_service = delegated.type == "service"
        counted = {one.id for one in found if one.is_counted}
        replaced = {one.next_allocation: one for one in found if one.next_allocation}
        for allocation in found:
            one = _given(record.job, delegated, allocation, allocation.held_for(blank))
            one.index = self.nodes.names.get(allocation.node_id, "") if is_system else str(allocation.index)
            one = self._seen(one, allocation, allocation.main_tasks, is_batch=is_batch)
            if allocation.id in replaced:
                attempts = _failed_before(allocation, replaced)
                one = _after(one, attempts) if is_batch else replace(_after(one, attempts), started_at=one.started_at)
            if delegated.is_gang and one.is_live and allocation.id not in (delegated.members or ()):
                one = one.ended("lost", "it waits at its gate, and only an apply may start it")
            if (earlier := latest.get(one.index)) and (earlier.is_live or (is_service and earlier.id in counted)):
                yield earlier  # a canary, or a move under way
            latest[one.index] = one

        def is_wanted(one: Instance) -> bool:
            if is_system:
                return is_batch and one.node in self.nodes.ids
            return one.id in counted if is_service else int(one.index) < group.count  # its indexes may have gaps

        yield from (one for one in latest.values() if one.is_live or (one.status != "lost" and is_wanted(one)))

    def launches(self, record: JobEntry) -> Launches | None:
        if not (record.delegated and record.delegated.is_periodic):
            return None
        keys = () if record.is_displaced_by(self.listed.get(record.key)) else self.runs.of(record.job)
        runs = tuple(self._launch(record.job, record.delegated, key) for key in keys)
        # The runs of a job that is yet to be adopted are not ours to remove.
        is_tagged = record.delegated.keeps_runs and record.delegated.nomad_version is not None
        tagged = tuple(run.name for run in runs if run.has_ended and is_tagged)
        return Launches(runs=runs, secrets=record.secret_marks, surplus=tagged[:-KEPT_RUNS])

    def _launch(self, job: str, delegated: DelegatedJob, key: JobKey) -> Launch:
        stub, instances = self.listed[key], list[Instance]()
        has_ended = stub["Status"] == "dead"
        allocations = self._final_allocations(key, stub) if has_ended else self.allocations
        for name, group in delegated.groups.items():
            blank, found = _blank(job, name, group), allocations.get((*key, name), [])
            replaced = {one.next_allocation: one for one in found if one.next_allocation}
            for index, last in {one.index: one for one in found}.items():
                own = replace(blank, id=last.id, index=str(index), node=last.node_name, resources=last.resources)
                one = _after(self._seen(own, last, last.main_tasks, is_batch=True), _failed_before(last, replaced))
                instances.append(one.ended("failed", one.detail) if has_ended and one.status == "lost" else one)
            if has_ended and not found and name in stub["JobSummary"]["Summary"]:
                unplaced = _unseen(blank, map(str, range(group.count)), "")
                instances += (one.ended("failed", "it was stopped before it had a node") for one in unplaced)
        second = key.id.rpartition("-")[2]
        due_at = int(second) if second.isdecimal() else stub["SubmitTime"] / 1e9
        return Launch(name=key.id, due_at=due_at, instances=tuple(instances), has_ended=has_ended)

    def _final_allocations(self, key: JobKey, stub: Json) -> Mapping[GroupKey, list[Allocation]]:
        """Allocations are read before jobs, so a run may have ended, or even begun, in between."""
        for name, counts in stub["JobSummary"]["Summary"].items():
            found = self.allocations.get((*key, name), [])
            if any(one.is_live for one in found) or (not found and (counts["Complete"] or counts["Failed"])):
                return by_group(list_allocations(self.client, [key.id]))
        return self.allocations

    def _possibly_edited(self, subjects: Iterable[tuple[JobEntry, str]]) -> dict[JobKey, Json | None]:
        known = {JobKey(record.namespace, shard): record.unedited.get(shard) for record, shard in subjects}
        keys = [key for key in known if key in self.listed and self.listed[key]["JobModifyIndex"] != known[key]]
        return dict(zip(keys, in_parallel(self.jobs.read, keys), strict=True))


def _blank(job: str, name: str, group: DelegatedGroup) -> Instance:
    return Instance(
        id="",
        job=job,
        group=name,
        index="",
        node="",
        version=group.version,
        status="complete",
        resources=_NOTHING,
        peak=group.peak,
        steady=group.steady,
        static_ports=group.static_ports,
        secrets=group.secrets,
        exact=False,
    )


def _given(job: str, delegated: DelegatedJob, allocation: Allocation, held: Resources) -> Instance:
    """A new instance, with the version that the allocation runs."""
    one = _blank(job, allocation.group, delegated.groups[allocation.group]).also_holding(held)
    one.id, one.resources, one.canary = allocation.id, held, allocation.is_canary
    if allocation.job_version < (delegated.nomad_version or 0) and allocation.is_live:
        one.version = OLDER
        if delegated.stable and delegated.is_stable(allocation):
            old = delegated.stable.groups[allocation.group]
            one.version, one.secrets, one.peak, one.steady = old.version, old.secrets, old.peak, old.steady
    return one


def _failed_before(allocation: Allocation, replaced: Mapping[str, Allocation]) -> list[Allocation]:
    """Those that it was rescheduled from, oldest first."""
    found: list[Allocation] = []
    while (earlier := replaced.get(allocation.id)) and earlier.status == "failed":
        if earlier.job_version != allocation.job_version:
            break
        found.insert(0, allocation := earlier)
    return found


def _after(one: Instance, attempts: list[Allocation]) -> Instance:
    starts = filter(None, (one.started_at, *(each.started_at for each in attempts)))
    failures = filter(None, (one.last_failure, *(each.trouble for each in reversed(attempts))))
    return replace(one, started_at=min(starts, default=None), last_failure=next(failures, ""))


def _unseen(blank: Instance, indexes: Iterable[str], detail: str) -> Iterator[Instance]:
    for index in indexes:
        yield replace(blank, id=f"{blank.job}/{blank.group}/{index}", index=index, detail=detail, healthy=True)


def _delegated_edits(delegated: DelegatedJob, live: Json, name: str, others: set[str]) -> tuple[str, ...]:
    groups = {label: group for label, group in groups_of(live).items() if label not in others}
    edits = baseline.edits(delegated.baselines.get(""), baseline.of_job(live))
    edits += tuple(
        f"the group {added} was added" for added in groups if delegated.baselines and added not in delegated.groups
    )
    if name in groups:
        edits += baseline.edits(delegated.baselines.get(name), baseline.of_group(groups[name], with_count=False))
    return edits
