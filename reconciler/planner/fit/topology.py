"""Choose the domain for a gang with a `topology`: at the tightest level that has room, the one with least to spare."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from reconciler.cluster.resources import added_up
from reconciler.planner.rules.eviction import emptied_room
from reconciler.planner.rules.limits.nodes import resource
from reconciler.planner.rules.topology import NOWHERE, Level, levels_of
from reconciler.planner.state.arrays import Floats, Ints, Mask
from reconciler.planner.state.capacity import FreeCapacity
from reconciler.planner.state.model import Assignment, GroupInfo, PlacementRequest, Replica, by_group
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.search_limit import SearchLimit

Placements = Sequence[PlacementRequest]
Pack = Callable[[Placements, FreeCapacity, SearchLimit], Assignment | None]

# Of the smaller domains that could take the rest of a gang, so many are tried.
_MOST_TO_TRY = 8


def narrowed(placements: Placements, allowed: Mask) -> list[PlacementRequest]:
    return [one._replace(nodes=one.nodes[allowed[one.nodes]]) for one in placements]


class Domains:
    """How much of one gang each domain of one level could take."""

    def __init__(self, state: PlanState, level: Level, placements: Placements, room: FreeCapacity) -> None:
        self.level, self._placements = level, placements
        self.places = np.array([self._places(one, room) for one in placements])
        """Placements × domains: how many members fit, counted for each placement alone. So no more can."""
        self.needed = np.array([[len(one.replicas)] for one in placements])
        nodes = np.unique(np.concatenate([one.nodes for one in placements]))
        asked = added_up(one.group.peak for one in placements).amounts()
        self._free = [self._sum(nodes, room.free(resource(state, one))[nodes].clip(0)) for one in asked if asked[one]]
        self._liking = sum((self._liked(one, room) for one in placements), start=np.zeros(len(level.names)))

    @property
    def fitting(self) -> Ints:
        """How many of the members each domain has room for, at most."""
        fitting: Ints = np.minimum(self.places, self.needed).sum(axis=0)
        return fitting

    def tightest_first(self) -> Ints:
        """By the affinities, by how often the gang fits, and then by what is free of its rarest resource."""
        return np.lexsort((*self._free, (self.places / self.needed).min(axis=0), -self._liking.round(6)))

    def hopeful(self) -> list[int]:
        """Those that may hold all of the gang, the best first."""
        order = self.tightest_first()
        return [one for one in order[self.fitting[order] == self.needed.sum()].tolist() if one != NOWHERE]

    def within(self, *domains: int) -> list[PlacementRequest]:
        allowed = np.zeros(len(self.level.names), dtype=np.bool_)
        allowed[list(domains)] = True
        return narrowed(self._placements, allowed[self.level.domains])

    def _places(self, placement: PlacementRequest, room: FreeCapacity) -> Ints:
        return self._sum(placement.nodes, _counts(placement.group, placement.nodes, room)).astype(np.int64)

    def _liked(self, placement: PlacementRequest, room: FreeCapacity) -> Floats:
        """The mean affinity of the places."""
        group, nodes = placement.group, placement.nodes
        if group.affinity is None:
            return np.zeros(len(self.level.names))
        counts = _counts(group, nodes, room)
        return self._sum(nodes, counts * group.affinity[nodes]) / np.maximum(self._sum(nodes, counts), 1)

    def _sum(self, nodes: Ints, amounts: Ints | Floats) -> Floats:
        return np.bincount(self.level.domains[nodes], amounts, len(self.level.names)).astype(np.float64)


def _counts(group: GroupInfo, nodes: Ints, room: FreeCapacity) -> Ints:
    """An allowance is the same for all domains, and would hide how they differ."""
    return room.fit_counts(tuple(one for one in group.start_requests if not one.capacity.is_allowance), nodes)


def domains_by_level(state: PlanState, placements: Placements, room: FreeCapacity) -> Iterator[Domains]:
    """The tightest level first. None at all if the gang exceeds an allowance."""
    topology = placements[0].group.job.topology
    assert topology
    left = room.copy()
    for one in placements:
        allowances = tuple(request for request in one.group.start_requests if request.capacity.is_allowance)
        left.take(allowances, 0, len(one.replicas))
        if any(left.free(request.capacity)[0] < 0 for request in allowances):
            return
    yield from (Domains(state, level, placements, room) for level in levels_of(state, topology))


def closest_domain(state: PlanState, members: list[Replica], room: FreeCapacity) -> tuple[str, Mask] | None:
    """Of the required level: the name and the nodes of the domain that has room for the most of these members."""
    topology = members[0].group.job.topology if members else None
    if not (topology and topology.required):
        return None
    placements = [PlacementRequest(alike, group.feasible.open) for group, alike in by_group(members).items()]
    level = levels_of(state, topology)[-1]
    usable = np.unique(level.domains[np.concatenate([one.nodes for one in placements])])
    if not len(usable):
        return None
    now, emptied = (Domains(state, level, placements, one).fitting[usable] for one in (room, emptied_room()))
    best = usable[np.lexsort((-now, -emptied))[0]]  # one that could never hold the gang is no near miss
    return level.names[best], level.domains == best


def pack_close(
    state: PlanState, pack: Pack, placements: Placements, room: FreeCapacity, limit: SearchLimit
) -> Assignment | None:
    """`pack` places all of the members on the nodes that it is given, or none."""
    tighter: list[Level] = []
    is_cut_short = False
    for domains in domains_by_level(state, placements, room):
        for domain in domains.hopeful():
            with limit.half() as part:
                found = pack(chosen := domains.within(domain), room, part)
            is_cut_short |= part.is_spent
            if found:
                for level in reversed(tighter):
                    chosen, found = _in_few(Domains(state, level, chosen, room), pack, room) or (chosen, found)
                return found
        tighter.append(domains.level)
    limit.spend(limit.steps * is_cut_short)
    return None


def _in_few(domains: Domains, pack: Pack, room: FreeCapacity) -> tuple[list[PlacementRequest], Assignment] | None:
    """Where no one domain of a level will do: the roomiest, and for the rest the tightest that takes it."""
    order = domains.tightest_first()
    left = order[(domains.fitting[order] > 0) & (order != NOWHERE)].tolist()
    lacking, taken = domains.needed, list[int]()
    for _ in range(len(left)):
        takes = np.minimum(domains.places[:, left], lacking).sum(axis=0)
        for at in np.flatnonzero(takes == lacking.sum())[:_MOST_TO_TRY].tolist():
            if found := pack(chosen := domains.within(*taken, left[at]), room, SearchLimit(0)):
                return chosen, found
        taken.append(left.pop(int(takes.argmax())))
        lacking = (lacking - domains.places[:, taken[-1:]]).clip(0)
    return None
