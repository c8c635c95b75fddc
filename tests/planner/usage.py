"""What fits where, worked out the slow and plain way. It shares no code with the planner."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from planner.world import World
from reconciler.cluster.instance import Instance
from reconciler.cluster.node import Node
from reconciler.spec.group import Group
from reconciler.spec.job import Job

RESOURCES = ("cpu", "memory", "gpu")
NAMED = ("rdma/hca", "nvidia.com/mig-1g.10gb")


def sizes(group: Group) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The peak and the steady size, in the order of `RESOURCES` and `NAMED`."""

    def total(resource, test):
        asked = (task.resources for task in group.tasks.values() if test(task))
        return sum(one.named.get(resource, 0) if resource in NAMED else getattr(one, resource) for one in asked)

    steady = tuple(
        max(
            total(resource, lambda task: task.sidecar or task.lifecycle in (None, "poststart")),
            total(resource, lambda task: task.lifecycle == "poststop"),
        )
        for resource in RESOURCES + NAMED
    )
    before = (total(resource, lambda task: task.lifecycle == "prestart") for resource in RESOURCES + NAMED)
    return tuple(map(max, steady, before)), steady


def fewest(job: Job) -> list[str]:
    """The group of each instance that a job cannot do without."""
    return [name for name, group in sorted(job.groups.items()) for _ in range(group.min_count or group.count)]


def matches(job: Job, group: str, node: Node) -> bool:
    rules = (*job.constraints, *job.groups[group].constraints)
    if job.topology and job.topology.required and not node.attribute(job.topology.required):
        return False
    return all(rule.admits(node.attribute(rule.attribute)) for rule in rules if rule.attribute)


class Usage:
    """`use` maps (what, limit) to the amount taken."""

    def __init__(self, world: World, instances: Iterable[Instance] = ()) -> None:
        self.world = world
        self.jobs = {job.id: job for job in world.jobs}
        self.use: Counter[tuple[Hashable, int]] = Counter()
        for node in world.nodes.values():
            self.use.update(self._port(node.name, port) for port in node.foreign_ports)
        for one in instances:
            if one.is_live:
                self.use.update(self.held_by(one))

    def held_by(self, one: Instance) -> Counter:
        reserved, steady = (tuple(map(size.amount, RESOURCES + NAMED)) for size in (one.resources, one.steady))
        return self._draw(Draw(one.job, one.group, one.node, reserved, steady, one.static_ports))

    def asked_by(self, job: Job, group: str, node: str) -> Counter:
        spec = job.groups[group]
        return self._draw(Draw(job.id, group, node, *sizes(spec), spec.static_ports))

    def fits(self, asked: Counter) -> bool:
        return all(self.use[key] + amount <= key[1] for key, amount in asked.items())

    def nodes_for(self, job: Job, group: str) -> list[str]:
        return [node.name for node in self.world.nodes.values() if node.status == "ready" and matches(job, group, node)]

    def can_hold(self, job: Job, members: list[str], within: str | None = None) -> bool:
        """Whether these groups' instances fit at once, on nodes that share this attribute or the required one."""
        attribute = within or (job.topology and job.topology.required)
        domains = defaultdict(set)
        for node in self.world.nodes.values():
            domains[node.attribute(attribute) if attribute else "all"].add(node.name)
        return any(self.holds_on(job, members, nodes) for value, nodes in domains.items() if value)

    def holds_on(self, job: Job, members: list[str], nodes: Collection[str], first: int = 0) -> bool:
        """Every assignment to these nodes is tried."""
        if not members:
            return True
        for position, name in list(enumerate(self.nodes_for(job, members[0])))[first:]:
            asked = self.asked_by(job, members[0], name)
            if name in nodes and self.fits(asked):
                self.use.update(asked)
                found = self.holds_on(job, members[1:], nodes, position if members[1:2] == members[:1] else 0)
                self.use.subtract(asked)
                if found:
                    return True
        return False

    def _port(self, node: str, port: int) -> tuple[Hashable, int]:
        return ("port", "" if self.world.capabilities.shared_ports else node, port), 1

    def _draw(self, draw: "Draw") -> Counter:
        node, namespace = self.world.nodes[draw.node], draw.job.partition("/")[0]
        use = Counter(self._port(node.name, port) for port in draw.ports)
        quota = getattr(self.world.policy.namespaces.get(namespace), "quota", None)
        for at, resource in enumerate(RESOURCES + NAMED):
            if not draw.reserved[at]:
                continue
            room = node.capacity.amount(resource) - node.foreign.amount(resource)
            use[("node", node.name, resource), room] += draw.reserved[at]
            if quota and (limit := quota.limits.get(resource)) is not None:
                use[("quota", namespace, resource), limit] += draw.steady[at]
        job = self.jobs.get(draw.job)
        if job and draw.group in job.groups:
            for scope, rules in (("", job.constraints), (draw.group, job.groups[draw.group].constraints)):
                for rule in (rule for rule in rules if rule.is_distinct):
                    value = node.attribute(rule.attribute or "node.name")
                    use[("distinct", job.id, scope, rule.attribute, value), int(rule.value or 1)] += 1
        return +use


class Draw(NamedTuple):
    job: str
    group: str
    node: str
    reserved: tuple[int, ...]
    steady: tuple[int, ...]
    ports: tuple[int, ...]
