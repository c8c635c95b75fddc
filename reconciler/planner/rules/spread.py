"""How far a group is from the shares that its `spread` rules ask for."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import starmap
from typing import Self

import numpy as np

from reconciler.planner.state.arrays import Floats, Ints
from reconciler.planner.state.model import GroupInfo, PlacementRequest
from reconciler.planner.state.nodes import NodeTable
from reconciler.spec.constraints import Spread


class SpreadScore:
    """How crowded each node's attribute values are, as instances are added."""

    def __init__(self, table: NodeTable, group: GroupInfo, count: int, taken: Iterable[int] = ()) -> None:
        """`count` instances are to be shared out, and `taken` are the nodes of those that have one."""
        self._group = group
        self._rules = [_Rule(table, rule, count) for rule in group.job.spread_of(group.spec)]
        for node in taken if self._rules else ():
            self.add(node)

    @classmethod
    def of(cls, table: NodeTable, placement: PlacementRequest, chosen: Iterable[int] = ()) -> Self:
        """`chosen` are the nodes that some of the replicas have been given already."""
        group, asked = placement.group, set(placement.replicas)
        replicas = placement.replicas[0].job_state.replicas if group.job.spread_of(group.spec) else []
        siblings = [replica for replica in replicas if replica.group.name == group.name]
        others = (replica.alloc.node for replica in siblings if replica.alloc and replica not in asked)
        return cls(table, group, len(siblings), (*chosen, *others))

    def add(self, node: int, count: int = 1) -> None:
        for rule in self._rules:
            rule.excess[rule.shares.item(node)] += rule.weight * count

    def dislike(self, nodes: Ints) -> Floats:
        """What the spread and the affinities together have against one more instance on each node."""
        return self.crowding(nodes) - (0 if self._group.affinity is None else self._group.affinity[nodes])

    def crowding(self, nodes: Ints) -> Floats:
        """For each node, the weighted number of instances by which its values are over their shares."""
        return self.crowding_of(nodes)()

    def crowding_of(self, nodes: Ints) -> Callable[[], Floats]:
        """For asking about the same nodes again and again."""
        rules = [(rule.excess, rule.shares.take(nodes)) for rule in self._rules] or [(np.zeros(1), nodes * 0)]
        return lambda: reduce(np.add, starmap(np.ndarray.take, rules))

    def classes(self, nodes: Ints) -> Ints:
        """Equal for nodes that are always crowded alike."""
        classes = np.zeros(len(nodes), dtype=np.int64)
        for rule in self._rules:
            classes = classes * len(rule.excess) + rule.shares[nodes]
        return classes

    def shortfalls(self) -> list[tuple[Ints, Ints]]:
        """For each rule: how many instances each share lacks, rounded up, and each node's share."""
        return [(np.ceil(-np.round(one.excess / one.weight, 6)).astype(np.int64), one.shares) for one in self._rules]

    def tie_breaks(self, nodes: Ints) -> Floats | None:
        """From 0 for the nodes that spread and affinities prefer, to less than 1. None without preferences."""
        if not (self._group.has_preferences and len(nodes)):
            return None
        dislike = self.dislike(nodes)
        scaled: Floats = (dislike - dislike.min()) / (np.ptp(dislike) + 1)
        return scaled


class _Rule:
    """One `spread` rule: each node's share, and by how much each share is exceeded."""

    def __init__(self, table: NodeTable, rule: Spread, count: int) -> None:
        values, codes = table.column(rule.attribute)
        # As in Nomad, the values without a target share what the targets leave over.
        shares = list(rule.targets) or [value for value in values if value is not None]
        percentages: list[float] = list(rule.targets.values()) or [100 / max(len(shares), 1)] * len(shares)
        position = {value: index for index, value in enumerate(shares)}
        rest, unset = len(shares), len(shares) + 1
        self.weight = rule.weight
        self.shares = np.array([unset if value is None else position.get(value, rest) for value in values])[codes]
        self.excess: Floats = -rule.weight * count / 100 * np.array([*percentages, 100 - sum(percentages), -100])
