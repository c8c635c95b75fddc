"""The writes that give Nomad a delegated job's definition, or stop the job."""

from copy import deepcopy

from reconciler.plugins import ConflictError, ProviderError
from reconciler_nomad.api.client import Json, in_parallel
from reconciler_nomad.api.jobs import groups_of, kind_of
from reconciler_nomad.apply.delegated import gangs
from reconciler_nomad.context import Context
from reconciler_nomad.state import baseline
from reconciler_nomad.state.records import DelegatedJob, JobEntry


def stop_jobs(nomad: Context, records: list[JobEntry]) -> None:
    keys = {record.key for record in records}
    in_parallel(lambda record: gangs.abort(nomad, record), records)
    in_parallel(lambda key: nomad.jobs.edit(key, lambda live: live and live | {"Stop": True}), keys)
    nomad.await_room({key.id for key in keys}, lambda one: one.job in keys)


def register(
    nomad: Context, record: JobEntry, native: Json, *, first_version: int | None = None, is_placed: bool = False
) -> Json:
    key = record.key
    if (live := nomad.jobs.read(key)) and not live["Stop"] and kind_of(live) != kind_of(native):
        stop_jobs(nomad, [record])
    live = nomad.jobs.edit(key, lambda live: _with_live_counts(native, live, record.delegated))
    if record.delegated and record.delegated.is_periodic:
        (nomad.jobs.keep_runs if record.delegated.keeps_runs else nomad.jobs.stop_keeping_runs)(key)
        live = nomad.jobs.read(key)
    if live is None:
        raise ConflictError(f"{record.job} was purged as soon as it was submitted")
    if record.delegated is None:
        return live
    if live["Type"] == "service" and not is_placed:
        nomad.jobs.evaluate(key)
    if live["Type"] == "batch" and not record.delegated.is_launcher:
        nomad.jobs.protect_from_gc(live)
    record.delegated.nomad_version = live["Version"] if first_version is None else first_version
    take_baseline(record, live)
    return live


def reschedule_failed(nomad: Context, record: JobEntry) -> None:
    """Without a new version of the job, for which Nomad would run all of it again."""
    nomad.fence.check()
    nomad.jobs.evaluate(record.key)
    for one in nomad.allocations_of(record.key):
        is_marked = one.desired_transition.force_reschedule
        if one.status == "failed" and one.is_counted and not is_marked:
            raise ProviderError(f"Nomad runs {one.name} again only if its group's ReschedulePolicy allows a try")


def take_baseline(record: JobEntry, live: Json) -> None:
    assert record.delegated
    groups = {name: baseline.of_group(group, with_count=False) for name, group in groups_of(live).items()}
    record.delegated.baselines = {"": baseline.of_job(live), **groups}
    record.delegated.last_version, record.delegated.create_index = live["Version"], live["CreateIndex"]
    record.unedited[record.name] = live["JobModifyIndex"]


def _with_live_counts(native: Json, live: Json | None, delegated: DelegatedJob | None) -> Json:
    """Taken within the write that checks the index, so that neither a saved plan nor a rollback resets a count."""
    running, wanted = groups_of(live) if live and not live["Stop"] else {}, deepcopy(native)
    for name, group in groups_of(wanted).items():
        is_theirs = delegated and name in delegated.groups and delegated.groups[name].is_scaled_outside
        if is_theirs and name in running and (policy := group.get("Scaling")):
            group["Count"] = max(policy["Min"], min(running[name]["Count"], policy["Max"]))
    return wanted
