"""Where a namespace stands against its own quota, as the plan has it so far."""

from collections.abc import Sequence

from reconciler.cluster.resources import NOTHING, Resources, added_up
from reconciler.planner.rules.limits.quotas import loans, quotas
from reconciler.planner.state.capacity import FreeCapacity, Requests, ResourceRequest
from reconciler.planner.state.model import Allocation, JobState, Replica
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import namespace_of


def used_by(state: PlanState, namespace: str) -> Resources:
    """Of the resources that it has a limit of, in all workspaces."""
    left = quotas(state, namespace).items()
    return Resources.of({name: state.terms[namespace].most[name] - int(quota.free[0]) for name, quota in left})


def borrowers(state: PlanState) -> dict[str, Resources]:
    """What each namespace holds beyond its quota, for those that do."""
    owed = {name: terms.borrowed(used_by(state, name)) for name, terms in state.terms.items() if terms.on_loan}
    return {name: amount for name, amount in owed.items() if amount != NOTHING}


def steady_of(alloc: Allocation) -> Resources:
    if alloc.instance:
        return alloc.instance.steady
    assert alloc.replica
    return alloc.replica.group.steady


def growth(replicas: Sequence[Replica]) -> Resources:
    """What their namespace uses more once they are all placed."""
    held = added_up(steady_of(one.alloc) for one in replicas if one.alloc)
    return added_up(one.group.steady for one in replicas).minus(held)


def has_quota_for(state: PlanState, namespace: str, size: Resources) -> bool:
    """Work that no quota counts has no claim on anything."""
    return namespace in state.terms and any(map(size.amount, state.terms[namespace].quota))


def would_borrow(state: PlanState, replicas: Sequence[Replica]) -> bool:
    namespace = replicas[0].group.job.namespace
    if not (state.has_loans and loans(state, namespace)):
        return False
    owed = state.terms[namespace].borrowed(used_by(state, namespace).plus(growth(replicas)))
    return any(group.steady.combined(owed, min) != NOTHING for group in {one.group for one in replicas})


def borrowing_part(state: PlanState, namespace: str) -> Requests:
    """The part of a namespace's limits that is not its own."""
    terms, limits = state.terms[namespace], quotas(state, namespace)
    return tuple(ResourceRequest(limits[name], 0, terms.most[name] - terms.quota[name]) for name in terms.borrowable)


def within_quota(state: PlanState, namespace: str, room: FreeCapacity) -> FreeCapacity:
    """This room, with nothing to borrow."""
    own = room.copy()
    own.take(borrowing_part(state, namespace), 0)
    return own


def claimed_by(state: PlanState, job_state: JobState) -> Resources:
    """Of the resources that its namespace has a quota of."""
    size = added_up(part.steady for part in job_state.claim for _ in range(part.count))
    return Resources.of({name: size.amount(name) for name in state.terms[namespace_of(job_state.id)].quota})
