"""Packing as bare numbers: how many of each item type go on each node."""

from functools import cached_property
from itertools import chain

import numpy as np

from reconciler.frozen import frozen
from reconciler.planner.repack.solver.count_limits import CountLimits
from reconciler.planner.state.arrays import Floats, Ints, Mask

Solution = list[list[int]]
"""For each node, the item type of each instance on it."""

Loss = tuple[int, float]
"""Lower is better: the required instances that are left out, and the worth of all that are."""

# A resource counts for more the less of it is spare, down to this share.
_LEAST_SPARE = 0.05


@frozen()
class PackingProblem:
    """Nodes, and the items to pack on them.

    Item types are numbered in the order in which they start. The last, never wanted, is the empty position.
    """

    room: Ints
    """Resources × nodes: what is free without any of these instances."""
    sizes: Ints
    """Resources × item types: what an instance keeps."""
    bursts: Ints
    """Resources × item types: what more it needs to start."""
    gangs: Ints
    """For each item type, a number that it shares with those that hold their peaks at the same time. Else 0."""
    wanted: Ints
    """How many there are of each item type."""
    required: Ints
    """How many of each item type a solution must hold to be of any use."""
    masks: Mask
    """Each distinct set of usable nodes."""
    mask_of: Ints
    """Each item type's row in `masks`."""
    limits: CountLimits

    @cached_property
    def empty(self) -> int:
        return len(self.wanted) - 1

    @cached_property
    def has_bursts(self) -> bool:
        return bool(self.bursts.any())

    @cached_property
    def unit(self) -> Floats:
        """For each resource, what one unit counts for: its share of all that is asked, and more if little is spare."""
        asked = np.maximum(self.sizes @ self.wanted, 1)
        spare = (self.room.sum(axis=1) / asked - 1).clip(0) + _LEAST_SPARE
        unit: Floats = spare.min() / spare / asked
        return unit

    @cached_property
    def bulk(self) -> Floats:
        """Each item type's shares of all resources that are asked for."""
        return self.unit @ self.sizes

    @cached_property
    def worth(self) -> Floats:
        """Each item type's bulk, plus its share of all instances."""
        worth: Floats = self.bulk + 1 / max(self.wanted.sum(), 1)
        return worth

    def need(self, positions: Ints) -> Ints:
        """For each resource and each row of item types: the most that they take of a node at any moment."""
        if not self.has_bursts:
            kept: Ints = self.sizes.take(positions, axis=1).sum(axis=-1)
            return kept
        positions = np.sort(positions)
        bursts = self.bursts.take(positions, axis=1)
        if (gangs := self.gangs[positions]).any():
            # A gang's peaks add up. So keep a running total, and take off what it was when each turn began.
            opens_turn = (gangs == 0) | (np.diff(gangs, prepend=0) != 0)
            so_far = bursts.cumsum(axis=-1)
            bursts = so_far - np.maximum.accumulate((so_far - bursts) * opens_turn, axis=-1)
        most: Ints = (self.sizes.take(positions, axis=1).cumsum(axis=-1) + bursts).max(axis=-1, initial=0)
        return most

    def hosts(self, item: int) -> Ints:
        """The nodes that could start one of this item type if it had them to itself."""
        peak = self.sizes[:, item, None] + self.bursts[:, item, None]
        return np.flatnonzero(self.masks[self.mask_of[item]] & (self.room >= peak).all(axis=0))

    def left_out(self, solution: Solution) -> Ints:
        return self.wanted - np.bincount(np.fromiter(chain(*solution), np.int64), minlength=len(self.wanted))

    def may_hold_more(self, solution: Solution) -> bool:
        """Whether more would fit of any item type that is left out, if it had the nodes to itself."""
        left_out = self.left_out(solution)
        for item in np.flatnonzero(left_out).tolist():
            size, nodes = self.sizes[:, item, None], self.hosts(item)
            room, kept = self.room[:, nodes] - self.bursts[:, item, None], size[:, 0] > 0
            most = np.minimum((room[kept] // size[kept]).min(axis=0), self.limits.room_for(item, nodes))
            if most.sum() > self.wanted[item] - left_out[item]:
                return True
        return False

    def loss(self, left_out: Ints) -> Loss:
        return int(np.maximum(left_out - self.wanted + self.required, 0).sum()), float(self.worth @ left_out)
