"""Deletions, outages and reruns that must not happen by accident."""

from collections.abc import Collection, Mapping, Sequence

from reconciler.cluster.instance import by_job
from reconciler.cluster.snapshot import Cluster, JobRecord, Snapshot
from reconciler.errors import ReconcilerError
from reconciler.plan.model import Cause, JobPlan, Plan
from reconciler.planner.desired import Desired
from reconciler.spec.job import namespace_of
from reconciler.text.wording import some_of

_MANY_JOBS = 10
_MOST_PERCENT = 30
# A scheduler does these without being given a new version of the job.
_MENDS = (Cause.RETRY, Cause.WAITING, Cause.MISSING, Cause.LOST, Cause.DRAINING, Cause.MISPLACED)
# No scheduler is told of these fields.
_ONLY_OURS = ("after", "allow_waiting", "protect")


class JobRefusedError(ReconcilerError):
    """What the plan would do to this one job is refused. A watch goes on with the others."""

    def __init__(self, job: str, message: str) -> None:
        super().__init__(message)
        self.job = job


class EmptiedError(JobRefusedError):
    """The plan would leave a protected job with nothing running."""

    def __init__(self, job: str, why: str) -> None:
        super().__init__(
            job,
            f"this would leave {job} with nothing running ({why}), and it has 'protect: true'; "
            "if that is meant, remove 'protect'",
        )


def kept_jobs(desired: Desired, snapshot: Snapshot) -> set[str]:
    return {job.id for job in desired.jobs} | {job for job in snapshot.records if not desired.covers(job)}


def refuse_protected(records: Mapping[str, JobRecord], kept: Collection[str]) -> None:
    if protected := sorted(name for name, record in records.items() if record.spec.protect and name not in kept):
        raise ReconcilerError(
            f"this would delete {', '.join(protected)}, which has 'protect: true'; apply it without that first"
        )


def refuse_emptying(plan: Plan, snapshot: Snapshot) -> None:
    """A protected service or system job keeps something running, unless its own scaling asks for nothing."""
    for job in plan.jobs:
        spec = job.spec
        if not (spec and spec.protect) or job.placed or spec.runs_to_completion:
            continue
        is_scaled_to_zero = not job.desired and any(group.scaling for group in spec.groups.values())
        running = {one.id for one in snapshot.cluster.instances if one.job == job.job and one.is_running}
        stop = next((one for one in plan.actions if one.verb in ("stop", "evict") and one.target in running), None)
        if stop and not is_scaled_to_zero:
            why = f"it is evicted for {stop.winner}" if stop.winner else "; ".join(job.reasons) or "its count is 0"
            raise EmptiedError(job.job, why)


def reruns(plan: Plan, snapshot: Snapshot) -> dict[str, str]:
    """Why each batch job is refused that its scheduler would run all over again, as it does for any new version."""
    cluster = snapshot.cluster
    whole = {job.job: job for job in plan.jobs if job.job in plan.records and _is_one_piece(job, cluster)}
    if not whole:
        return {}
    actions = [one for one in plan.actions if one.job in whole]
    submitted = {one.job for one in actions} | {name for name, job in whole.items() if job.blocked and job.diff}
    renewed = {name for name in submitted if _differs_from_the_clusters(whole[name], snapshot)}
    renewed |= {one.job for one in actions if one.cause not in _MENDS}
    stopped = {one.target for one in actions if one.verb != "place"}
    kept = (one for one in cluster.instances if one.job in renewed and one.may_have_succeeded and one.id not in stopped)
    found = {}
    for name, finished in sorted(by_job(kept).items()):
        record = plan.records[name]
        assert record
        members = {(one.group, one.index) for one in finished if record.wants_work_of(one)}
        if again := [f"{group}[{index}]" for group, index in record.spec.members if (group, index) in members]:
            subject = f"mending {name}" if whole[name].change == "none" else f"this change to {name}"
            found[name] = (
                f"{subject} would run its finished work again ({some_of(again)}), as the cluster cannot start only "
                "part of a batch job\n"
                "Give the job 'placement: exact', which runs only the rest. To run all of it again, change something "
                "besides 'resources' in the tasks of each group, such as an 'env' value."
            )
    return found


def _differs_from_the_clusters(job: JobPlan, snapshot: Snapshot) -> bool:
    status, record = snapshot.cluster.jobs.get(job.job), snapshot.records.get(job.job)
    if status and (status.is_stopped or status.edits):
        return True
    if record and job.spec and record.spec.versions != job.spec.versions:
        return True
    # With equal versions, a task differs only in what counts as sensitive.
    return any(one.path.partition("[")[0] not in _ONLY_OURS and ".tasks." not in one.path for one in job.diff)


def _is_one_piece(job: JobPlan, cluster: Cluster) -> bool:
    spec, capabilities = job.spec, cluster.capabilities
    if spec is None or spec.type != "batch" or spec.only_has_runs or cluster.launches_runs(job.job):
        return False
    return capabilities.submits_whole(spec) and not capabilities.paces


def mass_deletion(records: Mapping[str, JobRecord], kept: Collection[str], blank_files: Sequence[str]) -> str | None:
    records = {name: record for name, record in records.items() if not record.dispatch}
    deleted = records.keys() - set(kept)
    emptied = {namespace_of(name) for name in deleted} - {namespace_of(name) for name in records.keys() - deleted}
    if emptied:
        return f"it deletes every job of the namespace {min(emptied)}"
    if len(records) >= _MANY_JOBS and 100 * len(deleted) > _MOST_PERCENT * len(records):
        return f"it deletes {len(deleted)} of {len(records)} jobs"
    if deleted and blank_files:
        return f"it deletes {min(deleted)} while {blank_files[0]} is empty; if that is meant, remove the file"
    return None
