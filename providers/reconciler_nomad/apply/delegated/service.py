"""Submit a service in its own shape: with its ballast, its gang's gates, and steered to the planned nodes."""

from reconciler.plugins import ProviderError, Submission
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import groups_of
from reconciler_nomad.apply.delegated import gangs, steer
from reconciler_nomad.apply.delegated.ballast import hold_peaks
from reconciler_nomad.apply.delegated.register import register
from reconciler_nomad.context import Context
from reconciler_nomad.state.gates import is_gated_gang
from reconciler_nomad.state.records import DelegatedJob, JobEntry
from reconciler_nomad.translate.steering import constrained, has_manual_canaries, with_groups, with_outgoing


def submit_service(
    nomad: Context,
    record: JobEntry,
    submission: Submission,
    native: Json,
    live: Json | None,
    before: DelegatedJob | None,
) -> None:
    assert record.delegated
    delegated, known = record.delegated, before.groups if before and live else {}
    for name, group in delegated.groups.items():
        is_running = name in known and known[name].version.runs_like(group.version)
        group.has_ballast = known[name].has_ballast if is_running else submission.steering[name].peaks is not None
    starts_gang = delegated.is_gang and any(steering.additions for steering in submission.steering.values())
    if delegated.is_gang:
        delegated.members = before.members if before else None
    if starts_gang or (is_gated_gang(live) and not delegated.is_gang):
        gangs.stop_whole(nomad, record)
        gangs.shut_gates(nomad, record)
        live = live and nomad.jobs.read(record.key)
    job = steer.at_rest(nomad, native, submission, delegated)
    if live and record.undo and (earlier := record.undo.delegated) and has_manual_canaries(job):
        delegated.stable = earlier.stable or earlier.model_copy(deep=True)
        if submission.job.has_canaries:
            delegated.not_waiting = [name for name, one in submission.steering.items() if not one.is_manual]
    if live:
        running = {one.group for one in nomad.allocations_of(record.key) if one.is_live}
        outgoing = (known.keys() - delegated.groups.keys()) & running
        delegated.groups |= {name: known[name].model_copy(update={"is_outgoing": True}) for name in sorted(outgoing)}
        job = with_outgoing(job, live, outgoing | record.shard_groups)
    if record.ballast:
        hold_peaks(nomad, record, submission, job)
    done = steer.add_allocations(nomad, record, submission, job)
    delegated.steering = steer.rollout_rules(nomad, record, submission, done)
    groups = groups_of(job)
    job = with_groups(job, {name: constrained(groups[name], rules) for name, rules in delegated.steering.items()})
    is_placing = submission.replaces or any(s.additions for name, s in submission.steering.items() if name not in done)
    if is_placing and "service" in nomad.jobs.preempting_types():
        nomad.jobs.dry_run(job).refuse_preemption(record.job)
    live = register(nomad, record, job, first_version=delegated.nomad_version, is_placed=not is_placing and bool(done))
    if starts_gang and not gangs.open_if_whole(nomad, record, live):
        raise ProviderError(f"a member of {record.job} has lost its reservation, so the gang cannot start")
