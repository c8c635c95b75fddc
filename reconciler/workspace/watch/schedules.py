"""Where the cluster follows no schedule, a watch starts each run that is due, as `dispatch` would."""

from dataclasses import replace
from datetime import UTC, datetime

from reconciler.cluster.launches import launches_by_job
from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import ReconcilerError
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.spec.dispatch import Dispatch
from reconciler.spec.job import Job
from reconciler.workspace.dispatch import behind_the_queue


def due_runs(desired: Desired, snapshot: Snapshot) -> dict[str, float]:
    """For each job with a run to start, its time. Of several that were missed, that is the latest."""
    records, due = snapshot.records, dict[str, float]()
    periodic = [job.id for job in desired.jobs if job.periodic and job.id in records and desired.covers(job.id)]
    if not periodic or snapshot.cluster.capabilities.schedules:
        return due
    runs = launches_by_job(snapshot.cluster, records)
    for name in periodic:
        schedule, since = records[name].spec.periodic, records[name].scheduled_from
        if schedule and since and (schedule.overlap or all(run.status != "running" for run in runs[name])):
            latest = next(schedule.times(snapshot.taken_at, reverse=True), since)
            due |= {name: latest} if latest > since else {}
    return due


def plan_due_run(name: str, due_at: float, desired: Desired, snapshot: Snapshot) -> Plan:
    """The job is taken as it was last applied."""
    parent = snapshot.records[name]
    data = parent.spec.written(exclude={"periodic", "protect", "adopt", "after"})
    suffix = f"{datetime.fromtimestamp(due_at, UTC):%y%m%d%H%M}"
    run = Job.model_validate(data | {"name": f"{parent.spec.name}-{suffix}", "allow_waiting": True})
    if run.id in snapshot.records:
        raise ReconcilerError(f"its name is taken by {run.id}")
    plan = behind_the_queue(run, desired, snapshot)
    record = plan.records[run.id]
    assert record
    records = {
        run.id: record.model_copy(update={"dispatch": Dispatch(parent=name, inputs="", due_at=due_at)}),
        name: parent.model_copy(update={"scheduled_from": due_at}),
    }
    revisions = {**plan.revisions, name: snapshot.revisions[name]}
    return replace(plan, records={**plan.records, **records}, revisions=revisions)
