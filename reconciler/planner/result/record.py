"""The record that a successful apply stores for a job."""

from reconciler.cluster.members import Member, Runs, as_runs, members_of
from reconciler.cluster.snapshot import JobRecord
from reconciler.planner.state.model import JobState
from reconciler.spec.job import Job


def next_record(job_state: JobState, now: float) -> JobRecord | None:
    job, record = job_state.job, job_state.record
    if job is None:
        return None
    pending = job_state.pending
    if job_state.is_untargeted and record:
        gone = set(job.members) if job_state.is_halted else {replica.member for replica in pending}
        if overdue := {one.member for one in job_state.replicas if one.finished and one.finished.timed_out}:
            record = record.model_copy(update={"timed_out": as_runs(members_of(record.timed_out) | overdue)})
        return _after_losing(record, gone, now) if gone else record
    kept = [replica.alloc.instance for replica in pending if replica.alloc and replica.alloc.instance]
    kept += [stop.instance for stop in job_state.gang.outgoing]
    earlier: list[Job] = [*job_state.stable]
    for one in kept:
        if record and all(spec.versions.get(one.group) != one.version for spec in (job, *earlier)):
            earlier.append(record.spec_of(one.group, one.version))
    work = job_state.unfolded if job.runs_to_completion else ()
    queued = [replica for replica in work if replica.is_queued]
    since = record.waiting_since if record and record.waiting_since is not None else now
    return JobRecord(
        spec=record.spec if record and job_state.folded else job,  # equal, and quicker to compare
        earlier=tuple({id(spec): spec for spec in earlier}.values()),
        indexes=_indexes_with_gaps(job_state),
        unplaced=as_runs(replica.member for replica in (*pending, *queued) if not replica.alloc),
        unreplaced=as_runs(replica.member for replica in pending if replica.alloc),
        canaries=as_runs(one.member for one in job_state.replicas if one.is_canary) if job_state.stable else {},
        canary_secrets=job_state.canary_secrets,
        waiting_since=since if pending else None,
        homes={
            one.name: one.pin
            for one in job_state.gang.roster or pending
            if one.pin and not one.alloc and not job.on_every_node
        },
        gang_restarts=job_state.gang.restarts,
        gang_failed=job_state.gang.has_failed,
        gang_seconds=job_state.gang.seconds,
        timed_out=as_runs(replica.member for replica in work if replica.finished and replica.finished.timed_out),
        resized=job_state.resized,
        scaled_at=record.scaled_at if record else {},
        scheduled_from=record.scheduled_from if record and job.periodic else None,
        dispatch=record.dispatch if record else None,
    )


def _indexes_with_gaps(job_state: JobState) -> Runs:
    if job_state.folded and job_state.record:
        return job_state.record.indexes
    last = {replica.group.name: replica for replica in job_state.replicas if not replica.group.job.on_every_node}
    # Beside a canary, a replica may be of an earlier definition, with another count.
    groups = job_state.job.groups if job_state.job and job_state.stable else {}
    gapped = {name for name, one in last.items() if int(one.index) >= groups.get(name, one.group.spec).count}
    return as_runs(replica.member for replica in job_state.replicas if replica.group.name in gapped) if gapped else {}


def _after_losing(record: JobRecord, gone: set[Member], now: float) -> JobRecord:
    unplaced, unreplaced = as_runs(members_of(record.unplaced) | gone), as_runs(members_of(record.unreplaced) - gone)
    since = now if record.waiting_since is None else record.waiting_since
    return record.model_copy(update={"unplaced": unplaced, "unreplaced": unreplaced, "waiting_since": since})
