"""Apply all rules to one group, and to an instance that runs already."""

import numpy as np

from reconciler.cluster.instance import Instance
from reconciler.cluster.quotas import ClusterQuota
from reconciler.cluster.resources import Resources, peak_size, steady_size
from reconciler.planner.rules.eviction import reclaimability_of
from reconciler.planner.rules.filters import feasible_nodes
from reconciler.planner.rules.limits import requests_for
from reconciler.planner.rules.limits.base import Demand
from reconciler.planner.rules.limits.nodes import distinct_rules, inelastic_nodes
from reconciler.planner.rules.limits.quotas import may_borrow
from reconciler.planner.rules.scores import affinity_of
from reconciler.planner.state.capacity import Requests
from reconciler.planner.state.gang import Gang
from reconciler.planner.state.model import GroupInfo
from reconciler.planner.state.nodes import Feasible
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.spec.job import Job, namespace_of


def group_info(state: PlanState, job: Job, name: str, gang: Gang) -> GroupInfo:
    spec, capabilities = job.groups[name], state.capabilities
    peak, steady = peak_size(spec), steady_size(spec)
    release = capabilities.release_way(job, spec) if peak != steady else None
    feasible = feasible_nodes(state, job, spec)
    released = tuple(peak.lacking_from(steady)) if release == "in_place" else ()
    if released and _keeps_peak(state, feasible, released, is_bound=job.on_every_node or spec.is_sticky):
        release, released = None, ()
    to_start = peak.plus(capabilities.elastic_overhead) if release == "in_place" else peak
    kept = steady if release else peak
    charges = tuple(filter(None, (one.charge(spec, releases=bool(release)) for one in _quotas(state, job.namespace))))
    ports, distinct = spec.static_ports, distinct_rules(job, name)
    demand = Demand(job.namespace, to_start, kept, steady, ports, distinct, charges, spec.claims, released)
    requests = requests_for(
        state, demand._replace(may_borrow=may_borrow(state, job, name)) if state.has_loans else demand
    )
    pool = state.policy.pools.get(job.pool)
    return GroupInfo(
        job=job,
        name=name,
        spec=spec,
        gang=gang,
        version=job.versions[name],
        peak=peak,
        steady=steady,
        release=release,
        feasible=feasible,
        requests=requests,
        start_requests=tuple(one._replace(steady=one.peak) for one in requests) if gang.starts_whole else requests,
        reclaimability=reclaimability_of(state, job, spec, gang),
        affinity=affinity_of(state.table, job, spec),
        algorithm=(pool and pool.algorithm) or state.policy.scheduling.algorithm,
        is_sticky=spec.is_sticky,
        surges=may_surge(job, name)
        and (not gang.job_state.is_delegated or ((capabilities.steers or capabilities.paces) and not gang.was_gang)),
    )


def running_requests(state: PlanState, instance: Instance, job: Job | None, kept: Resources) -> Requests:
    """With a `job`, the instance counts under its distinct_* rules."""
    namespace, distinct = namespace_of(instance.job), distinct_rules(job, instance.group) if job else ()
    size, ports, charges = instance.resources, instance.static_ports, instance.charges
    if kept == size:
        charges = tuple(charge._replace(kept=charge.peak) for charge in charges)
    demand = Demand(namespace, size, kept, instance.steady, ports, distinct, charges, instance.claims)
    is_given_up = instance.job in state.forgotten and not job and namespace in state.foreign.keys() & state.terms.keys()
    return requests_for(state, demand._replace(may_borrow=not is_given_up and may_borrow(state, job, instance.group)))


def _keeps_peak(state: PlanState, feasible: Feasible, released: tuple[str, ...], *, is_bound: bool) -> bool:
    """A group goes to the nodes that can release, unless it has none of those, or no choice of node."""
    unable = np.logical_or.reduce([inelastic_nodes(state, resource) for resource in released])[feasible.open]
    return bool(unable.any() and (is_bound or unable.all()))


@per_plan
def _quotas(state: PlanState, namespace: str) -> list[ClusterQuota]:
    return [quota for quota in state.cluster_quotas.values() if quota.namespace == namespace]


def may_surge(job: Job, group: str) -> bool:
    is_replicated = job.type == "service" and not job.gang
    return is_replicated and job.update_of(group).max_surge > 0 and not job.groups[group].is_sticky
