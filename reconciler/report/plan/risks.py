"""What a reviewer must see first. Every view takes its order from here."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from reconciler.plan.model import Action, JobPlan, Plan
from reconciler.report.lines import instances_label, nodes_label
from reconciler.report.plan.steps import actions_by_job
from reconciler.text.wording import counted

_RISKS = ("outage", "evicted", "deleted", "blocked", "failed", "")


class Eviction(NamedTuple):
    """Instances of one group that make room for one job, in words."""

    job: str
    instances: str
    nodes: str
    winner: str
    fate: str


def risk_of(job: JobPlan, actions: Sequence[Action]) -> str:
    """The worst that befalls the job, or "" if it is none of these."""
    is_evicted = any(action.verb == "evict" for action in actions)
    return _RISKS[
        (job.outage, is_evicted, job.change == "delete", job.outcome != "full", job.failed > 0, True).index(True)
    ]


def risk_rank(job: JobPlan, actions: Sequence[Action]) -> int:
    """The lower, the earlier the job is shown."""
    return _RISKS.index(risk_of(job, actions))


def evictions_of(plan: Plan) -> list[Eviction]:
    """The largest first."""
    alike: dict[tuple[str, str, str], list[Action]] = defaultdict(list)
    for action in plan.actions:
        if action.verb == "evict":
            alike[action.job, action.group, action.winner or ""].append(action)
    homes = {(one.job, one.group, one.index): one.node for one in plan.actions if alike and one.verb == "place"}
    return [
        Eviction(
            job,
            instances_label(group, (action.index for action in actions)),
            nodes_label(action.node for action in actions),
            winner,
            _fate([homes.get((job, group, action.index)) for action in actions]),
        )
        for (job, group, winner), actions in sorted(alike.items(), key=lambda item: (-len(item[1]), item[0]))
    ]


def _fate(homes: list[str | None]) -> str:
    found = [node for node in homes if node is not None]
    parts = [f"{len(found):,} placed again on {nodes_label(found)}"] if found else []
    return "; ".join(parts + [f"{len(homes) - len(found):,} left without a place"] * (len(found) < len(homes)))


def deletions_of(plan: Plan) -> dict[str, int]:
    """How many instances each deleted job stops, the most first."""
    actions = actions_by_job(plan)
    stops = {
        job.job: sum(one.verb == "stop" for one in actions[job.job]) for job in plan.jobs if job.change == "delete"
    }
    return dict(sorted(stops.items(), key=lambda item: -item[1]))


def blocked_jobs(plan: Plan) -> list[JobPlan]:
    """The worst first. A job that is held only follows from another's trouble, and so comes last."""
    blocked = (job for job in plan.jobs if job.outcome != "full")
    return sorted(blocked, key=lambda job: (bool(job.held_for), -job.exit_code))


def blocked_share(job: JobPlan) -> str:
    state = "held" if job.held_for else f"{job.blocked:,} of {job.desired:,}" if job.blocked else "no node matches"
    return state + ", allowed to wait" * bool(job.spec and job.spec.allow_waiting)


def why_blocked(job: JobPlan) -> list[str]:
    """The reasons, and then the nodes that it leaves undrained or unserved."""
    stuck = f"{counted(len(job.stuck_on), 'instance')} stuck on {nodes_label(job.stuck_on)}, in spite of the drain"
    return [*job.reasons, *[stuck] * bool(job.stuck_on), *[f"it misses {nodes_label(job.misses)}"] * bool(job.misses)]
