"""A gang runs whole or holds nothing: what follows from that for one that has lost members, or has changed."""

from collections import Counter

from reconciler.cluster.failures import fails_by_itself, gang_limit, restart_limit
from reconciler.cluster.instance import Instance
from reconciler.plan.model import Cause
from reconciler.planner.diff.batch import attempt_seconds
from reconciler.planner.diff.running import ByMember
from reconciler.planner.rules.gang import running_spec, runs_whole
from reconciler.planner.rules.topology import levels_of
from reconciler.planner.state.model import JobState, Replica, by_group
from reconciler.planner.state.operations import add_terminal, set_pending, stop_gang, stop_outgoing, trim_outgoing
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import Job

_GONE = (Cause.FAILED, Cause.LOST, Cause.MISSING)


def draw_up_roster(job_state: JobState, unmatched: ByMember) -> ByMember:
    """List all replicas that a gang with a `min_count` may have. Return the instances that none of them clears away."""
    job, record, gang = job_state.job, job_state.record, job_state.gang
    assert job
    if not any(group.min_count for group in job.groups.values()):
        return unmatched
    for group, replicas in by_group(job_state.replicas).items():
        gang.roster += replicas
        for index in range(group.spec.count, group.spec.full_count or 0):
            gang.roster.append(spare := Replica(job_state, group, str(index), pending_reason=Cause.NEW))
            spare.pin = record.homes.get(spare.name) if record and group.is_sticky else None
            found = unmatched.get(spare.member, []) if job.runs_to_completion else []
            for one in [one for one in found if one.may_have_succeeded]:
                add_terminal(spare, one)
                found.remove(one)
    is_raised = record is not None and len(gang.roster) > len(record.spec.at_full_size().members)
    gang.may_grow = is_raised and all(replica.alloc for replica in job_state.replicas)
    return unmatched


def keep_together(state: PlanState, job_state: JobState) -> None:
    """Members outside the required domain, which is the one with the most of them, are misplaced."""
    assert job_state.job
    if topology := job_state.job.topology:
        domains = levels_of(state, topology)[-1].domains
        held = {replica: int(domains[replica.alloc.node]) for replica in job_state.replicas if replica.alloc}
        for home, _ in Counter(held.values()).most_common(1):
            for replica in (replica for replica in held if held[replica] != home):
                set_pending(state, replica, replica.pending_reason or Cause.MISPLACED)


def review_gang(state: PlanState, job_state: JobState, found: list[Instance]) -> None:
    """Decide whether the gang is whole, and whether a broken batch gang starts again."""
    job, record, gang, replicas = job_state.job, job_state.record, job_state.gang, job_state.unfolded
    assert job
    gang.is_intact = runs_whole(job, record, found)
    is_unchanged = gang.starts_whole and record is not None and record.spec.versions == job.versions
    if record and is_unchanged:
        gang.restarts, gang.has_failed = record.gang_restarts, record.gang_failed
        gang.seconds = record.gang_seconds
        if _retry_or_time_out(state, job_state, job, found):
            return
    if not job_state.pending:
        stop_outgoing(state, gang)
    elif not running_spec(job, record, found).gang:
        # Instances from before the job became a gang stand in for its members, and no more of them are needed.
        trim_outgoing(state, gang, keep=sum(not (replica.alloc or replica.finished) for replica in replicas))
    elif job.runs_to_completion and record and is_unchanged:
        has_begun = any(replica.previous for replica in replicas) or not (record.unplaced or record.unreplaced)
        if gang.has_failed or (has_begun and any(replica.pending_reason in _GONE for replica in replicas)):
            _restart_or_fail(state, job_state, job, found)


def _retry_or_time_out(state: PlanState, job_state: JobState, job: Job, found: list[Instance]) -> bool:
    """Return whether that has settled what becomes of the gang."""
    gang, limit = job_state.gang, gang_limit(job)
    if job_state.retried and (gang.has_failed or any(one.status == "failed" for one in found)):
        gang.restarts, gang.seconds, gang.has_failed = 0, 0.0, False
        stop_gang(state, gang, Cause.RETRY)
    elif limit and not gang.has_failed and not all(one.may_have_succeeded for one in found):
        seconds = gang.seconds + attempt_seconds(state, found)
        if seconds < limit and not any(one.timed_out for one in found):
            gang.seconds = seconds if fails_by_itself(found, state.table.nodes) else gang.seconds
            return False
        gang.seconds, gang.has_failed = max(seconds, limit), True
        stop_gang(state, gang, Cause.TIMED_OUT, keep_ended=True)
    else:
        return False
    job_state.drift.clear()
    for replica in job_state.replicas:
        set_pending(state, replica, None if gang.has_failed else Cause.RETRY)
    return True


def _restart_or_fail(state: PlanState, job_state: JobState, job: Job, found: list[Instance]) -> None:
    gang = job_state.gang
    if not gang.has_failed and fails_by_itself(found, state.table.nodes):
        gang.has_failed = gang.restarts >= restart_limit(job)
        gang.restarts += not gang.has_failed
    stop_gang(state, gang, Cause.GANG_BROKEN, keep_ended=gang.has_failed)
    if gang.has_failed:
        job_state.drift.clear()
        for replica in job_state.replicas:
            set_pending(state, replica, None)
