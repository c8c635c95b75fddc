"""`promote`, `restart` and `rollback`. Each plans one job from what was applied, so no edit in the files slips in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from reconciler.apply.secrets import Secrets
from reconciler.apply.sensitive_values import SensitiveValues
from reconciler.apply.superseded import is_same_definition
from reconciler.cluster.canaries import is_unreached, waiting_jobs
from reconciler.cluster.instance import Instance
from reconciler.cluster.members import members_of
from reconciler.cluster.snapshot import JobRecord, Snapshot
from reconciler.errors import ReconcilerError
from reconciler.frozen import frozen
from reconciler.plan.model import Cause, Plan
from reconciler.planner.desired import Desired
from reconciler.plugins import Interpreter, Provider, Store
from reconciler.spec.job import Job
from reconciler.spec.placeholders import without_aliases
from reconciler.spec.rules.job import policy_mistakes
from reconciler.store.definitions import MOST_KEPT, Definitions
from reconciler.store.history import read_history
from reconciler.store.records import read_records, take_snapshot
from reconciler.text.wording import some_of, suggest
from reconciler.workspace.lookup import find_job
from reconciler.workspace.planning import plan_for

Command = Literal["promote", "restart", "rollback"]


@frozen()
class Intervention:
    """What a person asks to be done to one job."""

    command: Command
    job: str
    to: str | None = None
    """For a rollback: the id of an apply."""

    def plan(self, provider: Provider, files: Desired, *, has_jobs: bool) -> tuple[Plan, Snapshot]:
        """Without `has_jobs`, the job files could not be read."""
        records = read_records(provider.store)
        name = find_job(self.job, {*records, *(job.id for job in files.jobs)})
        if name not in records:
            raise ReconcilerError(f"{name} has not been applied, so there is nothing to {self.command}")
        record, snapshot = records[name], take_snapshot(provider, [records[name].spec])
        found = [one for one in snapshot.cluster.instances if one.job == name]
        waits = name in waiting_jobs(snapshot.cluster, records)
        if self.command == "promote":
            job = _promoted(record, found, waits=waits)
        elif self.command == "restart":
            job = _restarted(record, found, waits=waits)
        else:
            job = without_aliases(_earlier(provider.store, record, found, self.to, waits=waits))
            job = provider.interpret(job) if isinstance(provider, Interpreter) else job
            for path, message in policy_mistakes(job, files.policy):
                raise ReconcilerError(f"that definition is no longer allowed: {path[0]}: {message}")
            snapshot = take_snapshot(provider, [job])
        # A changed secret is an apply's business, but what starts now gets the value that is set here.
        staying = sorted(found, key=lambda one: record.is_canary(one) == (self.command == "promote"))
        running = {secret: mark for one in staying if one.is_running for secret, mark in one.secrets.items()}
        present = dict(Secrets.from_environment(files.salt, [job], provider.store).fingerprints)
        kept = SensitiveValues(provider, {}).find(job.placeholders | record.placeholders)
        desired = replace(
            files,
            jobs=(job,),
            targets=frozenset({name}),
            promoted=frozenset({name}),
            forget=frozenset(),
            secrets=present | running if waits else present,
            values={**kept, **files.values},
        )
        plan = replace(plan_for(desired, snapshot, None), command=self.command)
        changed = (one for one, mark in present.items() if running.get(one, mark) != mark and not waits)
        warnings = (f"{name} gets the value that {one} has here, which is not the one it runs with" for one in changed)
        plan = replace(plan, warnings=(*plan.warnings, *warnings))
        if self.command == "rollback":
            if later := [other for other, one in records.items() if name in one.spec.prerequisites]:
                warning = f"{name} comes before {some_of(later)}, which you may need to roll back first"
                plan = replace(plan, warnings=(*plan.warnings, warning))
            return _with_note_on_files(plan, job, files.jobs if has_jobs else None), snapshot
        if self.command == "promote":
            _refuse_half_a_promotion(plan, job, snapshot)
        return _as_restart(plan, name) if self.command == "restart" else plan, snapshot


def _promoted(record: JobRecord, found: Sequence[Instance], *, waits: bool) -> Job:
    name = record.spec.id
    if not waits:
        raise ReconcilerError(f"no update of {name} waits at its canaries")
    canaries = {
        (one.group, one.index): one for one in sorted(filter(record.is_canary, found), key=lambda one: one.is_up)
    }
    # A cluster numbers its own canaries, and counts them before it promotes.
    for group, index in sorted(
        canaries if any(not one.exact for one in canaries.values()) else members_of(record.canaries)
    ):
        if not ((one := canaries.get((group, index))) and one.is_up):
            why = f"is not healthy: {one.detail or one.status}" if one else "does not run"
            raise ReconcilerError(
                f"the canary {name}/{group}[{index}] {why}\n"
                f"Run 'reconciler apply' to start it again, or 'reconciler rollback {name}' to end the update."
            )
    return record.spec


def _refuse_half_a_promotion(plan: Plan, job: Job, snapshot: Snapshot) -> None:
    planned = next(one for one in plan.jobs if one.job == job.id)
    if planned.blocked and job.id in snapshot.cluster.jobs and snapshot.cluster.jobs[job.id].awaits_promotion:
        raise ReconcilerError(f"there is no room to finish the update of {job.id}: {'; '.join(planned.reasons)}")


def _restarted(record: JobRecord, found: Sequence[Instance], *, waits: bool) -> Job:
    job = record.spec
    if job.runs_to_completion:
        raise ReconcilerError(f"{job.id} is a {job.type} job, and only services and system jobs are restarted")
    if waits:
        raise ReconcilerError(f"an update of {job.id} waits at its canaries; promote it or roll it back first")
    if job.has_canaries and is_unreached(record, found):  # a restart would spread it without them
        raise ReconcilerError(f"an update of {job.id} has yet to start its canaries; apply it or roll it back first")
    return job.in_generation(job.generation + 1)


def _as_restart(plan: Plan, name: str) -> Plan:
    """To the planner it is an update."""
    return replace(
        plan,
        actions=tuple(
            replace(one, cause=Cause.RESTART) if (one.job, one.cause) == (name, Cause.CHANGED) else one
            for one in plan.actions
        ),
        jobs=tuple(replace(job, change="none") if job.job == name and job.desired else job for job in plan.jobs),
    )


def _earlier(store: Store, record: JobRecord, found: Sequence[Instance], to: str | None, *, waits: bool) -> Job:
    job = record.spec
    if to is not None:
        return _as_of(store, job, to, is_unpromoted=waits or is_unreached(record, found))
    has_canaries = waits and record.canaries
    # If only a secret is new, the old instances have the present definition.
    for one in Definitions(store, [job.id]).of(job.id) if is_unreached(record, found) or not has_canaries else ():
        if one.spec is None:
            break
        if not (one.was_unpromoted or is_same_definition(one.spec, job)):
            return one.spec
    if has_canaries:
        old = [one for one in found if one.is_running and not record.is_canary(one)]
        return max(record.earlier, key=lambda spec: sum(spec.versions.get(one.group) == one.version for one in old))
    raise ReconcilerError(f"no earlier definition of {job.id} is kept; change its file back, and apply that")


def _as_of(store: Store, job: Job, to: str, *, is_unpromoted: bool) -> Job:
    """The definition that the job had when that apply had ended, whether or not the apply touched it."""
    history = {entry.id: entry for entry in read_history(store)}
    if to not in history:
        raise ReconcilerError(f"there is no apply '{to}' in 'reconciler history'{suggest(to, history)}")
    if history[to].outcome != "applied":
        raise ReconcilerError(f"the apply {to} did not succeed; choose one that 'reconciler history' calls applied")
    since = list(history.values())[: list(history).index(to)]
    later = [one for one in Definitions(store, [job.id]).of(job.id) if one.until in {entry.id for entry in since}]
    spec, replacing = later[-1].spec if later else job, {one.until for one in later}
    changes = {one.jobs.get(job.id) for one in since if one.outcome == "applied" and one.id not in replacing}
    if changes & {"create", "adopt"}:
        raise ReconcilerError(f"{job.id} was created after the apply {to}")
    # An earlier release kept no definitions.
    if spec is None or ("update" in changes and not any(group.scaling for group in spec.groups.values())):
        raise ReconcilerError(
            f"the definition of {job.id} at the apply {to} is not among the {MOST_KEPT} that are kept"
        )
    if spec.has_canaries and (later[-1].was_unpromoted if later else is_unpromoted):
        raise ReconcilerError(f"the apply {to} left an update of {job.id} that was never promoted; choose another")
    return spec


def _with_note_on_files(plan: Plan, job: Job, declared: Sequence[Job] | None) -> Plan:
    if declared is None:
        warning = f"the job files cannot be read; unless they define {job.id} like this, the next apply undoes it"
    elif any(one.id == job.id and is_same_definition(one, job) for one in declared):
        return plan
    else:
        warning = f"the files now differ from {job.id}; change them back, or the next apply undoes this rollback"
    return replace(plan, warnings=(*plan.warnings, warning))
