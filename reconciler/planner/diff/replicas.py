"""Match one replica with the instances that bear its name, and say why it is pending, if it is."""

from collections.abc import Mapping

from reconciler.cluster.instance import Instance
from reconciler.plan.model import Cause
from reconciler.planner.diff.batch import is_overdue
from reconciler.planner.diff.running import keep_running, retire
from reconciler.planner.state.model import GroupInfo, Replica
from reconciler.planner.state.operations import add_finished, add_terminal, set_pending, update_in_place
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.group import Group

UPDATES = (Cause.CHANGED, Cause.SECRET_CHANGED)

_BROKEN = {"reserved": Cause.NEVER_STARTED, "failed": Cause.FAILED, "lost": Cause.LOST}


def match_replica(state: PlanState, replica: Replica, found: list[Instance], secrets: Mapping[str, str]) -> None:
    """The replica gets the best of the instances, and the others are stopped."""
    group, record = replica.group, replica.job_state.record
    others = found.copy()
    if len(others) > 1:  # of two that are outdated, the one that has been tried and trusted
        others.sort(key=lambda one: (_rank(one, group, secrets), bool(record and record.is_canary(one))))
    best = replica.previous = others.pop(0) if others else None
    if best is None:
        set_pending(state, replica, Cause.NEW)
    elif best.is_running and best.version == group.version and is_overdue(state, group, best):
        retire(state, best, Cause.TIMED_OUT)
        add_finished(replica, best.out_of_time())
    elif best.status == "failed" and group.name in replica.job_state.retried and not group.gang.starts_whole:
        retire(state, best, Cause.RETRY)  # at once, so that it stays wanted if it has to wait
        set_pending(state, replica, Cause.RETRY)
    elif best.is_running:
        node = keep_running(state, replica, best)
        set_pending(state, replica, reason := why_outdated(state, group, best, node, secrets))
        if not reason and best.version.upkeep != group.version.upkeep:
            update_in_place(state, replica)
    elif _is_finished(best, group, secrets):
        add_finished(replica, best)
    else:
        is_rerun = best.has_outcome and group.job.runs_to_completion and best.version != group.version
        set_pending(state, replica, Cause.RERUN if is_rerun else _BROKEN.get(best.status, Cause.MISSING))
        others.append(best)
    for other in others:
        if other.has_outcome:
            add_terminal(replica, other)
        elif other.is_running and record and best and record.is_canary(best):
            retire(state, other, Cause.PROMOTED)
        else:
            retire(state, other, Cause.NEVER_STARTED if other.status == "reserved" else Cause.SURPLUS)
    if group.is_sticky and not replica.pin:
        replica.pin = best.node if best else record.homes.get(replica.name) if record else None


def why_superseded(state: PlanState, group: GroupInfo, running: Instance, secrets: Mapping[str, str]) -> Cause | None:
    """Only what comes from the files, and takes a new instance."""
    cause = why_outdated(state, group, running, state.table.number[running.node], secrets)
    return cause if cause in UPDATES else None


def _rank(instance: Instance, group: GroupInfo, secrets: Mapping[str, str]) -> int:
    """Running and up to date is best, then finished, then running, then ended."""
    if instance.is_running:
        return 0 if instance.version.runs_like(group.version) and not _secret_changed(instance, secrets) else 2
    return 1 if _is_finished(instance, group, secrets) else 3


def _is_finished(instance: Instance, group: GroupInfo, secrets: Mapping[str, str]) -> bool:
    if not group.job.runs_to_completion:
        return False
    if instance.status == "failed" and not group.gang.starts_whole:  # it has had its restarts; any change is a new try
        return instance.version == group.version and not _secret_changed(instance, secrets)
    done = (group.version.tasks, *group.gang.job_state.resized.get(group.name, ()))
    return instance.may_have_succeeded and instance.version.tasks in done


def _secret_changed(instance: Instance, secrets: Mapping[str, str]) -> bool:
    return any(secrets.get(name, fingerprint) != fingerprint for name, fingerprint in instance.secrets.items())


def why_outdated(
    state: PlanState, group: GroupInfo, instance: Instance, node: int, secrets: Mapping[str, str]
) -> Cause | None:
    if instance.version != group.version and not (
        instance.version.runs_like(group.version) and _updates_in_place(state, group, instance)
    ):
        return Cause.CHANGED
    if instance.exact == group.gang.job_state.is_delegated:  # it runs in the other of the cluster's two shapes
        return Cause.CHANGED
    if instance.secrets and _secret_changed(instance, secrets):
        return Cause.SECRET_CHANGED
    if instance.edits:
        return Cause.EDITED
    if state.table.nodes[node].status == "draining" and not group.job.on_every_node:
        return Cause.DRAINING
    return None if group.feasible.matches[node] else Cause.MISPLACED


def _updates_in_place(state: PlanState, group: GroupInfo, instance: Instance) -> bool:
    """A scheduler updates all of a service's instances at once, so a check that could fail them all is rolled out."""
    record = group.gang.job_state.record
    if instance.exact or not (state.capabilities.steers and group.job.type == "service"):
        return state.capabilities.updates_in_place
    if group.job.gang or record is None:
        return False
    before = record.spec_of(instance.group, instance.version)
    is_known = before.versions.get(instance.group) == instance.version
    return is_known and _checks_and_native(before.groups[instance.group]) == _checks_and_native(group.spec)


def _checks_and_native(group: Group) -> object:
    return group.checks, [(one.port, one.checks, one.native) for one in group.all_services if one.checks or one.native]
