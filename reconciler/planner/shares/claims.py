"""Claims between workspaces: serve those of others before anything is placed, and work out what a job can claim."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import inf

import numpy as np

from reconciler.cluster.resources import NOTHING, Resources, added_up
from reconciler.cluster.shared import ClaimedRoom, Wait
from reconciler.cluster.shares import others_waits
from reconciler.planner.fit.greedy import Packer
from reconciler.planner.preemption.candidates import Eviction
from reconciler.planner.rules.borrowing import borrowers, has_quota_for, used_by, within_quota
from reconciler.planner.rules.group_info import group_info
from reconciler.planner.rules.limits.nodes import Distinct, Resource, resource
from reconciler.planner.rules.replacement import canaries_of, room_to_replace
from reconciler.planner.shares.repayment import Repayment
from reconciler.planner.state.arrays import Floats, Ints
from reconciler.planner.state.capacity import Capacity, FreeCapacity, ResourceRequest, high_water
from reconciler.planner.state.model import Assignment, JobState, PlacementRequest, Replica, by_group
from reconciler.planner.state.operations import evict, stop_victims
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.planner.state.search_limit import SearchLimit
from reconciler.spec.job import Job, namespace_of

# A claim names at most this many nodes beyond one for each instance, as it has to fit into the cluster's store.
_SPARE_NODES = 1000


Unserved = dict[str, list[PlacementRequest]]
"""The stand-ins that have no room yet, by the job that claims it."""


def serve_claims(state: PlanState, targets: Collection[str] | None) -> Unserved:
    """The oldest first. Room that is kept for one is from then on as if other work held it.

    With `targets`, only those jobs give back.
    """
    waits = [wait for wait in others_waits(state.cluster) if wait.claim and namespace_of(wait.job) in state.terms]
    if not (waits and state.cluster.shared):
        return {}
    packer, own = Packer(state), state.cluster.shared.own_claims
    repayment, for_now, discounted = Repayment(packer, targets), Assignment(), dict[str, Resources]()
    # Our own older claims have first call on free room, or two workspaces would each keep off it for the other.
    ours = [one for one in state.job_states if one.id in own and one.pending]
    claimants: list[JobState | Wait] = [*ours, *waits]
    claimants.sort(key=lambda one: (own[one.id], one.id) if isinstance(one, JobState) else (one.since, one.job))
    unserved = Unserved()
    for claimant in claimants:
        if isinstance(claimant, JobState):
            for_now += (placed := _fit(packer, claimant, FreeCapacity()))
            _keep(placed, 1)
        else:
            stand_ins = _stand_ins(state, claimant, _justified(state, claimant, discounted))
            unserved[claimant.job] = _serve(packer, repayment, claimant.job, stand_ins)
    _keep(for_now, -1)
    return unserved


def serve_the_rest(state: PlanState, targets: Collection[str] | None, unserved: Unserved) -> bool:
    """What a plan borrows anew is owed too, and the next plan would give it back. Return whether more is served."""
    if not any(unserved.values()):
        return False
    packer, kept = Packer(state), dict(state.claims_on_us.kept)
    repayment = Repayment(packer, targets)
    for job, stand_ins in unserved.items():
        unserved[job] = _serve(packer, repayment, job, stand_ins)
    return state.claims_on_us.kept != kept


def _justified(state: PlanState, wait: Wait, discounted: dict[str, Resources]) -> list[ClaimedRoom]:
    """The part of a claim that has not started since it was made, and is within its namespace's quota."""
    namespace = namespace_of(wait.job)
    quota, used, kept = state.terms[namespace].quota, used_by(state, namespace), state.claims_on_us.kept
    grown = used.minus(wait.used).minus(discounted.get(namespace, NOTHING))
    left = Resources.of(quota).minus(added_up([used, *(kept[job] for job in kept if namespace_of(job) == namespace)]))
    parts = []
    for part in wait.claim:
        counted = {name: amount for name in quota if (amount := part.steady.amount(name)) > 0}
        started = min(part.count, max(min((grown.amount(name) // one for name, one in counted.items()), default=0), 0))
        allowed = max(min((left.amount(name) // one for name, one in counted.items()), default=part.count), 0)
        count = min(part.count - started, allowed)
        gone = added_up([part.steady] * started)
        grown, left = grown.minus(gone), left.minus(added_up([part.steady] * count))
        discounted[namespace] = discounted.get(namespace, NOTHING).plus(gone)
        if count and (counted or wait.is_gang):
            parts.append(replace(part, count=count))
    is_whole = not wait.is_gang or tuple(parts) == wait.claim
    return parts if is_whole and has_quota_for(state, namespace, added_up(one.steady for one in parts)) else []


def _serve(
    packer: Packer, repayment: Repayment, job: str, placements: list[PlacementRequest]
) -> list[PlacementRequest]:
    """What this workspace cannot serve alone, it serves with as few other borrowers as it takes. Return the rest."""
    state, book = packer.state, packer.state.claims_on_us
    helpers = [name for name in borrowers(state) if name != namespace_of(job)]
    for count in range(len(helpers) + 1):
        while placements:
            room = given_back(state, helpers[:count], FreeCapacity(), is_sure=True)
            found = Eviction([], packer.pack_job(placements, room.copy(), SearchLimit()))
            if len(found.assignment) < sum(len(one.replicas) for one in placements):
                found = repayment.choose(placements, room) or found
            if not found.assignment:
                break
            if stops := [stop for victim in found.victims for stop in evict(state, victim.replicas, job)]:
                stop_victims(state, stops)
            _keep(found.assignment, 1, is_stand_in=True)
            served = {replica for replica, _ in found.assignment}
            book.kept[job] = added_up([book.kept.get(job, NOTHING), *(one.group.steady for one in served)])
            for node in {node for _, node in found.assignment}:
                book.nodes.setdefault(node, []).append(job)
            rest = (one._replace(replicas=[r for r in one.replicas if r not in served]) for one in placements)
            placements = [one for one in rest if one.replicas]
    return placements


def _stand_ins(state: PlanState, wait: Wait, parts: Sequence[ClaimedRoom]) -> list[PlacementRequest]:
    """Replicas that take what the claimant's would. They are never started."""
    groups = {"main": {"tasks": {"main": {"command": ["claim"]}}}}
    fields = {"name": "claim", "type": "batch", "gang": wait.is_gang, "pool": "all", "groups": groups}
    job = Job.model_validate(fields).model_copy(update={"topology": wait.topology if wait.is_gang else None})
    job_state, placements = JobState(id=wait.job, job=job, record=None), []
    apart = ResourceRequest(Distinct("distinct_hosts", np.ones(len(state.table), dtype=np.int64)), 1, 1)
    for part in parts:
        sizes = [(name, peak) for name, peak in part.peak.amounts().items() if peak > 0]
        asked = (
            tuple(
                ResourceRequest(
                    resource(state, name), peak, peak if wait.is_gang else min(part.steady.amount(name), peak)
                )
                for name, peak in sizes
            )
            + (apart,) * part.apart
        )
        plain = group_info(state, job, "main", job_state.gang)
        group = replace(plain, peak=part.peak, steady=part.steady, requests=asked, start_requests=asked)
        known = sorted({state.table.number[name] for name in part.nodes if name in state.table.number})
        nodes = np.array([node for node in known if state.table.ready[node]], dtype=np.int64)
        job_state.replicas += (replicas := [Replica(job_state, group, str(index)) for index in range(part.count)])
        placements.append(PlacementRequest(replicas, nodes))
    return placements


def _keep(assignment: Assignment, sign: int, *, is_stand_in: bool = False) -> None:
    for (capacity, node), amount in high_water((one.group.start_requests, node) for one, node in assignment).items():
        if isinstance(capacity, Resource) or (is_stand_in and isinstance(capacity, Distinct)):
            capacity.free[node] -= sign * amount


def _fit(packer: Packer, job_state: JobState, room: FreeCapacity) -> Assignment:
    """As much of what waits as this room holds within the namespace's quota."""
    together, namespace = _of_use_only_together(job_state), namespace_of(job_state.id)
    later = job_state.behind_canaries - together if job_state.lacks_canaries else ()
    replicas = job_state.gang.fewest if job_state.gang.starts_whole else job_state.pending
    replicas = [replica for replica in replicas if replica not in later]
    if not has_quota_for(packer.state, namespace, added_up(group.steady for group in by_group(replicas))):
        return []
    # An instance that is replaced keeps its room until its successor has some.
    room = room_to_replace(replicas, room.copy()) if job_state.gang.starts_whole else room
    found = packer.pack_job(packer.placements(replicas), within_quota(packer.state, namespace, room), SearchLimit())
    return found if together <= dict(found).keys() else [one for one in found if one[0] not in together]


def _of_use_only_together(job_state: JobState) -> set[Replica]:
    """Canaries, or the successors of a gang. Room for some of them would be given back in vain, and borrowed again."""
    if job_state.gang.is_disbanding:
        return set(job_state.pending)
    return set().union(*canaries_of(job_state).values()) if job_state.lacks_canaries else set()


def claim_for(packer: Packer, job_state: JobState, room: FreeCapacity) -> Assignment:
    """Note what the job claims of other workspaces. Return where it will surely fit once they have given back."""
    state, job_state.claim = packer.state, ()
    others = [
        name for name in borrowers(state) if name != namespace_of(job_state.id) and state.foreign[name] != NOTHING
    ]
    if not others:
        return []
    hoped, sure = (given_back(state, others, room, is_sure=is_sure) for is_sure in (False, True))
    if not (assignment := _fit(packer, job_state, hoped)):
        return []
    surely = _fit(packer, job_state, sure)
    if len(surely) >= len(assignment):
        assignment = surely
    job_state.claim = tuple(_rooms(state, assignment, hoped))
    return surely


def _rooms(state: PlanState, assignment: Assignment, hoped: FreeCapacity) -> Iterator[ClaimedRoom]:
    """The borrower chooses among all nodes that would do, unless the job has a rule that a claim cannot express."""
    nodes = dict(assignment)
    rules = {
        group: [
            one.capacity for one in group.start_requests if one.capacity.is_exclusive and len(one.capacity.free) > 1
        ]
        for group in by_group(nodes)
    }
    hosts = [node for replica, node in assignment if rules[replica.group]]
    is_one_per_node = len(hosts) == len(set(hosts)) and all(
        one.domains is None for own in rules.values() for one in own
    )
    for group, replicas in by_group(nodes).items():
        own, requests = Counter(nodes[replica] for replica in replicas), group.start_requests
        choices: list[tuple[int, Iterable[int]]] = [(count, [node]) for node, count in sorted(own.items())]
        if not replicas[0].pin and (is_one_per_node or not rules[group]):
            # Claims that name the same nodes are stored more tightly, so sizes narrow them down only if they must.
            is_few = len(group.feasible.open) <= _SPARE_NODES
            per_node = tuple(
                one
                for one in requests
                if not (one.capacity.is_allowance or (is_few and isinstance(one.capacity, Resource)))
            )
            fitting = hoped.with_room_for(per_node, group.feasible.open).tolist()
            choices = [(len(replicas), sorted({*own, *fitting[: len(replicas) + _SPARE_NODES]}))]
        peak = Resources.of({one.capacity.name: one.peak for one in requests if isinstance(one.capacity, Resource)})
        for count, chosen in choices:
            names = tuple(state.table.nodes[node].name for node in chosen)
            apart = is_one_per_node and bool(rules[group])
            yield ClaimedRoom(peak=peak, steady=group.steady, count=count, nodes=names, apart=apart)


def given_back(state: PlanState, namespaces: Sequence[str], room: FreeCapacity, *, is_sure: bool) -> FreeCapacity:
    """This room, without what these borrowers run in other workspaces.

    Nobody here knows into which instances that is divided. With `is_sure`, no more than is borrowed is counted on.
    """
    owed = borrowers(state)
    shares = {name: _surely(state, name, owed[name]) if is_sure else 1.0 for name in namespaces if name in owed}

    @cache
    def free(capacity: Capacity) -> Ints:
        if not isinstance(capacity, Resource):
            return room.free(capacity)
        parts = (
            (_foreign(state, name, capacity.name) * share).round().astype(np.int64) for name, share in shares.items()
        )
        return sum(parts, start=room.free(capacity))

    return FreeCapacity(free) if shares else room


def _surely(state: PlanState, namespace: str, owed: Resources) -> Floats:
    """The part of its work on each node that settles its debt, taken from the nodes that then have the most free."""
    name, debt = max(
        owed.amounts().items(), key=lambda one: one[1] / max(state.terms[namespace].quota.get(one[0], inf), 1)
    )
    held = _foreign(state, namespace, name)
    free = resource(state, name).free
    order = np.lexsort((-free, -(free + np.minimum(held, debt))))
    given = np.zeros(len(held))
    given[order] = np.clip(debt - (np.cumsum(held[order]) - held[order]), 0, held[order])
    return given / np.maximum(held, 1)


@per_plan
def _foreign(state: PlanState, namespace: str, name: str) -> Ints:
    use = state.cluster.foreign_use.get(namespace, {}) if namespace in state.foreign else {}
    return np.array([use.get(node.name, NOTHING).amount(name) for node in state.table.nodes], dtype=np.int64)
