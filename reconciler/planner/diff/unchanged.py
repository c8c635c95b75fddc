"""Recognise a job that runs just as it was applied. Nearly all do, so these are counted a group at a time."""

from collections.abc import Mapping

import numpy as np

from reconciler.cluster.instance import Instance
from reconciler.planner.diff.replicas import why_outdated
from reconciler.planner.rules.group_info import running_requests
from reconciler.planner.state.model import FoldedGroup, GroupInfo, JobState
from reconciler.planner.state.plan_state import PlanState


def folded_groups(
    state: PlanState, job_state: JobState, groups: list[GroupInfo], found: list[Instance], secrets: Mapping[str, str]
) -> list[FoldedGroup]:
    """All that have instances, or none if any instance may need a closer look."""
    job, record = job_state.job, job_state.record
    if not (job and record and found) or job.on_every_node or job.only_has_runs or record.canaries:
        return []
    if len(found) != sum(group.spec.count for group in groups) or record.spec != job:
        return []
    if any(len(record.indexes_of(name)) != job.groups[name].count for name in record.indexes):
        return []  # an autoscaler outside has changed the count since
    folded = []
    for group in (group for group in groups if group.spec.count):
        by_index = {one.index: one for one in found if one.group == group.name}
        instances = list(filter(None, map(by_index.get, record.indexes_of(group.name))))
        if len(instances) != group.spec.count or not (one := _folded(state, group, instances, secrets)):
            return []
        folded.append(one)
    return folded


def _folded(
    state: PlanState, group: GroupInfo, instances: list[Instance], secrets: Mapping[str, str]
) -> FoldedGroup | None:
    """What holds for the first of alike instances holds for them all."""
    first = instances[0]
    if not first.is_up or first.releasable or first.canary or first.version != group.version:
        return None
    if group.is_sticky or group.spec.timeout or not _are_alike(instances):
        return None
    number = state.table.number
    nodes = np.array([number[one.node] for one in instances], np.int64)
    if why_outdated(state, group, first, nodes[0], secrets) or not group.feasible.is_open[nodes].all():
        return None
    return FoldedGroup(group, running_requests(state, first, group.job, first.resources), instances, nodes)


def _are_alike(instances: list[Instance]) -> bool:
    """In all that `match_replica` goes by, other than the node and the age."""
    traits = [
        (one.status, one.healthy, one.version, one.exact, one.secrets, one.edits, one.releasable, one.canary,
         one.resources, one.steady, one.static_ports, one.charges, one.claims)
        for one in instances
    ]  # fmt: skip
    return traits.count(traits[0]) == len(traits)
