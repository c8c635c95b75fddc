"""What each node and pool holds before and after a plan."""

from collections import defaultdict
from itertools import chain
from typing import NamedTuple

from reconciler.cluster.resources import NOTHING, Resources, added_up, peak_size
from reconciler.cluster.snapshot import Cluster
from reconciler.plan.model import NodeUse, Plan, Premise


class Load(NamedTuple):
    """How full a pool's ready nodes are, as only those can take work. `used` includes foreign use."""

    nodes: int
    capacity: Resources
    used: Resources
    excess: Resources
    """What overbooked nodes hold beyond their capacity. It is not in `used`, as it takes no other node's room."""


class PoolUse(NamedTuple):
    """A pool's load before and after a plan."""

    name: str
    before: Load
    after: Load


def node_use(plan: Plan, cluster: Cluster) -> tuple[NodeUse, ...]:
    """Of cores and named resources, it has those that the workspace holds or asks for."""
    held, taken, given = (defaultdict[str, list[Resources]](list) for _ in range(3))
    for instance in cluster.instances:
        held[instance.node].append(instance.resources)
    for action in plan.actions:
        if action.verb != "update":
            (taken if action.verb == "place" else given)[action.node].append(action.resources)
    blocked = (peak_size(one) for job in plan.jobs if job.blocked and job.spec for one in job.spec.groups.values())
    before, taken_on, given_on = ({node: added_up(own) for node, own in one.items()} for one in (held, taken, given))
    shown = {name for size in chain(blocked, before.values(), taken_on.values()) for name in size.others}
    after = before | {
        node: before.get(node, NOTHING).plus(taken_on.get(node, NOTHING)).minus(given_on.get(node, NOTHING))
        for node in (*taken, *given)
    }
    return tuple(
        NodeUse(
            name=node.name,
            pool=node.pool,
            status=node.status,
            capacity=(node.with_cores(node.capacity) if shown else node.capacity).only(shown),
            foreign=node.foreign.only(shown),
            before=before.get(node.name, NOTHING),
            after=after.get(node.name, NOTHING),
        )
        for node in cluster.nodes
    )


def resources_of(plan: Plan) -> list[str]:
    """Those that the views show."""
    others = sorted({name for node in plan.nodes for name in node.capacity.others})
    return ["cpu", "memory", *["gpu"] * any(node.capacity.gpu for node in plan.nodes), *others]


def pool_use(plan: Plan) -> list[PoolUse]:
    """The pools that change come first."""
    premise = plan.premise or Premise()
    added, drained = set(premise.added), set(premise.drained)
    ready: dict[str, list[NodeUse]] = {node.pool: [] for node in plan.nodes}
    for node in plan.nodes:
        if node.status == "ready":
            ready[node.pool].append(node)
    pools = [
        PoolUse(
            name,
            before=_load([(node, node.before) for node in nodes if node.name not in added]),
            after=_load([(node, node.after) for node in nodes if node.name not in drained]),
        )
        for name, nodes in ready.items()
    ]
    return sorted(pools, key=lambda pool: (pool.before == pool.after, pool.name))


def _load(nodes: list[tuple[NodeUse, Resources]]) -> Load:
    capacity = added_up(node.capacity for node, _ in nodes)
    held = added_up(node.foreign.plus(ours) for node, ours in nodes)
    excess = added_up(excess_of(node, ours) for node, ours in nodes)
    return Load(len(nodes), capacity, held.minus(excess), excess)


def excess_of(node: NodeUse, ours: Resources) -> Resources:
    """By how much the node is overbooked while the workspace holds `ours` on it."""
    return node.foreign.plus(ours).minus(node.capacity).at_least(NOTHING)
