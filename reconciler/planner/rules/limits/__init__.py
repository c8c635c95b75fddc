"""What can run out. Each limit says what an instance takes of it, and in which words it has run out."""

from reconciler.planner.rules.limits.base import Demand, Limit
from reconciler.planner.rules.limits.nodes import (
    Distinct,
    ExclusiveClaim,
    InstanceLimit,
    NodeAbility,
    Resource,
    StaticPort,
)
from reconciler.planner.rules.limits.quotas import EnforcedQuota, FirmQuota, Loan, Quota
from reconciler.planner.state.capacity import Requests
from reconciler.planner.state.plan_state import PlanState, per_plan

LIMITS: tuple[type[Limit], ...] = (
    NodeAbility, ExclusiveClaim, Resource, InstanceLimit, StaticPort, Quota, FirmQuota, Loan, EnforcedQuota, Distinct,
)  # fmt: skip
"""A node is counted under the first limit that it lacks, but an allowance goes before all."""


def requests_for(state: PlanState, demand: Demand) -> Requests:
    """Alike instances share one tuple, by which preemption knows them. A job's distinct_* rules are like no other's."""
    return _requests(state, demand) if demand.distinct else _shared_requests(state, demand)


def _requests(state: PlanState, demand: Demand) -> Requests:
    return tuple(request for limit in LIMITS for request in limit.requests(state, demand))


_shared_requests = per_plan(_requests)
