"""The plan back to the instances that ran before an apply, on their earlier nodes where they fit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from reconciler.cluster.instance import Instance, by_job
from reconciler.cluster.members import as_runs, members_of
from reconciler.cluster.snapshot import JobRecord, Snapshot
from reconciler.plan.model import Cause, Plan
from reconciler.planner.desired import Desired
from reconciler.planner.diff.running import leave_alone
from reconciler.planner.result.plan import build_plan
from reconciler.planner.rollback.diff import diff_backwards, keeps_serving, unpin
from reconciler.planner.rules.claim_homes import ClaimHomes
from reconciler.planner.schedule.loop import Scheduler
from reconciler.planner.state.model import JobState, Replica
from reconciler.planner.state.operations import set_pending, stop_gang, stop_replica
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.precautions import Caution, Precautions
from reconciler.planner.waves.order import order_into_waves
from reconciler.spec.config import Policy
from reconciler.spec.job import Job


def plan_rollback(
    workspace: str,
    policy: Policy,
    attempted: Mapping[str, JobRecord | None],
    before: Sequence[Instance],
    snapshot: Snapshot,
    keep: Collection[str] = (),
) -> Plan:
    """`attempted` is what the apply was to record for its jobs, and `before` what they had when it began.

    The snapshot's records are the old ones, as only success writes them. The jobs in `keep` keep their healthy new
    instances, as their old versions have turned out not to be healthy.
    """
    restored = (snapshot.records[name].spec for name in attempted if name in snapshot.records)
    state = PlanState(ClaimHomes(snapshot.cluster, restored).cluster, policy, Precautions())
    now, then = by_job(snapshot.cluster.instances), by_job(before)
    for instance in snapshot.cluster.instances:
        if instance.job not in attempted and instance.is_live:
            leave_alone(state, instance)
    for name, record in sorted(attempted.items()):
        old = snapshot.records.get(name)
        state.job_states.append(job_state := JobState(id=name, job=old.spec if old else None, record=old))
        diff_backwards(state, job_state, record.spec if record else None, then[name], now[name], keeps=name in keep)
    _schedule(state, attempted)
    plan = build_plan(state, order_into_waves(state), Desired(workspace=workspace, jobs=(), policy=policy), snapshot)
    return replace(
        plan,
        actions=tuple(one if one.verb == "release" else replace(one, cause=Cause.ROLLBACK) for one in plan.actions),
        records={name: snapshot.records.get(name) for name in attempted},
    )


def record_after_rollback(
    record: JobRecord, attempted: JobRecord | None, then: Sequence[Instance], now: Sequence[Instance]
) -> JobRecord:
    """The old record, with the batch work that was not restored as waiting, and any new definition that still runs."""
    unplaced, earlier = members_of(record.unplaced), record.earlier
    if record.spec.runs_to_completion:
        present = {one.name for one in now}
        unplaced |= {(one.group, one.index) for one in then if not one.has_outcome and one.name not in present}
    strangers = (one for one in now if record.spec_of(one.group, one.version).versions.get(one.group) != one.version)
    if attempted and any(one.is_running and one.exact for one in strangers):
        earlier += (attempted.spec,)
    return record.model_copy(update={"unplaced": as_runs(unplaced), "earlier": earlier})


def _schedule(state: PlanState, attempted: Mapping[str, JobRecord | None]) -> None:
    """Each try gives up something more: first that nothing goes down, and then that all return to their nodes."""
    scheduler = Scheduler(state, preempt_and_queue=False)

    def run(caution: Caution) -> None:
        for job_state in state.job_states:
            job_state.caution = caution
        scheduler.run()

    run(Caution.NEVER)
    run(Caution.COUNT_UNPLACED)
    # New versions that could not be replaced in place may have stood in each other's way.
    for replica in _pending(state):
        if replica.alloc and not (_is_only_misplaced(replica) or keeps_serving(replica)):
            stop_replica(state, replica, Cause.ROLLBACK)
    run(Caution.COUNT_UNPLACED)
    for replica in _pending(state):
        if replica.alloc and _is_only_misplaced(replica):
            set_pending(state, replica, None)
        unpin(replica)
    run(Caution.COUNT_UNPLACED)
    _stop_partial_gangs(state)
    run(Caution.NONE)
    if kept_up := [(one, record) for one in state.job_states if _is_kept_up(one) and (record := attempted[one.id])]:
        for job_state, record in kept_up:  # with no other way back, the lower of the two versions' floors will do
            job_state.availability_cap = min(map(_fewest_available, (record.spec, job_state.job or record.spec)))
        run(Caution.NONE)
    _stop_partial_gangs(state)  # what stood in for a gang that never started is restored one by one


def _pending(state: PlanState) -> list[Replica]:
    return [replica for job_state in state.job_states for replica in job_state.pending]


def _is_only_misplaced(replica: Replica) -> bool:
    """It runs the old version, if not on its old node."""
    return replica.pending_reason in (Cause.MISPLACED, Cause.DRAINING)


def _is_kept_up(job_state: JobState) -> bool:
    return any(replica.kept_up and replica.alloc for replica in job_state.pending)


def _fewest_available(job: Job) -> int:
    if job.on_every_node or not job.rolls:
        return 0
    return min(max(group.count - job.update_of(name).max_parallel, 0) for name, group in job.groups.items())


def _stop_partial_gangs(state: PlanState) -> None:
    for job_state in state.job_states:
        is_gang = job_state.gang.starts_whole or (job_state.job and job_state.job.gang)
        if is_gang and job_state.pending and job_state.gang.holds_room:
            stop_gang(state, job_state.gang, Cause.ROLLBACK)
