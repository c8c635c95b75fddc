"""Whose eviction frees what is lacking."""

from reconciler.planner.meters import Bucket
from reconciler.planner.victims import Amounts, Candidates, Victim

_Pile = list[Victim]
"""Victims that free the same. The one to take first is the last."""


class Unchosen:
    """The candidates that one winner has not chosen yet."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._piles: dict[int, _Pile] = {}
        self._in_bucket: dict[Bucket, dict[int, _Pile]] = {}

    def remove(self, victim: Victim) -> None:
        self._piles[id(victim.frees)].remove(victim)

    def cover(self, lacking: Amounts) -> list[Victim] | None:
        """Take whoever frees the most of what is still lacking, for each instance evicted, until nothing is."""
        found: dict[int, _Pile] = {}
        for bucket in lacking:
            found |= self._piles_in(bucket)
        piles = sorted([pile.copy() for pile in found.values() if pile], key=lambda pile: pile[-1].priority)
        left, chosen = lacking, []
        while left:
            worths = [_worth(pile[-1], left, lacking) if pile else 0 for pile in piles]
            if not any(worths):
                return None
            chosen.append(victim := piles[worths.index(max(worths))].pop())
            left = {key: rest for key, amount in left.items() if (rest := amount - victim.frees.get(key, 0)) > 0}
        # Of victims that are all alike, the last was needed, and so each is.
        return chosen if all(one.frees is chosen[0].frees for one in chosen) else give_back(chosen, lacking)

    def _piles_in(self, bucket: Bucket) -> dict[int, _Pile]:
        if bucket not in self._in_bucket:
            alike: dict[int, _Pile] = {}
            for victim in self._candidates.holding([bucket]):
                alike.setdefault(id(victim.frees), []).append(victim)
            self._in_bucket[bucket] = {key: self._piles.setdefault(key, pile[::-1]) for key, pile in alike.items()}
        return self._in_bucket[bucket]


def _worth(victim: Victim, left: Amounts, lacking: Amounts) -> float:
    freed = 0.0
    for bucket, amount in left.items():
        freed += min(victim.frees.get(bucket, 0), amount) / lacking[bucket]
    return freed / len(victim.holders)


def give_back(victims: list[Victim], lacking: Amounts) -> list[Victim]:
    """Spare everyone whom the others make unnecessary, the costliest first."""
    spare = {bucket: -amount for bucket, amount in lacking.items()}
    for victim in victims:
        for bucket in victim.frees.keys() & spare.keys():
            spare[bucket] += victim.frees[bucket]
    kept = []
    for victim in sorted(victims, key=lambda victim: (len(victim.holders), victim.priority), reverse=True):
        shared = victim.frees.keys() & spare.keys()
        if all(victim.frees[bucket] <= spare[bucket] for bucket in shared):
            for bucket in shared:
                spare[bucket] -= victim.frees[bucket]
        else:
            kept.append(victim)
    return kept
