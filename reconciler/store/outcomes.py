"""How batch instances ended. A cluster forgets that when its objects are deleted, and our store does not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from reconciler.cluster.instance import Instance, instance_name
from reconciler.cluster.job_status import JobStatus, Launch
from reconciler.cluster.members import members_of
from reconciler.cluster.resources import NOTHING, peak_size, steady_size
from reconciler.cluster.snapshot import Cluster, JobRecord
from reconciler.formats.envelope import Format
from reconciler.plugins import Store, Write
from reconciler.store.journal import Journal
from reconciler.text.masking import redacted

_PREFIX = "outcomes/"
_OUTCOMES = Format("record of outcomes", list[Instance])
_UNSEEN = "it is gone from the cluster, so how it ended is not known"


class Outcomes:
    """The outcomes of batch instances, as they are stored now. A write is conditional on that."""

    def __init__(self, store: Store) -> None:
        self._store = store
        entries = {key.removeprefix(_PREFIX): entry for key, entry in store.read(_PREFIX).items()}
        self._revisions = {job: entry.revision for job, entry in entries.items()}
        self._ended = {job: _OUTCOMES.load(entry.value, f"the outcomes of {job}") for job, entry in entries.items()}

    def added_to(self, cluster: Cluster, records: Mapping[str, JobRecord]) -> Cluster:
        """The cluster with the outcomes that it has forgotten, and with `unknown` for batch work that is just gone."""
        recorded = {one.id: one for ended in self._ended.values() for one in ended}
        if not (recorded or any(record.spec.runs_to_completion for record in records.values())):
            return cluster
        by_name = {(one.name, one.version): one for one in recorded.values()}

        latest = {one.name: one for one in recorded.values()}

        def remembered(one: Instance) -> Instance:
            if cluster.launches_runs(one.job):  # the cluster collects a run long before a daily job has its next
                run = one if one.node else latest.get(one.name, one)
                return replace(run, version=one.version, secrets=one.secrets)
            if one.status not in ("unknown", "lost", "failed"):
                return one
            return recorded.get(one.id) or (by_name.get((one.name, one.version), one) if not one.exact else one)

        instances = [*map(remembered, cluster.instances)] if recorded else list(cluster.instances)
        shown = {one.id for one in instances} if recorded else ()
        instances += (one for one in recorded.values() if one.exact and one.id not in shown)
        instances += _left_behind(cluster, instances, recorded.values(), records)
        if gone := list(_vanished(cluster, instances, records)):
            # What an apply has stopped is missing until it has ended.
            unsettled = {job for one in Journal.find_all(self._store) for job in one.intent.records}
            instances += (one for one in gone if one.job not in unsettled)
        jobs = {job: _with_collected_run(one, self._ended.get(job, ())) for job, one in cluster.jobs.items()}
        return replace(cluster, instances=tuple(instances), jobs=jobs)

    def news_in(self, instances: Iterable[Instance], records: Mapping[str, JobRecord]) -> dict[str, list[Instance]]:
        """By job, the outcomes among these instances that are not stored."""
        known, news = {one.id for ended in self._ended.values() for one in ended}, defaultdict(list)
        for one in (one for one in instances if one.status in ("complete", "failed") and one.id not in known):
            record = records.get(one.job) if one.node or one.exact else None  # or it stands for no run
            if record and record.spec_of(one.group, one.version).runs_to_completion:
                words = redacted(one.detail), redacted(one.last_failure)
                news[one.job].append(replace(one, addresses={}, detail=words[0], last_failure=words[1]))
        return news

    def record(self, instances: Iterable[Instance], records: Mapping[str, JobRecord]) -> None:
        changed = {}
        for job, news in self.news_in(instances, records).items():
            again = {one.name for one in news}  # a cluster that was given the whole job runs it again unasked
            changed[job] = [*(one for one in self._ended.get(job, ()) if one.exact or one.name not in again), *news]
        self._write(changed)

    def forget(self, ids: Collection[str], deleted_jobs: Collection[str]) -> None:
        left = {job: [one for one in ended if one.id not in ids] for job, ended in self._ended.items()}
        left |= {job: [] for job in deleted_jobs if job in left}
        self._write({job: ended for job, ended in left.items() if ended != self._ended[job]})

    def _write(self, changed: Mapping[str, list[Instance]]) -> None:
        values = {job: _OUTCOMES.dump(ended) if ended else None for job, ended in changed.items()}
        if writes := [Write(_PREFIX + job, value, self._revisions.get(job, 0)) for job, value in values.items()]:
            self._store.write(writes)


def _with_collected_run(status: JobStatus, recorded: Iterable[Instance]) -> JobStatus:
    """The cluster may collect a periodic job's run long before the next."""
    if status.launches is None:
        return status
    runs = status.launches.runs
    later = {one.name for run in runs if run.has_ended for one in run.instances}
    if not (gone := tuple(one for one in recorded if one.of_run and one.name not in later)):
        return status
    began = min(one.started_at or one.ended_at or 0.0 for one in gone)
    collected = Launch(name="", due_at=began, instances=gone, has_ended=True)
    return replace(status, launches=replace(status.launches, runs=(collected, *runs)))


def _left_behind(
    cluster: Cluster, instances: list[Instance], recorded: Iterable[Instance], records: Mapping[str, JobRecord]
) -> list[Instance]:
    """What succeeded in a submitted batch job that has since been stopped, or is now placed exactly."""

    def still_counts(one: Instance) -> bool:
        record = records.get(one.job)
        return bool(
            record and record.spec.type == "batch" and not record.spec.only_has_runs and record.wants_work_of(one)
        )

    done = [one for one in recorded if one.status == "complete" and not (one.exact or one.of_run) and still_counts(one)]
    jobs = {one.job for one in done}
    shown = {one.name for one in instances if one.job in jobs} if jobs else ()
    return [
        replace(one, exact=not cluster.capabilities.submits_whole(records[one.job].spec))
        for one in done
        if one.name not in shown
    ]


def _vanished(cluster: Cluster, instances: list[Instance], records: Mapping[str, JobRecord]) -> Iterator[Instance]:
    started = {
        name: record
        for name, record in records.items()
        if record.spec.type == "batch" and not (record.gang_failed or record.spec.only_has_runs)
        if not cluster.capabilities.submits_whole(record.spec)
    }
    present = {(one.job, one.group, one.index) for one in instances if one.job in started} if started else set()
    for name, record in started.items():
        job, waiting = record.spec, members_of(record.unplaced) | members_of(record.unreplaced)
        timed_out = members_of(record.timed_out)
        for group, index in job.members:
            if (name, group, index) not in present and (group, index) not in waiting:
                one = Instance(
                    id=instance_name(name, group, index),
                    job=name,
                    group=group,
                    index=index,
                    node="",
                    version=job.versions[group],
                    status="unknown",
                    resources=NOTHING,
                    peak=peak_size(job.groups[group]),
                    steady=steady_size(job.groups[group]),
                    detail=_UNSEEN,
                )
                yield one.out_of_time() if (group, index) in timed_out else one
