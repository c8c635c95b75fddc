"""Nomad runs all of a batch job again for each new version, so one with finished work must not be given any."""

from collections import Counter

from reconciler.plugins import ProviderError, Submission
from reconciler_nomad.api.allocations import by_group
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import DryRun
from reconciler_nomad.context import Context
from reconciler_nomad.state.records import DelegatedJob, JobEntry


def is_left_to_nomad(nomad: Context, record: JobEntry, submission: Submission, wanted: DelegatedJob) -> bool:
    """Whether Nomad has this work already, and mends it by itself. A change that was only recorded stays so."""

    def work(job: DelegatedJob) -> dict[str, object]:
        return {name: (group.version, group.count, group.secrets) for name, group in job.groups.items()}

    before, is_running = record.delegated, record.undo and record.undo.nomad_job
    if not (is_running and before and before.is_one_run and work(before) == work(wanted)):
        return False
    return any(kept["complete"] for kept in _kept_statuses(nomad, record, submission).values())


def refuse_reruns(nomad: Context, record: JobEntry, submission: Submission, dry_run: DryRun) -> None:
    """What the plan could not know: that work has finished since, or that the job was stopped or edited since."""
    for name, kept in _kept_statuses(nomad, record, submission).items():
        planned = submission.job.groups[name].count - kept.total() + kept["failed"]
        if kept["complete"] and dry_run.touches(name) > planned:
            raise ProviderError(
                f"Nomad would run the finished work of {record.job}/{name} again; "
                "give the job 'placement: exact', which runs only the rest"
            )


def would_keep_a_surplus_index(nomad: Context, record: JobEntry, submission: Submission) -> bool:
    """When all of a job runs again at a lower count, Nomad lets a running index stand in for one that has ended."""
    job = submission.job
    if any(f"{job.id}/{group}[{index}]" in submission.kept for group, index in job.members):
        return False
    running = (one for one in nomad.allocations_of(record.key) if one.is_live and one.group in job.groups)
    return any(one.index >= job.groups[one.group].count for one in running)


def _kept_statuses(nomad: Context, record: JobEntry, submission: Submission) -> dict[str, Counter[str]]:
    before = record.delegated
    found = by_group(
        one for one in nomad.allocations_of(record.key) if one.holds_room or not (before and before.is_void(one))
    )
    latest = {(one.group, str(one.index)): one.status for alike in found.values() for one in alike}
    return {
        name: Counter(
            latest.get((name, index), "complete")  # or Nomad has collected it
            for index in map(str, range(group.count))
            if f"{record.job}/{name}[{index}]" in submission.kept
        )
        for name, group in submission.job.groups.items()
    }


def without_reruns(nomad: Context, record: JobEntry, earlier: Json, live: Json | None) -> Json:
    """The job that a rollback is to submit. It stays stopped if any of it had succeeded."""
    assert record.delegated
    if not live or live["Version"] == earlier["Version"]:
        return earlier
    versions = nomad.client.get(record.key.path("/versions"), namespace=record.namespace)["Versions"]
    changed_at = min(one["JobModifyIndex"] for one in versions if one["Version"] > earlier["Version"])
    # What ran on through the change bears the later version, and may have finished meanwhile.
    found = (one for one in nomad.allocations_of(record.key) if one.create_index < changed_at)
    ran = (one for one in found if one.job_version >= earlier["Version"])
    if not any(one.status == "complete" and one.has_finished(one.main_tasks) for one in ran):
        return earlier
    record.delegated.undone_from = changed_at
    return earlier | {"Stop": True}


def is_cut_short(nomad: Context, record: JobEntry) -> bool:
    """Whether a rollback has left the job stopped before all of it had run."""
    delegated = record.delegated
    if not (delegated and delegated.undone_from):
        return False
    found = (one for one in nomad.allocations_of(record.key) if not delegated.is_void(one))
    ended = {(one.group, one.index) for one in found if one.status == "failed" or one.has_finished(one.main_tasks)}
    return any((name, index) not in ended for name, group in delegated.groups.items() for index in range(group.count))
