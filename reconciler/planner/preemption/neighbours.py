"""A namespace that may borrow evicts by priority nothing that another's quota covers, or they could take turns."""

from collections.abc import Callable

from reconciler.planner.preemption.candidates import Eviction
from reconciler.planner.rules.limits.quotas import loans
from reconciler.planner.state.model import Allocation
from reconciler.planner.state.operations import shield, trial
from reconciler.planner.state.plan_state import PlanState


def sparing_neighbours(state: PlanState, namespace: str, choose: Callable[[], Eviction | None]) -> Eviction | None:
    def is_spared(alloc: Allocation) -> bool:
        goes_by_priority = (alloc.reclaimability.evictable_at or 0) > 0
        return goes_by_priority and alloc.namespace != namespace and alloc.namespace in state.terms

    found = choose()
    if not (found and state.has_loans and loans(state, namespace)):
        return found
    if not any(is_spared(alloc) for victim in found.victims for alloc in victim.allocs):
        return found
    with trial(state):
        for alloc in [alloc for held in state.allocs for alloc in held if is_spared(alloc)]:
            shield(state, alloc)
        return choose()
