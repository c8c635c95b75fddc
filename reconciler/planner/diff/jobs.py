"""For each job, list the replicas that are wanted, and match them with the instances that are there."""

from collections import Counter
from collections.abc import Mapping, Sequence

from reconciler.cluster.instance import Instance, by_job
from reconciler.cluster.snapshot import JobRecord, Snapshot
from reconciler.plan.model import Cause
from reconciler.planner.desired import Desired
from reconciler.planner.diff.batch import review_history, take_turns
from reconciler.planner.diff.canaries import ManualCanaries, note_automatic_canaries, note_who_stops_first
from reconciler.planner.diff.drift import note_drift
from reconciler.planner.diff.gangs import draw_up_roster, keep_together, review_gang
from reconciler.planner.diff.indexes import wanted_indexes
from reconciler.planner.diff.replicas import match_replica
from reconciler.planner.diff.running import ByMember, by_member, in_order, leave_alone, retire
from reconciler.planner.diff.successors import find_successors
from reconciler.planner.diff.unchanged import folded_groups
from reconciler.planner.diff.untargeted import keep_untargeted
from reconciler.planner.rules.availability import note_who_is_up
from reconciler.planner.rules.gang import at_its_size, running_spec
from reconciler.planner.rules.group_info import group_info, running_requests
from reconciler.planner.state.capacity import Domain
from reconciler.planner.state.model import GroupInfo, JobState, Replica, by_group
from reconciler.planner.state.operations import add_folded, add_outgoing, add_terminal, set_pending
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import Job


def diff_jobs(state: PlanState, desired: Desired, snapshot: Snapshot) -> None:
    jobs, instances = {job.id: job for job in desired.jobs}, by_job(snapshot.cluster.instances)
    state.now, state.forgotten = snapshot.taken_at, desired.forget
    for stand_in in desired.reserved:
        leave_alone(state, stand_in)
    for name in sorted({*jobs, *snapshot.records, *instances}):
        record, found = snapshot.records.get(name), instances[name]
        if name in desired.busy:
            job_state = keep_untargeted(state, name, None, found, is_backed_off=False)
        elif not desired.covers(name):
            is_backed_off = name in desired.backed_off or name in desired.held
            job_state = keep_untargeted(state, name, record, found, is_backed_off=is_backed_off)
        elif job := jobs.get(name):
            job_state = _diff_job(state, at_its_size(job, record, found), record, found, desired)
        else:
            job_state = JobState(id=name, job=None, record=record)
            for instance in in_order(by_member(found)):
                retire(state, instance, Cause.DELETED)
        if (desired.consolidate or desired.rebalance) and not job_state.up_at_first:
            note_who_is_up(job_state, may_move=True)
        job_state.caution = state.precautions.caution_of(name)
        state.job_states.append(job_state)


def _diff_job(
    state: PlanState, job: Job, record: JobRecord | None, found: list[Instance], desired: Desired
) -> JobState:
    job_state = JobState(id=job.id, job=job, record=record, is_delegated=state.capabilities.submits_whole(job, found))
    gang, secrets = job_state.gang, desired.secrets
    gang.was_gang = gang.is_disbanding = not job.gang and running_spec(job, record, found).gang
    was_service = record is not None and record.spec.type == "service" and not gang.was_gang
    has_canaries = was_service and job.has_canaries and job.id not in desired.promoted
    review_history(state, job_state, found, is_retried=job.id in desired.retried)
    groups = [group_info(state, job, name, gang) for name in sorted(job.groups)]
    if folded := folded_groups(state, job_state, groups, found, secrets):
        add_folded(state, job_state, folded)
    unmatched = {} if folded else _match(state, job_state, groups, found, secrets, has_canaries=has_canaries)
    if job.on_every_node and (found or record):
        job_state.replicas = [one for one in job_state.replicas if one.previous or _is_open(state, one)]
    if job.gang:
        unmatched = draw_up_roster(job_state, unmatched)
        keep_together(state, job_state)
    _let_go(state, job_state, in_order(unmatched), is_running=any(one.is_running for one in found))
    if _has_distinct_rules(job):
        _thin_out(state, job_state)
    if has_canaries:
        note_automatic_canaries(job_state)
    if job_state.is_delegated and not state.capabilities.paces:
        note_who_stops_first(job_state)
    note_drift(state, job_state)
    if job.type == "batch":
        take_turns(job_state)
    note_who_is_up(job_state)
    if gang.stops_whole:
        review_gang(state, job_state, found)
    return job_state


def _match(
    state: PlanState,
    job_state: JobState,
    groups: list[GroupInfo],
    found: list[Instance],
    secrets: Mapping[str, str],
    *,
    has_canaries: bool,
) -> ByMember:
    """Add the replicas, each with its namesakes. Return the other instances."""
    job, record = job_state.job, job_state.record
    assert job
    unmatched, before = by_member(found), _wanted_before(job, record)
    for group in groups:
        indexes = wanted_indexes(state, group, before.get(group.name, ()), unmatched)
        is_manual = has_canaries and job.update_of(group.name).promote == "manual"
        if is_manual and (canaries := ManualCanaries(state, group, found, secrets)).waits:
            canaries.add_replicas(indexes, unmatched)
            continue
        replicas = [Replica(job_state, group, index, None, Cause.NEW) for index in indexes]
        job_state.replicas += replicas
        for replica in replicas if job.on_every_node else ():
            replica.pin = replica.index
        for replica in replicas if record or found else ():
            match_replica(state, replica, unmatched.pop(replica.member, []), secrets)
    is_settled = not (record and (unmatched or job_state.pending))
    return unmatched if is_settled else _compare_with_record(state, job_state, before, unmatched)


def _wanted_before(job: Job, record: JobRecord | None) -> dict[str, Sequence[str]]:
    """The indexes of each group at the last apply."""
    if record is None or record.spec.type != job.type or record.spec.only_has_runs or job.on_every_node:
        return {}
    return {group: record.indexes_of(group) for group in record.spec.groups}


def _compare_with_record(
    state: PlanState, job_state: JobState, before: Mapping[str, Sequence[str]], unmatched: ByMember
) -> ByMember:
    """Tell missing replicas from new ones, and let new ones succeed unmatched instances. Return the rest of those."""
    job, record = job_state.job, job_state.record
    assert job and record
    members = {(group, index) for group, indexes in before.items() for index in indexes}
    for replica in (replica for replica in job_state.pending if not replica.is_canary):
        if not replica.previous and (record.spec == job if job.on_every_node else replica.member in members):
            set_pending(state, replica, Cause.MISSING)
    succeeded = find_successors(state, job_state, in_order(unmatched), members) if unmatched else set()
    return {member: [one for one in alike if one.id not in succeeded] for member, alike in unmatched.items()}


def _is_open(state: PlanState, replica: Replica) -> bool:
    return bool(replica.group.feasible.is_open[state.table.number[replica.index]])


def _let_go(state: PlanState, job_state: JobState, unwanted: list[Instance], *, is_running: bool) -> None:
    """These serve as no replica. What is part of a gang runs on until the next version can start."""
    job, gang = job_state.job, job_state.gang
    assert job
    to_replace = job_state.pending if unwanted and is_running and gang.stops_whole else []
    for instance in unwanted:
        # Finished work is remembered for as long as its group is, so that it never runs twice.
        if job.runs_to_completion and instance.may_have_succeeded and instance.group in job.groups and not job.periodic:
            continue
        if to_replace and instance.may_have_succeeded:  # without it, the gang that runs on would look broken
            add_terminal(to_replace[0], instance)
        elif gang.stops_whole and job_state.replicas and instance.is_running:
            add_outgoing(state, gang, instance, running_requests(state, instance, job, instance.resources))
        else:
            retire(state, instance, Cause.SURPLUS, job)


def _has_distinct_rules(job: Job) -> bool:
    scopes = (job.all_constraints, *(group.all_constraints for group in job.groups.values()))
    return any(rule.is_distinct for rules in scopes for rule in rules)


def _thin_out(state: PlanState, job_state: JobState) -> None:
    """Of the instances that could stay, move the last ones that a distinct_* rule has no room for."""
    taken: Counter[Domain] = Counter()
    limits = (capacity for group in job_state.folded for capacity, _, _ in group.requests if capacity.most)
    if job_state.folded and all(capacity.free.min() >= 0 for capacity in limits):
        return
    for group, replicas in by_group(job_state.replicas).items():
        capacities = [capacity for capacity, _, _ in group.requests if capacity.most]
        for replica in replicas:
            if replica.alloc and not replica.pending_reason:
                domains = [(capacity, capacity.domain(replica.alloc.node)) for capacity in capacities]
                if any(taken.get(domain, 0) >= domain[0].most for domain in domains):
                    set_pending(state, replica, Cause.MISPLACED)
                else:
                    taken.update(domains)
