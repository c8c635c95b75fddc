"""How a submitted job is getting on: by its deployment where it has one, and otherwise by its allocations."""

from collections.abc import Collection

from reconciler.plugins import Rollout
from reconciler_nomad.api.allocations import Allocation
from reconciler_nomad.api.client import Json, in_parallel
from reconciler_nomad.api.jobs import JobKey, why_unplaced
from reconciler_nomad.apply.delegated.canaries import promote_groups
from reconciler_nomad.apply.delegated.finished import is_cut_short
from reconciler_nomad.apply.delegated.gangs import open_if_whole
from reconciler_nomad.context import Context
from reconciler_nomad.observe.promotions import awaits_person
from reconciler_nomad.state.records import JobEntry


def rollouts(nomad: Context, jobs: Collection[str]) -> dict[str, Rollout]:
    records = [record for record in nomad.records.load().values() if record.job in jobs]
    shut = [
        record for record in records if record.delegated and record.delegated.is_gang and not record.delegated.members
    ]
    if opened := [one for one in shut if (live := nomad.jobs.read(one.key)) and open_if_whole(nomad, one, live)]:
        nomad.records.save(opened)  # a gang that a rollback has placed again
    return dict(in_parallel(lambda record: (record.job, _on_every_node(nomad, record)), records))


def _on_every_node(nomad: Context, record: JobEntry) -> Rollout:
    """Nomad can pass over a node whose allocation ends while the job is being updated, and does not look again."""
    rollout, key = _rollout(nomad, record), JobKey(record.namespace, record.name)
    if rollout.state != "successful" or record.delegated is None or record.delegated.type != "system":
        return rollout
    evaluations = nomad.jobs.evaluations(key)
    looked_at = max((one["CreateIndex"] for one in evaluations), default=0)
    if any(not one.holds_room and one.modify_index > looked_at for one in nomad.allocations_of(key)):
        nomad.jobs.evaluate(key)
        return Rollout("running", "Nomad is scheduling it")
    return rollout


def _rollout(nomad: Context, record: JobEntry) -> Rollout:
    key, delegated = JobKey(record.namespace, record.name), record.delegated
    if delegated is None or delegated.is_launcher:
        return Rollout("successful")
    if is_cut_short(nomad, record):
        why = "it stays stopped, as Nomad would run its finished work again; give it 'placement: exact' to run the rest"
        return Rollout("failed", why)
    if nomad.jobs.is_being_scheduled(key):
        return Rollout("running", "Nomad is scheduling it")
    found = nomad.allocations_of(key)
    current = [one for one in found if one.job_version >= (delegated.nomad_version or 0) and one.is_wanted]
    newer = [one for one in found if one.job_version >= (delegated.nomad_version or 0)]
    trouble = next((one.trouble for one in newer if one.trouble), "")
    version = delegated.nomad_version if delegated.last_version is None else delegated.last_version
    deployment = nomad.client.get(key.path("/deployment"), namespace=key.namespace)
    live = nomad.jobs.read(key)
    if (
        deployment
        and live
        and (deployment["JobVersion"], deployment["JobCreateIndex"]) != (version, live["CreateIndex"])
    ):
        deployment = None
    is_reverted = live is None or live["Version"] != version
    if is_reverted or (deployment and deployment["Status"] in ("failed", "cancelled")):
        cause = deployment["StatusDescription"] if deployment else "the job was changed or reverted in Nomad"
        return Rollout("failed", "; ".join(filter(None, [cause, trouble])))
    # One that failed while it was being steered is in no deployment.
    if delegated.type == "service" and any(one.status == "failed" and one.is_counted for one in current):
        return Rollout("failed", trouble or "an allocation has failed")
    summary = nomad.client.get(key.path("/summary"), namespace=key.namespace)["Summary"]
    queued = sum(group["Queued"] for name, group in summary.items() if name in delegated.groups)
    if delegated.is_gang and queued:
        return Rollout("successful", "its members wait for room", sum(one.count for one in delegated.groups.values()))
    if deployment and (ready := _ready_to_go_on(deployment, delegated.not_waiting)):
        promote_groups(nomad, deployment, ready)
        return Rollout("running", "Nomad is scheduling it")
    if deployment and not queued:
        return _by_deployment(deployment, found, trouble)
    rollout = _by_allocations(
        found, current, is_batch="batch" in delegated.type, is_deployed=bool(deployment), queued=queued
    )
    if rollout.state == "successful" and queued:
        detail = "; ".join(map(why_unplaced, nomad.jobs.unplaced(key).values()))
        return Rollout("successful", detail, queued)
    return rollout


def _ready_to_go_on(deployment: Json, names: Collection[str]) -> list[str]:
    """While one group waits for a person, Nomad promotes none by itself."""
    groups = deployment["TaskGroups"]
    if deployment["Status"] != "running" or not awaits_person(groups.values()):
        return []
    return [
        name
        for name, group in groups.items()
        if name in names and not group["Promoted"] and 0 < group["DesiredCanaries"] <= group["HealthyAllocs"]
    ]


def _by_deployment(deployment: Json, found: list[Allocation], trouble: str) -> Rollout:
    groups = deployment["TaskGroups"].values()
    # Promotion is a person's decision, which an apply does not wait for.
    rest_is_well = all(
        group["HealthyAllocs"] >= ((not group["Promoted"] and group["DesiredCanaries"]) or group["DesiredTotal"])
        for group in groups
    )
    if deployment["Status"] == "successful" or (awaits_person(groups) and rest_is_well):
        is_leaving = any(one.holds_room and not one.is_wanted for one in found)
        return Rollout("running", "old allocations are stopping") if is_leaving else Rollout("successful")
    healthy, wanted = (sum(group[count] for group in groups) for count in ("HealthyAllocs", "DesiredTotal"))
    # Nomad itself would retry until its progress deadline, ten minutes by default.
    if any(group["UnhealthyAllocs"] for group in groups):
        return Rollout("failed", trouble or "Nomad's deployment found an allocation unhealthy")
    return Rollout("running", trouble or f"its deployment has {healthy} of {wanted} healthy", progress=healthy)


def _by_allocations(
    found: list[Allocation], current: list[Allocation], *, is_batch: bool, is_deployed: bool, queued: int
) -> Rollout:
    for one in current:
        if is_batch and one.has_started(one.main_tasks):
            continue
        verdict = one.deployment_status.healthy if one.deployment_status else None
        if (one.status == "failed" and not one.next_allocation) or verdict is False:
            return Rollout("failed", one.trouble or f"{one.name} is unhealthy")
        if one.is_live and not (verdict if is_deployed else one.runs(one.main_tasks)):
            return Rollout("running", one.trouble or f"{one.name} is starting", progress=len(current))
    if any(one.holds_room and one not in current and not (queued and one.is_wanted) for one in found):
        return Rollout("running", "old allocations are being replaced", progress=len(current))
    return Rollout("successful")
