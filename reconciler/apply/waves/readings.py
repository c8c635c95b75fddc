"""Each wave is checked against the cluster as it is by then. On a large cluster, read only what can matter to it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from reconciler.apply.placements import Placements
from reconciler.cluster.snapshot import Cluster
from reconciler.plan.model import Action, Plan
from reconciler.plugins import Inspector, Provider, Surveyor
from reconciler.spec.group import Group
from reconciler.spec.job import namespace_of


class Readings:
    """Knows each instance that can exist during an apply: those at its start, and those that it places."""

    def __init__(self, provider: Provider, plan: Plan, cluster: Cluster, placements: Placements) -> None:
        self._provider, self._plan, self._cluster = provider, plan, cluster
        self._of_job, self._on_node = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        known = [(one.id, one.job, one.node) for one in cluster.instances if one.exact]
        known += [(placements.id_of(one), one.job, one.node) for one in plan.actions if one.verb == "place"]
        for key, job, node in known:
            self._of_job[job].add(key)
            self._on_node[node].add(key)

    def ids_of(self, jobs: Iterable[str]) -> set[str]:
        return {key for job in jobs for key in self._of_job[job]}

    def around(self, places: list[Action], freeing: list[Action]) -> Cluster:
        """The cluster as it is now, or as much of it as can stand in the way of these placements."""
        nodes = {one.node for one in places}
        ids = {key for node in nodes for key in self._on_node[node]}
        is_known = all(one.target in ids for one in freeing if one.node in nodes)
        if self._cluster.capabilities.shared_ports and any(self._group(one).static_ports for one in places):
            return self._provider.observe()
        if isinstance(self._provider, Inspector) and is_known and not any(map(self._draws_on_namespace, places)):
            found, instances = self._provider.inspect(nodes, ids)
            return replace(self._cluster, nodes=tuple(found), instances=tuple(instances))
        return self._provider.survey(nodes) if isinstance(self._provider, Surveyor) else self._provider.observe()

    def _draws_on_namespace(self, place: Action) -> bool:
        """Whether it takes something that work on other nodes can use up."""
        group = self._group(place)
        quotas = (quota for quota in self._cluster.quotas if quota.namespace == namespace_of(place.job))
        return bool(group.claims) or any(quota.charge(group, releases=True) for quota in quotas)

    def _group(self, place: Action) -> Group:
        return self._plan.spec_for(place).groups[place.group]
