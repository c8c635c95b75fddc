"""Nomad runs all of a batch job again for each new version, so one with finished work must not be given any."""

from collections import Counter

from reconciler.plugins import ProviderError, Submission
from reconciler_nomad.api.allocations import by_group
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import DryRun
from reconciler_nomad.context import Context
from reconciler_nomad.state.records import JobEntry


def refuse_reruns(nomad: Context, record: JobEntry, submission: Submission, dry_run: DryRun) -> None:
    """What the plan could not know: that work has finished since, or that the job was stopped or edited by hand."""
    before = record.delegated
    found = by_group(one for one in nomad.allocations_of(record.key) if not (before and before.is_undone(one)))
    latest = {(one.group, str(one.index)): one.status for alike in found.values() for one in alike}
    for name, group in submission.job.groups.items():
        kept = Counter(
            latest.get((name, index), "complete")  # or Nomad has collected it
            for index in map(str, range(group.count))
            if f"{record.job}/{name}[{index}]" in submission.kept
        )
        if kept["complete"] and dry_run.starts(name) > group.count - kept.total() + kept["failed"]:
            raise ProviderError(
                f"Nomad would run the finished work of {record.job}/{name} again; "
                "give the job 'placement: exact', which runs only the rest"
            )


def without_reruns(nomad: Context, record: JobEntry, earlier: Json, live: Json | None) -> Json:
    """The job that a rollback is to submit. It stays stopped if any of it had succeeded."""
    assert record.delegated
    if not live or live["Version"] == earlier["Version"]:
        return earlier
    ran = (one for one in nomad.allocations_of(record.key) if one.job_version == earlier["Version"])
    if not any(one.status == "complete" and one.has_finished(one.main_tasks) for one in ran):
        return earlier
    record.delegated.undone_from = earlier["Version"] + 1
    return earlier | {"Stop": True}
