"""What is special to batch work: which of it is done, which runs again, and whose turn it is."""

from collections.abc import Collection

from reconciler.cluster.instance import Instance
from reconciler.cluster.snapshot import JobRecord
from reconciler.planner.state.model import GroupInfo, JobState, by_group
from reconciler.planner.state.operations import add_queued
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import Job

# A cluster that enforces the limit gets this long to do so.
_GRACE = 60.0


def review_history(state: PlanState, job_state: JobState, found: list[Instance], *, is_retried: bool) -> None:
    """Before the replicas are matched. A new `timeout` is in no version, and yet is a new try as any change is."""
    job, record = job_state.job, job_state.record
    if not (job and record and job.runs_to_completion):
        return
    before = record.spec.groups
    job_state.retried = {
        name for name, group in job.groups.items() if is_retried or before.get(name, group).timeout != group.timeout
    }
    done = [one for one in found if one.may_have_succeeded and one.group in job.groups]
    for name, tasks in sorted({(one.group, one.version.tasks) for one in done}):
        if tasks != job.versions[name].tasks and tasks in _same_work(job, name, record):
            job_state.resized[name] = (*job_state.resized.get(name, ()), tasks)


def _same_work(job: Job, name: str, record: JobRecord) -> Collection[str]:
    def is_alike(spec: Job) -> bool:
        if name not in spec.groups:
            return False
        return spec.versions[name].tasks == job.versions[name].tasks or spec.groups[name].work == job.groups[name].work

    own = [spec.versions[name].tasks for spec in record.specs if is_alike(spec)]
    return [*own, *record.resized.get(name, ())] if is_alike(record.spec) else own


def is_overdue(state: PlanState, group: GroupInfo, instance: Instance) -> bool:
    """Whether the plan must end this running instance. A gang's time is counted as a whole."""
    limit = group.spec.timeout
    if not limit or instance.started_at is None or not instance.exact or group.job.gang or group.job.on_every_node:
        return False
    return state.now - instance.started_at >= limit + _GRACE * state.capabilities.enforces_timeouts


def attempt_seconds(state: PlanState, members: list[Instance]) -> float:
    """How long a gang's present attempt has taken. One that has failed is over, whoever still runs."""
    began = min((one.started_at for one in members if one.started_at), default=state.now)
    ended = min((one.ended_at for one in members if one.status == "failed" and one.ended_at), default=state.now)
    return max(ended - began, 0.0)


def take_turns(job_state: JobState) -> None:
    """Under `max_concurrent`, the lowest indexes go first. What runs already is never stopped for it."""
    for group, replicas in by_group(job_state.unfolded).items():
        if most := group.spec.max_concurrent:
            turns = max(most - sum(replica.alloc is not None for replica in replicas), 0)
            for replica in [one for one in replicas if one.pending_reason and not one.alloc][turns:]:
                add_queued(replica)
