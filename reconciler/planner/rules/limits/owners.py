"""Who holds what has run out, in words."""

from collections import Counter

from reconciler.cluster.resources import NOTHING
from reconciler.planner.state.capacity import Capacity
from reconciler.planner.state.model import Allocation, GroupInfo
from reconciler.planner.state.plan_state import PlanState
from reconciler.text.wording import some_of

NOT_OURS = "work that is not ours"


def owners_of(state: PlanState, capacity: Capacity, group: GroupInfo, node: int) -> Counter[str]:
    owners: Counter[str] = Counter()
    for alloc, amount in state.allocs_using(capacity, [node]):
        owners[_owner(state, group, alloc)] += amount
    return owners


def foreign_owners_of(state: PlanState, resource: str, node: int) -> Counter[str]:
    whole, use = state.table.nodes[node], state.cluster.foreign_use
    owners = Counter(
        {f"the namespace {name}": use.get(name, {}).get(whole.name, NOTHING).amount(resource) for name in state.foreign}
    )
    owners[NOT_OURS] = whole.foreign.amount(resource) - owners.total()
    return owners + Counter(f"the claim of {job}" for job in state.claims_on_us.nodes.get(node, ()))


def _owner(state: PlanState, group: GroupInfo, alloc: Allocation) -> str:
    if alloc.replica is None:
        assert alloc.instance
        return alloc.instance.job
    job = alloc.replica.group.job
    if job.id == group.job.id:
        return "its own instances"
    is_low = job.priority <= group.job.priority - state.policy.scheduling.preemption_gap
    never = " (never evicted)" if is_low and alloc.reclaimability.evictable_at is None else ""
    return f"{job.id} at priority {job.priority}{never}"


def held_by(owners: Counter[str]) -> str:
    return f", held by {some_of([owner for owner, _ in owners.most_common()])}" if owners else ""
