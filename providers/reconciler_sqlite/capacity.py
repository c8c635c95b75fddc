"""The room on declared nodes. No real cluster stands behind them, so the provider does the counting."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.plugins import Instance, Node, Placement, ProviderError, Resources

NODES_OPTION = {"type": ["string", "array"], "description": "A list of nodes, or the file that holds one."}


def mark_lost(instances: Iterable[Instance], nodes: Iterable[Node]) -> list[Instance]:
    up = {node.name for node in nodes if node.status != "down"}
    return [
        one.ended("lost", f"the node {one.node} is down or gone") if one.node not in up and one.is_live else one
        for one in instances
    ]


def with_foreign(nodes: Iterable[Node], instances: Iterable[Instance]) -> tuple[Node, ...]:
    """The nodes, with these instances counted as foreign use."""
    used: dict[str, Resources] = defaultdict(Resources)
    ports: dict[str, set[int]] = defaultdict(set)
    for one in instances:
        if one.is_live:
            used[one.node] = used[one.node].plus(one.resources)
            ports[one.node].update(one.static_ports)
    return tuple(
        replace(node, foreign=node.foreign.plus(used[node.name]), foreign_ports=node.foreign_ports | ports[node.name])
        if node.name in used
        else node
        for node in nodes
    )


def require_capacity(
    nodes: Iterable[Node], held: Iterable[Instance], placements: Sequence[Placement]
) -> list[Instance]:
    """Return the placements as they are once reserved."""
    reserved = [placement.reserved() for placement in placements]
    ready = {node.name: node for node in with_foreign(nodes, held) if node.status == "ready"}
    free = {name: node.usable for name, node in ready.items()}
    ports = {(name, port) for name, node in ready.items() for port in node.foreign_ports}
    for one in reserved:
        if one.node not in ready:
            raise ProviderError(f"cannot reserve {one.name}: the node {one.node} is not ready")
        lacking = ready[one.node].lacks(one.peak, free[one.node])
        lacking += [f"port {port}" for port in one.static_ports if (one.node, port) in ports]
        if lacking:
            raise ProviderError(f"cannot reserve {one.name}: {one.node} lacks {' and '.join(lacking)}")
        free[one.node] = free[one.node].minus(one.peak)
        ports.update((one.node, port) for port in one.static_ports)
    return reserved
