"""How the cluster, the last apply and the files differ from one another."""

from collections import Counter, defaultdict
from dataclasses import field

from reconciler.cluster.shares import Share
from reconciler.errors import ExitCode
from reconciler.frozen import frozen
from reconciler.plan.model import Cause, Plan
from reconciler.text.wording import counted

# What a plan does for reasons that are neither in the cluster's changes nor in the queue.
_UNAPPLIED = (Cause.SECRET_CHANGED, Cause.PRESTART_DONE)
_UPDATES = (Cause.CHANGED, Cause.SECRET_CHANGED, Cause.EDITED)
_CHANGES = {"create": "it is new", "adopt": "it is yet to be adopted", "delete": "it has left the files"}
_CHANGES |= {"forget": "it is yet to be forgotten"}


@frozen()
class Drift:
    """The result of `drift`. Each mapping holds, for a job, what is the matter with it."""

    workspace: str
    drifted: dict[str, list[str]]
    unapplied: dict[str, list[str]]
    waiting: dict[str, list[str]]
    failed: dict[str, list[str]]
    notes: tuple[str, ...]
    exit_code: ExitCode
    unpromoted: dict[str, list[str]] = field(default_factory=dict)
    claimed: dict[str, list[str]] = field(default_factory=dict)
    shares: tuple[Share, ...] = ()

    @property
    def kinds(self) -> dict[str, dict[str, list[str]]]:
        return {
            "drifted": self.drifted,
            "unapplied": self.unapplied,
            "waiting": self.waiting,
            "failed": self.failed,
            "unpromoted": self.unpromoted,
            **({"claimed": self.claimed} if self.shares else {}),
        }


def find_drift(plan: Plan) -> Drift:
    causes: dict[str, Counter[Cause]] = defaultdict(Counter)
    for action in plan.actions:
        if action.verb in ("place", "update") or action.target:
            causes[action.job][action.cause] += 1
    evicted = Counter(action.job for action in plan.actions if action.verb == "evict")
    drifted, unapplied, waiting = {}, {}, {}
    for job in plan.jobs:
        acted = causes[job.job]
        extra = acted[Cause.SURPLUS] + (acted[Cause.LOST] if not job.drift else 0) if job.change == "none" else 0
        if found := [*job.drift, *([f"{extra} of its instances should be stopped"] if extra else [])]:
            drifted[job.job] = found
        changes = [_CHANGES[job.change]] if job.change in _CHANGES else []
        changes += [Cause.SECRET_CHANGED.words] * (job.resubmits and job.change == "none" and not job.drift)
        changes += [f"{change.path} changed" for change in job.diff] or ["it changed"] * (job.change == "update")
        if changes := changes + [cause.words for cause in _UNAPPLIED if acted[cause]]:
            unapplied[job.job] = changes
        can_start = acted[Cause.WAITING] or (acted[Cause.CHANGED] and job.change == "none" and not job.drift)
        # What only the next apply would evict still runs.
        lacks = () if 0 < job.blocked <= evicted[job.job] else job.reasons
        if reasons := [*lacks, *(["it has room now, and the next apply starts it"] if can_start else [])]:
            waiting[job.job] = reasons
    if plan.policy_diff:
        unapplied["reconciler.yaml"] = [f"{change.path} is not published yet" for change in plan.policy_diff]
    claimed = defaultdict[str, list[str]](list)
    for (name, winner), count in Counter((one.job, one.winner) for one in plan.actions if one.gives_back).items():
        claimed[name].append(f"the next apply gives back {counted(count, 'instance')} for {winner}")
    differs = drifted or unapplied or plan.actions
    notes = (*plan.warnings, *(f"{job.job}: {note}" for job in plan.jobs for note in job.notes))
    failed = {job.job: list(job.failures) for job in plan.jobs if job.failed}
    code = ExitCode.CHANGES if differs else ExitCode.FAILED if failed else plan.placement_code
    updating = {one.job for one in plan.actions if one.verb == "place" and (one.canary or one.cause in _UPDATES)}
    unpromoted = {job.job: [job.promotion] for job in plan.jobs if job.promotion and job.job not in updating}
    return Drift(plan.workspace, drifted, unapplied, waiting, failed, notes, code, unpromoted, dict(claimed))
