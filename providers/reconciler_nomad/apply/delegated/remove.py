"""Stop chosen allocations of a service, and leave its others running."""

from collections import defaultdict
from collections.abc import Collection

from reconciler.plugins import wait_until
from reconciler_nomad.api.allocations import Allocation, list_allocations
from reconciler_nomad.api.client import Json, in_parallel
from reconciler_nomad.api.jobs import groups_of
from reconciler_nomad.apply.delegated.gangs import stop_whole
from reconciler_nomad.apply.delegated.undo import remember_all
from reconciler_nomad.context import Context
from reconciler_nomad.state.records import JobEntry
from reconciler_nomad.translate.steering import frozen, let_go, paused, with_groups

_STOP_SECONDS = 60
_MOST_TRIES = 10


def remove(nomad: Context, ids: Collection[str]) -> None:
    records, wanted, found = nomad.records.open(), set(ids), defaultdict[str, list[Allocation]](list)
    for one in list_allocations(nomad.client):
        found["/".join(one.job)].append(one)
    subjects = [records[job] for job, own in found.items() if job in records and any(one.id in wanted for one in own)]
    remember_all(nomad, subjects)
    in_parallel(lambda record: _remove(nomad, record, found[record.job], wanted), subjects)
    nomad.records.save(subjects)
    nomad.await_room({record.name for record in subjects}, lambda one: one.id in wanted)


def remove_additions(nomad: Context) -> None:
    """Before a revert. Its lower count would stop the highest indexes, and an addition may have filled a gap below."""
    services = [
        record
        for record in nomad.records.open().values()
        if record.job not in nomad.fence.claims.others
        if record.undo and record.undo.nomad_job and record.undo.nomad_job["Type"] == "service"
        if record.delegated and record.delegated.type == "service" and not record.delegated.is_gang
    ]
    in_parallel(lambda record: _remove_additions(nomad, record), services)


def _remove_additions(nomad: Context, record: JobEntry) -> None:
    """Nomad counts a failed allocation until it has a successor. So it gets one, which is stopped before it fails."""

    def write(groups: dict[str, Json]) -> None:
        nomad.edit_delegated(record, lambda live: live and with_groups(live, groups))
        nomad.jobs.await_scheduling(record.key)

    for _ in range(_MOST_TRIES):
        live = nomad.jobs.read(record.key)
        if not (live and not live["Stop"] and (added := _additions_in_gaps(nomad, record))):
            return
        groups = {name: group for name, group in groups_of(let_go(live)).items() if name in {a.group for a in added}}
        if not all(one.is_live for one in added):
            write({name: paused(group) for name, group in groups.items()})
            nomad.jobs.evaluate(record.key)
            nomad.jobs.await_scheduling(record.key)
        write({name: frozen(group) for name, group in groups.items()})
        stop_allocations(nomad, record, [one.id for one in _additions_in_gaps(nomad, record) if one.is_live])


def _additions_in_gaps(nomad: Context, record: JobEntry) -> list[Allocation]:
    """The newest allocations beyond each group's earlier count, unless they have its highest indexes."""
    assert record.undo
    counted = [one for one in nomad.brief_allocations(record.key) if one.is_counted]
    counted.sort(key=lambda one: (one.create_index, one.index))
    found = []
    for name, group in groups_of(record.undo.nomad_job).items():
        own = [one for one in counted if one.group == name]
        old, added = own[: group["Count"]], own[group["Count"] :]
        has_canaries = len({one.index for one in own}) < len(own)
        if old and added and not has_canaries and min(one.index for one in added) < max(one.index for one in old):
            found += added
    return found


def _remove(nomad: Context, record: JobEntry, found: list[Allocation], ids: set[str]) -> None:
    """A lower count stops the highest indexes. Any others are stopped first, while Nomad cannot replace them."""
    assert record.delegated
    if record.delegated.is_gang:
        stop_whole(nomad, record)
        return
    counted, leaving = [one for one in found if one.is_counted], defaultdict[str, list[Allocation]](list)
    for one in (one for one in counted if one.id in ids):
        leaving[one.group].append(one)
    staying = {name: [one for one in counted if one.group == name and one.id not in ids] for name in leaving}
    chosen = [
        name
        for name, alike in leaving.items()
        if min(one.index for one in alike) <= max((one.index for one in staying[name]), default=-1)
    ]
    before = groups_of(nomad.jobs.read(record.key))
    if chosen:
        nomad.edit_delegated(record, lambda live: live and with_groups(live, {n: frozen(before[n]) for n in chosen}))
        nomad.jobs.await_scheduling(record.key)
        stop_allocations(nomad, record, [one.id for name in chosen for one in leaving[name]])
    lowered = {name: _with_count(before[name], len(staying[name])) for name in leaving if name in before}
    gone = {name for name in leaving if not staying[name] and record.delegated.groups[name].is_outgoing}

    def shrunk(live: Json | None) -> Json | None:
        if live is None or live["Stop"]:
            return None
        return live | {
            "TaskGroups": [one for one in with_groups(live, lowered)["TaskGroups"] if one["Name"] not in gone]
        }

    nomad.edit_delegated(record, shrunk)
    for name in gone:
        del record.delegated.groups[name]


def _with_count(group: Json, count: int) -> Json:
    """Nomad refuses a count below an outside autoscaler's minimum."""
    return group | {"Count": max(count, (group.get("Scaling") or {}).get("Min") or 0)}


def stop_allocations(nomad: Context, record: JobEntry, ids: list[str]) -> None:
    def still_wanted() -> str | None:
        left = (one for one in nomad.allocations_of(record.key) if one.is_live and one.id in ids)
        return next((f"Nomad to stop {one.name}" for one in left), None)

    for key in ids:
        nomad.fence.check()
        nomad.client.call("POST", f"allocation/{key}/stop", None, namespace=record.namespace)
    wait_until(still_wanted, _STOP_SECONDS)
