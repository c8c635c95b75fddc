"""A deployment that waits for a person: what its old allocations run, and its promotion."""

from collections.abc import Collection

from reconciler.plugins import ProviderError
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import groups_of
from reconciler_nomad.context import Context
from reconciler_nomad.state.records import JobEntry, Undo
from reconciler_nomad.translate.steering import let_go, promoting_itself, with_groups


def stable_groups(nomad: Context, record: JobEntry) -> dict[str, str]:
    """For each group that still runs the stable version, the id of one such allocation."""
    delegated = record.delegated
    if not (delegated and delegated.stable):
        return {}
    old = [one for one in nomad.brief_allocations(record.key) if one.is_live and delegated.is_stable(one)]
    return {one.group: one.id for one in sorted(old, key=lambda one: one.job_version)}


def forget_stable_if_gone(nomad: Context, record: JobEntry) -> None:
    if record.delegated and not stable_groups(nomad, record):
        record.delegated.stable = None


def as_it_runs(nomad: Context, record: JobEntry, undo: Undo) -> Undo:
    """The job before the transaction, with each group that waited at its canaries as its old allocations are."""
    before, old = undo.delegated, stable_groups(nomad, record.model_copy(update={"delegated": undo.delegated}))
    if not (before and before.stable and undo.nomad_job and old):
        return undo
    stable, names = before.stable, old.keys() & before.stable.groups.keys()
    groups = before.groups | {name: stable.groups[name] for name in names}
    baselines = before.baselines | {name: stable.baselines[name] for name in names & stable.baselines.keys()}
    running = {name: groups_of(_job_of(nomad, record, old[name]))[name] for name in names}
    return Undo(
        delegated=before.model_copy(update={"groups": groups, "baselines": baselines}),
        nomad_job=with_groups(undo.nomad_job, running),
    )


def promote(nomad: Context, jobs: Collection[str]) -> None:
    for record in (record for record in nomad.records.open().values() if record.job in jobs):
        deployment = nomad.client.find(record.key.path("/deployment"), namespace=record.namespace)
        if not (deployment and record.delegated):
            raise ProviderError(f"{record.job} has no deployment in Nomad any more")
        # A promotion cannot be taken back, so the way back from a failure leads to the old version.
        if old := stable_groups(nomad, record):
            stable = promoting_itself(_job_of(nomad, record, next(iter(old.values()))))
            record.undo = Undo(delegated=record.delegated.stable, nomad_job=stable)
            nomad.records.save([record])
        promote_groups(nomad, deployment, list(deployment["TaskGroups"]))


def promote_groups(nomad: Context, deployment: Json, groups: list[str]) -> None:
    nomad.fence.check()
    body = {"DeploymentID": deployment["ID"], "Groups": groups}
    nomad.client.call("POST", f"deployment/promote/{deployment['ID']}", body, namespace=deployment["Namespace"])


def _job_of(nomad: Context, record: JobEntry, allocation: str) -> Json:
    """Nomad keeps only a few versions of a job, but each allocation has its own."""
    return let_go(nomad.client.get(f"allocation/{allocation}", namespace=record.namespace)["Job"])
