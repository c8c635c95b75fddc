"""Plans for people to read: from the live cluster, from a saved snapshot, or with nodes drained or added."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count, islice

from reconciler.cluster.node import Node
from reconciler.cluster.resources import NOTHING
from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import ReconcilerError
from reconciler.plan.model import Plan, Premise
from reconciler.plan.usage import node_use
from reconciler.text.wording import suggest

_MOST_ADDED = 100_000


def preview(
    make_plan: Callable[[Snapshot], Plan],
    snapshot: Snapshot,
    *,
    is_live: bool,
    drain: Collection[str],
    add_nodes: Mapping[str, int],
    with_nodes: bool = True,
) -> Plan:
    """`add_nodes` says how many copies of each named node to add."""
    nodes = {node.name: node for node in snapshot.cluster.nodes}
    for name in (*drain, *add_nodes):
        if name not in nodes:
            raise ReconcilerError(f"there is no node '{name}'{suggest(name, list(nodes))}")
    if not all(copies > 0 for copies in add_nodes.values()) or sum(add_nodes.values()) > _MOST_ADDED:
        raise ReconcilerError(f"the number of nodes to add must be from 1 to {_MOST_ADDED:,}")
    added = [copy for name in sorted(add_nodes) for copy in islice(_copies(nodes[name], nodes), add_nodes[name])]
    drained = {name: replace(nodes[name], status="draining") for name in sorted(drain) if nodes[name].status != "down"}
    supposed = replace(snapshot.cluster, nodes=(*(nodes | drained).values(), *added))
    plan = make_plan(replace(snapshot, cluster=supposed))
    warnings = [
        f"{name} also holds work that is not ours ({node.foreign}), for which this plan finds no room"
        for name, node in drained.items()
        if node.foreign != NOTHING
    ]
    premise = Premise(
        snapshot_taken_at=None if is_live else snapshot.taken_at,
        snapshot_age=0.0 if is_live else max(0.0, time.time() - snapshot.taken_at),
        drained=tuple(sorted(set(drain))),
        added=tuple(node.name for node in added),
    )
    return replace(
        plan,
        nodes=node_use(plan, replace(supposed, nodes=(*nodes.values(), *added))) if with_nodes else (),
        premise=None if premise == Premise() else premise,
        warnings=(*plan.warnings, *warnings),
    )


def refuse_preview(plan: Plan) -> None:
    if premise := plan.premise:
        source = "with --drain or --add-nodes" if premise.drained or premise.added else "from a snapshot"
        raise ReconcilerError(f"a plan that was made {source} cannot be applied; plan against the live cluster")


def _copies(node: Node, taken: Collection[str]) -> Iterator[Node]:
    return (copy for copy in node.copies(count(1)) if copy.name not in taken)
