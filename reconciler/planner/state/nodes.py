"""The cluster's nodes. Inside the planner, a node is its number in this table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from reconciler.cluster.instance import index_order
from reconciler.cluster.node import Node
from reconciler.cluster.resources import Resources
from reconciler.planner.state.arrays import Ints, Mask
from reconciler.spec.constraints import Constraint


@dataclass(frozen=True, eq=False, repr=False)
class Feasible:
    """The nodes that a group may use. Groups with the same filters share one of these."""

    filters: tuple[tuple[str, Mask], ...]
    """Each filter's label, and the nodes that pass it."""
    matches: Mask
    """The nodes that pass every filter, whatever their status and taints."""
    is_open: Mask
    """The matching nodes that take new instances: they are ready, and have no taint that is not tolerated."""
    open: Ints


class NodeTable:
    """Nodes, numbered in the order of their names, so that the order of the input changes nothing."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: index_order(node.name))
        self.number = {node.name: number for number, node in enumerate(self.nodes)}
        self.usable: Ints = np.array([node.usable for node in self.nodes], dtype=np.int64).reshape(-1, 3).T.copy()
        """The cpu, memory and GPUs × nodes: each node's size, less what other workspaces use."""
        self._usable = dict(zip(Resources._fields, self.usable, strict=True))
        self.ready = self.where(lambda node: node.status == "ready")
        statuses = np.array([node.status for node in self.nodes])
        unready = sorted({node.status for node in self.nodes} - {"ready"})
        self.status_filters: list[tuple[str, Mask]] = [(status, statuses != status) for status in unready]
        self._columns: dict[str, tuple[list[str | None], Ints]] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def usable_of(self, resource: str) -> Ints:
        """Like a row of `usable`, for any resource."""
        if resource not in self._usable:
            amounts = [node.with_cores(node.usable).amount(resource) for node in self.nodes]
            self._usable[resource] = np.array(amounts, dtype=np.int64)
        return self._usable[resource]

    def large_enough(self, size: Resources) -> Mask:
        """The nodes that would hold this if the workspace ran nothing on them."""
        holds: Mask = np.logical_and.reduce(self.usable >= np.array(size)[:, None])
        for resource, amount in size.others.items():
            holds &= self.usable_of(resource) >= amount
        return holds

    def column(self, attribute: str) -> tuple[list[str | None], Ints]:
        """The attribute's distinct values, and each node's position among them."""
        if attribute not in self._columns:
            codes: dict[str | None, int] = {}
            coded = [codes.setdefault(node.attribute(attribute), len(codes)) for node in self.nodes]
            self._columns[attribute] = list(codes), np.array(coded, dtype=np.int64)
        return self._columns[attribute]

    def meeting(self, rule: Constraint) -> Mask:
        """The rule is evaluated once for each distinct value, and not once for each node."""
        assert rule.attribute
        values, codes = self.column(rule.attribute)
        return np.array([rule.admits(value) for value in values], dtype=np.bool_)[codes]

    def where(self, test: Callable[[Node], bool]) -> Mask:
        return np.array([test(node) for node in self.nodes], dtype=np.bool_)
