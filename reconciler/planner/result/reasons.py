"""Why instances are left without a place. Each node is counted once, under the first rule that refuses it."""

from collections.abc import Iterator

import numpy as np

from reconciler.plan.model import NodeTally
from reconciler.planner.fit.topology import closest_domain
from reconciler.planner.result.rejections import classify_nodes
from reconciler.planner.rules.borrowing import borrowers, claimed_by
from reconciler.planner.rules.group_info import group_info
from reconciler.planner.rules.replacement import room_to_replace
from reconciler.planner.state.arrays import Ints, Mask
from reconciler.planner.state.capacity import FreeCapacity
from reconciler.planner.state.model import GroupInfo, JobState, Replica, by_group
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import namespace_of
from reconciler.text.wording import counted, plural, some_of


def why_blocked(state: PlanState, job_state: JobState) -> tuple[list[str], NodeTally | None]:
    job = job_state.job
    if job is None or job.only_has_runs or not (job_state.pending or job.on_every_node):
        return [], None
    blocked = by_group(job_state.pending)
    if job.on_every_node and not job_state.replicas:
        blocked = {group_info(state, job, name, job_state.gang): [] for name in sorted(job.groups)}
    reasons = list(_job_reasons(state, job_state)) if blocked else []
    usable, exhausted = (np.zeros(len(state.table), dtype=np.bool_) for _ in range(2))
    for group, replicas in blocked.items():
        usable[group.feasible.open] = True
        if reason := _group_reason(state, group, replicas, exhausted):
            reasons.append(f"{group.name}: {reason}")
    if job_state.helped_by_moves:
        gain, moves = job_state.helped_by_moves
        helped = "it" if gain == len(job_state.pending) else f"{gain:,} more of its instances"
        reasons.append(f"--consolidate would make room for {helped} by moving {counted(moves, 'instance')}")
    if job.on_every_node:
        usable[:] = exhausted[:] = False
        for replica in job_state.replicas:
            if replica.group.job.on_every_node and (node := state.table.number.get(replica.index)) is not None:
                usable[node] = True
                exhausted[node] |= bool(replica.pending_reason)
    return list(dict.fromkeys(reasons)), NodeTally(len(usable), int((~usable).sum()), int(exhausted.sum()))


def _job_reasons(state: PlanState, job_state: JobState) -> Iterator[str]:
    if job_state.held_back_by:
        yield f"the free room is kept for {some_of(job_state.held_back_by)}, ahead of it in the queue"
    if job_state.claim:
        holders = [name for name in borrowers(state) if name != namespace_of(job_state.id)]
        yield f"it is within its quota, and claims {claimed_by(state, job_state)} back from {some_of(holders)}"
    elif kept := list(state.claims_on_us.kept):
        yield f"room is kept for the claim of {some_of(kept)}"
    for name in job_state.budgets_in_the_way:
        yield f"the disruption budget {name} allows too few evictions"
    if job_state.id in state.may_not_evict:
        yield "it failed to start after others were evicted for it, and evicts no more until it is edited"
    if job_state.id in state.precautions.held and job_state.is_delegated:
        yield "the cluster updates a job whole, and there is room to replace only some of its instances"
    yield from _rollout_reasons(job_state)
    if job_state.job and job_state.job.gang:
        fewest, most, topology = len(job_state.gang.fewest), len(job_state.gang.members), job_state.job.topology
        who = f"its {most} members" if fewest == most else f"at least {fewest} of its {most} members"
        if topology and topology.required:
            yield f"{who} must start together in one {topology.required}, and none has room for them all"
        else:
            yield f"{who} must start together, and there is no room for them all"
        if job_state.search_cut_short:
            yield "the search for a fit reached its bound, so one may exist"


def _rollout_reasons(job_state: JobState) -> Iterator[str]:
    if any(
        one.is_canary or (job_state.lacks_canaries and one in job_state.behind_canaries) for one in job_state.pending
    ):
        yield "its canaries have no room beside the old instances; make room for them, or lower 'update.canary'"
    kept_up = by_group(replica for replica in job_state.pending if replica.kept_up and replica.alloc)
    if job_state.gang.is_disbanding and not kept_up:
        yield "it runs as a gang, whose members are replaced together, and there is no room for all of their successors"
    for group in kept_up:
        limit = f"max_parallel ({group.job.update_of(group.name).max_parallel})"
        if job_state.gang.is_disbanding:
            yield f"{group.name}: it runs as a gang, and to stop that whole would take more down than {limit} allows"
        else:
            yield (
                f"{group.name}: an old instance would have to stop before its successor starts, and that would leave "
                f"fewer up than {limit} allows; raise that, or make room for one more instance"
            )


def _group_reason(state: PlanState, group: GroupInfo, replicas: list[Replica], exhausted: Mask) -> str:
    if not len(state.table):
        return "the cluster has no nodes"
    nodes, prefix = np.arange(len(state.table)), ""
    if replicas and all(replica.pin for replica in replicas):
        pins = sorted({replica.pin for replica in replicas if replica.pin})
        nodes = np.array([state.table.number[pin] for pin in pins if pin in state.table.number], dtype=np.int64)
        if group.is_sticky and not group.job.on_every_node:
            prefix = f"it is sticky, and bound to {some_of(pins)}; "
        if not len(nodes):
            return f"{prefix}that node is gone ('sticky: false' lets it start elsewhere)"
    room = room_to_replace(replicas, FreeCapacity())
    rejections, nodes = classify_nodes(state, group, nodes, room)
    parts = []
    for words, rejected, capacity in rejections:
        if capacity and capacity.is_allowance:
            return words
        exhausted[rejected] |= capacity is not None
        parts.append(f"{len(rejected)} {plural('node', len(rejected))} {words}")
    count = min(len(replicas), group.spec.min_count or len(replicas))
    if group.gang.starts_whole and (shortage := _gang_allowance(group, room, count)) and not len(nodes):
        parts.append(shortage)  # it is why nobody is evicted
    if group.gang.starts_whole and len(nodes):
        exhausted[nodes] = True
        parts.append(_gang_room(state, group, room, nodes, count))
    return (prefix + "; ".join(parts)).removesuffix("; ")


def _gang_allowance(group: GroupInfo, room: FreeCapacity, count: int) -> str:
    for capacity, peak, _ in group.start_requests:
        if capacity.is_allowance and (left := int(room.free(capacity)[0])) < peak * count:
            return f"{capacity.name} has {left} left, and {count} members need {peak * count}"
    return ""


def _gang_room(state: PlanState, group: GroupInfo, room: FreeCapacity, nodes: Ints, count: int) -> str:
    if shortage := _gang_allowance(group, room, count):
        return shortage
    gang = group.gang
    if not (closest := closest_domain(state, gang.fewest, vacated := room_to_replace(gang.members, FreeCapacity()))):
        return _room_on(group, room, nodes, count)
    name, domain = closest
    members = sum(replica.group is group for replica in gang.fewest)
    usable = np.flatnonzero(domain & group.feasible.is_open)
    words = _room_on(group, vacated, usable, members) if len(usable) else "no node that matches"
    return f"{name} comes closest, and has {words}"


def _room_on(group: GroupInfo, room: FreeCapacity, nodes: Ints, count: int) -> str:
    fitting = int(room.fit_counts(group.start_requests, nodes).sum())
    if fitting >= count:
        return f"{len(nodes)} {plural('node', len(nodes))} with room for it, but not for the rest of the gang too"
    tightest = min(group.start_requests, key=lambda request: int(room.fit_counts((request,), nodes).sum()))
    return f"room for {fitting} of {count} members, limited by {tightest.capacity.name}"
