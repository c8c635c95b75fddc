"""Turn "all of a claim's users are on one node" into rules that a capacity can hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from reconciler.cluster.claims import Claim, find_claim
from reconciler.cluster.instance import Instance
from reconciler.cluster.matching import matching
from reconciler.cluster.node import Node
from reconciler.cluster.resources import Resources, added_up, peak_size
from reconciler.cluster.snapshot import Cluster
from reconciler.planner.rules.limits.nodes import resource
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.group import Group
from reconciler.spec.job import Job, namespace_of

_Users = list[tuple[Job, Group]]
_Key = tuple[str, str]
"""A namespace, and a claim's name."""

_RETRIES = 3


class ClaimHomes:
    """A lone user may go anywhere, if it stops first. Several get the node where the claim is, or the roomiest."""

    def __init__(self, cluster: Cluster, jobs: Iterable[Job]) -> None:
        self._cluster, self._retries = cluster, _RETRIES
        self._settled: dict[_Key, Claim] = {}
        self._unused: dict[_Key, _Users] = {}
        """Those with several users, of which none runs yet."""
        if not any(cluster.claims.values()):
            return
        holders: dict[_Key, list[Instance]] = defaultdict(list)
        free = {node.name: node.with_cores(node.usable) for node in cluster.nodes}
        for instance in (one for one in cluster.instances if one.is_live and one.node in free):
            free[instance.node] = free[instance.node].minus(instance.resources)
            for name in instance.claims:
                holders[namespace_of(instance.job), name].append(instance)
        for key, users in _users(jobs).items():
            if (claim := find_claim(cluster.claims, *key)).sharing != "one_node":
                continue
            if _is_alone(users, holders[key]):
                self._settled[key] = replace(claim, sharing="one_instance")
            elif in_use := Counter(one.node for one in holders[key]):
                self._settled[key] = _at(claim, max(sorted(in_use), key=in_use.__getitem__))
            else:
                self._settled[key], self._unused[key] = self._roomiest(claim, users, free), users

    @property
    def cluster(self) -> Cluster:
        """As the planner is to see it."""
        claims = {
            namespace: {name: self._settled.get((namespace, name), claim) for name, claim in own.items()}
            for namespace, own in self._cluster.claims.items()
        }
        return replace(self._cluster, claims=claims) if self._settled else self._cluster

    def move_unused(self, state: PlanState) -> bool:
        """Choose again where no user got a place, as other work may have filled the node. True if any has moved."""
        if not (self._unused and self._retries):
            return False
        placed = {replica.group for one in state.job_states for replica in one.replicas if replica.alloc}
        used = {(group.job.namespace, name) for group in placed for name in group.spec.claims}
        asked = {name for users in self._unused.values() for _, one in users for name in peak_size(one).amounts()}
        left = {name: resource(state, name).free.tolist() for name in asked}
        free = {
            node.name: Resources.of({name: amounts[at] for name, amounts in left.items()})
            for at, node in enumerate(state.table.nodes)
        }
        before, self._retries = dict(self._settled), self._retries - 1
        for key in self._unused.keys() - used:
            self._settled[key] = self._roomiest(find_claim(self._cluster.claims, *key), self._unused[key], free)
        return self._settled != before

    def _roomiest(self, claim: Claim, users: _Users, free: dict[str, Resources]) -> Claim:
        nodes = [node for node in self._cluster.nodes if claim.nodes is None or node.name in claim.nodes]
        able = (matching(nodes, job, group, self._cluster.capabilities) for job, group in users)
        suited = Counter(node.name for found in able for node in found)
        peaks = [peak_size(group) for _, group in users for _ in range(group.count)]
        needed, smallest = added_up(peaks), min(peaks)

        def merit(node: Node) -> tuple[bool, int, bool, float, float]:
            free_share, whole_share = (
                min((room.amount(name) / asked for name, asked in needed.amounts().items() if asked), default=0)
                for room in (free[node.name], node.with_cores(node.usable))
            )
            has_room = not smallest.lacking_from(free[node.name])
            return node.status == "ready", suited[node.name], has_room, min(whole_share, 1), free_share

        return _at(claim, max(sorted(nodes, key=lambda node: node.name), key=merit).name) if nodes else claim


def _users(jobs: Iterable[Job]) -> dict[_Key, _Users]:
    users = defaultdict(list)
    for job in jobs:
        for group in job.groups.values():
            for name in group.claims if group.count and not job.only_has_runs else ():
                users[job.namespace, name].append((job, group))
    return users


def _is_alone(users: _Users, holders: list[Instance]) -> bool:
    (job, group), *others = users
    is_one = not others and group.count == 1 and not job.on_every_node
    return is_one and [one.job for one in holders] in ([], [job.id])


def _at(claim: Claim, home: str) -> Claim:
    if claim.nodes is not None and home not in claim.nodes:
        return replace(claim, nodes={})
    return Claim(nodes={home: 1}, sharing="one_node", why_not=f"can be mounted on only one node, which is {home}")
