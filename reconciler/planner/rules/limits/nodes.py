"""The limits that decide which node can take an instance."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from reconciler.cluster.claims import find_claim
from reconciler.cluster.resources import Resources, describe
from reconciler.planner.rules.limits.base import Demand, DistinctRule, Limit, one_domain
from reconciler.planner.rules.limits.owners import NOT_OURS, foreign_owners_of, held_by, owners_of
from reconciler.planner.state.arrays import UNLIMITED, Ints, Mask
from reconciler.planner.state.capacity import ResourceRequest
from reconciler.planner.state.model import GroupInfo
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.spec.job import Job
from reconciler.spec.units import format_memory
from reconciler.text.wording import counted, some_of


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
        owners = owners_of(state, self, group, node) + foreign_owners_of(state, self.name, node)
        return f"lacks {self._amount(lacking)}{held_by(owners)}"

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
        return f"with {self.name} held by {some_of(jobs) or NOT_OURS}"

    def near_miss(self, state: PlanState, group: GroupInfo, node: int, lacking: int) -> str:
        # In a gang, it may be taken by a member that is only supposed to be there.
        otherwise = "" if group.gang.starts_whole else f", held by {NOT_OURS}"
        return f"lacks {self.name}{held_by(owners_of(state, self, group, node)) or otherwise}"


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
        return f"lacks {self.name}{held_by(owners_of(state, self, group, node))}"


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
    return ExclusiveClaim(f"the claim {name}", np.ones(1, dtype=np.int64), one_domain(state))


@per_plan
def _port(state: PlanState, number: int) -> StaticPort:
    domains = one_domain(state) if state.capabilities.shared_ports else None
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
