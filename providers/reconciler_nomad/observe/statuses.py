"""What there is to say of each delegated job as a whole."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from reconciler.plugins import Instance, Job, JobStatus, Unowned
from reconciler_nomad.api.client import in_parallel
from reconciler_nomad.api.jobs import JobKey
from reconciler_nomad.context import Context
from reconciler_nomad.observe.edits import edits_of
from reconciler_nomad.observe.observation import OLDER, Observation
from reconciler_nomad.observe.promotions import future_promotion, pending_promotion
from reconciler_nomad.observe.secrets import check_secrets
from reconciler_nomad.state.records import JobEntry

_NOTHING_TO_SAY = JobStatus()


def job_statuses(
    nomad: Context,
    observed: Observation,
    records: Iterable[JobEntry],
    instances: Sequence[Instance],
    declared: Iterable[Job],
    unowned: Mapping[str, Unowned],
) -> tuple[dict[str, JobStatus], list[str]]:
    """Also return warnings. A job that is as it was left costs no call of its own."""
    delegated = [record for record in records if record.delegated]
    updating = {one.job for one in instances if one.version == OLDER or one.canary}
    updating |= {record.job for record in delegated if record.delegated and record.delegated.stable}
    live = {one.job for one in instances if one.is_live}
    failing = {one.job for one in instances if one.status == "failed"}
    # Finished batch work needs its secrets no more.
    secrets = check_secrets(
        nomad,
        (
            record
            for record in delegated
            if record.delegated
            and ("batch" not in record.delegated.type or record.delegated.is_launcher or record.job in live)
        ),
    )

    def status_of(record: JobEntry) -> JobStatus:
        assert record.delegated
        key = JobKey(record.namespace, record.name)
        edited = None if record.is_displaced_by(observed.listed.get(key)) else observed.edited.get(key)
        return JobStatus(
            awaits_promotion=pending_promotion(nomad.client, key) if record.job in updating else "",
            launches_runs=record.delegated.is_launcher and not record.delegated.is_periodic,
            launches=observed.launches(record),
            may_retry=record.job in failing
            and record.delegated.is_one_run
            and observed.listed.get(key, {}).get("Status", "dead") != "dead",
            is_stopped=record.delegated.is_one_run and observed.listed.get(key, {}).get("Stop", False),
            unowned=unowned.get(record.job),
            edits=tuple(edits_of(nomad.client, record.delegated, edited)) if edited else (),
            damage=(*(secrets[record.job].damage if record.job in secrets else ()), *_lapses(record, observed)),
        )

    statuses = dict(zip((record.job for record in delegated), in_parallel(status_of, delegated), strict=True))
    for job in declared:
        if job.id in statuses and (command := future_promotion(job)):
            statuses[job.id] = replace(statuses[job.id], promoted_by=command)
    warnings = [finding.warning for finding in secrets.values() if finding.warning]
    return {job: status for job, status in statuses.items() if status != _NOTHING_TO_SAY}, warnings


def _lapses(record: JobEntry, observed: Observation) -> tuple[str, ...]:
    """A periodic job has no instances whose absence would show that."""
    if not (record.delegated and record.delegated.is_periodic):
        return ()
    stub = observed.listed.get(record.key)
    return ("it was stopped in Nomad, and starts no runs",) * (stub is None or stub["Stop"])
