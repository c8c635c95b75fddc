"""What `status` knows: the cluster, with what the records add to it."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Self

from reconciler.cluster.instance import Instance
from reconciler.cluster.job_status import Launch
from reconciler.cluster.launches import last_ended, launches_by_job
from reconciler.cluster.snapshot import Cluster, JobRecord
from reconciler.frozen import frozen
from reconciler.spec.periodic import Periodic
from reconciler.text.masking import redacted


@frozen()
class Timetable:
    """The runs of one periodic job."""

    periodic: Periodic
    runs: tuple[Launch, ...]
    """Oldest first."""
    next_at: float | None
    """None while the cluster has suspended it."""


@frozen(kw_only=True)
class Status(Cluster):
    """Its instances include those of the latest runs that the cluster has started."""

    taken_at: float
    records: Mapping[str, JobRecord] = field(repr=False)
    timetables: Mapping[str, Timetable]

    @classmethod
    def of(cls, cluster: Cluster, records: Mapping[str, JobRecord], now: float) -> Self:
        launches, timetables, instances = launches_by_job(cluster, records), {}, list(map(_masked, cluster.instances))
        for name, record in sorted(records.items()):
            if periodic := record.spec.periodic:
                runs = tuple(replace(run, instances=tuple(map(_masked, run.instances))) for run in launches[name])
                told = cluster.jobs[name].launches if name in cluster.jobs else None
                next_at = None if told and told.is_paused else next(periodic.times(now), None)
                timetables[name] = Timetable(periodic, runs, next_at)
                if told:
                    instances += (one for _, one in last_ended(runs).values())
                    instances += (one for run in runs if not run.has_ended for one in run.instances)
        known: dict[str, Any] = vars(cluster) | {"instances": tuple(instances)}
        return cls(**known, taken_at=now, records=records, timetables=timetables)

    def only(self, job: str) -> Self:
        """With the runs that were made from it."""
        runs = (name for name, record in self.records.items() if record.dispatch and record.dispatch.parent == job)
        names = {job, *runs}
        others = self.records.keys() - names

        def is_relevant(warning: str) -> bool:
            words = {word.rstrip(":,") for word in warning.split()}
            return bool(words & names or not words & others)

        return replace(
            self,
            instances=tuple(one for one in self.instances if one.job in names),
            timetables={name: one for name, one in self.timetables.items() if name == job},
            warnings=tuple(filter(is_relevant, self.warnings)),
        )

    def is_current(self, one: Instance) -> bool | None:
        """Whether it is of the version that was last applied, if that is known."""
        record = self.records.get(one.job)
        return record.spec.versions.get(one.group) == one.version if record else None


def _masked(one: Instance) -> Instance:
    if not (one.detail or one.last_failure):
        return one
    return replace(one, detail=redacted(one.detail), last_failure=redacted(one.last_failure))
