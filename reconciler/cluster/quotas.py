"""The quotas that a cluster enforces by itself, and what an instance takes of them."""

from itertools import zip_longest
from typing import NamedTuple

from reconciler.cluster.resources import peak_size, steady_size
from reconciler.frozen import frozen
from reconciler.spec.group import Group
from reconciler.spec.implied import Extra
from reconciler.spec.task import Task


class Charge(NamedTuple):
    """What one instance takes of one quota."""

    quota: str
    peak: int
    kept: int
    """What is left of that after a release."""


class Scope(NamedTuple):
    """A condition on one of a group's implied `traits`. A trait that it does not have has the value ""."""

    trait: str
    values: tuple[str, ...]
    is_among: bool = True

    def admits(self, value: str) -> bool:
        return (value in self.values) is self.is_among


@frozen(kw_only=True)
class ClusterQuota:
    """One amount that a namespace may not exceed at any moment, so that peaks and surges count."""

    name: str
    """Unique in the cluster. It fits into "… has 2 left"."""
    namespace: str
    resource: str
    """cpu, memory, gpu, the name of a named resource, or instances."""
    most: int
    """What work that is not ours leaves of it."""
    counts_limits: bool = False
    """It counts what tasks may use at most, finished prestart tasks included, and not what they reserve."""
    default_limit: int = 0
    """What it counts for a task that has no such limit, or no such request."""
    scopes: tuple[Scope, ...] = ()
    """It counts only the groups that meet all of these."""

    def charge(self, group: Group, *, releases: bool) -> Charge | None:
        """For a new instance in its namespace."""
        if not all(scope.admits(group.implied.traits.get(scope.trait, "")) for scope in self.scopes):
            return None
        if self.resource == "instances":
            return Charge(self.name, 1, 1)
        peak, kept = (size(group).amount(self.resource) for size in (peak_size, steady_size))
        if self.counts_limits:
            peak, kept = self._limits(group, burst=peak - kept)
        elif self.default_limit and (
            unsized := [task for task in group.all_tasks if not getattr(task.resources, self.resource)]
        ):
            added = self.default_limit * max(sum(not task.runs_once_before for task in unsized), int(not peak))
            peak, kept = peak + added, kept + added
        return Charge(self.name, peak, kept if releases else peak) if peak else None

    def _limits(self, group: Group, burst: int) -> tuple[int, int]:
        extras = [group.implied.extras.get(name) for name in group.tasks]
        own = [(task, self._limit(task, extra)) for task, extra in zip_longest(group.all_tasks, extras)]
        sized = [(task, limit or self.default_limit) for task, limit in own]
        lasting = [(task, limit) for task, limit in sized if not task.runs_once_before]
        running = sum(limit for _, limit in lasting)
        sidecars = sum(limit for task, limit in lasting if task.lifecycle == "prestart")
        kept = max([running, *(sidecars + limit for task, limit in sized if task.runs_once_before)])
        return max(kept, running + burst * any(limit for _, limit in own)), kept

    def _limit(self, task: Task, extra: Extra | None) -> int:
        if extra and extra.limits is not None:
            return extra.limits[self.resource]
        if self.resource == "cpu":
            return task.resources.cpu * task.resources.hard_cpu_limit
        return max(task.resources.memory, task.resources.memory_max or 0)
