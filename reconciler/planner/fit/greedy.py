"""Choose nodes for instances, given the room there is."""

import heapq
from collections.abc import Hashable, Iterable, Sequence
from math import inf

import numpy as np

from reconciler.planner.fit.backtrack import search_fit
from reconciler.planner.fit.sizes import largest_fit
from reconciler.planner.fit.topology import pack_close
from reconciler.planner.rules.replacement import room_to_replace
from reconciler.planner.rules.scores import PREFERENCE, Scores
from reconciler.planner.rules.spread import SpreadScore
from reconciler.planner.state.arrays import Floats, Ints
from reconciler.planner.state.capacity import FreeCapacity
from reconciler.planner.state.gang import Gang
from reconciler.planner.state.model import Assignment, GroupInfo, JobState, PlacementRequest, Replica, by_group
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.search_limit import SearchLimit

# A job that is no gang is searched for only up to this many groups and pinned nodes.
_MOST_PLACEMENTS_TO_SEARCH = 8


class Packer:
    """Chooses nodes for replicas in a given room."""

    def __init__(self, state: PlanState) -> None:
        self.state, self.scores = state, Scores(state)
        self._fruitless: set[Hashable] = set()

    def placements(self, replicas: Iterable[Replica]) -> list[PlacementRequest]:
        """Sort replicas by their group and the nodes that they may use, in the order in which they pack best."""
        found = []
        for group, alike in by_group(replicas).items():
            by_pin: dict[str | None, list[Replica]] = {}
            for replica in alike:
                by_pin.setdefault(replica.pin, []).append(replica)
            for pin, members in by_pin.items():
                node = self.state.table.number.get(pin or "")
                only = [node] if node is not None and group.feasible.is_open[node] else []
                found.append(PlacementRequest(members, np.array(only, dtype=np.int64) if pin else group.feasible.open))
        return sorted(found, key=lambda one: self.order(one.group, len(one.nodes))) if found[1:] else found

    def nodes_for(self, replica: Replica) -> Ints:
        return self.placements([replica])[0].nodes

    def pack(self, placement: PlacementRequest, room: FreeCapacity) -> Assignment:
        """Place as many of the replicas as fit, taking their requests from `room`."""
        group = placement.group
        nodes = room.with_room_for(group.start_requests, placement.nodes)
        if len(nodes) > 1 and group.job.spread_of(group.spec):
            chosen = self._by_shares(placement, nodes, room)
        elif group.algorithm == "spread":
            chosen = self._in_turn(group, len(placement.replicas), nodes, room)
        else:
            chosen = self._tightly(group, len(placement.replicas), nodes, room)
        return list(zip(placement.replicas, chosen, strict=False))

    def pack_whole(
        self, placements: Sequence[PlacementRequest], room: FreeCapacity, limit: SearchLimit
    ) -> Assignment | None:
        """Place every replica, or none, and keep to a gang's `topology`. `room` is left as it is."""
        if placements and placements[0].group.job.topology:
            return pack_close(self.state, self._pack_all, placements, room, limit)
        return self._pack_all(placements, room, limit)

    def pack_gang(self, gang: Gang, room: FreeCapacity, limit: SearchLimit) -> Assignment | None:
        """Place a gang that starts anew, with as many members as fit, in this room and the room that it leaves."""
        room = room_to_replace(gang.members, room.copy())

        def pack(members: list[Replica]) -> Assignment | None:
            return self.pack_whole(self.placements(members), room, limit)

        return largest_fit(gang, pack) if gang.roster else pack(gang.members)

    def _pack_all(
        self, placements: Sequence[PlacementRequest], room: FreeCapacity, limit: SearchLimit
    ) -> Assignment | None:
        trial, assignment = room.copy(), []
        for placement in placements:
            placed = self.pack(placement, trial)
            if len(placed) < len(placement.replicas):
                return self._search(placements, room, limit) if _is_worth_a_search(placements) else None
            assignment += placed
        return assignment

    def pack_each(self, placements: Sequence[PlacementRequest], room: FreeCapacity) -> Assignment:
        """Place as many as fit of each, taking their requests from `room`."""
        return [placed for placement in placements for placed in self.pack(placement, room)]

    def pack_job(self, placements: Sequence[PlacementRequest], room: FreeCapacity, limit: SearchLimit) -> Assignment:
        """Place all of a gang or none of it, and of any other job as much as fits."""
        if placements[0].group.gang.starts_whole:
            return self.pack_whole(placements, room, limit) or []
        return self.pack_each(placements, room)

    def could_start(self, job_state: JobState, room: FreeCapacity) -> bool:
        """Whether any more of the job would fit into this room."""
        if job_state.gang.starts_whole:
            room = room_to_replace(job_state.replicas, room.copy())
            return bool(self.pack_whole(self.placements(job_state.gang.fewest), room, SearchLimit()))
        return any(
            len(room_to_replace(replicas, room.copy()).with_room_for(replicas[0].group.start_requests, nodes))
            for replicas, nodes in self.placements(job_state.pending)
        )

    def order(self, group: GroupInfo, choices: int) -> tuple[float, ...]:
        """Bursts go first, while there is room for their peaks; then whatever is hardest to place."""
        bulk, peak = self.scores.bulk, group.peak
        burst = bulk(peak.minus(group.steady)) if group.release else 0
        rare = -len(peak.others), -peak.gpu
        return -burst, choices, not group.gang.starts_whole, *rare, -bulk(peak), -sum(peak)

    def _search(
        self, placements: Sequence[PlacementRequest], room: FreeCapacity, limit: SearchLimit
    ) -> Assignment | None:
        """Every round asks again, so a search that reached its limit is remembered with all that it depended on."""
        capacities = dict.fromkeys(
            request.capacity for placement in placements for request in placement.group.start_requests
        )
        key = (
            limit.steps,
            *((placement.group, len(placement.replicas), placement.nodes.tobytes()) for placement in placements),
            *(room.free(capacity).tobytes() for capacity in capacities),
        )
        if key in self._fruitless:
            limit.steps = 0
            return None
        found = search_fit(placements, room, limit)
        if not found and limit.is_spent:
            self._fruitless.add(key)
        return found

    def _tightly(self, group: GroupInfo, count: int, nodes: Ints, room: FreeCapacity) -> list[int]:
        """Fill the best node and then the next, leaving one early only where it would strand more GPUs."""
        chosen: list[int] = []
        while len(nodes):
            score, penalty = self.scores.of(group, nodes, room)
            ranked = _best_first(score + penalty, count - len(chosen) + 1)
            penalties, passed_over = [*penalty[ranked].tolist(), inf], inf
            for at, node in enumerate(nodes[ranked].tolist()):
                if penalties[at] > passed_over:
                    break
                most = min(count - len(chosen), room.fit_count(group.start_requests, node))
                taken, further_penalty = self.scores.until_penalty(group, node, room, most, penalties[at + 1])
                room.take(group.start_requests, node, taken)
                chosen += [node] * taken
                if len(chosen) == count:
                    return chosen
                passed_over = min(passed_over, further_penalty)
            nodes = room.with_room_for(group.start_requests, nodes)
        return chosen

    def _in_turn(self, group: GroupInfo, count: int, nodes: Ints, room: FreeCapacity) -> list[int]:
        chosen: list[int] = []
        while len(nodes) and len(chosen) < count:
            ranked = nodes[_best_first(np.add(*self.scores.of(group, nodes, room)), count - len(chosen))]
            if group.affinity is not None:
                ranked = ranked[group.affinity[ranked] == group.affinity[ranked[0]]]
            for node in ranked.tolist():
                if room.fit_count(group.start_requests, node):
                    room.take(group.start_requests, node)
                    chosen.append(node)
            nodes = room.with_room_for(group.start_requests, nodes)
        return chosen

    def _by_shares(self, placement: PlacementRequest, nodes: Ints, room: FreeCapacity) -> list[int]:
        """Nodes with the same values are crowded alike, so only the best of each class has to be compared."""
        group, spread = placement.group, SpreadScore.of(self.state.table, placement)
        scores, classes = np.add(*self.scores.of(group, nodes, room)), spread.classes(nodes)
        order = np.lexsort((scores, classes))
        nodes, scores = nodes[order], scores[order]
        firsts = np.flatnonzero(np.diff(classes[order], prepend=-1))
        ends, samples, best = [*firsts[1:].tolist(), len(nodes)], nodes[firsts], scores[firsts]
        heaps: dict[int, list[tuple[float, int]]] = {}
        growth, crowding = self.scores.growth(group), spread.crowding_of(samples)
        chosen: list[int] = []
        while len(chosen) < len(placement.replicas):
            if best[at := int((best + PREFERENCE * crowding()).argmin())] == inf:
                break
            if at not in heaps:
                span = slice(firsts[at], ends[at])
                heaps[at] = list(zip(scores[span].tolist(), nodes[span].tolist(), strict=True))
            score, node = heapq.heappop(heap := heaps[at])
            if capacity := room.fit_count(group.start_requests, node):
                room.take(group.start_requests, node)
                spread.add(node)
                chosen.append(node)
            if capacity > 1:
                heapq.heappush(heap, (score + growth[node], node))
            best[at] = heap[0][0] if heap else inf
        return chosen


def _best_first(scores: Floats, count: int) -> Ints:
    """The positions of the `count` lowest scores. Of equal ones, the first wins."""
    if count >= len(scores):
        return scores.argsort(kind="stable")
    best = np.flatnonzero(scores <= np.partition(scores, count - 1)[count - 1])
    return best[scores[best].argsort(kind="stable")[:count]]


def _is_worth_a_search(placements: Sequence[PlacementRequest]) -> bool:
    group = placements[0].group
    if len(placements) == 1:  # instances that are alike can only get in each other's way through distinct_property
        return group.gang.starts_whole and any(request.capacity.most for request in group.requests)
    return group.gang.starts_whole or len(placements) <= _MOST_PLACEMENTS_TO_SEARCH
