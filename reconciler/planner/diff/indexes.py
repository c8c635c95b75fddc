"""Which indexes a group uses. A service keeps its best instances when its count falls, so its indexes may have gaps."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import count, islice

import numpy as np

from reconciler.cluster.instance import Instance, first_indexes
from reconciler.planner.diff.running import ByMember
from reconciler.planner.rules.spread import SpreadScore
from reconciler.planner.state.capacity import Domain
from reconciler.planner.state.model import GroupInfo
from reconciler.planner.state.plan_state import PlanState


def wanted_indexes(state: PlanState, group: GroupInfo, before: Sequence[str], by_member: ByMember) -> Sequence[str]:
    """`before` are those that the last apply wanted, in order."""
    job, wanted = group.job, group.spec.count
    if job.only_has_runs:
        return []
    if job.on_every_node:
        return _node_names(state, group, by_member)
    is_delegated = group.gang.job_state.is_delegated
    # An index names batch work's share and a gang member's rank.
    if not job.rolls or (is_delegated and not state.capabilities.steers) or not (before or by_member):
        return first_indexes(wanted)
    if is_delegated:
        return [str(index) for index in _as_the_cluster_numbers(state, group, by_member)]
    if len(before) == wanted:
        return before
    running = {
        int(index): max(alive, key=lambda one: one.is_up)
        for (name, index), found in by_member.items()
        if name == group.name and index.isdecimal() and str(int(index)) == index
        if (alive := [one for one in found if one.is_running])
    }
    if len(running) > wanted:
        return [str(index) for index in _survivors(state, group, dict(sorted(running.items())))]
    taken = {*running, *map(int, before)}
    others = (*sorted(taken - running.keys()), *islice((index for index in count() if index not in taken), wanted))
    return [str(index) for index in sorted([*running, *others[: wanted - len(running)]])]


def _as_the_cluster_numbers(state: PlanState, group: GroupInfo, by_member: ByMember) -> Collection[int]:
    """It gives a new instance the lowest free index, and unless it is steered, it stops the highest first."""
    wanted = group.spec.count
    numbered = (found for (name, index), found in by_member.items() if name == group.name and index.isdecimal())
    own = (one for found in numbered for one in found if not one.exact)
    present = {int(one.index): one for one in sorted(own, key=lambda one: (int(one.index), one.is_running, one.is_up))}
    if len(present) <= wanted:
        return sorted([*present, *islice((index for index in count() if index not in present), wanted - len(present))])
    may_choose = state.capabilities.is_steered(group.job) and all(one.is_running for one in present.values())
    return _survivors(state, group, present) if may_choose else list(present)[:wanted]


def _node_names(state: PlanState, group: GroupInfo, by_member: ByMember) -> list[str]:
    feasible = group.feasible
    # A group that has left the job may have been renamed to this one.
    hosts = {
        index
        for (name, index), found in by_member.items()
        if (name == group.name or name not in group.job.groups) and any(one.is_running for one in found)
    }
    return [
        node.name
        for node, matches, is_open in zip(state.table.nodes, feasible.matches, feasible.is_open, strict=True)
        # A node that takes nothing new keeps what it runs.
        if is_open or (matches and node.name in hosts)
    ]


def _survivors(state: PlanState, group: GroupInfo, running: Mapping[int, Instance]) -> Collection[int]:
    """Drop the unhealthy, then the misplaced, then the least liked, the most crowded, the outdated and the last."""
    instances = list(running.values())
    nodes = np.array([state.table.number[one.node] for one in instances])
    seen, on_node = Counter[Domain](), Counter[int]()
    ailments, rest = [], []
    # The earlier of two has the better claim to a node or to a distinct_* value.
    for at in sorted(
        range(len(nodes)), key=lambda at: (not instances[at].is_up, instances[at].version != group.version)
    ):
        one, node = instances[at], int(nodes[at])
        limits = [(capacity, capacity.domain(node)) for capacity, _, _ in group.requests if capacity.most]
        is_misplaced = state.table.nodes[node].status == "draining" or not group.feasible.matches[node]
        is_misplaced = is_misplaced or any(seen[domain] >= domain[0].most for domain in limits)
        seen.update(() if is_misplaced else limits)
        on_node[node] += 1
        ailments.append(is_misplaced if one.is_up else 2)
        rest.append((on_node[node], one.version != group.version, at))
    order = sorted(range(len(rest)), key=rest.__getitem__, reverse=True)
    places, ailing = np.array([rest[at][-1] for at in order]), np.array(ailments, dtype=np.int64)[order]
    spread, hosts = SpreadScore(state.table, group, group.spec.count, nodes.tolist()), nodes[places]
    for _ in range(len(instances) - group.spec.count):
        worst = np.flatnonzero(ailing == ailing.max())
        dropped = worst[spread.dislike(hosts[worst]).round(6).argmax()]
        ailing[dropped] = -1
        spread.add(int(hosts[dropped]), -1)
    indexes = list(running)
    return [indexes[at] for at in np.sort(places[ailing >= 0]).tolist()]
