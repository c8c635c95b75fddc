"""Everything that can run out, in one form.

CPU, a port, a quota and `distinct_hosts` differ only in their domains: which nodes draw on the same amount. So packing,
preemption and waves know none of them. They see capacities, and requests for capacities.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from reconciler.planner.state.arrays import UNLIMITED, Ints

if TYPE_CHECKING:
    from reconciler.planner.state.model import GroupInfo
    from reconciler.planner.state.plan_state import PlanState


class Reclaimability(NamedTuple):
    """The two ways in which what an instance holds may come back."""

    evictable_at: int | None
    """The instance's priority, or None if it is never a victim."""
    ends: bool
    """It is batch work, which ends by itself."""


@dataclass(eq=False, repr=False, slots=True)
class Capacity:
    """One thing that can run out, and how much of it is free. rules/limits/ has a subclass for each sort."""

    has_peaks: ClassVar[bool] = False
    """An instance may need more of it to start than it then keeps."""
    is_exclusive: ClassVar[bool] = False
    """It keeps certain instances apart, and each of them takes one unit."""
    is_allowance: ClassVar[bool] = False
    """It is one amount for all nodes, which belongs to a team. No choice of node helps once it has run out."""

    name: str
    free: Ints
    """What is left in each domain. It is negative where the cluster is overcommitted already."""
    domains: Ints | None = None
    """Each node's domain. None if every node is a domain of its own."""
    most: int = 0
    """If set, running instances beyond this many in one domain are moved."""
    held: dict[Reclaimability, Ints] = field(default_factory=dict)
    cells: dict[Reclaimability, tuple[memoryview, memoryview]] = field(default_factory=dict)
    """`free` and `held` again. One number is changed several times faster through a view than through numpy."""
    taken_back: int = 0
    """Of a loan: what is not free now, though earlier steps may have used it for a while."""

    def domain(self, node: int) -> int:
        return node if self.domains is None else int(self.domains[node])

    def free_without(self, gone: Callable[[Reclaimability], bool]) -> Ints:
        return sum((amounts for kind, amounts in self.held.items() if gone(kind)), start=self.free)

    def rejection(self, state: "PlanState", nodes: Ints, needed: int, most_free: int) -> str:
        """What nodes that lack it are, as in "3 nodes short of cpu 500". For an allowance, a whole sentence."""
        return f"short of {self.name}"

    def near_miss(self, state: "PlanState", group: "GroupInfo", node: int, lacking: int) -> str:
        """What is said of the node that comes closest, as in "a lacks 100 cpu"."""
        return f"lacks {lacking} of {self.name}"


class ResourceRequest(NamedTuple):
    """What one instance takes of one capacity."""

    capacity: Capacity
    peak: int
    """What must be free for an instance to start."""
    steady: int
    """What it then keeps."""


Requests = tuple[ResourceRequest, ...]
Domain = tuple[Capacity, int]
"""The amount of one capacity that some nodes share."""


class FreeCapacity:
    """A scratch copy of what is free, on which placements are tried. Variables that hold one are called `room`."""

    def __init__(self, source: Callable[[Capacity], Ints] = lambda capacity: capacity.free) -> None:
        self._source = source
        self._changed: dict[Capacity, Ints] = {}
        self._cells: dict[Capacity, memoryview] = {}
        """Views of those, as in `Capacity.cells`."""

    def copy(self) -> "FreeCapacity":
        """Valid for as long as this room is not changed."""
        return FreeCapacity(self.free)

    def frozen(self) -> "FreeCapacity":
        """A copy that stays as it is when this room changes."""
        twin = FreeCapacity(self._source)
        twin._changed = {capacity: free.copy() for capacity, free in self._changed.items()}
        return twin

    def free(self, capacity: Capacity) -> Ints:
        return self._changed[capacity] if capacity in self._changed else self._source(capacity)

    def free_on(self, capacity: Capacity, nodes: Ints) -> Ints:
        return self.free(capacity).take(nodes if capacity.domains is None else capacity.domains.take(nodes))

    def with_room_for(self, requests: Requests, nodes: Ints) -> Ints:
        for capacity, peak, _ in requests:
            nodes = nodes.compress(self.free_on(capacity, nodes) >= peak)
        return nodes

    def fit_counts(self, requests: Requests, nodes: Ints) -> Ints:
        """How many instances each node could start one after another, were it the only node used."""
        counts = np.full(len(nodes), UNLIMITED)
        for capacity, peak, steady in requests:
            spare = self.free_on(capacity, nodes) - peak
            counts = np.minimum(counts, np.where(spare < 0, 0, spare // steady + 1 if steady else UNLIMITED))
        return counts

    def fit_count(self, requests: Requests, node: int) -> int:
        count = UNLIMITED
        for capacity, peak, steady in requests:
            spare = self.free(capacity).item(node if capacity.domains is None else capacity.domains[node]) - peak
            if spare < 0:
                return 0
            if steady and (fitting := spare // steady + 1) < count:
                count = fitting
        return count

    def lacking(self, requests: Requests, node: int) -> dict[Domain, int]:
        """What would have to come free for one instance to start."""
        short = {}
        for capacity, peak, _ in requests:
            if (amount := peak - self.free(capacity).item(at := capacity.domain(node))) > 0:
                short[capacity, at] = amount
        return short

    def take(self, requests: Requests, node: int, count: int = 1) -> None:
        for capacity, _, steady in requests:
            if (cells := self._cells.get(capacity)) is None:
                free = self._changed[capacity] = self.free(capacity).copy()
                cells = self._cells[capacity] = free.data
            cells[node if capacity.domains is None else capacity.domains[node]] -= steady * count

    def give(self, requests: Requests, node: int) -> None:
        self.take(requests, node, -1)


def high_water(starts: Iterable[tuple[Requests, int]]) -> dict[Domain, int]:
    """The most that is asked of each domain at any moment, when these start in order on these nodes."""
    kept: dict[Domain, int] = {}
    most: dict[Domain, int] = {}
    for requests, node in starts:
        for capacity, peak, steady in requests:
            domain = capacity, capacity.domain(node)
            before = kept.get(domain, 0)
            most[domain] = max(most.get(domain, 0), before + peak)
            kept[domain] = before + steady
    return most
