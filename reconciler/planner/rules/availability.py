"""How many of a group's instances must stay up while others are replaced."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.planner.state.model import Allocation, JobState, Replica, Step, Stop
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.precautions import Caution


class Scope(NamedTuple):
    """Instances that are counted together: a job's, or those of one group's replicas."""

    job_state: JobState
    group: str | None = None
    by_name: bool = False
    """Leave out the instances of other groups that these replicas are to take over from."""

    def covers(self, alloc: Allocation) -> bool:
        assert alloc.replica
        is_stranger = self.by_name and alloc.instance and alloc.instance.group != self.group
        return self.group in (None, alloc.replica.group.name) and not is_stranger

    @property
    def replicas(self) -> list[Replica]:
        return [replica for replica in self.job_state.replicas if self.group in (None, replica.group.name)]

    @property
    def allocs(self) -> list[Allocation]:
        return [replica.alloc for replica in self.replicas if replica.alloc and self.covers(replica.alloc)]

    def min_available(self, placed: int, healthy: int) -> int:
        """The fewest that may be up, of so many that the plan leaves placed and so many that were healthy."""
        if not (replicas := self.replicas):
            return 0
        groups = {replica.group.name: replica.group for replica in replicas}.values()
        may_be_down = sum(group.job.update_of(group.name).max_parallel for group in groups)
        # A rollback has replicas only for the instances that ran, which may be fewer than the count.
        declared = self.job_state.job.groups if self.job_state.job else {}
        wanted = max(len(replicas), sum(declared[group.name].count for group in groups if group.name in declared))
        fewest = min(max(placed - may_be_down, int(wanted > may_be_down)), healthy)
        cap = self.job_state.availability_cap
        return fewest if cap is None else min(fewest, cap)


def note_who_is_up(job_state: JobState, *, may_move: bool = False) -> None:
    if job_state.pending or (may_move and job_state.replicas):
        replicas = job_state.replicas
        job_state.up_at_first = up = [replica.alloc for replica in replicas if replica.alloc and replica.alloc.is_up]
        job_state.is_degraded = replicas[0].group.job.rolls and 0 < len(up) < len(replicas)


def may_stop_first(state: PlanState, replica: Replica) -> bool:
    """Whether the replica's instance may stop ahead of its successor, once all that is planned so far has started."""
    job_state, old = replica.job_state, replica.alloc
    if not (old and old.is_up and _must_stay_available(state, replica)):
        return True
    for scope in (scope for scope in _group_scopes(replica) if scope.covers(old)):
        allocs = scope.allocs
        placed = len(scope.replicas if job_state.caution else allocs)
        healthy = sum(map(scope.covers, job_state.up_at_first))
        if sum(alloc.is_up for alloc in allocs) <= scope.min_available(placed, healthy):
            return False
    return job_state.caution < Caution.NEVER


class Slack:
    """How many more instances are up than must be, in the jobs of which a plan stops a healthy one first."""

    def __init__(self, state: PlanState) -> None:
        stopped: dict[JobState, set[Allocation]] = defaultdict(set)
        uncounted, dipping = set[Allocation](), set[JobState]()
        self._disturbed: set[JobState] = set()
        for step in (step for step in state.steps if step.stops):
            for stop in step.stops:
                if (old := stop.alloc) and old.replica and old.is_up and _must_stay_available(state, old.replica):
                    if stop.preemptor or not step.starts:  # it has no successor to wait for
                        uncounted.add(old)
                        self._disturbed.update([old.replica.job_state] if stop.preemptor else [])
                    else:
                        stopped[old.replica.job_state].add(old)
                        dipping.update(() if step.starts_first else [old.replica.job_state])
        self._steps, self._stopped = state.steps, stopped
        self._scopes: dict[tuple[JobState, str], list[Scope]] = {}
        self.at_first: dict[Scope, int] = {}
        for job_state in (job_state for job_state in stopped if job_state in dipping):
            self._measure(job_state, [alloc for alloc in job_state.up_at_first if alloc not in uncounted])

    def _measure(self, job_state: JobState, up: list[Allocation]) -> None:
        one_of_each = {replica.group.name: replica for replica in job_state.replicas}
        for name, replica in one_of_each.items():
            self._scopes[job_state, name] = [*_group_scopes(replica), Scope(job_state)]
        for scope in dict.fromkeys(scope for name in one_of_each for scope in self._scopes[job_state, name]):
            healthy, allocs = sum(map(scope.covers, up)), scope.allocs
            # Even where all may be down at once, they wait for one that costs nothing to start.
            is_helped = sum(alloc.is_up for alloc in allocs) > healthy
            self.at_first[scope] = healthy - max(scope.min_available(len(allocs), healthy), min(is_helped, healthy))

    def load(self, step: Step, outlasting: Sequence[Stop]) -> dict[Scope, list[int]]:
        """How many a step takes down: during its wave, and in all later waves. `outlasting` stop a wave later."""
        load: dict[Scope, list[int]] = {}
        for replica, _, _, _ in step.starts:
            for scope in self._scopes.get((replica.job_state, replica.group.name), ()):
                amounts = load[scope] = [0, -1]
                for stop in step.stops:
                    if (old := stop.alloc) in self._stopped[replica.job_state] and old and scope.covers(old):
                        amounts[:] = int(stop not in outlasting), 0
        return load

    def breached(self) -> set[JobState]:
        """The jobs that have too few of a group up if the steps are carried out in order. Evictions excuse that."""
        slack, found = dict(self.at_first), set()
        for step in self._steps if slack else ():
            for scope, (during, after) in self.load(step, step.predecessors if step.starts_first else ()).items():
                if during > slack[scope] and scope.group and not _may_all_be_down(scope):
                    found.add(scope.job_state)
                slack[scope] -= after
        return found - self._disturbed


def _may_all_be_down(scope: Scope) -> bool:
    return scope.min_available(len(scope.allocs), 1) == 0


def _group_scopes(replica: Replica) -> Iterator[Scope]:
    return (Scope(replica.job_state, replica.group.name, by_name) for by_name in (False, True))


def _must_stay_available(state: PlanState, replica: Replica) -> bool:
    """The cluster paces a job that is submitted to it whole, but a steered one is submitted only if that is safe."""
    job, capabilities = replica.group.job, state.capabilities
    return job.rolls and (not replica.job_state.is_delegated or capabilities.paces or capabilities.is_steered(job))
