"""The allocations on each node."""

from collections.abc import Iterator
from typing import cast

from reconciler.planner.state.model import Allocation, FoldedGroup


class Allocations:
    """For each node, in the order in which they were made. To read a node unfolds the jobs that run on it."""

    def __init__(self, nodes: int) -> None:
        self._on: list[dict[Allocation | FoldedGroup, None]] = [{} for _ in range(nodes)]
        self._with_folded: set[int] = set()

    def __getitem__(self, node: int) -> dict[Allocation, None]:
        if node in self._with_folded:
            self._with_folded.remove(node)
            self._on[node] = dict.fromkeys(self._unfolded(node))
        return cast("dict[Allocation, None]", self._on[node])

    def __iter__(self) -> Iterator[dict[Allocation, None]]:
        return map(self.__getitem__, range(len(self._on)))

    def add(self, alloc: Allocation) -> None:
        self._on[alloc.node][alloc] = None

    def add_folded(self, group: FoldedGroup) -> None:
        self._with_folded.update(nodes := set(group.nodes))
        for node in nodes:
            self._on[node][group] = None

    def remove(self, alloc: Allocation) -> None:
        held = self._on[alloc.node]
        del (held if alloc in held else self[alloc.node])[alloc]

    def _unfolded(self, node: int) -> list[Allocation]:
        allocs = []
        for one in self._on[node]:
            if isinstance(one, Allocation):
                allocs.append(one)
            else:
                if not one.allocs_on:
                    one.info.gang.job_state.unfold()
                allocs += one.allocs_on[node]
        return allocs
