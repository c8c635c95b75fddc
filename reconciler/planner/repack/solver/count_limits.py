"""Rules that count instances, as bare numbers: static ports, `distinct_*` rules and the shares of a spread."""

from dataclasses import replace

import numpy as np

from reconciler.frozen import frozen
from reconciler.planner.state.arrays import Floats, Ints, Mask


@frozen()
class CountLimits:
    """How many more instances each limit takes.

    A cell is one domain of one limit. Limit 0 stands for none: it has one cell, which never runs out.
    """

    free: Ints
    """How many more instances each cell takes."""
    cells: Ints
    """Limits × nodes."""
    places: Ints
    """For each limit, how many instances all of its cells take when empty."""
    of_item: Ints
    """For each item type, and last for the empty position: the limits that count it, padded with 0."""

    def __bool__(self) -> bool:
        return bool(self.of_item.size)

    def copy(self) -> "CountLimits":
        return replace(self, free=self.free.copy())

    def cells_of(self, items: Ints | int, nodes: Ints | int) -> Ints:
        cells: Ints = self.cells[self.of_item[items], np.asarray(nodes)[..., None]]
        return cells

    def room_for(self, items: Ints | int, nodes: Ints | int) -> Ints:
        room: Ints = self.free[self.cells_of(items, nodes)].min(axis=-1, initial=self.free[0])
        return room

    def pressure(self, wanted: Ints) -> Floats:
        """For each item type, the share of the places of its tightest limit that are asked for."""
        asked = np.zeros(len(self.places))
        np.add.at(asked, self.of_item, wanted[:, None])
        pressure: Floats = (asked / np.maximum(self.places, 1)).clip(0, 1)[self.of_item].max(axis=1, initial=0)
        return pressure

    def take(self, item: int, node: int, count: int = 1) -> None:
        for limit in filter(None, self.of_item[item].tolist()):
            self.free[self.cells.item(limit, node)] -= count

    def allow(self, entered: Ints, left: Ints) -> Mask:
        """For each row, whether instances may enter these cells while others leave those."""
        arrivals, departures = ((entered[:, :, None] == cells[:, None, :]).sum(axis=2) for cells in (entered, left))
        allowed: Mask = np.all(self.free[entered] >= arrivals - departures, axis=1)
        return allowed
