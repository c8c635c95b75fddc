"""Want each instance that ran before an apply, at its old version and on its old node."""

from collections.abc import Iterator

from reconciler.cluster.instance import Instance
from reconciler.plan.model import Cause
from reconciler.planner.diff.replicas import match_replica
from reconciler.planner.diff.running import by_member, in_order, leave_alone, retire
from reconciler.planner.diff.successors import pair_up
from reconciler.planner.rules.availability import note_who_is_up
from reconciler.planner.rules.gang import runs_whole
from reconciler.planner.rules.group_info import group_info, may_surge
from reconciler.planner.state.model import GroupInfo, JobState, Replica
from reconciler.planner.state.operations import set_pending
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import Job


def diff_backwards(
    state: PlanState,
    job_state: JobState,
    attempted: Job | None,
    then: list[Instance],
    now: list[Instance],
    *,
    keeps: bool,
) -> None:
    """With `keeps`, the healthy instances of the attempted version stay."""
    earlier = {instance.id for instance in then}
    ended = {instance.id for instance in then if not instance.is_live}
    is_new_gang = bool(attempted and attempted.gang and not (job_state.job and job_state.job.gang))
    # What had ended before the apply was left alone by it, and finished work is never undone.
    others = {one.id: one for one in now if one.id not in ended}
    namesakes = by_member(one for one in others.values() if one.id in earlier or not (is_new_gang and one.is_live))
    homeless, restored = [], list(_to_restore(state, job_state, attempted, then, now))
    has_canaries = job_state.record and job_state.record.canaries
    spared = earlier - {old.id for old, _ in restored} if has_canaries else ()
    for old, group in restored:
        job_state.replicas.append(replica := Replica(job_state, group, old.index, pin=old.node))
        found = _stand_ins(old, [one for one in namesakes.get(replica.member, []) if one.id not in spared])
        match_replica(state, replica, found, old.secrets)
        for one in found:
            del others[one.id]
        home = state.table.number.get(old.node, -1)
        if found and found[0].id == old.id:
            set_pending(state, replica, None)  # the apply never stopped it, so its troubles are not the rollback's
        elif home not in group.feasible.open:
            homeless.append(replica)
        elif replica.alloc and not replica.pending_reason and replica.alloc.node != home:
            set_pending(state, replica, Cause.MISPLACED)
    rest = in_order(by_member(others.values()))
    # What the apply started under another name serves until the old instances are back.
    names = {replica.member for replica in job_state.replicas}
    serving = [
        one for one in rest if one.is_up and not (one.id in earlier or (one.group, one.index) in names or is_new_gang)
    ]
    waiting = [replica for replica in job_state.pending if replica.group.job.rolls and not replica.alloc]
    succeeded = pair_up(state, job_state, serving, waiting)
    for replica, (old, _) in zip(job_state.replicas, restored, strict=True):
        replica.previous = old
    for replica in homeless:
        unpin(replica)
    for one in (one for one in rest if one.id not in succeeded):
        if not (one.may_have_succeeded or (one.id in earlier and one.is_live) or (keeps and one.is_up)):
            retire(state, one, Cause.GANG if is_new_gang else Cause.ROLLBACK)
        elif one.is_live:
            leave_alone(state, one)
    for replica in filter(keeps_serving, job_state.pending) if keeps else ():
        set_pending(state, replica, None)
    note_who_is_up(job_state)


def keeps_serving(replica: Replica) -> bool:
    """A service's healthy instance gives way only to a successor."""
    return replica.group.job.rolls and replica.alloc is not None and replica.alloc.is_up


def unpin(replica: Replica) -> None:
    """Let the replica use other nodes. A gang that has to move takes all of its members along."""
    for member in replica.group.gang.starting_with([replica]) if replica.pin else ():
        if not (member.group.spec.is_sticky or member.group.job.on_every_node):
            member.pin = None


def _to_restore(
    state: PlanState, job_state: JobState, attempted: Job | None, then: list[Instance], now: list[Instance]
) -> Iterator[tuple[Instance, GroupInfo]]:
    record = job_state.record
    if record is None or not runs_whole(record.spec, record, then):  # half a gang is not brought back
        return
    groups: dict[tuple[int, str], GroupInfo] = {}
    ran, running = by_member(one for one in then if one.is_live), {one.id for one in now if one.is_live}
    for alike in ran.values() if record.canaries else ():  # of a canary and its old instance, the one that is gone
        alike.sort(key=lambda one: (one.id in running, record.is_canary(one)))
    for old in in_order({key: alike[:1] for key, alike in ran.items()}):
        spec = record.spec_of(old.group, old.version)
        if old.group not in spec.groups:
            continue
        if not groups:  # what ran may be older than the record's definition
            job_state.gang.starts_whole = spec.gang
        if (key := (id(spec), old.group)) not in groups:
            groups[key] = group_info(state, _no_faster_than(attempted, spec, old.group), old.group, job_state.gang)
            if attempted and attempted.type == "service" and old.group in attempted.groups:
                groups[key].surges &= may_surge(attempted, old.group)  # either version may never run twice
        yield old, groups[key]


def _no_faster_than(attempted: Job | None, job: Job, name: str) -> Job:
    """The job with the lower of the two `max_parallel` for this group, as each version has promised its own."""
    if not (attempted and attempted.rolls and name in attempted.groups):
        return job
    limit, group = attempted.update_of(name).max_parallel, job.groups[name]
    if limit >= job.update_of(name).max_parallel:
        return job
    implied = group.implied.model_copy(update={"pace": group.implied.pace | {"max_parallel": limit}})
    return job.model_copy(update={"groups": {**job.groups, name: group.model_copy(update={"implied": implied})}})


def _stand_ins(old: Instance, namesakes: list[Instance]) -> list[Instance]:
    """The instance itself, or else those that bear its name. One that is not up takes no place from one that is."""
    survivor = [one for one in namesakes if one.id == old.id]
    return survivor or [one for one in namesakes if one.is_up] or namesakes
