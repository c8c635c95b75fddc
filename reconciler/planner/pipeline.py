"""The planner from the top. README.md beside this file has the diagram and the vocabulary."""

from dataclasses import replace

from reconciler.cluster.snapshot import Snapshot
from reconciler.plan.model import Plan
from reconciler.plan.publishing import applied_but_refused, refuse_against_policy
from reconciler.planner.desired import Desired
from reconciler.planner.diff.jobs import diff_jobs
from reconciler.planner.guards import (
    JobRefusedError,
    kept_jobs,
    mass_deletion,
    refuse_emptying,
    refuse_protected,
    reruns,
)
from reconciler.planner.result.plan import build_plan
from reconciler.planner.result.sharing import with_sharing
from reconciler.planner.retries import against_outages, is_better, more_cautious
from reconciler.planner.rules.claim_homes import ClaimHomes
from reconciler.planner.schedule.loop import Scheduler
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.precautions import Precautions
from reconciler.planner.waves.order import order_into_waves


def make_plan(desired: Desired, snapshot: Snapshot, *, guarded: bool = True) -> Plan:
    """Without `guarded`, it shows even what `guards.py` would refuse, such as the deletion of a protected job."""
    covered = (job for job in desired.jobs if desired.covers(job.id) and desired.targets != frozenset({job.id}))
    if refused := applied_but_refused(desired.policy, covered, snapshot):
        desired = replace(desired, refused=frozenset(refused))
    refuse_against_policy(desired.policy, (job for job in desired.jobs if desired.covers(job.id)), snapshot.cluster)
    kept = kept_jobs(desired, snapshot)
    if guarded:
        refuse_protected(snapshot.records, kept)
    plan = _plan(desired, snapshot, Precautions())
    if precautions := against_outages(plan, desired):
        other = _plan(desired, snapshot, precautions)
        plan = other if is_better(other, plan, precautions) else plan
    if guarded and (again := reruns(plan, snapshot)):
        plan = _plan_without(again, plan, desired, snapshot)
    if guarded:
        refuse_emptying(plan, snapshot)
    plan = replace(plan, warnings=(*plan.warnings, *refused.values()))
    return replace(plan, mass_deletion=mass_deletion(snapshot.records, kept, desired.blank_files))


def _plan_without(again: dict[str, str], plan: Plan, desired: Desired, snapshot: Snapshot) -> Plan:
    """A rerun that nobody has asked for is only a warning. As an error, it would stop all care of the other jobs."""
    for job in (job for job in plan.jobs if job.job in again):
        if job.change != "none" or desired.targets == frozenset({job.job}):
            raise JobRefusedError(job.job, again[job.job])
    plan = make_plan(replace(desired, refused=desired.refused.union(again)), snapshot)
    return replace(plan, warnings=(*plan.warnings, *(f"a job is left as it is, since {why}" for why in again.values())))


def _plan(desired: Desired, snapshot: Snapshot, precautions: Precautions) -> Plan:
    scheduler = diff_and_schedule(desired, snapshot, precautions)  # steps 1 to 3
    scheduler.look_for_moves()
    state = scheduler.state
    actions = order_into_waves(state)  # 4. decide what can happen together
    plan = build_plan(state, actions, desired, snapshot)  # 5. describe the result, and why anything waits
    return with_sharing(plan, state, snapshot.taken_at)


def diff_and_schedule(desired: Desired, snapshot: Snapshot, precautions: Precautions) -> Scheduler:
    homes = ClaimHomes(snapshot.cluster, desired.jobs)
    while True:
        state = PlanState(homes.cluster, desired.policy, precautions, desired.may_not_evict)  # 1. number the nodes
        diff_jobs(state, desired, snapshot)  # 2. count what runs, and decide what must start, stop or change
        scheduler = _schedule(state, desired)  # 3. choose nodes and victims
        if homes.move_unused(state):
            continue
        if not (stricter := more_cautious(state)):
            return scheduler
        precautions = stricter


def _schedule(state: PlanState, desired: Desired) -> Scheduler:
    if not state.cluster.shared:
        return Scheduler(state, desired).run()
    from reconciler.planner.shares.claims import serve_claims, serve_the_rest

    unserved = serve_claims(state, desired.targets)
    scheduler = Scheduler(state, desired).run()
    while serve_the_rest(state, desired.targets, unserved):
        scheduler.run()
    return scheduler
