"""Changes that would let a blocked job fit. Each is proposed from the state, and then proved by planning again."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from reconciler.cluster.node import Node
from reconciler.cluster.resources import describe, peak_size
from reconciler.cluster.shares import binding_policy
from reconciler.cluster.snapshot import Snapshot
from reconciler.planner.desired import Desired
from reconciler.planner.fit.greedy import Packer
from reconciler.planner.fit.topology import closest_domain
from reconciler.planner.pipeline import diff_and_schedule
from reconciler.planner.rules.eviction import free_later, max_victim_priority
from reconciler.planner.rules.group_info import group_info
from reconciler.planner.rules.limits.quotas import quotas
from reconciler.planner.rules.replacement import without
from reconciler.planner.state.capacity import Capacity, FreeCapacity
from reconciler.planner.state.model import JobState, Replica
from reconciler.planner.state.precautions import Precautions
from reconciler.planner.state.search_limit import SearchLimit
from reconciler.spec.config import Policy
from reconciler.spec.job import Job
from reconciler.spec.rules.job import policy_mistakes
from reconciler.text.wording import counted, plural, some_of

# A change of an amount costs the share by which the amount changes. These rank the other kinds among such changes.
_RULE_COST = 0.5
_EVICTION_COST = 0.5
_NODES_COST = 2.0


class _Proposal(NamedTuple):
    """One change, and the planner's input with it made."""

    cost: float
    text: str
    desired: Desired
    snapshot: Snapshot


class Remedies:
    """Finds the changes that would each let all of one job fit."""

    def __init__(self, desired: Desired, snapshot: Snapshot, packer: Packer, job_state: JobState) -> None:
        assert job_state.job
        self.desired, self.snapshot, self.packer, self.state = desired, snapshot, packer, packer.state
        self.job_state, self.job = job_state, job_state.job.at_full_size()
        self.blocked = sorted({replica.group.name for replica in job_state.pending} or self.job.groups)

    def find(self) -> list[str]:
        proposals = [*self._smaller(), *self._fewer(), *self._looser(), *self._more_quota(), *self._more_nodes()]
        found = []
        for cost, text, desired, snapshot in (*proposals, *self._higher_priority()):
            if (victims := self._victims_if_placed(desired, snapshot)) is not None:
                evicts = some_of([f"{count} of {job}" for job, count in victims.most_common()])
                found.append((cost + _EVICTION_COST, f"{text}, which evicts {evicts}") if victims else (cost, text))
        later = FreeCapacity(partial(free_later, max_priority=max_victim_priority(self.state, self.job)))
        pending = self.job_state.pending
        can_wait = pending and not self.job_state.budgets_in_the_way and self._packs(self._needed, later)
        waits = ["wait, as it fits once the borrowers have answered its claim"] * bool(self.job_state.claim)
        waits += ["wait, as it fits once running batch work ends"] * bool(can_wait)
        return [*waits, *self._consolidating(), *(text for _, text in sorted(found))]

    def _consolidating(self) -> Iterator[str]:
        """It goes ahead of the other changes, as it changes no file."""
        if not self.job_state.pending or self.desired.consolidate:
            return
        state = diff_and_schedule(replace(self.desired, consolidate=True), self.snapshot, Precautions()).state
        moved = [step.starts[0].replica for step in state.steps if step.is_move]
        own = Counter(replica.job_state.id for replica in moved if replica.moved_for == self.job_state.id)
        if moved and not next(one for one in state.job_states if one.id == self.job_state.id).pending:
            parts = [f"{count} of {job}" for job, count in own.most_common()]
            others = [f"{counted(len(moved) - own.total(), 'instance')} for other jobs"] * (len(moved) > own.total())
            yield f"apply with --consolidate, which moves {', and '.join([some_of(parts)] * bool(parts) + others)}"

    @property
    def _needed(self) -> list[Replica]:
        return [replica for replica in self.job_state.gang.fewest if replica.pending_reason]

    def _smaller(self) -> Iterator[_Proposal]:
        for group in self.blocked:
            for resource, size in peak_size(self.job.groups[group]).amounts().items():
                if most := self._most(size, partial(_resized, self.job, group, resource)):
                    job = _resized(self.job, group, resource, most)
                    new = describe(resource, peak_size(job.groups[group]).amount(resource)).rpartition(" ")[2]
                    yield self._edit(1 - most / size, f"lower {group} from {describe(resource, size)} to {new}", job)

    def _fewer(self) -> Iterator[_Proposal]:
        for group in () if self.job.on_every_node else self.blocked:
            field = _least_field(self.job, group)
            count = getattr(self.job.groups[group], field)
            if self.job_state.gang.starts_whole:
                most = self._most(count, partial(_recounted, self.job, group))
            else:
                most = count - sum(replica.group.name == group for replica in self.job_state.pending)
            if most:
                job = _recounted(self.job, group, most)
                text = f"lower the {field} of {group} from {count} to {most}"
                if self.job.groups[group].scaling:
                    text = f"lower scaling.max of {group} to {most}"
                yield self._edit(1 - most / count, text, job)

    def _looser(self) -> Iterator[_Proposal]:
        job, edits = self.job, list[tuple[str, Job]]()
        scopes = [((), job.constraints), *((("groups", name), job.groups[name].constraints) for name in self.blocked)]
        for path, rules in scopes:
            for rule in rules:
                rest = [other.written() for other in rules if other != rule]
                edits.append((f"drop the constraint '{rule}'", _with(job, *path, "constraints", value=rest)))
        if job.topology and job.topology.required:
            preferred = _with(job, "topology", value={"preferred": job.topology.levels})
            edits.append((f"make {job.topology.required} preferred, and not required", preferred))
        if job.datacenters:
            edits.append(("drop 'datacenters'", _with(job, "datacenters", value=[])))
        for pool in sorted({node.pool for node in self.state.table.nodes} - {job.pool}):
            if job.pool != "all" and self._is_allowed(pool=pool):
                edits.append((f"use the pool {pool}", _with(job, "pool", value=pool)))
        for group in self.blocked:
            for name, task in job.groups[group].tasks.items():
                if model := task.resources.gpu_model:
                    looser = _with(job, "groups", group, "tasks", name, "resources", "gpu_model", value=None)
                    edits.append((f"drop 'gpu_model: {model}' from {name}", looser))
            if job.groups[group].is_sticky:
                edits.append((f"set 'sticky: false' on {group}", _with(job, "groups", group, "sticky", value=False)))
        return (self._edit(_RULE_COST, text, edited) for text, edited in edits if self._could_fit(edited))

    def _more_quota(self) -> Iterator[_Proposal]:
        namespace, policy = self.job.namespace, self.desired.policy.written()
        lacking: Counter[Capacity] = Counter()
        for replica in self._needed:
            lacking.update({one.capacity: one.steady for one in replica.group.requests})
            lacking.subtract({one.capacity: one.steady for one in replica.alloc.requests} if replica.alloc else {})
        raised, cost = [], 0.0
        # A team cannot raise what another workspace has published.
        is_own = not self.state.cluster.shared or self.state.cluster.shared.is_ours
        for resource, capacity in quotas(self.state, namespace).items() if is_own else ():
            if (more := lacking[capacity] - int(capacity.free[0])) > 0:
                quota, written = (
                    self.desired.policy.namespaces[namespace].quota,
                    policy["namespaces"][namespace]["quota"],
                )
                old = quota.limits[resource]
                (written["named"] if resource in quota.named else written)[resource] = old + more
                raised.append(describe(resource, old + more))
                cost += more / (old + more)
        if raised:
            desired = replace(self.desired, policy=Policy.model_validate(policy))
            yield _Proposal(cost, f"raise the quota of {namespace} to {', '.join(raised)}", desired, self.snapshot)

    def _more_nodes(self) -> Iterator[_Proposal]:
        pending, table = self.job_state.pending, self.state.table
        matching = [node for at, node in enumerate(table.nodes) if pending and pending[0].group.feasible.matches[at]]
        if closest := closest_domain(self.state, self.job_state.gang.fewest, FreeCapacity()):
            matching = [node for node in matching if closest[1][table.number[node.name]]]
        if self.job.on_every_node or not matching:
            return
        peak = pending[0].group.peak
        rare = [*peak.others, *["gpu"] * bool(peak.gpu)]

        def merit(node: Node) -> tuple[object, ...]:
            size = node.with_cores(node.capacity)
            return not peak.lacking_from(size), *map(size.amount, rare), *size, node.status == "ready"

        largest = max(matching, key=merit)

        def adding(count: int) -> _Proposal:
            cluster = replace(self.snapshot.cluster, nodes=(*table.nodes, *largest.copies(range(count))))
            text = f"add {count} {plural('node', count)} like {largest.name}"
            return _Proposal(_NODES_COST, text, self.desired, replace(self.snapshot, cluster=cluster))

        yield from self._least(range(1, len(pending) + 1), adding)

    def _higher_priority(self) -> Iterator[_Proposal]:
        policy, own = self.desired.policy, self.job.priority
        others = {job.priority for job in self.desired.jobs if job.id != self.job.id}
        steps = {priority + step for priority in others for step in (1, policy.scheduling.preemption_gap)}

        def raising(to: int) -> _Proposal:
            job = _with(self.job, "priority", value=to)
            return self._edit((to - own) / 100, f"raise its priority from {own} to {to}", job)

        return self._least(
            sorted(step for step in steps if own < step <= 100 and self._is_allowed(priority=step)), raising
        )

    def _is_allowed(self, **change: Any) -> bool:
        """By the workspace's own policy, and by the published one."""
        job, own = self.job.model_copy(update=change), self.desired.policy
        policies = own, binding_policy(own, self.snapshot.cluster) or own
        return not any(path[0] in change for policy in policies for path, _ in policy_mistakes(job, policy))

    def _least(self, amounts: range | list[int], propose: Callable[[int], _Proposal]) -> Iterator[_Proposal]:
        def works(amount: int) -> bool:
            return self._victims_if_placed(*propose(amount)[2:]) is not None

        if amounts and works(amounts[-1]):
            yield propose(amounts[bisect_left(amounts, True, hi=len(amounts) - 1, key=works)])

    def _most(self, now: int, edit: Callable[[int], Job]) -> int:
        """The largest amount below `now` with which the job could fit, or 0."""
        if now < 2 or self._could_fit(edit(now)) or not self._could_fit(edit(1)):
            return 0
        return bisect_left(range(1, now), True, key=lambda amount: not self._could_fit(edit(amount)))

    def _could_fit(self, job: Job) -> bool:
        """Into the free room and its own, with nobody evicted."""
        held = [replica.alloc for replica in self.job_state.replicas if replica.alloc]
        room, replicas = without(held, FreeCapacity()), []
        known = {(replica.group.name, replica.index): replica for replica in self.job_state.replicas}
        for name in job.groups:
            group = group_info(self.state, job, name, self.job_state.gang)
            nodes = [self.state.table.nodes[node].name for node in group.feasible.open] if job.on_every_node else []
            for index in nodes if job.on_every_node else map(str, range(group.spec.min_count or group.spec.count)):
                old = known.get((name, index))
                pin = index if job.on_every_node else old.pin if old and group.is_sticky else None
                replicas += [] if old and old.finished else [Replica(self.job_state, group, index, pin=pin)]
        return bool(replicas) and self._packs(replicas, room)

    def _packs(self, replicas: list[Replica], room: FreeCapacity) -> bool:
        return bool(self.packer.pack_whole(self.packer.placements(replicas), room, SearchLimit()))

    def _edit(self, cost: float, text: str, job: Job) -> _Proposal:
        jobs = tuple(job if other.id == self.job.id else other for other in self.desired.jobs)
        return _Proposal(cost, text, replace(self.desired, jobs=jobs), self.snapshot)

    def _victims_if_placed(self, desired: Desired, snapshot: Snapshot) -> Counter[str] | None:
        state = diff_and_schedule(desired, snapshot, Precautions()).state
        job_state = next(one for one in state.job_states if one.id == self.job_state.id)
        if job_state.pending or not job_state.replicas:
            return None
        stops = (stop for step in state.steps for stop in step.stops)
        return Counter(one.instance.job for one in stops if one.preemptor == job_state.id and one.alloc)


def _with(job: Job, *path: str, value: Any) -> Job:
    data = place = job.written()
    for key in path[:-1]:
        place = place.setdefault(key, {})
    place[path[-1]] = value
    return Job.model_validate(data)


def _least_field(job: Job, group: str) -> str:
    return "min_count" if job.groups[group].min_count else "count"


def _recounted(job: Job, group: str, count: int) -> Job:
    return _with(job, "groups", group, _least_field(job, group), value=count)


def _resized(job: Job, group: str, resource: str, peak: int) -> Job:
    """Tasks shrink in proportion, so that the group's peak is about `peak`."""
    now = peak_size(job.groups[group]).amount(resource)
    for name, task in job.groups[group].tasks.items():
        asked = task.resources
        own = {"cpu": 0 if asked.cores else asked.cpu, "cores": asked.cores, "memory": asked.memory, "gpu": asked.gpu}
        if size := (own | asked.named).get(resource):
            path = (resource,) if resource in own else ("named", resource)
            job = _with(job, "groups", group, "tasks", name, "resources", *path, value=max(size * peak // now, 1))
    return job
