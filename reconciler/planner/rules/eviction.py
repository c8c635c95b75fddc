"""Who may evict whom, and what is free once some work has gone."""

from functools import cache

from reconciler.planner.rules.limits.nodes import resources
from reconciler.planner.state.arrays import UNLIMITED, Ints
from reconciler.planner.state.capacity import Capacity, FreeCapacity, Reclaimability
from reconciler.planner.state.gang import Gang
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.precautions import Caution
from reconciler.spec.group import Group
from reconciler.spec.job import Job


def reclaimability_of(state: PlanState, job: Job, group: Group, gang: Gang) -> Reclaimability:
    is_sticky = any(other.is_sticky for other in job.groups.values()) if gang.is_tied else group.is_sticky
    is_exempt = job.on_every_node or is_sticky or job.placement == "cluster" or job.id in state.precautions.exempt
    return Reclaimability(None if is_exempt else job.priority, job.runs_to_completion)


def max_victim_priority(state: PlanState, job: Job) -> int:
    """The highest priority that the job may evict. Below 1, it may evict nobody."""
    is_barred = job.id in state.may_not_evict or state.precautions.caution_of(job.id) == Caution.WITHOUT_EVICTING
    return 0 if is_barred or job.placement != "exact" else job.priority - state.policy.scheduling.preemption_gap


def victim_priorities(state: PlanState, job: Job) -> list[int]:
    """Those of the work that the job may evict, lowest first."""
    held = {kind.evictable_at for resource in resources(state) for kind in resource.held}
    most = max_victim_priority(state, job)
    return sorted(priority for priority in held if priority is not None and priority <= most)


def free_later(capacity: Capacity, max_priority: int) -> Ints:
    """Once running batch work has ended, and without the victims up to this priority."""
    return capacity.free_without(lambda kind: kind.ends or (kind.evictable_at or UNLIMITED) <= max_priority)


def emptied_room() -> FreeCapacity:
    """The room there would be with nothing of ours running."""
    return FreeCapacity(cache(lambda capacity: capacity.free_without(lambda kind: True)))
