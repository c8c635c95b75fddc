"""How much of each namespace's quota a workspace uses before a plan, on the way, and after it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Self

from reconciler.cluster.resources import NOTHING, Resources, steady_size
from reconciler.cluster.shares import by_namespace, can_give_back
from reconciler.cluster.snapshot import Cluster, JobRecord, Snapshot
from reconciler.plan.model import Plan
from reconciler.spec.job import Job, namespace_of

_Counts = Callable[[str, str], bool]


def _all(job: str, group: str) -> bool:
    return True


class Course:
    """The workspace's use of each namespace, as a plan is carried out."""

    def __init__(self, plan: Plan, cluster: Cluster, counts: _Counts = _all, counted: _Counts = _all) -> None:
        """`counts` and `counted` say which groups of which jobs count, with the plan and before it."""
        self._jobs, self._counts = plan.records.keys(), counts
        running = [one for one in cluster.instances if one.is_live]
        live = {one.id: one for one in running if counts(one.job, one.group)}
        self.before = by_namespace(((one.job, one.steady) for one in running if counted(one.job, one.group)), {})
        self._start = by_namespace(((one.job, one.steady) for one in live.values()), {})
        self._at_first = self._held_in(cluster)
        self.after, self.highest, self._lowest = (defaultdict(Resources, self._start) for _ in range(3))
        for action in plan.actions:
            name = namespace_of(action.job)
            if action.verb == "place" and counts(action.job, action.group):
                self.after[name] = self.after[name].plus(steady_size(plan.spec_for(action).groups[action.group]))
                self.highest[name] = self.highest[name].at_least(self.after[name])
            elif action.verb in ("stop", "evict") and action.target in live:
                self.after[name] = self.after[name].minus(live[action.target].steady)
                self._lowest[name] = self._lowest[name].combined(self.after[name], min)

    @classmethod
    def of_firm_work(cls, plan: Plan, snapshot: Snapshot, beside: list[Plan]) -> Self:
        """That which is never evicted. A new definition can make it so as it runs."""

        def specs(records: Mapping[str, JobRecord | None]) -> dict[str, Job]:
            return {name: record.spec for name, record in records.items() if record}

        def is_firm(jobs: Mapping[str, Job], job: str, group: str) -> bool:
            spec = jobs.get(job)
            return spec is not None and group in spec.groups and not can_give_back(spec, spec.groups[group])

        old = specs(snapshot.records) | {name: job for one in beside for name, job in specs(one.records).items()}
        new = specs(plan.records)
        return cls(plan, snapshot.cluster, partial(is_firm, old | new), partial(is_firm, new | old))

    def top(self, namespace: str) -> Resources:
        return self.highest[namespace].at_least(self.before[namespace])

    def swing(self, namespace: str) -> Resources:
        """What is stopped counts too, as a successor or a rollback may need its quota."""
        return self.top(namespace).minus(self._lowest[namespace].combined(self.before[namespace], min))

    def yet_to_take(self, cluster: Cluster) -> dict[str, Resources]:
        held = self._held_in(cluster)
        most = {name: top.minus(self._start[name]).plus(self._at_first[name]) for name, top in self.highest.items()}
        return {name: top.minus(held[name]).at_least(NOTHING) for name, top in most.items()}

    def _held_in(self, cluster: Cluster) -> dict[str, Resources]:
        own = (one for one in cluster.instances if one.is_live and one.job in self._jobs)
        return by_namespace(((one.job, one.steady) for one in own if self._counts(one.job, one.group)), {})
