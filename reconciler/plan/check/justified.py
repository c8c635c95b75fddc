"""Whether a plan's actions follow from the definitions that it records. The planner's always do; a file's need not."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from reconciler.cluster.instance import Instance
from reconciler.cluster.node import Node
from reconciler.cluster.snapshot import JobRecord, Snapshot
from reconciler.plan.check.placements import mismatches
from reconciler.plan.model import Action, Plan


def unjustified_actions(plan: Plan, snapshot: Snapshot) -> Iterator[str]:
    actions: dict[str, list[Action]] = defaultdict(list)
    for action in plan.actions:
        actions[action.job].append(action)
    instances: dict[str, list[Instance]] = defaultdict(list)
    for one in snapshot.cluster.instances:
        instances[one.job].append(one)
    nodes = {node.name: node for node in snapshot.cluster.nodes}
    for name, own in actions.items():
        if name not in plan.records:
            yield f"it acts on {name}, which it does not change"
        elif record := plan.records[name]:
            yield from _evictions(plan, record, own)
            yield from _starts_and_stops(record, own, instances[name], nodes, snapshot)


def _evictions(plan: Plan, record: JobRecord, actions: list[Action]) -> Iterator[str]:
    for action in (one for one in actions if one.verb == "evict" and not one.gives_back):
        winner = plan.records.get(action.winner or "")
        if not winner or winner.spec.priority - record.spec.priority < plan.policy.scheduling.preemption_gap:
            yield f"it evicts {action.instance} for no job that may"


def _starts_and_stops(
    record: JobRecord, actions: list[Action], instances: list[Instance], nodes: Mapping[str, Node], snapshot: Snapshot
) -> Iterator[str]:
    job, before = record.spec, snapshot.records.get(record.spec.id)
    members = {(name, index) for name in job.groups for index in record.indexes_of(name)}

    def is_wanted(one: Action | Instance) -> bool:
        if not job.on_every_node:
            return (one.group, one.index) in members and not job.only_has_runs
        node, group = nodes.get(one.index), job.groups.get(one.group)
        if not (node and group and node.status == "ready"):
            return False
        return not any(mismatches(job, group, node, snapshot.cluster.capabilities))

    if not job.on_every_node and len(members) != len(job.members):
        yield f"it keeps another number of {job.id} than its count"
    places = [action for action in actions if action.verb == "place"]
    yield from (f"it starts {one.instance}, which is not wanted" for one in places if not is_wanted(one))
    stopped = {action.target for action in actions if action.verb == "stop"}
    running = {one.name for one in instances if one.is_running}
    present = running | {one.name for one in instances if job.runs_to_completion and one.may_have_succeeded}
    was_gang = before and any(spec.gang for spec in before.specs)
    # A gang that is not whole stops, and so may all of a job that changes its kind.
    is_whole = before and all(
        one.gang == job.gang and len(present if one.runs_to_completion else running) >= len(one.members)
        for one in before.specs
    )
    if ((job.gang or was_gang) and not is_whole) or not before or before.spec.type != job.type:
        return
    succeeded = {name for one in places for name in (one.instance, one.target)}
    succeeded |= {one.name for one in instances if one.id not in stopped and one.name in present}
    succeeded |= {one.name for one in instances if _has_run_out(one, record, snapshot.taken_at)}
    for one in (one for one in instances if not before.is_canary(one)):
        if one.id in stopped and one.is_running and is_wanted(one) and succeeded.isdisjoint((one.name, one.id)):
            yield f"it stops {one.name}, which is wanted"


def _has_run_out(one: Instance, record: JobRecord, now: float) -> bool:
    if record.spec.gang:
        return record.gang_failed and any(group.timeout for group in record.spec.groups.values())
    group = record.spec.groups.get(one.group)
    return bool(group and group.timeout and one.started_at and now - one.started_at >= group.timeout)
