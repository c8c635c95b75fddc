"""`after`: put jobs behind those that they wait for, or hold them for a later apply.

Only a plan shows whether what a job waits for gets room, so this is no `Processor`: it plans again with each new hold.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter

from reconciler.cluster.instance import by_job
from reconciler.cluster.standing import standing_of
from reconciler.plan.model import Cause, JobPlan, Plan
from reconciler.processors.base import PlanInput
from reconciler.processors.scaling.autoscaling import unscaled
from reconciler.spec.job import Job
from reconciler.text.masking import redacted

Waits = Mapping[str, str]
"""The jobs that one job is held for, each with what is the matter with it."""

IS_HELD = "is held itself"
_LACKS_ROOM = "lacks room"
_GOES_FIRST = "needs room first, in an apply of its own"
_OVER = ("failed", "lost")


def ordered_plan(given: PlanInput, planner: Callable[[PlanInput], Plan]) -> Plan:
    plan = planner(given)
    if not any(job.after for job in given.desired.jobs):
        return plan
    from reconciler.plan.split.stages import in_stages

    unheld, held = plan, dict[str, Waits]()
    while True:
        gates = _gates(plan, given, held)
        if not (new := _holds(plan, given, gates, held) or _crowded(plan, given, gates, held, planner)):
            plan = replace(plan, jobs=tuple(replace(job, after=gates.get(job.job, ())) for job in plan.jobs))
            if staged := in_stages(plan, given.snapshot.cluster):
                return with_holds(staged, unheld, _reworded(held, staged))
            new = _behind(_starts(plan), gates)
            for one in plan.actions:
                if one.verb == "evict" and one.winner and one.job in new.get(one.winner, ()):
                    new[one.winner] = {**new[one.winner], one.job: "it would have to evict to get room"}
        held |= new
        plan = planner(_holding(given, held))


def _starts(plan: Plan) -> Counter[str]:
    return Counter(action.job for action in plan.actions if action.verb == "place")


def _gates(plan: Plan, given: PlanInput, held: Mapping[str, Waits]) -> dict[str, tuple[str, ...]]:
    """For each job that changes, or starts batch work, whom it waits for. A service is mended and scaled regardless."""
    known, starts, gates = {job.id for job in given.desired.jobs} - _only_moving(plan, given), _starts(plan), {}
    for job in given.desired.jobs:
        record = given.snapshot.records.get(job.id)
        if not (job.after and given.desired.covers(job.id)) or job.id in held or (record and record.dispatch):
            continue
        if not record or unscaled(record.spec) != unscaled(job) or (job.runs_to_completion and starts[job.id]):
            gates[job.id] = tuple(one for one in dict.fromkeys(job.prerequisites) if one in known)
    return gates


def _only_moving(plan: Plan, given: PlanInput) -> set[str]:
    """Ready jobs that only move for other work. That cannot wait for them, as it shares their transaction."""
    moving = {one.job for one in plan.actions if one.cause == Cause.CONSOLIDATED}
    moving -= {one.job for one in plan.actions if not (one.cause.is_asked_move or one.verb == "release")}
    cluster, records = given.snapshot.cluster, given.snapshot.records
    found = by_job(cluster.instances) if moving else {}
    jobs = (job for job in given.desired.jobs if job.id in moving)
    return {job.id for job in jobs if not standing_of(job, records.get(job.id), found[job.id], cluster).words}


def _holds(
    plan: Plan, given: PlanInput, gates: Mapping[str, tuple[str, ...]], held: Mapping[str, Waits]
) -> dict[str, Waits]:
    snapshot, jobs, starts = given.snapshot, {job.id: job for job in given.desired.jobs}, _starts(plan)
    planned, found, new = {job.job: job for job in plan.jobs}, by_job(snapshot.cluster.instances), dict[str, Waits]()

    def obstacle(name: str) -> str:
        if name in held or name in new:
            return IS_HELD
        job, record = planned.get(name), plan.records.get(name) or snapshot.records.get(name)
        if job and job.promotion:
            return "waits for promotion"
        if job and job.outcome != "full":
            return _LACKS_ROOM
        if not (starts[name] and job and record and given.desired.covers(name)):
            return standing_of(jobs[name], record, found[name], snapshot.cluster).words
        return "has failed" if job.failed else "has instances that are yet to start" if record.unplaced else ""

    for name in TopologicalSorter(gates).static_order():
        if waits := {one: words for one in gates.get(name, ()) if (words := obstacle(one))}:
            new[name] = waits
    return new


def _behind(first: Collection[str], gates: Mapping[str, tuple[str, ...]]) -> dict[str, Waits]:
    each = {job: {one: _GOES_FIRST for one in others if one in first} for job, others in gates.items()}
    return {job: waits for job, waits in each.items() if waits}


def _crowded(
    plan: Plan,
    given: PlanInput,
    gates: Mapping[str, tuple[str, ...]],
    held: Mapping[str, Waits],
    planner: Callable[[PlanInput], Plan],
) -> dict[str, Waits]:
    """A plan counts a migration's room as taken. Nobody is evicted for that, if two applies avoid it."""
    work = {job.id for job in given.desired.jobs if job.runs_to_completion}.intersection(_starts(plan))
    new, evictions = _behind(work, gates), _evictions(plan)
    if given.snapshot.cluster.capabilities.simulated or not (new and evictions):
        return {}
    evictions -= _evictions(planner(_holding(given, {**held, **new})))
    rest = _holding(given, held)
    afterwards = replace(rest, desired=replace(rest.desired, held=rest.desired.held.union(*new.values())))
    return new if evictions and evictions - _evictions(planner(afterwards)) else {}


def _evictions(plan: Plan) -> Counter[str | None]:
    return Counter(action.winner for action in plan.actions if action.verb == "evict")


def _reworded(held: Mapping[str, Waits], plan: Plan) -> dict[str, Waits]:
    """A job may have lacked only the room that is free now that another is held."""
    placed = {job.job for job in plan.jobs if job.outcome == "full"}
    return {
        job: {one: _GOES_FIRST if words == _LACKS_ROOM and one in placed else words for one, words in waits.items()}
        for job, waits in held.items()
    }


def _holding(given: PlanInput, held: Mapping[str, Waits]) -> PlanInput:
    """A held job is wanted as last applied, and so is looked after. If that would start work, it is left alone."""
    cluster, records, found = given.snapshot.cluster, given.snapshot.records, by_job(given.snapshot.cluster.instances)

    def is_settled(name: str) -> bool:
        if not (record := records.get(name)):
            return False
        may_start = record.unplaced or record.gang_failed or any(one.status in _OVER for one in found[name])
        if record.spec.runs_to_completion and may_start:
            return False
        versions = record.spec.versions
        is_paused = name in cluster.jobs and cluster.jobs[name].awaits_promotion
        return not is_paused and all(one.version == versions.get(one.group) for one in found[name] if one.is_running)

    settled = set(filter(is_settled, held))
    jobs = tuple(_scaled_like(records[job.id].spec, job) if job.id in settled else job for job in given.desired.jobs)
    return replace(given, desired=replace(given.desired, jobs=jobs, held=frozenset(held.keys() - settled)))


def _scaled_like(applied: Job, wanted: Job) -> Job:
    scaled = {
        name: group.model_copy(update={"count": wanted.groups[name].count})
        for name, group in applied.groups.items()
        if group.scaling and name in wanted.groups and wanted.groups[name].scaling == group.scaling
    }
    return applied.model_copy(update={"groups": applied.groups | scaled}) if scaled else applied


def with_holds(plan: Plan, unheld: Plan, held: Mapping[str, Waits]) -> Plan:
    """Say of each held job whom it waits for. `unheld` is the plan in which it would have gone ahead."""
    jobs, starts = {job.job: job for job in plan.jobs}, _starts(unheld)
    replaced = Counter(one.job for one in unheld.actions if one.verb == "stop" and any(one.resources))
    for wish in (job for job in unheld.jobs if job.job in held):
        name = wish.job
        job = jobs.get(name) or JobPlan(
            job=name,
            spec=wish.spec,
            change="create" if wish.change == "create" else "none",
            desired=wish.desired,
            placed=min(max(wish.placed - starts[name] + replaced[name], 0), wish.desired),
        )
        reasons = (f"it waits for {other}, which {redacted(words)}" for other, words in held[name].items())
        jobs[name] = replace(
            job,
            desired=wish.desired,
            blocked=job.blocked if name in plan.records else min(wish.blocked + starts[name], wish.desired),
            diff=wish.diff,
            reasons=(*reasons, *job.reasons),
            held_for=tuple(held[name]),
        )
    return replace(plan, jobs=tuple(jobs[name] for name in sorted(jobs)))
