"""The filters of cluster/matching.py as masks over all nodes. Each is worked out once, and shared by all jobs."""

from collections import defaultdict

import numpy as np

from reconciler.cluster.matching import Filter, MeetsConstraint, filters_of, tolerations_of
from reconciler.planner.state.arrays import Mask
from reconciler.planner.state.nodes import Feasible
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.spec.group import Group
from reconciler.spec.job import Job


def feasible_nodes(state: PlanState, job: Job, group: Group) -> Feasible:
    filters = tuple(dict.fromkeys(filters_of(job, group, state.capabilities)))
    return _feasible(state, filters, tolerations_of(job, group))


@per_plan
def _feasible(state: PlanState, filters: tuple[Filter, ...], tolerations: tuple[str, ...]) -> Feasible:
    masks = [(one.label, _mask(state, one)) for one in filters]
    matches = np.logical_and.reduce([np.ones(len(state.table), dtype=np.bool_), *(mask for _, mask in masks)])
    masks += _taint_masks(state, tolerations)
    is_open = np.logical_and.reduce([state.table.ready, *(mask for _, mask in masks)])
    return Feasible(tuple(masks), matches, is_open, np.flatnonzero(is_open))


@per_plan
def _mask(state: PlanState, one: Filter) -> Mask:
    return state.table.meeting(one.rule) if isinstance(one, MeetsConstraint) else state.table.where(one.passes)


@per_plan
def _taint_masks(state: PlanState, tolerations: tuple[str, ...]) -> list[tuple[str, Mask]]:
    passing: dict[str, Mask] = defaultdict(lambda: np.ones(len(state.table), dtype=np.bool_))
    for number, node in enumerate(state.table.nodes):
        for taint in node.untolerated(tolerations) if node.taints else ():
            passing[f"with the taint {taint}"][number] = False
    return sorted(passing.items())
