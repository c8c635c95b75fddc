"""Put a service's new replicas on separate nodes. It only moves what is placed already, and so costs no placement."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile, takewhile

import numpy as np

from reconciler.planner.fit.greedy import Packer
from reconciler.planner.rules.replacement import without
from reconciler.planner.rules.scores import ROUNDING
from reconciler.planner.rules.spread import SpreadScore
from reconciler.planner.state.arrays import Ints
from reconciler.planner.state.capacity import Capacity, Domain, FreeCapacity, Requests
from reconciler.planner.state.load import load_of
from reconciler.planner.state.model import Allocation, GroupInfo, JobState, Replica, Step, by_group
from reconciler.planner.state.operations import relocate
from reconciler.planner.state.search_limit import EXCHANGING_STEPS, SEPARATING_STEPS, SearchLimit


class Separator:
    """Moves and exchanges planned starts, once all that can be placed has been."""

    def __init__(self, packer: Packer, job_states: Sequence[JobState]) -> None:
        self.state, self.scores = packer.state, packer.scores
        self._services = [one for one in job_states if one.job and one.job.rolls and not one.job.on_every_node]
        self._passes, self._limit = SearchLimit(SEPARATING_STEPS), SearchLimit(EXCHANGING_STEPS)

    def separate(self, unreserved: FreeCapacity) -> bool:
        """Return whether anything has moved. That may free room for another pass."""
        if self._passes.is_spent:
            return False
        self._passes.spend(max(len(self.state.steps), SEPARATING_STEPS // 4))
        growing = [one for one in self._services if any(each.alloc and each.alloc.step for each in one.unfolded)]
        self._counts = {
            group: _NodeCounts(group, replicas) for one in growing for group, replicas in by_group(one.replicas).items()
        }
        if not (crowded := [own for own in self._counts.values() if not own.are_apart]):
            return False
        self._hold_back(unreserved, {alloc.step for own in crowded for alloc in own.allocs if alloc.step})
        crowded.sort(key=lambda own: bool(own.group.release))  # a move with a peak uses up more room than it leaves
        moved = sum(self._move(own) for own in crowded)
        exchanged = sum(self._exchange(own) for own in crowded if not (self._limit.is_spent or own.are_apart))
        return bool(moved + exchanged)

    def _hold_back(self, unreserved: FreeCapacity, movable: set[Step]) -> None:
        """A start keeps its place in the order of steps, so it may take only what is free from there on."""
        held: dict[Capacity, Ints] = defaultdict(lambda: np.zeros(len(self.state.table), dtype=np.int64))
        later: dict[Domain, int] = {}
        steps = self.state.steps
        steps = steps[sum(1 for _ in takewhile(lambda step: not step.starts, steps)) :]
        giving_back = (
            step for step in steps if step.frees_room or any(one.replica.group.release for one in step.starts)
        )
        self._busy = set[int]()
        for step in giving_back:
            self._busy.update(start.alloc.node for start in step.starts)
            self._busy.update(one.alloc.node for one in step.stops if one.alloc)
        steps = list(dropwhile(lambda step: step not in movable, steps))
        for step in reversed(steps) if self._busy else ():
            if step.stops or len(step.starts) != 1 or step.starts[0].alloc.node in self._busy:
                outlasting = step.predecessors if step.starts_first else []
                before = [one for one in step.stops if one not in outlasting]
                for domain, (during, after) in load_of(step.starts, before, outlasting).items():
                    taken = later[domain] = later.get(domain, 0) + after
                    if max(during, 0) > taken and domain[0].domains is None:
                        amounts, node = held[domain[0]], domain[1]
                        amounts[node] = max(amounts[node], max(during, 0) - taken)
        self._held, self._peaks = held, Counter[Domain]()
        self._room = FreeCapacity(
            lambda capacity: unreserved.free(capacity) - held[capacity] if capacity.domains is None else capacity.free
        )

    def _move(self, own: "_NodeCounts") -> int:
        """Level the replicas out, from the nodes with the most to the best of those with the fewest."""
        group, moved, requests, free = own.group, 0, _on_the_node(own.group), FreeCapacity()
        for nodes in self._alike_nodes(group, own.allocs):
            members = set(nodes.tolist()) if len(nodes) < len(group.feasible.open) else None
            while not own.are_apart and len(targets := self._room.with_room_for(requests, nodes)):
                counts = own.counts(len(self.state.table))
                movers = [one for one in own.crowded() if members is None or one.node in members]
                if not movers:
                    break
                hosts = np.array([one.node for one in movers], dtype=np.int64)
                relief = -self.scores.stranding(group, hosts, free, -1).max(initial=-np.inf)
                targets = targets[self.scores.stranding(group, targets, free) <= max(relief, 0) + ROUNDING]
                targets = targets[counts[targets] == (fewest := counts[targets].min(initial=len(own.allocs)))]
                ranked = targets[self.scores.of(group, targets, free)[0].argsort(kind="stable")[: len(movers)]]
                before = moved
                for alloc, node in zip(movers, ranked.tolist(), strict=False):
                    if own.on_node[alloc.node] > fewest + 1:
                        self._relocate(alloc, node)
                        moved += 1
                if moved == before:
                    break
        return moved

    def _exchange(self, own: "_NodeCounts") -> int:
        """Where no node has room for one more, a replica changes places with another instance that the plan starts."""
        exchanged = 0
        for alloc in own.crowded():
            if alloc.node not in self._busy and (other := next(self._partners(own, alloc), None)):
                here, there = alloc.node, other.node
                self._relocate(alloc, there)
                self._relocate(other, here)
                exchanged += 1
        return exchanged

    def _partners(self, own: "_NodeCounts", alloc: Allocation) -> Iterator[Allocation]:
        for nodes in self._alike_nodes(own.group, [alloc]) if self._limit.spend() else ():
            for there in map(int, nodes):
                if not self._limit.spend():
                    return
                if there not in self._busy and own.on_node[there] + 1 < own.on_node[alloc.node]:
                    movable = filter(_may_move, self.state.allocs[there])
                    others = {one.replica.group: one for one in movable if one.replica}
                    yield from (other for other in others.values() if self._may_exchange(alloc, other))

    def _may_exchange(self, alloc: Allocation, other: Allocation) -> bool:
        assert alloc.replica
        assert other.replica
        group, here, there = other.replica.group, alloc.node, other.node
        theirs = self._counts.get(group)
        if not (self._limit.spend() and group.feasible.is_open[here]):
            return False
        if theirs and theirs.on_node[here] >= theirs.on_node[there]:
            return False
        if group.steady != alloc.replica.group.steady and self.scores.has_devices[[here, there]].any():
            return False  # it might strand a GPU
        room = without([alloc, other], self._room.copy())
        fits = room.fit_count(_on_the_node(group), here) and room.fit_count(_on_the_node(alloc.replica.group), there)
        return bool(fits) and len(set(self._kinds(group, np.array([here, there])).tolist())) == 1

    def _relocate(self, alloc: Allocation, node: int) -> None:
        assert alloc.replica
        if alloc.node in self._busy or alloc.replica.group.release:
            self._busy.update([node] if alloc.replica.group.release else [])
            for capacity, peak, steady in _on_the_node(alloc.replica.group):
                self._held[capacity][alloc.node] += steady
                if (more := peak - steady - self._peaks[capacity, node]) > 0:  # peaks are held one after another
                    self._held[capacity][node] += more
                    self._peaks[capacity, node] += more
        if own := self._counts.get(alloc.replica.group):
            own.on_node[alloc.node] -= 1
            own.on_node[node] += 1
        relocate(self.state, alloc, node)

    def _alike_nodes(self, group: GroupInfo, allocs: Sequence[Allocation]) -> Iterator[Ints]:
        """For each kind of node that one of the allocations is on, all of that kind."""
        nodes = group.feasible.open
        kinds = self._kinds(group, np.append(nodes, [alloc.node for alloc in allocs]))
        return (nodes[kinds[: len(nodes)] == kind] for kind in sorted(set(kinds[len(nodes) :].tolist())))

    def _kinds(self, group: GroupInfo, nodes: Ints) -> Ints:
        """Equal for nodes that the spread, the affinities and the limits that nodes share do not tell apart."""
        shared = (capacity.domains for capacity, _, _ in group.requests if not capacity.is_allowance)
        traits = [domains[nodes] for domains in shared if domains is not None]
        traits += [] if group.affinity is None else [group.affinity[nodes].astype(np.int64)]
        kinds = SpreadScore(self.state.table, group, 0).classes(nodes)
        for trait in traits:
            kinds = np.unique(kinds * (np.ptp(trait) + 1) + trait, return_inverse=True)[1]
        return kinds


class _NodeCounts:
    """One group's instances, by node."""

    def __init__(self, group: GroupInfo, replicas: Sequence[Replica]) -> None:
        self.group = group
        self.allocs = [replica.alloc for replica in replicas if replica.alloc]
        self.on_node = Counter(alloc.node for alloc in self.allocs)

    def counts(self, nodes: int) -> Ints:
        counts = np.zeros(nodes, dtype=np.int64)
        counts[list(self.on_node)] = list(self.on_node.values())
        return counts

    @property
    def are_apart(self) -> bool:
        return self.on_node.total() == sum(map(bool, self.on_node.values()))

    def crowded(self) -> list[Allocation]:
        """The new ones that share a node with another, those with the most beside them first."""
        left, found = self.on_node.copy(), []
        for alloc in reversed(self.allocs):
            if left[alloc.node] > 1 and _may_move(alloc):
                found.append((left[alloc.node], alloc))
                left[alloc.node] -= 1
        found.reverse()
        return [alloc for _, alloc in sorted(found, key=lambda one: -one[0])]


def _may_move(alloc: Allocation) -> bool:
    """The plan starts it, alone, and has evicted nobody in the same step."""
    replica, step = alloc.replica, alloc.step
    if not (replica and step) or replica.pin or replica.group.gang.starts_whole:
        return False
    return not (step.stops and any(one.preemptor for one in step.stops))


def _on_the_node(group: GroupInfo) -> Requests:
    return tuple(request for request in group.requests if request.capacity.domains is None)
