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
        self._victims: dict[Slot | Work, Victim] = {}
        self._in_bucket: dict[Bucket, list[Victim]] = {}
        self._frees: dict[tuple[Claims, int], Amounts] = {}

    def refresh(self) -> None:
        """Call it whenever the ledger may have changed."""
        self._victims, self._in_bucket, self._frees = {}, {}, {}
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

    def _evictable_on(self, node: int) -> list[tuple[Slot, Holder]]:
        return [
            (holder.slot, holder)
            for holder in reversed(self.ledger.holders[node])
            if holder.slot and (holder.tenure.evictable_at or UNLIMITED) <= self.ceiling
        ]

    def _survey(self, node: int) -> None:
        kinds = {(slot.shape, holder.claims): slot.work for slot, holder in self._evictable_on(node)}
        alone = [claim for shape, claims in kinds if not shape.job.gang for claim in claims]
        for meter, largest in self._largest.items():
            largest[node] = max([claim.steady for claim in alone if claim.meter is meter], default=0)
        gangs = [len(work.slots) for (shape, _), work in kinds.items() if shape.job.gang]
        self._smallest_gang[node] = min(gangs, default=UNLIMITED)

    def _holding(self, bucket: Bucket) -> list[Victim]:
        if bucket not in self._in_bucket:
            meter, at = bucket
            nodes = [at] if meter.buckets is None else np.flatnonzero(meter.buckets == at).tolist()
            victims = [self._victim(slot, holder) for node in nodes for slot, holder in self._evictable_on(node)]
            self._in_bucket[bucket] = [victim for victim in victims if bucket in victim.frees]
        return self._in_bucket[bucket]

    def _victim(self, slot: Slot, holder: Holder) -> Victim:
        job, work = slot.shape.job, slot.work
        unit = work if job.gang else slot
        if victim := self._victims.get(unit):
            return victim
        if job.gang:
            holders = [member.holder for member in work.slots if member.holder]
            holders += [leaving.holder for leaving in work.outgoing if leaving.holder]
            victim = Victim(work.slots, holders, job.priority, _freed_by(holders))
        else:
            alike = holder.claims, holder.node
            frees = self._frees.get(alike) or self._frees.setdefault(alike, _freed_by([holder]))
            victim = Victim([slot], [holder], job.priority, frees)
        self._victims[unit] = victim
        return victim


def _freed_by(holders: list[Holder]) -> Amounts:
    frees: Amounts = {}
    for holder in holders:
        for meter, _, steady in holder.claims:
            bucket = meter, meter.bucket(holder.node)
            frees[bucket] = frees.get(bucket, 0) + steady
    return frees


def cost(victims: Iterable[Victim]) -> int:
    return sum([len(victim.holders) for victim in victims])
