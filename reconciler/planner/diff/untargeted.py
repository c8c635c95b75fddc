"""Jobs outside a plan's targets. Nothing of theirs is repaired or updated, but they can still be victims."""

from reconciler.cluster.instance import Instance
from reconciler.cluster.members import members_of
from reconciler.cluster.snapshot import JobRecord
from reconciler.plan.model import Cause
from reconciler.planner.diff.batch import is_overdue
from reconciler.planner.diff.canaries import ManualCanaries
from reconciler.planner.diff.running import by_member, in_order, keep_running, leave_alone, retire
from reconciler.planner.diff.successors import pair_up
from reconciler.planner.rules.gang import running_spec, runs_whole
from reconciler.planner.rules.group_info import group_info, running_requests
from reconciler.planner.state.model import JobState, Replica
from reconciler.planner.state.operations import add_finished, add_outgoing
from reconciler.planner.state.plan_state import PlanState


def keep_untargeted(
    state: PlanState, name: str, record: JobRecord | None, found: list[Instance], *, is_backed_off: bool
) -> JobState:
    job = record.spec if record else None
    job_state = JobState(id=name, job=job, record=record, is_untargeted=True)
    job_state.is_delegated = bool(job and state.capabilities.submits_whole(job, found))
    if is_backed_off and record and not runs_whole(record.spec, record, found):
        for instance in sorted((one for one in found if one.is_live), key=lambda one: one.id):
            job_state.is_halted = True
            retire(state, instance, Cause.GANG_BROKEN)
        return job_state
    if job and record and not (job.on_every_node or job.only_has_runs) and runs_whole(job, record, found):
        _add_replicas(state, job_state, record, found, ends_overdue=is_backed_off)
    kept = {replica.previous.id for replica in job_state.replicas if replica.previous}
    rest = in_order(by_member(one for one in found if one.is_live and one.id not in kept))
    for instance in _without_heirs(state, job_state, rest):
        leave_alone(state, instance, job)
    return job_state


def _add_replicas(
    state: PlanState, job_state: JobState, record: JobRecord, found: list[Instance], *, ends_overdue: bool
) -> None:
    """A victim starts again as in a plan of all jobs: as recorded, or as it was if its group waits at its canaries."""
    job, gang, members = record.spec, job_state.gang, by_member(found)
    gang.was_gang = gang.is_disbanding = not job.gang and running_spec(job, record, found).gang
    for name in sorted(job.groups):
        group = group_info(state, job, name, gang)
        waiting = ManualCanaries(state, group, found, {}) if name in record.canaries else None
        for index in record.indexes_of(name):
            namesakes = members.get((name, index), [])
            current = [one for one in namesakes if one.version == group.version]
            running = min(
                (one for one in namesakes if one.is_running),
                key=lambda one: (not record.is_canary(one), one not in current),
                default=None,
            )
            job_state.replicas.append(replica := Replica(job_state, group, index))
            if waiting and running and not (record.is_canary(running) or job_state.is_delegated):
                replica.group = waiting.group_as_it_was([running])
            if running and running in current and ends_overdue and is_overdue(state, group, running):
                replica.previous = running
                retire(state, running, Cause.TIMED_OUT)
                add_finished(replica, running.out_of_time())
            elif running:
                keep_running(state, replica, running)
            elif job.runs_to_completion and (done := next((one for one in current if one.may_have_succeeded), None)):
                add_finished(replica, done)


def _without_heirs(state: PlanState, job_state: JobState, rest: list[Instance]) -> list[Instance]:
    """What an update without room has left running under another name goes with its successor, or with its gang."""
    job, record, gang = job_state.job, job_state.record, job_state.gang
    if not (job and record and job_state.replicas and rest):
        return rest
    running = [one for one in rest if one.is_running]
    if gang.stops_whole:
        for one in running:
            add_outgoing(state, gang, one, running_requests(state, one, job, one.resources))
        return [one for one in rest if not one.is_running]
    waiting, names = members_of(record.unreplaced), {replica.member for replica in job_state.replicas}
    heirs = [replica for replica in job_state.replicas if replica.member in waiting and not replica.previous]
    taken = pair_up(state, job_state, (one for one in running if (one.group, one.index) not in names), heirs)
    return [one for one in rest if one.id not in taken]
