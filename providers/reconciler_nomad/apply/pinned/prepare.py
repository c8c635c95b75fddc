"""Rehearse and prepare: pinned groups that hold their room behind gates."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from reconciler.plugins import Job, Placement, ProviderError, UnplaceableError, wait_until
from reconciler_nomad.api.allocations import by_group, list_allocations
from reconciler_nomad.api.client import Json, in_parallel
from reconciler_nomad.api.jobs import JobKey, lacks_only_room, why_unplaced
from reconciler_nomad.apply.pinned.commit import check_gate_size
from reconciler_nomad.apply.pinned.groups import InstanceGroups, build, group_name
from reconciler_nomad.apply.pinned.shards import ShardChooser, edit_shard, shard_type, with_groups
from reconciler_nomad.context import Context
from reconciler_nomad.state.records import InstanceEntry, JobEntry
from reconciler_nomad.translate.job import to_nomad

_PLACEMENT_SECONDS = 300
_SHARDS_AT_ONCE = 32


@dataclass
class _Addition:
    """What one shard is to gain."""

    key: JobKey
    record: JobEntry
    job: Job
    groups: list[Json] = field(default_factory=list)
    placements: dict[str, Placement] = field(default_factory=dict)

    def refuse(self, unplaced: Mapping[str, Json]) -> None:
        for name in sorted(unplaced.keys() & self.placements.keys()):
            placement = self.placements[name]
            why = why_unplaced(unplaced[name])
            raise UnplaceableError(placement.name, f"Nomad finds no place on {placement.node}: {why}")


def rehearse(nomad: Context, placements: Sequence[Placement]) -> None:
    def dry_run(addition: _Addition) -> None:
        job = with_groups(None, addition.key, nomad.workspace, addition.job, addition.groups)
        unplaced = nomad.jobs.dry_run(job | {"ID": f"{addition.key.id}--rehearsal"}).unplaced
        addition.refuse({name: metrics for name, metrics in unplaced.items() if not lacks_only_room(metrics)})

    unlike = {(placement.job.id, placement.group, placement.node): placement for placement in placements}
    in_parallel(dry_run, _additions(nomad, {}, unlike.values()))
    for placement in unlike.values():
        check_gate_size(placement, nomad.nodes().listed[nomad.nodes().ids[placement.node]]["Address"])


def prepare(nomad: Context, placements: Sequence[Placement]) -> None:
    def grown(addition: _Addition, live: Json | None) -> Json:
        return with_groups(live, addition.key, nomad.workspace, addition.job, addition.groups)

    def dry_run(addition: _Addition) -> None:
        result = nomad.jobs.dry_run(grown(addition, nomad.jobs.read(addition.key)))
        addition.refuse(result.unplaced)
        result.refuse_preemption(addition.job.id)

    def write(addition: _Addition) -> None:
        live = edit_shard(
            nomad.jobs, addition.record, addition.key.id, lambda live: grown(addition, live), addition.placements
        )
        if live and live["Type"] == "batch":
            nomad.jobs.protect_from_gc(live)  # until its outcome is in the records

    additions = _additions(nomad, nomad.records.open(), placements)
    _refuse_taken_ports(nomad, placements)
    # A placement that fails harms nobody and is found below. Only one that takes a victim must be foreseen.
    preempting = nomad.jobs.preempting_types()
    in_parallel(dry_run, (one for one in additions if shard_type(one.key, one.job) in preempting))
    # The records come first, so that whoever recovers can find all that was made.
    nomad.records.save(addition.record for addition in additions)
    # The leader publishes metrics for every group that it has, placed or not, so it gets them as it can place them.
    queued: list[_Addition] = []
    for first in range(0, len(additions), _SHARDS_AT_ONCE):
        in_parallel(write, batch := additions[first : first + _SHARDS_AT_ONCE])
        _await_scheduling(nomad, queued)
        queued = batch
    nomad.records.save(addition.record for addition in additions)
    _await_scheduling(nomad, queued)
    wait_until(lambda: _unplaced(nomad, additions), _PLACEMENT_SECONDS)


def _refuse_taken_ports(nomad: Context, placements: Sequence[Placement]) -> None:
    """Nomad would give a static port out again on the node's next address, such as its IPv6 one."""
    wanted = {(nomad.nodes().ids[one.node], port): one for one in placements for port in one.spec.static_ports}
    for allocation in list_allocations(nomad.client) if wanted else ():
        for _, port in allocation.ports.values() if allocation.holds_room else ():
            placement = wanted.get((allocation.node_id, port))
            if placement and allocation.group != group_name(placement):
                raise UnplaceableError(placement.name, f"port {port} is taken on {placement.node}")


def _additions(nomad: Context, records: dict[str, JobEntry], placements: Iterable[Placement]) -> list[_Addition]:
    """Give each placement an entry in its job's record, and its groups a shard."""
    by_job = defaultdict(list)
    for placement in placements:
        by_job[placement.job.id, id(placement.job)].append(placement)
    additions: dict[JobKey, _Addition] = {}
    listed, nodes = nomad.jobs.listed() if by_job else {}, nomad.nodes()
    for (name, _), members in by_job.items():
        record, job = records.setdefault(name, JobEntry(job=name)), members[0].job
        chooser, native = ShardChooser(nomad.workspace, record, listed), to_nomad(job)
        for placement in members:
            entry = record.instances.get(placement.id)
            if entry and entry.phase != "reserved":
                continue
            if placement.node not in nodes.ids:
                raise UnplaceableError(placement.name, f"Nomad has no node {placement.node}")
            shard = entry.shard if entry else chooser.for_instance(placement)
            ballast = (
                entry.ballast if entry else chooser.for_ballast(placement) if placement.release == "in_place" else None
            )
            built = build(placement, native, nodes.ids[placement.node], shard, ballast)
            record.instances[placement.id] = entry or _entry(placement, built, shard, ballast)
            for target, group in ((shard, built.group), (ballast, built.ballast)):
                if target and group:
                    key = JobKey(record.namespace, target)
                    addition = additions.setdefault(key, _Addition(key, record, job))
                    addition.groups.append(group)
                    addition.placements[group["Name"]] = placement
    return list(additions.values())


def _entry(placement: Placement, built: InstanceGroups, shard: str, ballast: str | None) -> InstanceEntry:
    group = placement.spec
    return InstanceEntry(
        instance=placement.reserved(),
        shard=shard,
        group=group_name(placement),
        is_batch=placement.job.runs_to_completion,
        main_tasks=[name for name, task in group.tasks.items() if not task.lifecycle],
        prestart_tasks=[name for name, task in group.tasks.items() if task.runs_once_before],
        has_checks=bool(group.checks) or any(service.checks for service in group.all_services),
        ballast=ballast,
        successor=built.successor,
    )


def _await_scheduling(nomad: Context, additions: list[_Addition]) -> None:
    """Listing the allocations again and again would take the server's time from placing them."""
    for addition in additions:
        nomad.jobs.await_scheduling(addition.key)


def _unplaced(nomad: Context, additions: list[_Addition]) -> str | None:
    found = by_group(list_allocations(nomad.client, {addition.key.id for addition in additions}))
    for addition in additions:
        for name, placement in addition.placements.items():
            if not any(allocation.is_live for allocation in found.get((*addition.key, name), ())):
                # Any evaluation will do, as a group's name is never used again.
                for evaluation in nomad.client.get(addition.key.path("/evaluations"), namespace=addition.key.namespace):
                    addition.refuse(evaluation.get("FailedTGAllocs") or {})
                if nomad.jobs.read(addition.key) is None:  # as when it was collected while it was still a tombstone
                    raise ProviderError(f"the job {addition.key.id} has vanished from Nomad")
                if ended := found.get((*addition.key, name)):
                    raise ProviderError(f"{placement.name} failed while it was reserved: {ended[-1].trouble}")
                return f"Nomad to place {placement.name}"
    return None
