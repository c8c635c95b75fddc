"""When placing jobs one after another leaves some out, rearrange what the plan starts so that more of them fit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import starmap

import numpy as np

from reconciler.cluster.resources import added_up
from reconciler.planner.repack.confine import confinements
from reconciler.planner.repack.decode import Decoder
from reconciler.planner.repack.encode import ItemTypes, can_encode
from reconciler.planner.repack.strategy import solve
from reconciler.planner.rules.limits.nodes import resource
from reconciler.planner.state.arrays import Ints
from reconciler.planner.state.capacity import Capacity, FreeCapacity
from reconciler.planner.state.model import GroupInfo, JobState, Replica, Start, Step, by_group
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.search_limit import REPACKING_STEPS, SearchLimit

_INSTANCES_PER_STEP = 200
# So many instances may be moved for each one that is left out, and never fewer than so many in all.
_MOVED_FOR_EACH, _MOVED_AT_LEAST = 25, 8_000


class Repacker:
    """Encodes planned starts as a packing problem, has it solved, and commits a better solution."""

    def __init__(self, state: PlanState) -> None:
        self.state = state
        self._limit = SearchLimit(REPACKING_STEPS)
        self._fits_an_empty_node = cache(self._has_host)

    def fit_more(self, job_states: Sequence[JobState], steps: Iterable[Step], room: FreeCapacity) -> bool:
        """Place more of these jobs by moving what `steps` start. No other job's instances may lose their places."""
        if self._limit.is_spent or not (blocked := self._blocked(job_states, room)):
            return False
        starts = [start for step in steps if not step.frees_room for start in step.starts]
        nodes, starts = self._scope(starts, blocked, room)
        if not (movable := _movable(starts)):
            return False
        optional = _may_lose(movable, set(job_states)) + blocked
        tries = confinements(self.state, movable, blocked, room)
        gangs = {replica for replica in blocked if replica.group.job.topology}
        for confinement in tries:
            self._limit.spend(len(movable) // _INSTANCES_PER_STEP)
            item_types = ItemTypes(self.state, movable + blocked, nodes, room, confinement)
            if self._improve(item_types, optional, for_one_of=set() if confinement is tries[-1] else gangs):
                return True
            if self._limit.is_spent:
                break
        return False

    def _improve(self, item_types: ItemTypes, optional: list[Replica], for_one_of: set[Replica]) -> bool:
        decoder = Decoder(item_types, optional)
        problem = item_types.problem(decoder.optional, keep_preferences=False)
        if not problem.may_hold_more(item_types.now):
            return False
        best = item_types.now
        if item_types.has_preferences:
            with self._limit.half() as limit:
                best = solve(item_types.problem(decoder.optional, keep_preferences=True), best, decoder, limit)
        # Only what is still left out is worth a preference, so a solution that keeps them is improved, not made anew.
        best = solve(problem, best, decoder, self._limit, may_construct=not item_types.has_preferences)
        if best is item_types.now or (for_one_of and for_one_of.issubset(decoder.unplaced(problem, best))):
            return False
        decoder.carry_out(problem, best)
        return True

    def could_help(self, job_state: JobState) -> bool:
        """False if the job lacks what no move gives: quota, or a node that would do if it were empty."""
        gang = job_state.gang

        def may_start(group: GroupInfo, replicas: list[Replica]) -> bool:
            is_new = not (gang.outgoing or any(replica.alloc for replica in gang.starting_with(replicas)))
            is_barred = any(capacity.is_allowance and capacity.free[0] < peak for capacity, peak, _ in group.requests)
            return self._fits_an_empty_node(group) and not (is_new and is_barred)

        return (all if gang.starts_whole else any)(starmap(may_start, by_group(job_state.pending).items()))

    def _blocked(self, job_states: Sequence[JobState], room: FreeCapacity) -> list[Replica]:
        """Those that the free room would be enough for, were it all in one place."""
        spare: dict[Capacity, int] = {}

        def take(group: GroupInfo, count: int) -> None:
            for capacity, _, steady in group.requests:
                spare[capacity] -= count * steady

        def room_for(group: GroupInfo) -> int:
            for capacity, _, _ in group.requests:
                if capacity not in spare:
                    spare[capacity] = int(room.free(capacity).clip(0).sum())
            most = min(spare[capacity] // steady for capacity, _, steady in group.requests if steady)
            return most if most and self._fits_an_empty_node(group) and can_encode(group) else 0

        found: list[Replica] = []
        for job_state in job_states:
            waiting = _waiting(job_state)
            taken = {}
            for group, replicas in by_group(waiting).items():
                taken[group] = replicas[: room_for(group)]
                take(group, len(taken[group]))
            if job_state.gang.starts_whole and sum(map(len, taken.values())) < len(waiting):
                for group, replicas in taken.items():
                    take(group, -len(replicas))
            else:
                found += (replica for replicas in taken.values() for replica in replicas)
        return found

    def _has_host(self, group: GroupInfo) -> bool:
        return bool((group.feasible.is_open & self.state.table.large_enough(group.peak)).any())

    def _scope(self, starts: list[Start], blocked: list[Replica], room: FreeCapacity) -> tuple[Ints, list[Start]]:
        """Work in proportion to the gain: on the emptiest nodes, and first on those that the blocked could use."""
        most, count = max(_MOVED_FOR_EACH * len(blocked), _MOVED_AT_LEAST), len(self.state.table)
        if len(starts) <= most:
            return np.arange(count), starts
        hosts = np.array([start.alloc.node for start in starts])
        is_open = np.logical_or.reduce([one.is_open for one in {replica.group.feasible for replica in blocked}])
        asked = added_up(replica.group.steady for replica in blocked).amounts()
        free = np.array([room.free(resource(self.state, name)).clip(0) for name in asked])
        scarcity = np.array([*asked.values()]) / np.maximum(free.sum(axis=1), 1) ** 2.0
        order = np.lexsort((-scarcity @ free, ~is_open))
        nodes = np.sort(order[: 1 + np.searchsorted(np.bincount(hosts, minlength=count)[order].cumsum(), most)])
        return nodes, [starts[at] for at in np.flatnonzero(np.isin(hosts, nodes)).tolist()]


def _waiting(job_state: JobState) -> list[Replica]:
    """The replicas that hold nothing, and could go anywhere."""
    gang, replicas = job_state.gang, job_state.gang.fewest
    if not gang.stops_whole:
        return [replica for replica in job_state.pending if not (replica.alloc or replica.pin)]
    is_free = gang.starts_whole and job_state.pending and not (gang.holds_room or any(one.pin for one in replicas))
    return replicas if is_free else []


def _movable(starts: list[Start]) -> list[Replica]:
    """To move a member starts its whole gang later. So all that have peaks must be there to be given room for them."""
    encodable = set(filter(can_encode, {start.replica.group for start in starts}))
    replicas = dict.fromkeys(one for one, *_ in starts if one.group in encodable and not one.pin)
    gangs = {start.alloc.step for start in starts if start.replica.group.gang.starts_whole}
    for members in (step.starts for step in gangs if step):
        if any(one.replica.group.release for one in members) and not all(one.replica in replicas for one in members):
            for one in members:
                replicas.pop(one.replica, None)
    return list(replicas)


def _may_lose(movable: list[Replica], peers: set[JobState]) -> list[Replica]:
    """The peers' instances that take over from none that ran. A gang's only if all of its members are new."""
    new = [replica for replica in movable if replica.job_state in peers]
    new = [one for one in new if not (one.previous and (one.previous.is_live or one.group.gang.starts_whole))]
    counts = Counter(replica.job_state for replica in new)
    return [one for one in new if counts[one.job_state] >= len(one.group.gang.starting_with([one]))]
