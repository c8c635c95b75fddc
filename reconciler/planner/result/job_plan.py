"""What the plan says of each job."""

from collections.abc import Iterator, Mapping

from reconciler.cluster.failures import gang_limit
from reconciler.cluster.instance import Instance
from reconciler.plan.definition import paths_holding
from reconciler.plan.model import Change, JobPlan
from reconciler.planner.desired import Desired
from reconciler.planner.result.field_diff import field_changes
from reconciler.planner.result.gangs import gang_notes, gang_shape
from reconciler.planner.result.reasons import why_blocked
from reconciler.planner.state.model import JobState
from reconciler.planner.state.plan_state import PlanState


def job_plan(state: PlanState, job_state: JobState, desired: Desired, *, outage: bool = False) -> JobPlan:
    job = job_state.job and job_state.job.at_full_size()
    before = job_state.record.spec.at_full_size() if job_state.record else None
    is_same = job_state.folded or before == job
    change: Change = "delete" if job is None else "create" if before is None else "none" if is_same else "update"
    reasons, nodes = why_blocked(state, job_state)
    replicas, gang, wanted = job_state.unfolded, job_state.gang, sum(job_state.counts.values())
    ended = [replica.finished for replica in replicas if replica.finished and replica.finished.status != "complete"]
    placed = wanted - sum(not (replica.alloc or replica.finished) for replica in replicas)
    if beside := job_state.beside_canaries:  # an old instance stands in for a canary that has no place
        placed += sum(not replica.alloc and replica.member in beside for replica in replicas)
    shape = gang_shape(state, job_state)
    return JobPlan(
        job=job_state.id,
        spec=job_state.job,
        change=change,
        desired=wanted,
        placed=wanted if gang.has_failed else placed + len(gang.outgoing),
        blocked=len(job_state.pending),
        queued=_queued(job_state),
        failed=wanted if gang.has_failed else len(ended),
        failures=tuple(_failures(job_state, ended)),
        outage=outage,
        diff=field_changes(before, job, desired.sensitive) if before and job and change == "update" else (),
        reasons=tuple(reasons),
        notes=(*gang_notes(job_state, shape), *_notes(job_state, desired.secrets)),
        gang=shape,
        drift=tuple(job_state.drift),
        nodes=nodes,
        hidden=paths_holding(job, desired.sensitive) if job and change == "create" else (),
        stuck_on=_stuck_on(state, job_state) if reasons else (),
        misses=_misses(job_state) if reasons else (),
    )


def _stuck_on(state: PlanState, job_state: JobState) -> tuple[str, ...]:
    staying = [one.alloc for one in job_state.pending if one.alloc and not one.group.job.on_every_node]
    nodes = (
        state.table.nodes[alloc.node]
        for alloc in (*staying, *(stop.alloc for stop in job_state.gang.outgoing))
        if alloc
    )
    return tuple(sorted(node.name for node in nodes if node.status == "draining"))


def _misses(job_state: JobState) -> tuple[str, ...]:
    return tuple(sorted({one.index for one in job_state.pending if one.group.job.on_every_node and not one.alloc}))


def _queued(job_state: JobState) -> int:
    is_batch = job_state.job and job_state.job.type == "batch"
    return sum(replica.is_queued for replica in job_state.unfolded) if is_batch else 0


def _failures(job_state: JobState, ended: list[Instance]) -> Iterator[str]:
    if job_state.gang.has_failed:
        limit = job_state.job and gang_limit(job_state.job)
        how = (
            "by its timeout"
            if limit and job_state.gang.seconds >= limit
            else f"after {job_state.gang.restarts} restarts"
        )
        yield f"the gang has failed {how}; it runs again when its definition changes, or with 'retry'"
        ended = [one for replica in job_state.replicas for one in replica.terminal if one.status == "failed"]
    elif failed := sum(one.status == "failed" for one in ended):
        yield f"{failed} of its instances failed; they run again when their definition changes, or with 'retry'"
    if unknown := sum(one.status == "unknown" for one in ended):
        yield f"nobody saw how {unknown} of its instances ended; they run again when their tasks change"
    for one in [one for one in ended if one.status == "failed" and one.detail][:3]:
        yield f"{one.group}[{one.index}] failed: {one.detail}"


def _notes(job_state: JobState, secrets: Mapping[str, str]) -> Iterator[str]:
    if job_state.is_halted:
        yield "the gang has lost a member, and is stopped whole until its next try"
    if job_state.is_delegated and any(replica.is_moved for replica in job_state.unfolded):
        yield "the cluster numbers its instances, and gives one that moves the lowest index that is free"
    if queued := _queued(job_state):
        yield f"{queued:,} of its instances {'wait their' if queued > 1 else 'waits its'} turn under max_concurrent"
    if kept := sum(replica.alloc is not None for replica in job_state.pending):
        yield f"{kept} of its instances cannot be replaced yet, and will keep running as they are"
    staying = (replica.alloc.instance for replica in job_state.unfolded if replica.alloc and not replica.pending_reason)
    is_service = job_state.job and not job_state.job.runs_to_completion
    if is_service and (ailing := [one for one in staying if one and not one.healthy]):
        detail = next((f": {one.detail}" for one in ailing if one.detail), "")
        yield f"{len(ailing)} of its instances {'are' if ailing[1:] else 'is'} not healthy{detail}"
    for group in job_state.counts:
        if group.peak != group.steady and not group.release and group.spec.release is not False:
            can_hand_over = group.job.placement == "exact" and not group.job.on_every_node
            advice = "; 'release: true' frees it if the provider can hand over" if can_hand_over else ""
            yield f"{group.name}: {group.peak.minus(group.steady)} stays reserved after each prestart{advice}"
        if unknown := sorted(group.spec.secret_names - secrets.keys()):
            yield f"{group.name}: not compared, as it is not set here: {', '.join(unknown)}"
