"""The limits that belong to a team, and that no choice of node helps with."""

from collections.abc import Iterable

import numpy as np

from reconciler.cluster.resources import NOTHING
from reconciler.cluster.shares import Terms, can_give_back, others_firm
from reconciler.planner.rules.limits.base import Demand, Limit, one_domain
from reconciler.planner.rules.limits.owners import held_by, owners_of
from reconciler.planner.state.arrays import Ints
from reconciler.planner.state.capacity import ResourceRequest
from reconciler.planner.state.model import GroupInfo
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.spec.job import Job
from reconciler.spec.units import format_memory

_UNLIMITED = Terms({}, {})


class Quota(Limit):
    """A namespace's quota of one resource, which counts steady sizes."""

    __slots__ = ()
    is_allowance = True

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        amounts = ((quota, demand.steady.amount(name)) for name, quota in quotas(state, demand.namespace).items())
        return [ResourceRequest(quota, amount, amount) for quota, amount in amounts if amount]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        return f"{self.name} has {most_free} left, and an instance needs {needed}"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        return f"lacks {lacking} of {self.name}{held_by(owners_of(state, self, group, node))}"


class Loan(Quota):
    """A namespace's quota of one resource, with what it is lent for now. shares/lending.py sets that."""

    __slots__ = ()

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        amounts = ((loan, demand.steady.amount(name)) for name, loan in loans(state, demand.namespace).items())
        return [ResourceRequest(loan, amount, amount) for loan, amount in amounts if amount]


class FirmQuota(Quota):
    """A namespace's own quota of one resource, which is all that work may use if it could not be given back."""

    __slots__ = ()

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        firm = {} if demand.may_borrow else _firm_quotas(state, demand.namespace)
        amounts = ((quota, demand.steady.amount(name)) for name, quota in firm.items())
        return [ResourceRequest(quota, amount, amount) for quota, amount in amounts if amount]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        return f"{super().rejection(state, nodes, needed, max(most_free, 0))}; only work that can be evicted may borrow"


class EnforcedQuota(Quota):
    """A quota of the cluster's own, which counts all that is held at any moment."""

    __slots__ = ()
    has_peaks = True

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        known = (charge for charge in demand.charges if charge.quota in state.cluster_quotas)
        return [ResourceRequest(_enforced_quota(state, name), peak, kept) for name, peak, kept in known]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        if state.cluster_quotas[self.name].resource != "memory":
            return super().rejection(state, nodes, needed, max(most_free, 0))
        return f"{self.name} has {format_memory(max(most_free, 0))} left, and an instance needs {format_memory(needed)}"


@per_plan
def quotas(state: PlanState, namespace: str) -> dict[str, Quota]:
    """By the resource that each limits. They include all that the namespace may borrow."""
    terms, foreign = state.terms.get(namespace, _UNLIMITED), state.foreign.get(namespace, NOTHING)
    return {
        name: Quota(
            _quota_name(name, namespace) + " (with all that it may borrow)" * (name in terms.borrowable),
            np.array([most - foreign.amount(name)]),
            one_domain(state),
        )
        for name, most in terms.most.items()
    }


@per_plan
def loans(state: PlanState, namespace: str) -> dict[str, Loan]:
    """By each resource that the namespace may borrow."""
    terms, foreign = state.terms.get(namespace, _UNLIMITED), state.foreign.get(namespace, NOTHING)
    return {
        name: Loan(
            f"{_quota_name(name, namespace)} (with its share of what is idle)",
            np.array([terms.most[name] - foreign.amount(name)]),
            one_domain(state),
        )
        for name in terms.borrowable
    }


def _quota_name(resource: str, namespace: str) -> str:
    return f"the {resource} quota of the namespace {namespace}"


@per_plan
def _firm_quotas(state: PlanState, namespace: str) -> dict[str, FirmQuota]:
    terms, taken = state.terms[namespace], others_firm(state.cluster, namespace, state.foreign.get(namespace, NOTHING))
    return {
        name: FirmQuota(
            _quota_name(name, namespace), np.array([terms.quota[name] - taken.amount(name)]), one_domain(state)
        )
        for name in terms.borrowable
    }


def may_borrow(state: PlanState, job: Job | None, group: str) -> bool:
    """True where nothing can be borrowed, so that instances which are alike stay so."""
    if not (job and state.has_loans and group in job.groups and loans(state, job.namespace)):
        return True
    return can_give_back(job, job.groups[group])


@per_plan
def _enforced_quota(state: PlanState, name: str) -> EnforcedQuota:
    return EnforcedQuota(name, np.array([state.cluster_quotas[name].most]), one_domain(state))
