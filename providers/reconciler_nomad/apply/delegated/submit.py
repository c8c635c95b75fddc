"""Try and submit delegated jobs: services, system jobs, and batch work with `placement: cluster`."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

from reconciler.plugins import ProviderError, Submission
from reconciler_nomad.api.allocations import list_allocations
from reconciler_nomad.api.client import in_parallel
from reconciler_nomad.api.jobs import JobKey, groups_of, kind_of, lacks_only_room, why_unplaced
from reconciler_nomad.apply.delegated import gangs
from reconciler_nomad.apply.delegated.canaries import as_it_runs
from reconciler_nomad.apply.delegated.definition import (
    as_new_version,
    definition_of,
    past_failed_deployment,
    restart_as_planned,
)
from reconciler_nomad.apply.delegated.finished import is_left_to_nomad, refuse_reruns, would_keep_a_surplus_index
from reconciler_nomad.apply.delegated.moves import move_misplaced, not_kept
from reconciler_nomad.apply.delegated.register import register, reschedule_failed, stop_jobs
from reconciler_nomad.apply.delegated.secrets import check_secrets_fit, edit_secrets
from reconciler_nomad.apply.delegated.service import submit_service
from reconciler_nomad.apply.delegated.undo import remember_all
from reconciler_nomad.apply.pinned.shards import first_shard
from reconciler_nomad.context import Context
from reconciler_nomad.observe.observation import Observation
from reconciler_nomad.state.describe import describe
from reconciler_nomad.state.records import DelegatedJob, JobEntry


def vet(nomad: Context, submissions: Sequence[Submission]) -> None:
    owners = nomad.owners()

    def dry_run(submission: Submission) -> None:
        job = submission.job
        if (live := nomad.jobs.read(JobKey(job.namespace, job.name))) and (owner := owners.other(live)):
            raise ProviderError(f"{job.id} belongs to {owner}; take it out of the files here, which leaves it running")
        if submission.secrets:
            check_secrets_fit(nomad, submission)
        # Under another id, as the job's name may still be held by shards that are yet to be stopped.
        native = definition_of(nomad, submission) | {"ID": f"{job.name}--rehearsal"}
        for name, group in groups_of(native).items():
            if name in submission.steering and (count := submission.steering[name].count) is not None:
                group["Count"] = min(count, 1)  # room is the planner's business
        if job.gang:
            gangs.refuse_taken_gates(nomad, job)
        for name, metrics in nomad.jobs.dry_run(native).unplaced.items():
            if submission.starts and not (submission.unplaced or job.on_every_node or lacks_only_room(metrics)):
                raise ProviderError(f"Nomad cannot place {job.id}/{name}: {why_unplaced(metrics)}")

    in_parallel(dry_run, submissions)


def submit(nomad: Context, submissions: Sequence[Submission]) -> None:
    records = nomad.records.open()
    subjects = [(records.setdefault(one.job.id, JobEntry(job=one.job.id)), one) for one in submissions]
    for record, submission in subjects:  # noted first, so that whoever recovers can find all that was made
        if any(steering.peaks for steering in submission.steering.values()):
            record.ballast.append(f"{first_shard(record.name)}--peak--{uuid.uuid4().hex[:10]}")
        if submission.job.gang:
            record.gates = sorted({*record.gates, *gangs.gate_paths(record.name, submission.job.groups)})
    remember_all(nomad, [record for record, _ in subjects])
    for turn in sorted({_turn(submission) for submission in submissions}):
        in_parallel(lambda subject: _submit(nomad, *subject), [one for one in subjects if _turn(one[1]) == turn])
    nomad.records.save(record for record, _ in subjects)


def _turn(submission: Submission) -> int:
    """What must get certain nodes goes before what Nomad may put on any of several, and that before what is to wait."""
    if not submission.replaces and any(steering.additions for steering in submission.steering.values()):
        return 0
    return 2 if submission.unplaced else 1


def _submit(nomad: Context, record: JobEntry, submission: Submission) -> None:
    leaving = not_kept(nomad, record, submission)
    _give_to_nomad(nomad, record, submission)
    move_misplaced(nomad, record, leaving)


def _give_to_nomad(nomad: Context, record: JobEntry, submission: Submission) -> None:
    delegated = describe(submission.job, submission.fingerprints)
    assert record.undo
    if submission.retries and submission.kept and delegated.type == "batch" and record.undo.nomad_job:
        submitted = {name: group.version for name, group in record.delegated.groups.items()} if record.delegated else {}
        if submitted != submission.job.versions:
            raise ProviderError(f"Nomad would run all of {record.job} again, as its definition has changed")
        reschedule_failed(nomad, record)
        return
    if delegated.is_one_run and submission.kept and is_left_to_nomad(nomad, record, submission, delegated):
        _write_secrets(nomad, record, submission)
        return
    if delegated.type == "sysbatch" and not delegated.is_launcher:
        submission = _avoiding_finished_nodes(nomad, record, delegated, submission)
    native = past_failed_deployment(nomad, record, definition_of(nomad, submission))
    if submission.retries and record.undo.nomad_job:
        native = as_new_version(native, record.undo.nomad_job)
    restart_as_planned(native, submission, as_it_runs(nomad, record, record.undo), delegated)
    if not any(steering.count is not None for steering in submission.steering.values()):
        (dry_run := nomad.jobs.dry_run(native)).refuse_preemption(record.job)
        if delegated.is_one_run and submission.kept:
            refuse_reruns(nomad, record, submission, dry_run)
    _write_secrets(nomad, record, submission)
    live = nomad.jobs.read(record.key)
    if live and not record.has_owner_mark:  # of two that adopt it at once, one wins
        nomad.owners().mark(live)
    is_misnumbered = live and delegated.is_one_run and would_keep_a_surplus_index(nomad, record, submission)
    if live and (is_misnumbered or kind_of(live) != kind_of(native)):
        stop_jobs(nomad, [record])
        live = None
    before, record.delegated = record.delegated, delegated
    if submission.steering:
        submit_service(nomad, record, submission, native, live if live and not live["Stop"] else None, before)
    else:
        register(nomad, record, native)


def _write_secrets(nomad: Context, record: JobEntry, submission: Submission) -> None:
    if values := {submission.fingerprints[name]: value for name, value in submission.secrets.items()}:
        edit_secrets(nomad, record, values)


def _avoiding_finished_nodes(
    nomad: Context, record: JobEntry, delegated: DelegatedJob, submission: Submission
) -> Submission:
    """Any submission would run a sysbatch job again where it has finished."""
    seen, avoid = (
        Observation.of(nomad, list_allocations(nomad.client, [record.name])).delegated_instances([record]),
        dict(submission.avoid),
    )
    for name, group in delegated.groups.items():
        alike = (one for one in seen if one.group == name and one.name in submission.kept)
        group.ran_on = sorted(one.index for one in alike if one.may_have_succeeded)
        avoid[name] = frozenset(group.ran_on).union(avoid.get(name, ()))
    return replace(submission, avoid=avoid)
