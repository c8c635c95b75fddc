"""Choose victims among borrowed work, whatever the priority of the job that they leave for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, partial

from reconciler.cluster.resources import NOTHING, Resources, added_up
from reconciler.planner.fit.greedy import Packer
from reconciler.planner.preemption.candidates import Candidates, Eviction, Victim, lowest_first
from reconciler.planner.preemption.disruption import Disruption
from reconciler.planner.preemption.evaluate import Preemption
from reconciler.planner.preemption.neighbours import sparing_neighbours
from reconciler.planner.rules.borrowing import borrowers, steady_of
from reconciler.planner.rules.eviction import victim_priorities
from reconciler.planner.rules.replacement import without
from reconciler.planner.state.capacity import FreeCapacity
from reconciler.planner.state.model import Allocation, PlacementRequest
from reconciler.planner.state.operations import rank_as_victim, trial
from reconciler.planner.state.search_limit import SearchLimit
from reconciler.spec.job import namespace_of

# Borrowed work ranks this far below its priority, and so below all else. What is yet to start is lowest.
_BORROWED, _NOT_STARTED = -1000, -2000
# To rank all borrowed work for each job is slow on a large cluster, so a few nodes are tried first.
_FEW_NODES = 16


class Repayment:
    """Finds the least borrowed work that makes room, the lowest priorities first. It evicts nobody itself."""

    def __init__(self, packer: Packer, among: Collection[str] | None = None) -> None:
        self._among = among
        self.state, self._preemption, self._disruption = packer.state, Preemption(packer), Disruption(packer.state)

    def choose(
        self, placements: Sequence[PlacementRequest], room: FreeCapacity, *, by_priority: bool = False
    ) -> Eviction | None:
        """With `by_priority`, those whom the job may evict anyway come after the borrowed work."""
        owed = borrowers(self.state)
        owed.pop(namespace_of(placements[0].replicas[0].job_state.id), None)
        work, wanted = self._borrowed_work(owed), sum(len(one.replicas) for one in placements)
        if by_priority:
            work = _beyond_quota(work, owed, self.state.policy.scheduling.preemption_gap)
        if few := _on_the_likeliest_nodes(work, placements, _FEW_NODES + 2 * wanted):
            found = self._choose_among(few, placements, room, owed, by_priority=False)
            if found and len(found.assignment) == wanted:
                return found
        return self._choose_among(work, placements, room, owed, by_priority=by_priority) if work else None

    def _choose_among(
        self,
        work: list[Allocation],
        placements: Sequence[PlacementRequest],
        room: FreeCapacity,
        owed: dict[str, Resources],
        *,
        by_priority: bool,
    ) -> Eviction | None:
        state, job_state, job = self.state, placements[0].replicas[0].job_state, placements[0].group.job
        ranked = {alloc: alloc.reclaimability.evictable_at for alloc in work}
        with trial(state):
            for alloc, priority in ranked.items():
                is_new = alloc.step and alloc.replica and not alloc.replica.previous
                rank_as_victim(state, alloc, (priority or 0) + (_NOT_STARTED if is_new else _BORROWED))
            while True:
                priorities = [one for one in victim_priorities(state, job) if one < 0 or by_priority]
                choose = partial(self._preemption.choose, placements, room, SearchLimit(), priorities)
                within_budgets = partial(self._disruption.within_budgets, job_state, choose)
                if not (found := sparing_neighbours(state, namespace_of(job_state.id), within_budgets)):
                    return None
                borrowed = [victim for victim in found.victims if any(alloc in ranked for alloc in victim.allocs)]
                allowed, overdrawn = _within_debts(lowest_first(borrowed), owed)
                if not overdrawn:
                    if (lower := self._lower(found, placements, room, ranked, owed)) is not None:
                        found, borrowed = lower, lower.victims
                    state.claims_on_us.repaid |= {(one.replicas[0].job_state.id, job_state.id) for one in borrowed}
                    return found
                for alloc in [one for one in ranked if one.namespace in overdrawn and one not in allowed]:
                    rank_as_victim(state, alloc, ranked.pop(alloc))

    def _lower(
        self,
        found: Eviction,
        placements: Sequence[PlacementRequest],
        room: FreeCapacity,
        ranked: Collection[Allocation],
        owed: dict[str, Resources],
    ) -> Eviction | None:
        """The same placements with fewer victims of the highest priority, which would only evict the lower in turn."""
        if (
            not found.victims
            or self.state.budgets
            or not all(any(alloc in ranked for alloc in one.allocs) for one in found.victims)
        ):
            return None
        top, candidates = max(one.priority for one in found.victims), Candidates(self.state, 0)
        lower = lowest_first(one for one in map(candidates.victim, ranked) if one.priority < top)
        highest, placed = [one for one in found.victims if one.priority == top], {one for one, _ in found.assignment}
        wanted = [one._replace(replicas=own) for one in placements if (own := [r for r in one.replicas if r in placed])]
        victims, best = [*lower, *highest], None
        emptied = without([alloc for victim in victims for alloc in victim.allocs], room.copy())
        for victim in reversed(victims[:] if lower else []):
            if victim is lower[-1] and best is None:
                return None
            for alloc in victim.allocs:
                emptied.take(alloc.requests, alloc.node)
            if assignment := self._preemption.packer.pack_whole(wanted, emptied, SearchLimit()):
                victims.remove(victim)
                best = Eviction(victims, assignment)
            else:
                without(victim.allocs, emptied)
        return best if best and not _within_debts(victims, owed)[1] else None

    def _borrowed_work(self, owed: dict[str, Resources]) -> list[Allocation]:
        work, repays = list[Allocation](), cache(_repays)
        for job_state in self.state.job_states:
            is_left_out = self._among is not None and job_state.id not in self._among
            if (
                is_left_out
                or not (debt := owed.get(namespace_of(job_state.id)))
                or (job_state.job and job_state.job.protect)
            ):
                continue
            held = [one.alloc for one in job_state.replicas if one.alloc and one.alloc.reclaimability.evictable_at]
            repaying = [alloc for alloc in held if repays(steady_of(alloc), debt)]
            work += held if repaying and job_state.gang.stops_whole else repaying
        return work


def _beyond_quota(work: list[Allocation], owed: dict[str, Resources], gap: int) -> list[Allocation]:
    """Without what is within its quota once it evicts its own lower work. That would take the room back in turn."""
    held: dict[tuple[str, int], Resources] = defaultdict(lambda: NOTHING)
    ranks = [(alloc.namespace, alloc.reclaimability.evictable_at or 0) for alloc in work]
    for rank, alloc in zip(ranks, work, strict=True):
        held[rank] = held[rank].plus(steady_of(alloc))

    @cache
    def still_owes(namespace: str, priority: int) -> bool:
        lower = added_up(size for (name, own), size in held.items() if name == namespace and own <= priority - gap)
        return owed[namespace].minus(lower).at_least(NOTHING) != NOTHING

    return [alloc for rank, alloc in zip(ranks, work, strict=True) if still_owes(*rank)]


def _on_the_likeliest_nodes(
    work: list[Allocation], placements: Sequence[PlacementRequest], most: int
) -> list[Allocation]:
    """Those that have the most work of the lowest priority. Empty if the work is on no more nodes than that anyway."""
    usable, priorities = {node for one in placements for node in one.nodes.tolist()}, defaultdict[int, list[int]](list)
    for alloc in (alloc for alloc in work if alloc.node in usable):
        priorities[alloc.node].append(0 if alloc.step else alloc.reclaimability.evictable_at or 0)
    if len(priorities) <= most:
        return []
    chosen = set(
        sorted(priorities, key=lambda node: (low := min(priorities[node]), -priorities[node].count(low), node))[:most]
    )
    return [alloc for alloc in work if alloc.node in chosen]


def _within_debts(victims: list[Victim], owed: dict[str, Resources]) -> tuple[set[Allocation], set[str]]:
    """A namespace loses work only while it is over its quota. Return who may go, and where too many were chosen."""
    left, seen = dict(owed), defaultdict[str, set[Resources]](set)
    allowed, overdrawn = set[Allocation](), set[str]()
    for victim in victims:
        namespace, size = victim.allocs[0].namespace, added_up(map(steady_of, victim.allocs))
        after = left[namespace].minus(size)
        if any(_repays(last, after.plus(last)) for last in (size, *seen[namespace])):
            left[namespace] = after
            seen[namespace].add(size)
            allowed.update(victim.allocs)
        else:
            overdrawn.add(namespace)
    return allowed, overdrawn


def _repays(size: Resources, debt: Resources) -> bool:
    return size.combined(debt.at_least(NOTHING), min) != NOTHING
