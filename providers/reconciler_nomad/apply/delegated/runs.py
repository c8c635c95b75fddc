"""Remove the earlier runs of periodic jobs, and stop those of a job that has gone."""

from collections.abc import Collection, Mapping, Sequence

from reconciler_nomad.api.client import Json, in_parallel
from reconciler_nomad.api.jobs import JobKey, Jobs
from reconciler_nomad.context import Context
from reconciler_nomad.observe.runs import KEPT_RUNS
from reconciler_nomad.state.records import JobEntry


def settle_runs(nomad: Context, records: Collection[JobEntry], claimed: Collection[str]) -> None:
    """Before `settle_delegated`."""
    before = {one.key: one.undo.delegated for one in records if one.undo and one.job in claimed}
    after = {one.key: one.delegated for one in records}
    gone = {
        key for key, was in before.items() if was and was.is_periodic and not ((now := after[key]) and now.is_launcher)
    }
    keeping, kept = ({key for key, one in jobs.items() if one and one.keeps_runs} for jobs in (after, before))
    if not (gone or keeping or kept):
        return
    runs = runs_of(nomad, gone | keeping | kept)
    leaving = {run for key in gone for run in runs[key]}
    in_parallel(lambda run: nomad.jobs.edit(run, lambda live: live and live | {"Stop": True}), leaving)
    nomad.await_room({run.id for run in leaving}, lambda one: one.job in leaving)
    needed = {run for key in keeping for run in ended(runs[key])[-KEPT_RUNS:]}
    # Nomad's API cannot take a tag off a job with a '/' in its name, so Nomad would never collect these.
    nomad.jobs.purge(leaving | {run for key in keeping | kept for run in ended(runs[key])} - needed)


def prune(nomad: Context, runs: Mapping[str, Sequence[str]]) -> None:
    keys = [JobKey(job.partition("/")[0], name) for job, names in runs.items() for name in names]
    # No apply needs these again, so whoever holds the fence does not matter.
    Jobs(nomad.client, nomad.workspace, check_fence=lambda: None).purge(keys)


def runs_of(nomad: Context, parents: Collection[JobKey]) -> dict[JobKey, dict[JobKey, Json]]:
    """Oldest first, and whether or not the parent is still there."""
    found: dict[JobKey, dict[JobKey, Json]] = {key: {} for key in parents}
    for key, run in sorted(nomad.jobs.listed().items(), key=lambda item: item[1]["CreateIndex"]):
        found.get(JobKey(key.namespace, run["ParentID"]), {})[key] = run
    return found


def ended(runs: dict[JobKey, Json]) -> list[JobKey]:
    return [key for key, run in runs.items() if run["Status"] == "dead"]
