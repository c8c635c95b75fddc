"""What the plan means for the namespaces' shares, and what it tells other workspaces."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from reconciler.cluster.resources import NOTHING, Resources, added_up
from reconciler.cluster.shared import Wait, Want
from reconciler.cluster.shares import borrowed_parts, by_namespace, can_give_back, others_waits, shares_of
from reconciler.errors import ReconcilerError
from reconciler.plan.model import Action, JobPlan, Plan, SharePlan
from reconciler.plan.publishing import foreign_on_claim, left_out, policy_diff, policy_warnings
from reconciler.planner.fit.greedy import Packer
from reconciler.planner.rules.borrowing import borrowers, claimed_by, growth, steady_of, used_by
from reconciler.planner.rules.limits.nodes import Resource
from reconciler.planner.rules.limits.quotas import FirmQuota, Loan, Quota
from reconciler.planner.state.arrays import Ints
from reconciler.planner.state.capacity import Capacity, FreeCapacity
from reconciler.planner.state.model import JobState, by_group
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.spec.job import namespace_of


def with_sharing(plan: Plan, state: PlanState, now: float) -> Plan:
    cluster, book = state.cluster, state.claims_on_us
    if not (state.has_loans or cluster.shared or plan.policy.scheduling.publish):
        return plan
    _refuse_overrun(plan, state)
    _refuse_keeping_loans(state)
    debtors = {namespace_of(victim) for victim, _ in book.repaid}
    priority = {one.id: one.job.priority for one in state.job_states if one.job}

    def gives_back(one: Action) -> bool:
        """A reprieve may have passed a victim on to another winner."""
        gap = priority.get(one.winner or "", 0) - priority[one.job]
        return (one.job, one.winner) in book.repaid or gap < plan.policy.scheduling.preemption_gap

    actions = tuple(
        replace(one, gives_back=True) if one.winner and namespace_of(one.job) in debtors and gives_back(one) else one
        for one in plan.actions
    )
    repaid = {(one.job, one.winner) for one in actions if one.gives_back}
    borrowed, waits = _borrowed(state), {wait.job: wait for wait in _waits(state, now)}
    theirs = {wait.job: wait for wait in others_waits(cluster)}

    claims = {one.id: claimed_by(state, one) for one in state.job_states if one.claim and one.pending}

    def annotated(job: JobPlan) -> JobPlan:
        held, claimed = borrowed.get(job.job, NOTHING), claims.get(job.job, NOTHING)
        notes = [f"it borrows {held}, and may have to give that back"] * (held != NOTHING)
        for winner in sorted(winner for victim, winner in repaid if winner and victim == job.job):
            whose = f" of the workspace {theirs[winner].workspace}" if winner in theirs else ""
            notes.append(f"it gives back borrowed quota to {winner}{whose}")
        return replace(job, borrowed=held, claimed=claimed, notes=(*job.notes, *notes))

    waiting = by_namespace(((wait.job, wait.total) for wait in (*waits.values(), *theirs.values())), {})
    shares = shares_of(state.terms, {name: used_by(state, name) for name in state.terms}, waiting)
    winners = sorted({winner for _, winner in repaid if winner and winner in theirs})
    sharing = SharePlan(
        shares=shares,
        policy_diff=() if plan.is_targeted else policy_diff(plan.policy, cluster.shared),
        policy_revision=cluster.shared.revision if cluster.shared else 0,
        waits=tuple(waits.values()) if state.foreign else (),
        serves={job: foreign_on_claim(theirs[job], cluster) for job in winners},
    )
    warnings = (*plan.warnings, *policy_warnings(plan.policy, cluster.shared))
    warnings += tuple(left_out(plan.policy, cluster) if sharing.policy_diff else ())
    return replace(plan, actions=actions, jobs=tuple(map(annotated, plan.jobs)), sharing=sharing, warnings=warnings)


def _refuse_overrun(plan: Plan, state: PlanState) -> None:
    """The cluster starts all of a job that it places itself, so what lacks quota would not wait."""
    changed = {job.job for job in plan.jobs if job.change != "none"}
    for job_state in (one for one in state.job_states if one.is_delegated and one.id in changed):
        asked = Counter[Capacity]()
        for replica in job_state.pending if job_state.job and not state.capabilities.is_steered(job_state.job) else ():
            asked.update({one.capacity: one.steady for one in replica.group.requests})
            asked.subtract({one.capacity: one.steady for one in replica.alloc.requests} if replica.alloc else {})
        for capacity, amount in asked.items():
            if type(capacity) in (Quota, FirmQuota, Loan) and amount > max(capacity.free[0], 0):
                raise ReconcilerError(
                    f"{job_state.id} would exceed {capacity.name}, as the cluster starts all of its instances; "
                    "ask for less, or give a service or batch job 'placement: exact', so that the rest waits"
                )


def _refuse_keeping_loans(state: PlanState) -> None:
    """Work that comes to be exempt from eviction as it runs, as by `protect`, is never placed as such."""
    for job_state in state.job_states if state.has_loans else ():
        job, before = job_state.job, job_state.record and job_state.record.spec
        if not (job and before) or all(can_give_back(job, group) for group in job.groups.values()):
            continue
        loose = {name for name, group in before.groups.items() if can_give_back(before, group)}
        for group in by_group(one for one in job_state.unfolded if one.alloc and one.group.name in loose):
            for capacity, _, _ in group.requests:
                if isinstance(capacity, FirmQuota) and capacity.free[0] < 0:
                    raise ReconcilerError(
                        f"{job_state.id} could no longer be evicted, and such work would then exceed {capacity.name} "
                        f"by {-capacity.free[0]}; only work that can be evicted may borrow, so ask for less"
                    )


def _borrowed(state: PlanState) -> dict[str, Resources]:
    owed = borrowers(state)
    replicas = (one for job in state.job_states if namespace_of(job.id) in owed for one in job.replicas)
    loose = [
        (one.group.job, one.alloc) for one in replicas if one.alloc and can_give_back(one.group.job, one.group.spec)
    ]
    loose.sort(key=lambda one: (-one[0].priority, one[0].id), reverse=True)
    return borrowed_parts(((job.id, job.id, steady_of(alloc)) for job, alloc in loose), owed)


def _waits(state: PlanState, now: float) -> Iterator[Wait]:
    own = state.cluster.shared.own_claims if state.cluster.shared else {}
    waiting = [one for one in state.job_states if one.job and one.pending and namespace_of(one.id) in state.terms]
    packer = Packer(state)
    for job_state in sorted(waiting, key=lambda one: (-one.pending[0].group.job.priority, one.id)):
        yield Wait(
            job=job_state.id,
            workspace="",
            since=own.get(job_state.id, now) if job_state.claim else 0,
            total=added_up(one.group.steady for one in job_state.pending),
            wants=_wants(packer, job_state),
            claim=job_state.claim,
            is_gang=job_state.gang.starts_whole,
            topology=job_state.pending[0].group.job.topology if job_state.claim else None,
            used=_reserved(state, namespace_of(job_state.id)) if job_state.claim else NOTHING,
        )


def _wants(packer: Packer, job_state: JobState) -> tuple[Want, ...]:
    """Work that could never fit, may not borrow, or had no use for its share, takes none from others."""
    state = packer.state
    if job_state.is_passed_over and not job_state.claim:
        return ()

    @cache
    def emptied(capacity: Capacity) -> Ints:
        if isinstance(capacity, Resource):
            return np.array(
                [node.with_cores(node.capacity).amount(capacity.name) for node in state.table.nodes], np.int64
            )
        if capacity.is_allowance and not isinstance(capacity, Loan):
            return capacity.free  # others cannot see the workspace's own limits, or the cluster's
        return capacity.free_without(lambda kind: True) + capacity.taken_back

    groups = by_group(job_state.pending)
    may_borrow = all(can_give_back(group.job, group.spec) for group in groups)
    if not (state.foreign and may_borrow and packer.could_start(job_state, FreeCapacity(emptied))):
        return ()
    starts = [job_state.gang.fewest] if job_state.gang.starts_whole else ([one] for one in job_state.pending)
    return tuple(Want(*one) for one in Counter(growth(start).at_least(NOTHING) for start in starts).items())


@per_plan
def _reserved(state: PlanState, namespace: str) -> Resources:
    """The namespace's use as other workspaces will see it, with the peaks that are not released."""
    held = Counter[str]()
    for alloc in (alloc for allocs in state.allocs for alloc in allocs if alloc.namespace == namespace):
        held.update({capacity.name: kept for capacity, _, kept in alloc.requests if isinstance(capacity, Resource)})
    return Resources.of(held).plus(state.foreign[namespace])
