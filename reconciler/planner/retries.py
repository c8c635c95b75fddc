"""When a plan would take more of a service down than it must, the planner tries again with precautions."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.cluster.resources import NOTHING
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.planner.rules.availability import Slack
from reconciler.planner.rules.borrowing import used_by
from reconciler.planner.rules.group_info import may_surge
from reconciler.planner.state.model import JobState
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.precautions import Caution, Precautions
from reconciler.spec.job import namespace_of


def more_cautious(state: PlanState) -> Precautions | None:
    """Only the outcome shows how many may stop first, and which rollouts can finish. None if all was guessed right."""
    before = state.precautions
    levels = {job_state.id: before.caution_of(job_state.id) for job_state in Slack(state).breached()}
    raised = {job: Caution(level + 1) for job, level in levels.items() if level < max(Caution)}
    if raised:
        return replace(before, cautions={**before.cautions, **raised})
    held = {job_state.id for job_state in state.job_states if _is_updated_in_part(state, job_state)}
    held.update(_ahead_of_canaries(state))
    if held:
        return replace(before, held=before.held | held)
    unlent = _giving_back_without_debt(state) - before.unlent
    return replace(before, unlent=before.unlent | unlent) if unlent else None


def _giving_back_without_debt(state: PlanState) -> set[str]:
    """The namespaces that lose running work for a loan that was only planned, and that they have no more."""
    used = {name: used_by(state, name) for name in {namespace_of(job) for job, _ in state.claims_on_us.repaid}}
    losing = set[str]()
    for stop in (stop for step in state.steps for stop in step.stops) if used else ():
        if stop.alloc and (name := stop.alloc.namespace) in used:
            used[name] = used[name].plus(stop.instance.steady)
            losing.update([name] if stop.preemptor and namespace_of(stop.preemptor) != name else [])
    return {name for name in losing if state.terms[name].borrowed(used[name]) == NOTHING}


def _ahead_of_canaries(state: PlanState) -> Iterator[str]:
    """The jobs whose canaries were put behind their other replacements, to make room for someone's peak."""
    replaced = set[JobState]()
    for step in state.steps if any(one.behind_canaries for one in state.job_states) else ():
        if step.starts and (replica := step.starts[0].replica) in replica.job_state.behind_canaries:
            if step.is_canary and replica.job_state in replaced:
                yield replica.job_state.id
            elif any(stop.alloc and stop.alloc.replica is replica for stop in step.stops):
                replaced.add(replica.job_state)


def _is_updated_in_part(state: PlanState, job_state: JobState) -> bool:
    if not (job_state.is_delegated and job_state.job and state.capabilities.is_steered(job_state.job)):
        return False
    replicas = job_state.unfolded
    is_short = any(one.is_in_rollout or (one.is_canary and one.pending_reason) for one in replicas)
    return is_short and any(one.alloc and one.alloc.step for one in replicas)


def against_outages(plan: Plan, desired: Desired) -> Precautions | None:
    """Work is placed by priority, whatever that takes down. These precautions favour what would go down."""
    if not (down := [job.spec for job in plan.jobs if job.outage and job.spec]):
        return None
    victims = _victims(plan)
    starting = {action.job for action in plan.actions if action.verb == "place"}
    highest = max((job.priority for job in desired.jobs if job.id in starting), default=0)
    exempt = frozenset(job.id for job in down if job.protect and job.id in victims)
    overtaken = (job for job in down if job.id in starting - victims and job.priority < highest)
    head_start = frozenset(job.id for job in overtaken if any(may_surge(job, name) for name in job.groups))
    return Precautions(exempt=exempt, head_start=head_start) if exempt or head_start else None


def is_better(retry: Plan, first: Plan, precautions: Precautions) -> bool:
    """Whether the second try avoids an outage at no cost. Only a protected job may pass its turn to another victim."""
    exempt = precautions.exempt
    excused = _victims(retry) if exempt else set()
    blocked = {job.job: job.blocked for job in first.jobs}
    costs_nothing = all(job.blocked <= blocked.get(job.job, 0) for job in retry.jobs if job.job not in excused)
    helps = any(not job.outage for job in retry.jobs if job.job in exempt | precautions.head_start)
    disturbs = not exempt and (_down(retry) - _down(first) or retry.summary["evict"] > first.summary["evict"])
    return helps and costs_nothing and not disturbs


def _victims(plan: Plan) -> set[str]:
    return {action.job for action in plan.actions if action.winner}


def _down(plan: Plan) -> set[str]:
    return {job.job for job in plan.jobs if job.outage}
