"""Who can be evicted where."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reconciler.planner.feasibility import Ints
from reconciler.planner.ledger import Ledger
from reconciler.planner.meters import UNLIMITED, Bucket, Claims, Room
from reconciler.planner.model import Holder, Slot, Work

Amounts = dict[Bucket, int]


@dataclass(eq=False, slots=True)
class Victim:
    """What is evicted as one: an instance, or all of a gang."""

    slots: list[Slot]
    holders: list[Holder]
    priority: int
    frees: Amounts
    """Victims that are alike share this very object."""


class Candidates:
    """The possible victims up to one priority. What is known of a node is kept until its holders change."""

    def __init__(self, ledger: Ledger, ceiling: int) -> None:
        self.ledger, self.ceiling = ledger, ceiling
        size = len(ledger.table)
        self._changes_seen = np.full(size, -1)
        self._largest = {meter: np.zeros(size, dtype=np.int64) for meter in ledger.resources}
        self._smallest_gang = np.full(size, UNLIMITED)
        self._gangs: dict[Work, Victim] = {}
        self._on_node: dict[int, list[Victim]] = {}
        self._in_bucket: dict[Bucket, list[Victim]] = {}
        self._frees: dict[tuple[Claims, int], Amounts] = {}

    def refresh(self) -> None:
        """Call it whenever the ledger may have changed."""
        self._gangs, self._on_node, self._in_bucket, self._frees = {}, {}, {}, {}
        changes = np.array(self.ledger.changes)
        for node in np.flatnonzero(changes != self._changes_seen).tolist():
            self._survey(node)
        self._changes_seen = changes

    def fewest_needed(self, claims: Claims, nodes: Ints, room: Room) -> Ints:
        """For each node that has no room, a number of victims below which it cannot get any."""
        fewest = np.ones(len(nodes), dtype=np.int64)
        for meter, peak, _ in claims:
            if meter in self._largest:
                lacking = peak - room.free_on(meter, nodes)
                fewest = np.maximum(fewest, -(-lacking // np.maximum(self._largest[meter][nodes], 1)))
        np.minimum(fewest, self._smallest_gang[nodes], out=fewest)
        return fewest

    def holding(self, buckets: Iterable[Bucket]) -> list[Victim]:
        """The lowest priorities first."""
        found = dict.fromkeys([victim for bucket in buckets for victim in self._holding(bucket)])
        return sorted(found, key=lambda victim: victim.priority)

    def _evictable(self, holders: Iterable[Holder]) -> list[tuple[Slot, Holder]]:
        return [
            (holder.slot, holder)
            for holder in holders
            if holder.slot and (holder.tenure.evictable_at or UNLIMITED) <= self.ceiling
        ]

    def _survey(self, node: int) -> None:
        kinds = {(holder.slot.shape, id(holder.claims)): holder for holder in self.ledger.holders[node] if holder.slot}
        largest, smallest_gang = dict.fromkeys(self._largest, 0), UNLIMITED
        for slot, holder in self._evictable(kinds.values()):
            if slot.shape.job.gang:
                smallest_gang = min(smallest_gang, len(slot.work.slots))
                continue
            for meter, _, steady in holder.claims:
                if largest.get(meter, UNLIMITED) < steady:
                    largest[meter] = steady
        for meter, amount in largest.items():
            self._largest[meter][node] = amount
        self._smallest_gang[node] = smallest_gang

    def _holding(self, bucket: Bucket) -> list[Victim]:
        if bucket not in self._in_bucket:
            meter, at = bucket
            nodes = [at] if meter.buckets is None else np.flatnonzero(meter.buckets == at).tolist()
            self._in_bucket[bucket] = [one for node in nodes for one in self._victims_on(node) if bucket in one.frees]
        return self._in_bucket[bucket]

    def _victims_on(self, node: int) -> list[Victim]:
        """The last to come is the first."""
        if node not in self._on_node:
            evictable = self._evictable(reversed(self.ledger.holders[node]))
            self._on_node[node] = [self._victim(slot, holder) for slot, holder in evictable]
        return self._on_node[node]

    def _victim(self, slot: Slot, holder: Holder) -> Victim:
        job, work = slot.shape.job, slot.work
        if not job.gang:
            alike = holder.claims, holder.node
            frees = self._frees.get(alike) or self._frees.setdefault(alike, _freed_by([holder]))
            return Victim([slot], [holder], job.priority, frees)
        if work not in self._gangs:
            holders = [member.holder for member in work.slots if member.holder]
            holders += [leaving.holder for leaving in work.outgoing if leaving.holder]
            self._gangs[work] = Victim(work.slots, holders, job.priority, _freed_by(holders))
        return self._gangs[work]


def _freed_by(holders: list[Holder]) -> Amounts:
    frees: Amounts = {}
    for holder in holders:
        for meter, _, steady in holder.claims:
            bucket = meter, meter.bucket(holder.node)
            frees[bucket] = frees.get(bucket, 0) + steady
    return frees


def cost(victims: Iterable[Victim]) -> int:
    return sum([len(victim.holders) for victim in victims])
