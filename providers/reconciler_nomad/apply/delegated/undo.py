"""Withdraw delegated jobs, and bring back those that a transaction has changed, from what was saved before it did."""

from collections.abc import Collection, Sequence
from copy import deepcopy

from reconciler_nomad.api.allocations import list_allocations
from reconciler_nomad.api.client import Json, in_parallel
from reconciler_nomad.api.jobs import groups_of
from reconciler_nomad.apply.delegated import gangs
from reconciler_nomad.apply.delegated.ballast import drop_ballast
from reconciler_nomad.apply.delegated.canaries import forget_stable_if_gone
from reconciler_nomad.apply.delegated.finished import without_reruns
from reconciler_nomad.apply.delegated.register import register, stop_jobs
from reconciler_nomad.context import Context
from reconciler_nomad.state.gates import is_gated_gang
from reconciler_nomad.state.owners import Owners
from reconciler_nomad.state.records import JobEntry, Undo
from reconciler_nomad.translate.steering import (
    has_manual_canaries,
    has_own_canaries,
    let_go,
    promoting_itself,
    with_canaries,
    with_groups,
)


def remember_all(nomad: Context, records: Sequence[JobEntry]) -> None:
    """Save how these jobs are, for `revert`, before any of them is changed."""
    owners = nomad.owners()
    in_parallel(lambda record: _remember(nomad, record, owners, is_submitting=True), records)
    nomad.records.save(records)


def withdraw(nomad: Context, jobs: Collection[str]) -> None:
    records = [
        record for record in nomad.records.open().values() if record.job in jobs and (record.delegated or record.undo)
    ]
    owners = nomad.owners()
    in_parallel(lambda record: _remember(nomad, record, owners, is_submitting=False), records)
    for record in records:
        record.delegated = None
    nomad.records.save(records)
    stop_jobs(nomad, [record for record in records if record.undo])


def revert(nomad: Context) -> list[str]:
    records, others = nomad.records.open().values(), nomad.fence.claims.others
    undone = [(record, record.undo) for record in records if record.undo and record.job not in others]
    drop_ballast(nomad, [record for record, _ in undone])
    earlier = {record.job: _still_there(record, undo.nomad_job) for record, undo in undone}
    stop_jobs(nomad, [record for record, _ in undone if not earlier[record.job]])
    for record, undo in undone:
        record.delegated = deepcopy(undo.delegated)
    restored = [(record, job) for record, _ in undone if (job := earlier[record.job])]
    in_parallel(lambda subject: _restore(nomad, *subject), restored)
    nomad.records.save(record for record, _ in undone)
    # The rest of the rollback counts on the room of what has been stopped by now.
    services = {record.key for record, job in restored if job["Type"] == "service"}
    in_parallel(nomad.jobs.await_scheduling, services)
    leaving = {one.id for one in list_allocations(nomad.client, {key.id for key in services}) if not one.is_wanted}
    nomad.await_room({key.id for key in services}, lambda one: one.job in services and one.id in leaving)
    return [record.job for record, _ in restored if record.delegated]


def _still_there(record: JobEntry, earlier: Json | None) -> Json | None:
    """Without the exactly placed instances that have been stopped since. The rollback starts those anew."""
    stopped = {entry.group for entry in record.instances.values() if entry.phase in ("stopping", "stopped")}
    groups = [group for group in earlier["TaskGroups"] if group["Name"] not in stopped] if earlier else []
    return earlier | {"TaskGroups": groups} if earlier and groups else None


def _remember(nomad: Context, record: JobEntry, owners: Owners, *, is_submitting: bool) -> None:
    """Someone else's job under the same name is either being adopted, or is left alone."""
    if record.undo is None:
        live = nomad.jobs.read(record.key)
        if record.is_displaced_by(live) or (live and not is_submitting and owners.other(live)):
            record.delegated, record.has_owner_mark = None, False
            if not is_submitting:
                return
        forget_stable_if_gone(nomad, record)
        record.undo = Undo(
            delegated=deepcopy(record.delegated),
            nomad_job=let_go(live) if live and not live["Stop"] else None,
            hosts=gangs.hosts_of(nomad, record),
        )


def _restore(nomad: Context, record: JobEntry, earlier: Json) -> None:
    def may_yet_change(live: Json) -> bool:
        """The write that is being undone has not arrived. A bump would run finished batch work again."""
        return live["JobModifyIndex"] == earlier["JobModifyIndex"] and "batch" not in live["Type"]

    nomad.jobs.bump(record.key, may_yet_change)
    live, delegated = nomad.jobs.read(record.key), record.delegated
    if is_gated_gang(live) or is_gated_gang(earlier):
        running = {one.id for one in nomad.allocations_of(record.key) if one.is_live}
        is_untouched = (
            running.issuperset(delegated.members) if delegated and delegated.members else not is_gated_gang(live)
        )
        if not is_untouched or (is_gated_gang(earlier) and not running):
            gangs.stop_whole(nomad, record)
            gangs.shut_gates(nomad, record)  # `rollouts` opens them, as the members' room may be yet to come free
            earlier = gangs.kept_together(nomad, record, earlier)
    elif delegated and delegated.is_one_run:
        earlier = without_reruns(nomad, record, earlier, live)
    elif live and not has_own_canaries(live):  # the way there had no room for a canary, so the way back has none
        earlier = earlier if delegated and delegated.stable else promoting_itself(earlier)
        earlier = with_groups(earlier, {name: _without_canaries(group) for name, group in groups_of(earlier).items()})
    elif live and not (has_manual_canaries(live) or (delegated and delegated.stable)):  # nor does it wait for a person
        earlier = promoting_itself(earlier)
    register(nomad, record, earlier)


def _without_canaries(group: Json) -> Json:
    return with_canaries(group, 0) if (group.get("Update") or {}).get("AutoPromote") else group
