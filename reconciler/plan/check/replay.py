"""What each node and quota holds, as a plan's actions are replayed against a cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

from reconciler.cluster.claims import find_claim
from reconciler.cluster.quotas import Charge
from reconciler.cluster.resources import Resources, peak_size, steady_size
from reconciler.cluster.snapshot import Cluster
from reconciler.plan.model import Action, Plan
from reconciler.spec.group import Group
from reconciler.spec.job import namespace_of


@dataclass(slots=True)
class _Held:
    """What one instance holds on its node."""

    job: str
    node: str
    resources: Resources
    steady: Resources
    ports: tuple[int, ...]
    charges: tuple[Charge, ...]
    claims: tuple[str, ...]


class _Sizes(NamedTuple):
    """The two sizes of a group's instances."""

    peak: Resources
    steady: Resources


class Replay:
    """What each node holds, followed action by action."""

    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        self.plan, self.cluster = plan, cluster
        self.capabilities = cluster.capabilities
        self.nodes = {node.name: node for node in cluster.nodes}
        self.free = {node.name: node.usable for node in cluster.nodes}
        self.ports = Counter(self._port(node.name, port) for node in cluster.nodes for port in node.foreign_ports)
        self.steady_use: dict[str, Resources] = defaultdict(Resources)
        self.count = Counter[str]()
        self.quotas, self.claims = cluster.quotas, cluster.claims
        self.quota_left = Counter({quota.name: quota.most for quota in cluster.quotas})
        self.mounts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        """For each namespace and claim, how many instances have it on each node."""
        self.held: dict[str, _Held] = {}
        self._sizes: dict[int, _Sizes] = {}
        self.known = {instance.id: instance for instance in cluster.instances}
        for one in cluster.instances:
            if one.is_live and one.node in self.nodes:
                held = _Held(one.job, one.node, one.resources, one.steady, one.static_ports, one.charges, one.claims)
                self._take(one.id, held)

    def copy(self) -> "Replay":
        twin = copy(self)
        twin.free, twin.ports, twin.steady_use = dict(self.free), self.ports.copy(), copy(self.steady_use)
        twin.count, twin.quota_left, twin.mounts = self.count.copy(), self.quota_left.copy(), deepcopy(self.mounts)
        twin.held = {key: replace(held) for key, held in self.held.items()}
        return twin

    def sizes(self, group: Group) -> _Sizes:
        """Of a group in the plan, worked out once for all of its instances."""
        if id(group) not in self._sizes:
            self._sizes[id(group)] = _Sizes(peak_size(group), steady_size(group))
        return self._sizes[id(group)]

    def obstacles(self, action: Action) -> list[str]:
        """Why a placement cannot be reserved right now."""
        node = self.nodes.get(action.node)
        if node is None or node.status != "ready":
            return [f"the node {action.node} is {node.status if node else 'gone'}"]
        group = self.plan.spec_for(action).groups[action.group]
        lacking = node.lacks(action.resources, self.free[action.node])
        lacking += [f"port {port}" for port in group.static_ports if self.ports[self._port(action.node, port)]]
        lacking += ["a slot"] * (node.slots is not None and self.count[node.name] >= node.slots)
        lacking += [f"the claim {name}" for name in group.claims if not self._can_mount(action, name)]
        exceeded = (one.quota for one in self._charges(action, group) if one.peak > self.quota_left[one.quota])
        return [
            *(f"{action.node} lacks {what} for {action.instance}" for what in lacking),
            *(f"{action.instance} would exceed {quota}" for quota in exceeded),
        ]

    def carry_out(self, action: Action) -> None:
        key = action.target or action.instance
        if action.verb == "place":
            group = self.plan.spec_for(action).groups[action.group]
            steady, charges = self.sizes(group).steady, self._charges(action, group)
            held = _Held(action.job, action.node, action.resources, steady, group.static_ports, charges, group.claims)
            self._take(action.instance, held)
        elif action.verb != "update" and key in self.held:
            held = self._give_back(key)
            if action.verb == "release":
                held.resources = held.steady
                held.charges = tuple(charge._replace(peak=charge.kept) for charge in held.charges)
                self._take(key, held)

    def faults(self, actions: Iterable[Action]) -> Iterator[str]:
        for action in actions:
            if action.verb == "place":
                yield from self.obstacles(action)
            if action.verb != "place" or action.node in self.nodes:
                self.carry_out(action)

    def _charges(self, action: Action, group: Group) -> tuple[Charge, ...]:
        own = (quota for quota in self.quotas if quota.namespace == namespace_of(action.job))
        return tuple(filter(None, (quota.charge(group, releases=True) for quota in own)))

    def _can_mount(self, action: Action, name: str) -> bool:
        namespace = namespace_of(action.job)
        claim, in_use = find_claim(self.claims, namespace, name), +self.mounts[namespace, name]
        if claim.nodes is not None and action.node not in claim.nodes:
            return False
        return claim.sharing == "any" or not in_use or (claim.sharing == "one_node" and action.node in in_use)

    def _count_shared(self, held: _Held, sign: int) -> None:
        for charge in held.charges:
            self.quota_left[charge.quota] -= sign * charge.peak
        for name in held.claims:
            self.mounts[namespace_of(held.job), name][held.node] += sign

    def _port(self, node: str, port: int) -> tuple[str, int]:
        return "" if self.capabilities.shared_ports else node, port

    def _take(self, key: str, held: _Held) -> None:
        self.held[key] = held
        self.count[held.node] += 1
        self._count_shared(held, 1)
        self.free[held.node] = self.free[held.node].minus(held.resources)
        namespace = namespace_of(held.job)
        self.steady_use[namespace] = self.steady_use[namespace].plus(held.steady)
        for port in held.ports:
            self.ports[self._port(held.node, port)] += 1

    def _give_back(self, key: str) -> _Held:
        held = self.held.pop(key)
        self.count[held.node] -= 1
        self._count_shared(held, -1)
        self.free[held.node] = self.free[held.node].plus(held.resources)
        namespace = namespace_of(held.job)
        self.steady_use[namespace] = self.steady_use[namespace].minus(held.steady)
        for port in held.ports:
            self.ports[self._port(held.node, port)] -= 1
        return held
