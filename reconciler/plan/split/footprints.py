"""The room that a plan which is under way may still need, to go on or to go back."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from reconciler.cluster.instance import Instance
from reconciler.cluster.matching import matching
from reconciler.cluster.resources import NOTHING, Resources
from reconciler.cluster.shares import by_namespace, terms_of
from reconciler.cluster.snapshot import Cluster
from reconciler.plan.check.replay import Replay
from reconciler.plan.model import Plan
from reconciler.spec.group import Version
from reconciler.spec.job import Job, namespace_of


class Footprint:
    """The most that a plan's jobs hold on each node, and of each namespace's quota, at any point of it."""

    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        self._jobs = list(plan.records)
        freeing = [one for one in plan.actions if one.verb != "place" and one.resources != NOTHING]
        limited = {*terms_of(plan.policy, cluster), *(quota.namespace for quota in cluster.quotas)}
        self._freed_on = {one.node for one in freeing}
        self._freed_in = {namespace_of(one.job) for one in freeing} & limited
        at_first, self._ports, used = self._held(cluster)
        replay, self._most, self._most_used = Replay(plan, cluster), at_first.copy(), defaultdict(Resources, used)
        free, all_used = dict(replay.free), defaultdict(Resources, replay.steady_use)
        for action in (one for one in plan.actions if one.node in free):
            replay.carry_out(action)
            held = at_first[action.node].plus(free[action.node]).minus(replay.free[action.node])
            self._most[action.node] = self._most[action.node].at_least(held)
            name = namespace_of(action.job)
            in_use = used[name].plus(replay.steady_use[name]).minus(all_used[name])
            self._most_used[name] = self._most_used[name].at_least(in_use)
            if action.verb == "place":
                self._ports[action.node].update(plan.spec_for(action).groups[action.group].static_ports)

    def stand_ins(self, cluster: Cluster) -> Iterator[Instance]:
        """For what its jobs do not hold at this moment. Room and quota are apart, as a victim's quota is its own."""
        sizes, ports, used = self._held(cluster)
        nodes = [node.name for node in cluster.nodes if node.name in self._most]
        for node in nodes:
            size, lacking = self._most[node].minus(sizes[node]).at_least(NOTHING), self._ports[node] - ports[node]
            if size != NOTHING or lacking:
                one = _stand_in(self._jobs[0], node, "room")
                yield replace(one, resources=size, peak=size, static_ports=tuple(sorted(lacking)))
        for name, job in {namespace_of(job): job for job in self._jobs}.items() if nodes else ():
            if (size := self._most_used[name].minus(used[name]).at_least(NOTHING)) != NOTHING:
                yield replace(_stand_in(job, nodes[0], "quota"), steady=size)

    def could_spare(self, other: Plan, cluster: Cluster) -> bool:
        """Whether the room or quota that it frees might let the other plan do without its evictions or its outage."""
        winners = {action.winner for action in other.actions}
        specs = [
            job.spec for job in other.jobs if job.spec and (job.job in winners or (job.outage and _overlaps(job.spec)))
        ]
        borrowers = (namespace_of(action.job) for action in other.actions if action.gives_back)
        if self._freed_in.intersection((*borrowers, *(job.namespace for job in specs))):
            return True
        nodes = [node for node in cluster.nodes if node.name in self._freed_on]
        return any(matching(nodes, job, group, cluster.capabilities) for job in specs for group in job.groups.values())

    def _held(self, cluster: Cluster) -> tuple[dict[str, Resources], dict[str, set[int]], dict[str, Resources]]:
        """The sizes and the ports by node, and the use of quota by namespace."""
        sizes, ports, jobs = defaultdict[str, Resources](Resources), defaultdict[str, set[int]](set), set(self._jobs)
        own = [one for one in cluster.instances if one.job in jobs and one.is_live]
        for one in own:
            sizes[one.node] = sizes[one.node].plus(one.resources)
            ports[one.node].update(one.static_ports)
        return sizes, ports, by_namespace(((one.job, one.steady) for one in own), {})


def _overlaps(job: Job) -> bool:
    """Whether, given room, a new instance might start before an old one stops."""
    free = (name for name, group in job.groups.items() if not (group.is_sticky or group.static_ports))
    return job.rolls and any(job.update_of(name).max_surge for name in free)


def _stand_in(job: str, node: str, what: str) -> Instance:
    return Instance(
        id=f"{what} of {job} on {node}",
        job=job,
        group="",
        index=node,
        node=node,
        version=Version("", "", ""),
        status="reserved",
        resources=NOTHING,
        peak=NOTHING,
        steady=NOTHING,
    )
