"""Who can be evicted where."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from reconciler.planner.rules.limits.nodes import resources
from reconciler.planner.state.arrays import UNLIMITED, Ints
from reconciler.planner.state.capacity import Capacity, Domain, FreeCapacity, Requests
from reconciler.planner.state.gang import Gang
from reconciler.planner.state.model import Allocation, Assignment, Replica
from reconciler.planner.state.plan_state import PlanState

Amounts = dict[Domain, int]
VictimGroup = list[Allocation]
"""Allocations on one node that are as good as each other to evict, the newest first; or one gang's members there."""

# What the largest victims of a node free together is tabled for up to this many.
_TABLED = 24


@dataclass(eq=False, repr=False, slots=True)
class Victim:
    """What is evicted as one: an instance, or all of a gang."""

    replicas: list[Replica]
    allocs: list[Allocation]
    priority: int
    frees: Amounts
    """Victims that are alike share this very object."""


class Eviction(NamedTuple):
    """Victims, and the placements that their room allows."""

    victims: list[Victim]
    assignment: Assignment


class Candidates:
    """The possible victims up to one priority. A node is scanned on demand, and again once it has changed."""

    def __init__(self, state: PlanState, max_priority: int) -> None:
        self.state, self.max_priority = state, max_priority
        size = len(state.table)
        self._changes, self._scanned_at = np.frombuffer(state.changes, np.int64), np.full(size, -1)
        self._most_freed: dict[Capacity, Ints] = {one: np.zeros((_TABLED, size), np.int64) for one in resources(state)}
        self._smallest_gang = np.full(size, UNLIMITED)
        self._on_node: dict[int, dict[Hashable, VictimGroup]] = {}
        self._in_shared: dict[Domain, dict[Hashable, dict[int, VictimGroup]]] = defaultdict(lambda: defaultdict(dict))
        self._gangs: dict[Gang, Victim] = {}
        self._victims: dict[Allocation | Gang, Victim] = {}
        self._frees: dict[tuple[int, int], Amounts] = {}

    def refresh(self) -> None:
        """Call it whenever the state may have changed."""
        self._victims, self._frees = {}, {}

    def fewest_needed(self, requests: Requests, nodes: Ints, room: FreeCapacity) -> Ints:
        """For each node that has no room, a number of victims below which it cannot get any."""
        self._scan_changed(nodes)
        fewest = np.ones(len(nodes), dtype=np.int64)
        for capacity, peak, _ in requests:
            if capacity in self._most_freed:
                lacking = peak - room.free_on(capacity, nodes)
                fewest = np.maximum(fewest, _fewest(self._most_freed[capacity], nodes, lacking))
        np.minimum(fewest, self._smallest_gang[nodes], out=fewest)
        return fewest

    def on_node(self, node: int) -> Iterable[VictimGroup]:
        if self._scanned_at[node] != self._changes[node]:
            self._scan(node)
        return self._on_node[node].values()

    def kinds_in(self, domain: Domain) -> list[Iterable[VictimGroup]]:
        """Who may draw on a domain. Victim groups of the same kind, on whatever nodes, are listed together."""
        capacity, at = domain
        if capacity.domains is None:
            return [[alike] for alike in self.on_node(at)]
        self._scan_changed(np.flatnonzero(capacity.domains == at))
        return [victim_groups.values() for victim_groups in self._in_shared[domain].values() if victim_groups]

    def holding(self, domains: Iterable[Domain]) -> Iterator[Victim]:
        """A victim may come more than once."""
        for domain in domains:
            allocs = (alloc for victim_groups in self.kinds_in(domain) for alike in victim_groups for alloc in alike)
            yield from (victim for victim in map(self.victim, allocs) if domain in victim.frees)

    def victim(self, alloc: Allocation) -> Victim:
        assert alloc.replica
        group = alloc.replica.group
        unit, priority = group.gang if group.gang.stops_whole else alloc, group.job.priority
        if unit in self._victims:
            return self._victims[unit]
        if isinstance(unit, Gang):
            return self._victims.setdefault(unit, self._whole(unit, priority))
        alike = id(alloc.requests), alloc.node
        frees = self._frees.get(alike) or self._frees.setdefault(alike, _freed_by([alloc]))
        return self._victims.setdefault(unit, Victim([alloc.replica], [alloc], priority, frees))

    def _whole(self, gang: Gang, priority: int) -> Victim:
        allocs = gang.allocs
        if gang not in self._gangs or self._gangs[gang].allocs != allocs:
            self._gangs[gang] = Victim(gang.members, allocs, priority, _freed_by(allocs))
        return self._gangs[gang]

    def _scan_changed(self, nodes: Ints) -> None:
        for node in nodes.compress(self._scanned_at.take(nodes) != self._changes.take(nodes)).tolist():
            self._scan(node)

    def _scan(self, node: int) -> None:
        victim_groups: dict[Hashable, VictimGroup] = defaultdict(list)
        for alloc in reversed(self.state.allocs[node]):
            priority = alloc.reclaimability.evictable_at
            if alloc.replica and priority is not None and priority <= self.max_priority:
                gang = alloc.replica.group.gang
                victim_groups[id(alloc.requests), gang if gang.stops_whole else priority].append(alloc)
        for domain, kind, _ in _shared_draws(self._on_node.get(node, {}), node):
            del self._in_shared[domain][kind][node]
        for domain, kind, alike in _shared_draws(victim_groups, node):
            self._in_shared[domain][kind][node] = alike
        self._on_node[node], self._scanned_at[node] = victim_groups, self._changes[node]
        self._table(node, victim_groups.values())

    def _table(self, node: int, victim_groups: Iterable[VictimGroup]) -> None:
        sizes: dict[Capacity, list[int]] = defaultdict(list)
        smallest_gang = UNLIMITED
        for alike in victim_groups:
            replica = alike[0].replica
            assert replica
            if replica.group.gang.stops_whole:
                smallest_gang = min(smallest_gang, len(replica.job_state.replicas))
                continue
            for capacity, _, steady in alike[0].requests:
                sizes[capacity] += [steady] * len(alike)
        for capacity, freed in self._most_freed.items():
            largest = sorted(sizes[capacity], reverse=True)[:_TABLED]
            if largest or freed[0, node]:
                freed[:, node] = list(accumulate(largest + [0] * (_TABLED - len(largest))))
        self._smallest_gang[node] = smallest_gang


def _fewest(most_freed: Ints, nodes: Ints, lacking: Ints) -> Ints:
    """Row k of `most_freed` is what each node's k + 1 largest victims free."""
    fewest = np.ones(len(nodes), dtype=np.int64)
    for freed in most_freed:
        if not (is_short := freed.take(nodes) < lacking).any():
            return fewest
        fewest += is_short
    np.maximum(fewest, -(-lacking // np.maximum(most_freed[0].take(nodes), 1)), out=fewest)
    return fewest


def _shared_draws(victim_groups: dict[Hashable, VictimGroup], node: int) -> list[tuple[Domain, Hashable, VictimGroup]]:
    return [
        ((capacity, capacity.domain(node)), kind, alike)
        for kind, alike in victim_groups.items()
        for capacity, _, _ in alike[0].requests
        if capacity.domains is not None
    ]


def _freed_by(allocs: list[Allocation]) -> Amounts:
    frees: Amounts = {}
    for alloc in allocs:
        for capacity, _, steady in alloc.requests:
            domain = capacity, capacity.domain(alloc.node)
            frees[domain] = frees.get(domain, 0) + steady
    return frees


def cost(victims: Iterable[Victim]) -> int:
    return sum([len(victim.allocs) for victim in victims])


def lowest_first(victims: Iterable[Victim]) -> list[Victim]:
    return sorted(dict.fromkeys(victims), key=lambda victim: victim.priority)
