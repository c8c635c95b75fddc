"""State planned starts as a packing problem. Replicas that could take each other's places are one item type."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import truediv
from typing import NamedTuple

import numpy as np

from reconciler.planner.repack.confine import Confinement
from reconciler.planner.repack.solver.count_limits import CountLimits
from reconciler.planner.repack.solver.problem import PackingProblem, Solution
from reconciler.planner.rules.limits.nodes import resources
from reconciler.planner.rules.spread import SpreadScore
from reconciler.planner.state.arrays import UNLIMITED, Ints, Mask
from reconciler.planner.state.capacity import Capacity, FreeCapacity
from reconciler.planner.state.model import GroupInfo, PlacementRequest, Replica, by_group
from reconciler.planner.state.nodes import Feasible
from reconciler.planner.state.plan_state import PlanState


class _ItemType(NamedTuple):
    """All that tells one replica from another, as far as packing goes."""

    size: tuple[int, ...]
    burst: tuple[int, ...]
    gang: str
    """The job, if it is a gang whose members hold peaks at the same time."""
    feasible: Feasible
    rules: tuple[Capacity, ...]
    spreads: tuple[Capacity, ...]
    liked: bytes | None = None
    """The nodes that its affinities like no less than the one that it has, as the bytes of a mask."""


class ItemTypes:
    """Some replicas, sorted by item type, and the problem that they pose."""

    def __init__(
        self, state: PlanState, replicas: Sequence[Replica], nodes: Ints, room: FreeCapacity, confinement: Confinement
    ) -> None:
        """Each replica holds nothing, or is started on one of `nodes`. The problem numbers nodes in that order."""
        self.state, self.nodes, self.room, self._confinement = state, nodes, room, confinement
        groups = by_group(replicas)
        requested = dict.fromkeys(request.capacity for group in groups for request in group.requests)
        sized = (one for one in (*resources(state), *requested) if one in requested and _is_a_size(one))
        self._capacities = list(dict.fromkeys(sized))
        self._limit_room: dict[Capacity, Ints] = {}
        """For each limit that these instances could break: what its domains take without them."""
        self._note_rules(groups)
        found: dict[_ItemType, list[Replica]] = defaultdict(list)
        bursting = {group.job.id for group in groups if group.release and group.gang.starts_several}
        for group, alike in groups.items():
            item = self._item_type(group, alike, bursting)
            if group.affinity is None:
                found[item] += alike
            else:
                for liked, members in self._by_liking(group, alike).items():
                    found[item._replace(liked=liked)] += members
        self._items = self._in_starting_order(found)
        self.replicas = [found[item] for item in self._items]
        self.now = self._present_solution()

    @property
    def has_preferences(self) -> bool:
        return any(item.spreads or item.liked for item in self._items)

    def problem(self, optional: Collection[Replica], *, keep_preferences: bool) -> PackingProblem:
        items, nothing = self._items, (0,) * len(self._capacities)
        sizes = np.array([*(item.size for item in items), nothing]).T.copy()
        free = np.array([self.room.free(capacity)[self.nodes].clip(0) for capacity in self._capacities])
        # The room of nodes that none may use would hide which resource is scarce.
        free *= np.logical_or.reduce([one.is_open for one in {item.feasible for item in items}])[self.nodes]
        items_held = np.array([item for held in self.now for item in held], dtype=np.int64)
        np.add.at(free.T, np.repeat(np.arange(len(self.now)), [*map(len, self.now)]), sizes.T[items_held])
        gangs = {gang: number for number, gang in enumerate(dict.fromkeys(["", *(item.gang for item in items)]))}
        places = [(item.feasible, item.liked if keep_preferences else None) for item in items]
        rows = {place: row for row, place in enumerate(dict.fromkeys(places))}
        return PackingProblem(
            room=free,
            sizes=sizes,
            bursts=np.array([*(item.burst for item in items), nothing]).T.copy(),
            gangs=np.array([*(gangs[item.gang] for item in items), 0]),
            wanted=np.array([*map(len, self.replicas), 0]),
            required=np.array([*(sum(one not in optional for one in alike) for alike in self.replicas), 0]),
            masks=np.array([*(self._mask(*place) for place in rows), np.ones(len(self.nodes), dtype=np.bool_)]),
            mask_of=np.array([*(rows[place] for place in places), len(rows)]),
            limits=self._limits([item.rules + (item.spreads if keep_preferences else ()) for item in items]),
        )

    def _item_type(self, group: GroupInfo, replicas: list[Replica], bursting: set[str]) -> _ItemType:
        requests = {capacity: (steady, peak - steady) for capacity, peak, steady in group.requests}
        size, burst = zip(*(requests.get(capacity, (0, 0)) for capacity in self._capacities), strict=True)
        rules = tuple(capacity for capacity in requests if capacity in self._limit_room)
        gang = group.job.id if group.job.id in bursting else ""
        feasible = self._confinement.get(group, group.feasible)
        return _ItemType(size, burst, gang, feasible, rules, self._spreads(group, replicas))

    def _note_rules(self, groups: dict[GroupInfo, list[Replica]]) -> None:
        counted: dict[Capacity, list[Replica]] = defaultdict(list)
        for group, replicas in groups.items():
            for request in group.requests:
                if request.capacity.is_exclusive:
                    counted[request.capacity] += replicas
        for capacity, replicas in counted.items():
            self._note_limit(capacity, self.room.free(capacity), replicas)

    def _spreads(self, group: GroupInfo, replicas: list[Replica]) -> tuple[Capacity, ...]:
        """Each spread as a limit: no value gets more than its share, or than it has."""
        if not group.job.spread_of(group.spec):
            return ()
        taken = (replica.alloc.node for replica in replicas if replica.alloc)
        score = SpreadScore.of(self.state.table, PlacementRequest(replicas, self.nodes), taken)
        capacities = [Capacity("spread", free, domains) for free, domains in score.shortfalls()]
        return tuple(capacity for capacity in capacities if self._note_limit(capacity, capacity.free, replicas))

    def _note_limit(self, capacity: Capacity, free: Ints, replicas: list[Replica]) -> bool:
        """Whether these instances could break it. If not, it need not tell their item types apart."""
        room = free.clip(0)
        for replica in replicas:
            if replica.alloc:
                room[capacity.domain(replica.alloc.node)] += 1
        if can_break := bool(room[self._domains(capacity)].min() < len(replicas)):
            self._limit_room[capacity] = room
        return can_break

    def _by_liking(self, group: GroupInfo, replicas: list[Replica]) -> dict[bytes | None, list[Replica]]:
        assert group.affinity is not None
        affinity, levels = group.affinity[self.nodes], defaultdict(list)
        least = affinity.min()
        for replica in replicas:
            levels[group.affinity[replica.alloc.node] if replica.alloc else least].append(replica)
        return {(affinity >= level).tobytes() if level > least else None: alike for level, alike in levels.items()}

    def _in_starting_order(self, items: Collection[_ItemType]) -> list[_ItemType]:
        """The larger a burst, the sooner it starts. A gang's item types stay together, at the place of its largest."""
        usable = self.state.table.usable_of
        units = [int(usable(one.name).max(initial=1)) if one.has_peaks else 1 for one in self._capacities]
        turns: dict[object, float] = defaultdict(float)
        for item in items:
            turns[item.gang or item] = max(turns[item.gang or item], sum(map(truediv, item.burst, units)))
        return sorted(items, key=lambda item: (-turns[item.gang or item], item.gang))

    def _present_solution(self) -> Solution:
        held: dict[int, list[int]] = {node: [] for node in self.nodes.tolist()}
        for item, replicas in enumerate(self.replicas):
            for replica in replicas:
                if replica.alloc:
                    held[replica.alloc.node].append(item)
        return list(held.values())

    def _mask(self, feasible: Feasible, liked: bytes | None) -> Mask:
        mask = feasible.is_open[self.nodes]
        return mask & np.frombuffer(liked, dtype=np.bool_) if liked else mask

    def _domains(self, capacity: Capacity) -> Ints:
        return self.nodes if capacity.domains is None else capacity.domains[self.nodes]

    def _limits(self, capacities_of: list[tuple[Capacity, ...]]) -> CountLimits:
        capacities = dict.fromkeys(capacity for capacities in capacities_of for capacity in capacities)
        rows = {capacity: row for row, capacity in enumerate(capacities, start=1)}
        free = [np.array([UNLIMITED]), *(self._limit_room[capacity] for capacity in capacities)]
        cells = np.array([np.zeros_like(self.nodes), *map(self._domains, capacities)])
        cells[1:] += np.cumsum([len(one) for one in free])[:-1, None]
        of_item = np.zeros((len(capacities_of) + 1, max(map(len, capacities_of))), dtype=np.int64)
        for item, own in enumerate(capacities_of):
            of_item[item, : len(own)] = [rows[capacity] for capacity in own]
        return CountLimits(np.concatenate(free), cells, np.array([one.sum() for one in free]), of_item)


def can_encode(group: GroupInfo) -> bool:
    """An allowance does not depend on the node, so the repacker counts that itself. Other shared amounts do.

    It orders peaks only within a node, so it cannot move a start whose peak counts against an allowance.
    """
    return all(
        _is_a_size(one) or one.is_exclusive or (one.is_allowance and peak == kept) for one, peak, kept in group.requests
    )


def _is_a_size(capacity: Capacity) -> bool:
    return capacity.domains is None and not capacity.is_exclusive
