"""What can run out. Each limit says what an instance takes of it, and in which words it has run out."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reconciler.cluster.claims import find_claim
from reconciler.cluster.quotas import Charge
from reconciler.cluster.resources import NOTHING, Resources, describe
from reconciler.cluster.shares import Terms, can_give_back, others_firm
from reconciler.planner.state.arrays import UNLIMITED, Ints, Mask
from reconciler.planner.state.capacity import Capacity, Requests, ResourceRequest
from reconciler.planner.state.model import Allocation, GroupInfo
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.spec.constraints import Constraint
from reconciler.spec.job import Job
from reconciler.spec.units import format_memory
from reconciler.text.wording import counted, some_of

_NOT_OURS = "work that is not ours"
_UNLIMITED = Terms({}, {})

DistinctRule = tuple[str, str, Constraint]
"""A job's id, the group that the rule is for or "" for all, and the rule."""


class Demand(NamedTuple):
    """All that the limits need to know of one instance."""

    namespace: str
    peak: Resources
    kept: Resources
    """The steady size if the peak is released, and otherwise the peak."""
    steady: Resources
    ports: tuple[int, ...]
    distinct: tuple[DistinctRule, ...]
    charges: tuple[Charge, ...] = ()
    claims: tuple[str, ...] = ()
    released: tuple[str, ...] = ()
    """The resources of which a new instance is to give some back while it runs."""
    may_borrow: bool = True


class Limit(Capacity, ABC):
    """A sort of capacity, and the rule for who draws on it."""

    __slots__ = ()

    @staticmethod
    @abstractmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]: ...


class Resource(Limit):
    """CPU, memory, GPUs, cores or a named resource on each node."""

    __slots__ = ()
    has_peaks = True

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        # The rarer ones come first, so that a node is said to lack what is hardest to come by.
        peaks = {**demand.peak.others, **demand.peak.amounts()}.items()
        return [ResourceRequest(resource(state, name), peak, demand.kept.amount(name)) for name, peak in peaks if peak]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        free = describe(self.name, most_free).removeprefix(f"{self.name} ")
        return f"short of {describe(self.name, needed)} (at most {free} free)"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        whole = state.table.nodes[node]
        if (size := whole.with_cores(whole.capacity).amount(self.name)) < group.peak.amount(self.name):
            return f"lacks {self._amount(lacking)}, as it has only {self._amount(size)} in all"
        owners = _owners(state, self, group, node) + _foreign_owners(state, self.name, node)
        return f"lacks {self._amount(lacking)}{_held_by(owners)}"

    def _amount(self, amount: int) -> str:
        if self.name in ("gpu", "cores"):
            return counted(amount, "GPU" if self.name == "gpu" else "core")
        return f"{format_memory(amount)} of memory" if self.name == "memory" else f"{amount} {self.name}"


class InstanceLimit(Limit):
    """How many instances a node may hold, as a kubelet limits its pods."""

    __slots__ = ()

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        return [ResourceRequest(limit, 1, 1) for limit in instance_limit(state)]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        return "at the limit of instances"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        return "is at its limit of instances"


class StaticPort(Limit):
    """One port number on each node, or in the whole cluster if its nodes share one machine."""

    __slots__ = ()
    is_exclusive = True

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        return [ResourceRequest(_port(state, number), 1, 1) for number in demand.ports]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        users = state.allocs_using(self, nodes[:50].tolist())
        jobs = sorted({alloc.replica.job_state.id for alloc, _ in users if alloc.replica})
        return f"with {self.name} held by {some_of(jobs) or _NOT_OURS}"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        # In a gang, it may be taken by a member that is only supposed to be there.
        otherwise = "" if group.gang.starts_whole else f", held by {_NOT_OURS}"
        return f"lacks {self.name}{_held_by(_owners(state, self, group, node)) or otherwise}"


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
        return f"lacks {lacking} of {self.name}{_held_by(_owners(state, self, group, node))}"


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


class NodeAbility(Limit):
    """What only some nodes offer to a new instance. Unlike a filter, it moves nothing that runs elsewhere already."""

    __slots__ = ()

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        abilities = [one for name in demand.claims for one in _mounting(state, demand.namespace, name)]
        abilities += [one for resource in demand.released for one in _releasing(state, resource)]
        return [ResourceRequest(one, amount, amount) for one, amount in Counter(abilities).items()]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        return f"ruled out, as {self.name}"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        return f"is ruled out, as {self.name}"


class ExclusiveClaim(Limit):
    """A claim that one instance in the whole cluster can mount."""

    __slots__ = ()
    is_exclusive = True

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        return [
            ResourceRequest(_exclusive_claim(state, demand.namespace, name), 1, 1)
            for name in demand.claims
            if find_claim(state.claims, demand.namespace, name).sharing == "one_instance"
        ]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        return f"ruled out, as {self.name} takes one instance at a time"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        return f"lacks {self.name}{_held_by(_owners(state, self, group, node))}"


class Distinct(Limit):
    """One `distinct_hosts` or `distinct_property` rule of one job."""

    __slots__ = ()
    is_exclusive = True

    @staticmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]:
        return [ResourceRequest(_distinct(state, rule), 1, 1) for rule in demand.distinct]

    def rejection(self, state: PlanState, nodes: Ints, needed: int, most_free: int) -> str:
        return f"taken under '{self.name}'"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        return f"{'would be' if group.gang.starts_whole else 'is'} taken under '{self.name}'"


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


def distinct_rules(job: Job, group: str) -> tuple[DistinctRule, ...]:
    own = job.groups[group].all_constraints if group in job.groups else ()
    scoped = ((job.id, scope, rule) for scope, rules in (("", job.all_constraints), (group, own)) for rule in rules)
    return tuple(dict.fromkeys(one for one in scoped if one[2].is_distinct)) if job.all_constraints or own else ()


@per_plan
def resources(state: PlanState) -> list[Resource]:
    """In the order of the fields of `Resources`."""
    return [resource(state, name) for name in Resources._fields]


@per_plan
def resource(state: PlanState, name: str) -> Resource:
    return Resource(name, state.table.usable_of(name).copy())


@per_plan
def instance_limit(state: PlanState) -> list[InstanceLimit]:
    """Empty if no node has a limit."""
    limits = np.array([UNLIMITED if node.slots is None else node.slots for node in state.table.nodes], np.int64)
    return [InstanceLimit("instances per node", limits)] if (limits < UNLIMITED).any() else []


@per_plan
def quotas(state: PlanState, namespace: str) -> dict[str, Quota]:
    """By the resource that each limits. They include all that the namespace may borrow."""
    terms, foreign = state.terms.get(namespace, _UNLIMITED), state.foreign.get(namespace, NOTHING)
    return {
        name: Quota(
            _quota_name(name, namespace) + " (with all that it may borrow)" * (name in terms.borrowable),
            np.array([most - foreign.amount(name)]),
            _one_domain(state),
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
            _one_domain(state),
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
            _quota_name(name, namespace), np.array([terms.quota[name] - taken.amount(name)]), _one_domain(state)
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
    return EnforcedQuota(name, np.array([state.cluster_quotas[name].most]), _one_domain(state))


@per_plan
def _mounting(state: PlanState, namespace: str, name: str) -> list[NodeAbility]:
    """Empty if every node can."""
    claim = find_claim(state.claims, namespace, name)
    if claim.nodes is None:
        return []
    volumes = np.array([claim.nodes.get(node.name, 0) for node in state.table.nodes], np.int64)
    if claim.stock:
        return [_stocks(state).setdefault(claim.stock, NodeAbility(f"no volume of {claim.stock} is free", volumes))]
    return [NodeAbility(f"the claim {name} {claim.why_not}", np.where(volumes, UNLIMITED, 0))]


@per_plan
def _stocks(state: PlanState) -> dict[str, NodeAbility]:
    return {}


@per_plan
def _releasing(state: PlanState, resource: str) -> list[NodeAbility]:
    """Empty if every node can."""
    able = ~inelastic_nodes(state, resource)
    words = f"{resource} cannot be released there ('release: false' keeps the peak)"
    return [] if able.all() else [NodeAbility(words, np.where(able, UNLIMITED, 0))]


@per_plan
def inelastic_nodes(state: PlanState, resource: str) -> Mask:
    return state.table.where(lambda node: resource in node.inelastic)


@per_plan
def _exclusive_claim(state: PlanState, namespace: str, name: str) -> ExclusiveClaim:
    return ExclusiveClaim(f"the claim {name}", np.ones(1, dtype=np.int64), _one_domain(state))


@per_plan
def _port(state: PlanState, number: int) -> StaticPort:
    domains = _one_domain(state) if state.capabilities.shared_ports else None
    port = StaticPort(f"port {number}", np.ones(len(state.table) if domains is None else 1, dtype=np.int64), domains)
    for node in _foreign_ports(state).get(number, ()):
        port.free[port.domain(node)] = 0
    return port


@per_plan
def _foreign_ports(state: PlanState) -> dict[int, list[int]]:
    nodes = defaultdict(list)
    for number, node in enumerate(state.table.nodes):
        for port in node.foreign_ports:
            nodes[port].append(number)
    return nodes


@per_plan
def _distinct(state: PlanState, scoped: DistinctRule) -> Distinct:
    *_, rule = scoped
    values, domains = state.table.column(rule.attribute or "node.name")
    most, name = (int(rule.value or 1), str(rule)) if rule.attribute else (1, rule.operator)
    return Distinct(name, np.full(len(values), most, dtype=np.int64), domains if rule.attribute else None, most)


@per_plan
def _one_domain(state: PlanState) -> Ints:
    return np.zeros(len(state.table), dtype=np.int64)


def _owners(state: PlanState, capacity: Capacity, group: GroupInfo, node: int) -> Counter[str]:
    owners: Counter[str] = Counter()
    for alloc, amount in state.allocs_using(capacity, [node]):
        owners[_owner(state, group, alloc)] += amount
    return owners


def _foreign_owners(state: PlanState, resource: str, node: int) -> Counter[str]:
    whole, use = state.table.nodes[node], state.cluster.foreign_use
    owners = Counter(
        {f"the namespace {name}": use.get(name, {}).get(whole.name, NOTHING).amount(resource) for name in state.foreign}
    )
    owners[_NOT_OURS] = whole.foreign.amount(resource) - owners.total()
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


def _held_by(owners: Counter[str]) -> str:
    return f", held by {some_of([owner for owner, _ in owners.most_common()])}" if owners else ""
