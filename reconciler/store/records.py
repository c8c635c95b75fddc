"""Each job's record and the workspace's own, which holds the variables last applied. With the cluster: a snapshot."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field

from reconciler.cluster.snapshot import Ban, Cluster, JobRecord, Snapshot
from reconciler.formats.envelope import Format
from reconciler.frozen import frozen
from reconciler.plugins import Entry, Provider, Store, Write
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job
from reconciler.store.bans import MOST_BANS, after_success
from reconciler.store.outcomes import Outcomes
from reconciler.store.shared import with_shared

MOST_DELETIONS = 1000

_JOBS = "jobs/"
_WORKSPACE = "workspace"


@frozen()
class _Workspace:
    """What is stored about the workspace as a whole."""

    inputs: Inputs = field(default_factory=Inputs)
    serial: int = 0
    deleted: Mapping[str, int] = field(default_factory=dict)
    """The serial at which each of the latest deletions happened, so that no deleted job looks as if it never was."""
    bans: Mapping[str, Ban] = field(default_factory=dict)


_RECORD = Format("job record", JobRecord, version=3)
_WORKSPACE_RECORD = Format("workspace record", _Workspace, version=2)


def take_snapshot(provider: Provider, declared: Sequence[Job] = ()) -> Snapshot:
    workspace = _workspace(provider.store.read(_WORKSPACE))
    entries = _job_entries(provider.store, workspace)
    records, deleted = _decoded(entries), {job: -serial for job, serial in workspace.deleted.items()}
    return Snapshot(
        cluster=observe(provider, records, declared),
        records=records,
        revisions=deleted | {job: entry.revision for job, entry in entries.items()},
        bans=workspace.bans,
        taken_at=time.time(),
    )


def observe(provider: Provider, records: Mapping[str, JobRecord], declared: Sequence[Job] = ()) -> Cluster:
    cluster = with_shared(provider, provider.observe(declared))
    return Outcomes(provider.store).added_to(cluster, records)


def read_records(store: Store) -> dict[str, JobRecord]:
    return _decoded(_job_entries(store))


def records_of(store: Store, jobs: Collection[str]) -> dict[str, JobRecord]:
    """Quicker than `read_records`, for a few of many."""
    return _decoded({job: entry for job, entry in _job_entries(store).items() if job in jobs})


def recorded_jobs(store: Store) -> set[str]:
    return set(_job_entries(store))


def applied_inputs(store: Store) -> Inputs | None:
    """None if the workspace has never been applied."""
    entries = store.read(_WORKSPACE)
    return _workspace(entries).inputs if _WORKSPACE in entries else None


def record_writes(
    store: Store,
    records: Mapping[str, JobRecord | None],
    inputs: Inputs | None,
    new_bans: Mapping[str, Ban] | None = None,
) -> list[Write]:
    """The writes that store these, on the condition that nobody writes after this call. A rollback has `new_bans`."""
    entries = {**store.read(_JOBS), **store.read(_WORKSPACE)}
    earlier = _workspace(entries)
    deleted = [(job, serial) for job, serial in earlier.deleted.items() if job not in records]
    deleted += [(job, earlier.serial + 1) for job, record in records.items() if record is None]
    bans = after_success(earlier.bans, records) if new_bans is None else {**earlier.bans, **new_bans}
    workspace = _Workspace(
        inputs=inputs or earlier.inputs,
        serial=earlier.serial + 1,
        deleted=dict(deleted[-MOST_DELETIONS:]),
        bans=dict(list(bans.items())[-MOST_BANS:]),
    )
    values = {_JOBS + job: _RECORD.dump(record) if record else None for job, record in records.items()}
    return [
        Write(key, value, entries[key].revision if key in entries else 0)
        for key, value in {_WORKSPACE: _WORKSPACE_RECORD.dump(workspace), **values}.items()
        if value or key in entries
    ]


def _job_entries(store: Store, workspace: _Workspace | None = None) -> dict[str, Entry]:
    """A paused apply can create a record late, when a successor has deleted the job. That record does not count."""
    deleted = (workspace or _workspace(store.read(_WORKSPACE))).deleted
    entries = ((key.removeprefix(_JOBS), entry) for key, entry in store.read(_JOBS).items())
    return {job: entry for job, entry in entries if job not in deleted}


def _decoded(entries: Mapping[str, Entry]) -> dict[str, JobRecord]:
    return {job: _RECORD.load(entry.value, f"the record of {job}") for job, entry in entries.items()}


def _workspace(entries: Mapping[str, Entry]) -> _Workspace:
    entry = entries.get(_WORKSPACE)
    return _WORKSPACE_RECORD.load(entry.value, "the workspace's record") if entry else _Workspace()
