"""Whether each placement keeps to its job's rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from reconciler.cluster.instance import Instance
from reconciler.cluster.members import members_of
from reconciler.cluster.node import Node
from reconciler.cluster.snapshot import Capabilities
from reconciler.plan.check.replay import Replay
from reconciler.plan.model import Action, Plan
from reconciler.spec.group import Group
from reconciler.spec.job import Job
from reconciler.text.wording import counted


def placement_faults(plan: Plan, replay: Replay) -> Iterator[str]:
    places: dict[str, list[Action]] = defaultdict(list)
    for action in plan.actions:
        if action.verb == "place" and action.node in replay.nodes:
            places[action.job].append(action)
    stopped = {action.target for action in plan.actions if action.verb in ("stop", "evict")}
    staying: dict[str, list[Instance]] = defaultdict(list)
    for instance in replay.known.values():
        if instance.job in places and instance.id not in stopped:
            staying[instance.job].append(instance)
    for name, actions in places.items():
        present = {one.name: one for one in staying[name] if one.is_live or one.may_have_succeeded}
        if (record := plan.records[name]) and record.canaries:  # a canary has the name of the instance beside it
            marked = members_of(record.canaries)
            present = {
                one.name: one
                for one in staying[name]
                if one.is_live and (record.is_canary(one) or (one.group, one.index) not in marked)
            }
        for action in actions:
            if action.exact and (twin := present.get(action.instance)):
                yield f"{action.instance} has {'started' if twin.is_live else 'finished'} on {twin.node} since"
            job = plan.spec_for(action)
            group = job.groups[action.group]
            if action.resources != replay.sizes(group).peak:
                yield f"{action.instance} is not placed at its peak"
            burst = replay.sizes(group).peak.lacking_from(replay.sizes(group).steady)
            if action.release == "in_place" and replay.nodes[action.node].inelastic.intersection(burst):
                yield f"{action.node} cannot release the peak of {action.instance}"
            yield from mismatches(job, group, replay.nodes[action.node], replay.capabilities)
        yield from _crowding(plan, actions, staying[name], replay.nodes)
        yield from _turn_faults(plan, actions, staying[name], replay)
        yield from _gang_faults(plan, actions, staying[name], replay.nodes)


def mismatches(job: Job, group: Group, node: Node, capabilities: Capabilities) -> Iterator[str]:
    if job.pool not in ("all", node.pool):
        yield f"{node.name} is not in the pool {job.pool}"
    if job.datacenters and not any(fnmatchcase(node.datacenter, pattern) for pattern in job.datacenters):
        yield f"{node.name} is not in a datacenter of {job.id}"
    for rule in (*job.all_constraints, *group.all_constraints):
        if rule.attribute and not rule.admits(node.attribute(rule.attribute)):
            yield f"{node.name} does not meet '{rule}' of {job.id}"
    if job.topology and job.topology.required and not node.attribute(job.topology.required):
        yield f"{node.name} has no {job.topology.required}"
    for taint in node.untolerated((*job.tolerations, *group.tolerations, *group.implied.tolerations)):
        yield f"{node.name} has the taint {taint}"
    yield from _missing(group, node, capabilities)


def _missing(group: Group, node: Node, capabilities: Capabilities) -> Iterator[str]:
    for task in group.all_tasks:
        if task.resources.gpu_model not in (None, node.gpu_model):
            yield f"{node.name} has no GPU of the model {task.resources.gpu_model}"
        if task.sidecar and task.lifecycle == "prestart" and not node.runs_sidecars:
            yield f"{node.name} cannot run a prestart sidecar"
        if node.drivers is not None and (driver := capabilities.driver_of(task)) and driver not in node.drivers:
            yield f"{node.name} does not have the driver {driver}"
    for source in (*(one.source for one in group.volumes.values() if one.source), *group.implied.volumes):
        if source not in node.volumes:
            yield f"{node.name} does not have the volume {source}"
    for network in group.networks:
        if node.networks is not None and network not in node.networks:
            yield f"{node.name} does not have the network {network}"
    if node.cores is not None and group.cores > node.cores:
        yield f"{node.name} does not have {counted(group.cores, 'core')} to reserve"


def _crowding(plan: Plan, places: list[Action], staying: list[Instance], nodes: dict[str, Node]) -> Iterator[str]:
    """Placements of one job that break distinct_hosts or distinct_property, once the plan is carried out."""
    job = plan.spec_for(places[0])
    hosts = [(one.group, nodes[one.node]) for one in staying if one.is_live and one.node in nodes]
    scoped = [(None, job.all_constraints), *((name, group.all_constraints) for name, group in job.groups.items())]
    for scope, rule in ((scope, rule) for scope, rules in scoped for rule in rules if rule.is_distinct):
        attribute, limit = (rule.attribute, int(rule.value or 1)) if rule.attribute else ("node.name", 1)
        taken = Counter(node.attribute(attribute) for group, node in hosts if scope in (None, group))
        for action in (action for action in places if scope in (None, action.group)):
            value = nodes[action.node].attribute(attribute)
            taken[value] += 1
            if taken[value] > limit:
                yield f"{action.instance} would break '{rule}' on {action.node}"


def _turn_faults(plan: Plan, places: list[Action], staying: list[Instance], replay: Replay) -> Iterator[str]:
    """To replace a running instance takes no further turn."""
    job = plan.spec_for(places[0])
    for name, group in job.groups.items():
        own = [one for one in places if one.group == name] if group.max_concurrent else []
        is_growing = any(not ((old := replay.known.get(one.target or "")) and old.is_live) for one in own)
        if is_growing and len(own) + sum(one.is_live and one.group == name for one in staying) > (
            group.max_concurrent or 0
        ):
            yield f"{job.id}/{name} would run more than its max_concurrent"


def _gang_faults(plan: Plan, places: list[Action], staying: list[Instance], nodes: dict[str, Node]) -> Iterator[str]:
    job = plan.spec_for(places[0])
    if not job.gang:
        return
    if len({action.wave for action in places}) > 1:
        yield f"the gang {job.id} would not start in one wave"
    present = {(one.group, one.index) for one in staying if one.is_live or one.may_have_succeeded}
    if set(job.members) - present - {(action.group, action.index) for action in places}:
        yield f"the gang {job.id} would not be whole"
    for name, group in job.groups.items():
        if group.full_count and not (group.min_count or group.full_count) <= group.count <= group.full_count:
            yield f"the gang {job.id} would have {group.count} of {name}, which its min_count and count do not allow"
    if job.topology and (attribute := job.topology.required):
        hosts = {*(one.node for one in staying if one.is_live), *(action.node for action in places)}
        if len({nodes[host].attribute(attribute) for host in hosts & nodes.keys()}) > 1:
            yield f"the gang {job.id} would not be within one {attribute}"
