"""`queue: fair`: keep later batch work off the room that a waiting job will get when running batch work ends."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from math import inf

import numpy as np

from reconciler.planner.fit.greedy import Packer
from reconciler.planner.rules.borrowing import borrowing_part, would_borrow
from reconciler.planner.rules.eviction import free_later, victim_priorities
from reconciler.planner.rules.limits.nodes import resources
from reconciler.planner.rules.limits.quotas import loans
from reconciler.planner.schedule.backfill import Forecast, longest_run, time_left
from reconciler.planner.state.arrays import Floats, Ints
from reconciler.planner.state.capacity import Capacity, FreeCapacity, ResourceRequest
from reconciler.planner.state.model import Allocation, Assignment, JobState, PlacementRequest
from reconciler.planner.state.search_limit import SearchLimit
from reconciler.spec.job import Job


class Reservations:
    """The room that is kept for waiting jobs during one round."""

    def __init__(self, packer: Packer) -> None:
        self.state, self.packer = packer.state, packer
        jobs = (one.job for one in self.state.job_states if one.job and one.job.runs_to_completion)
        self._has_limits = any(group.timeout for job in jobs for group in job.groups.values())
        self._forecast: Forecast | None = None
        self.clear()

    def clear(self) -> None:
        self.clear_queue()
        self._claimed = FreeCapacity(cache(lambda capacity: capacity.free * 0))
        """Negative: what jobs will take once other workspaces have given it back. Services keep off it too."""
        self._not_borrowing: dict[Capacity, ResourceRequest] = {}
        self._has_claims = False

    def clear_queue(self) -> None:
        self._waiting: list[str] = []
        self._reserved = FreeCapacity(cache(lambda capacity: capacity.free * 0))
        """Negative: what the waiting jobs will take."""
        self._covered = FreeCapacity(cache(lambda capacity: capacity.free * 0))
        """The part of that which `_covering` will leave behind, and which so need not be kept free."""
        self._covering: set[Allocation] = set()
        self._kept_free: dict[Capacity, Ints] = {}
        """A cache of those two together."""
        self._needed_in: dict[Capacity, Floats] = {}
        """For each domain, in how many seconds a waiting job could take it. Only kept if some work has a limit."""
        self._hosts: set[int] = set()

    def room_for(self, job_state: JobState) -> FreeCapacity:
        assert job_state.job
        if self._needed_in and (seconds := longest_run(job_state.job)) < inf:
            return FreeCapacity(partial(self._unreserved_for, seconds))
        return self.unreserved_room() if job_state.job.runs_to_completion else self.unclaimed_room()

    def unreserved_room(self) -> FreeCapacity:
        return FreeCapacity(self._unreserved) if self._waiting else self.unclaimed_room()

    def unclaimed_room(self) -> FreeCapacity:
        return FreeCapacity(self._unclaimed) if self._has_claims else FreeCapacity()

    def keep_claimed(self, namespace: str, assignment: Assignment) -> None:
        """The namespace also borrows no more, as the claim would then no longer be within its quota."""
        for replica, node in assignment:
            self._claimed.take(replica.group.start_requests, node)
        self._not_borrowing |= zip(
            loans(self.state, namespace).values(), borrowing_part(self.state, namespace), strict=True
        )
        self._has_claims = True

    def _unclaimed(self, capacity: Capacity) -> Ints:
        if not self._has_claims:
            return capacity.free
        part = self._not_borrowing.get(capacity)
        free: Ints = (part.capacity.free - part.steady if part else capacity.free) + self._claimed.free(capacity)
        return free

    def join_queue(self, job_states: Sequence[JobState], *, may_reserve: bool) -> None:
        """These jobs of one tier wait. Note whom for, and keep later tiers off their room."""
        for job_state in job_states:
            job_state.held_back_by = list(self._waiting) if self._is_held_back(job_state) else []
        if may_reserve and self.state.policy.scheduling.queue == "fair":
            for job_state in job_states:
                self._reserve(job_state)

    def _is_held_back(self, job_state: JobState) -> bool:
        assert job_state.job
        may_be = job_state.job.runs_to_completion and bool(self._waiting)
        return may_be and self.packer.could_start(job_state, FreeCapacity())

    def _reserve(self, job_state: JobState) -> None:
        assert job_state.job
        needed = job_state.gang.fewest
        placements = self.packer.placements([one for one in needed if one.pending_reason and not one.alloc])
        if not (placements and any(kind.ends for resource in resources(self.state) for kind in resource.held)):
            return
        ahead, assignment = self._holding_its_quota(placements), Assignment()
        if hosts := [alloc.node for alloc in ahead]:
            assignment = self._fit([one._replace(nodes=np.intersect1d(one.nodes, hosts)) for one in placements], 0)
        for max_priority in (0, *victim_priorities(self.state, job_state.job)[-1:]):
            if len(assignment) < sum(len(placement.replicas) for placement in placements):
                assignment = max(assignment, self._fit(placements, max_priority), key=len)
        if assignment and self._has_limits:
            assignment, ahead = self._by_limits(job_state.job, placements, assignment, ahead)
        # A job that would borrow holds back only its own namespace.
        borrows = bool(assignment) and would_borrow(self.state, [replica for replica, _ in assignment])
        for replica, node in assignment:
            asked = (one for one in replica.group.requests if one.capacity.is_allowance or not borrows)
            self._reserved.take(tuple(one._replace(steady=one.peak) for one in asked), node)
        nodes = {node for _, node in assignment}
        for alloc in (alloc for alloc in ahead if alloc.node in nodes):
            self._covered.give(tuple(one for one in alloc.requests if not one.capacity.is_allowance), alloc.node)
            self._covering.add(alloc)
        if assignment:
            self._waiting.append(job_state.id)
            self._kept_free.clear()

    def _by_limits(
        self, job: Job, placements: Sequence[PlacementRequest], assignment: Assignment, ahead: list[Allocation]
    ) -> tuple[Assignment, list[Allocation]]:
        """Move the claim to where room comes first, and note when. Also return the work that has ended by then."""
        state = self.state
        if not self._forecast or self._forecast.changes != state.changes:
            self._forecast = Forecast(self.packer)
        max_priority = max(victim_priorities(state, job), default=0)
        seconds, first = self._forecast.first_start(placements, self._reserved, max_priority)
        if len(first) >= len(assignment) and not ahead:
            held = (one for node in sorted({node for _, node in first} - self._hosts) for one in state.allocs[node])
            assignment, ahead = first, [one for one in held if time_left(state, one) <= seconds]
        else:  # work without a limit may end at any moment
            held = (one for node in {node for _, node in assignment} for one in state.allocs[node])
            seconds *= all(time_left(state, one) < inf for one in (*held, *ahead) if one.reclaimability.ends)
        for replica, node in assignment:
            self._hosts.add(node)
            for capacity, _, _ in replica.group.requests:
                if capacity not in self._needed_in:
                    self._needed_in[capacity] = np.full(len(capacity.free), inf)
                times, at = self._needed_in[capacity], capacity.domain(node)
                times[at] = min(times[at], seconds)
        return assignment, ahead

    def _unreserved_for(self, seconds: float, capacity: Capacity) -> Ints:
        """Work that is over before a claim is due may use its room."""
        return np.where(
            self._needed_in.get(capacity, inf) >= seconds, self._unclaimed(capacity), self._unreserved(capacity)
        )

    def _fit(self, placements: Sequence[PlacementRequest], max_priority: int) -> Assignment:
        later = FreeCapacity(cache(lambda capacity: free_later(capacity, max_priority) + self._reserved.free(capacity)))
        owing = [name for name in self.state.foreign if name != placements[0].group.job.namespace]
        if (assignment := self.packer.pack_job(placements, later, SearchLimit())) or not owing:
            return assignment
        from reconciler.planner.shares.claims import given_back

        # Or later jobs would have other workspaces give back room, which the queue then keeps them off.
        return self.packer.pack_job(placements, given_back(self.state, owing, later, is_sure=True), SearchLimit())

    def _holding_its_quota(self, placements: Sequence[PlacementRequest]) -> list[Allocation]:
        """The batch work that must end first if the job waits for quota. The job can then have that work's room."""
        first = placements[0].replicas[:1]
        together = [one for each in placements for one in each.replicas] if first[0].group.gang.starts_whole else first
        needed: Counter[Capacity] = Counter()
        for replica in together:
            needed.update({capacity: peak for capacity, peak, _ in replica.group.requests if capacity.is_allowance})
        if not (short := {capacity for capacity, amount in needed.items() if amount > capacity.free[0]}):
            return []
        ending = (alloc for held in self.state.allocs for alloc in held if alloc.reclaimability.ends)
        return [one for one in ending if one not in self._covering and any(r.capacity in short for r in one.requests)]

    def _unreserved(self, capacity: Capacity) -> Ints:
        if capacity not in self._kept_free:
            self._kept_free[capacity] = np.minimum(self._reserved.free(capacity) + self._covered.free(capacity), 0)
        return self._unclaimed(capacity) + self._kept_free[capacity]
