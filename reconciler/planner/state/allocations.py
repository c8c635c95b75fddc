"""The allocations on each node."""

from collections.abc import Iterator

from reconciler.planner.state.model import Allocation, FoldedGroup


class Allocations:
    """For each node, in the order in which they were made.

    Most plans never ask what a node holds. So they are sorted by node only at the first question, which unfolds all.
    """

    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        self._unsorted: dict[Allocation | FoldedGroup, None] = {}
        self._by_node: list[dict[Allocation, None]] = []

    def __getitem__(self, node: int) -> dict[Allocation, None]:
        return (self._by_node or self._sorted())[node]

    def __iter__(self) -> Iterator[dict[Allocation, None]]:
        return iter(self._by_node or self._sorted())

    def add(self, alloc: Allocation) -> None:
        if self._by_node:
            self._by_node[alloc.node][alloc] = None
        else:
            self._unsorted[alloc] = None

    def add_folded(self, group: FoldedGroup) -> None:
        if self._by_node:
            for alloc in group.allocs:
                self.add(alloc)
        else:
            self._unsorted[group] = None

    def remove(self, alloc: Allocation) -> None:
        if alloc in self._unsorted:
            del self._unsorted[alloc]
        else:
            del self[alloc.node][alloc]

    def _sorted(self) -> list[dict[Allocation, None]]:
        by_node = self._by_node = [{} for _ in range(self._nodes)]
        for one in self._unsorted:
            for alloc in (one,) if isinstance(one, Allocation) else one.allocs:
                by_node[alloc.node][alloc] = None
        self._unsorted.clear()
        return by_node
