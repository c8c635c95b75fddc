"""The nodes that each pool lacks, and those that it could give up. Every answer is proved by planning again."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import NamedTuple

from reconciler.cluster.matching import matching
from reconciler.cluster.node import Node
from reconciler.cluster.resources import NOTHING, Resources, added_up, peak_size
from reconciler.cluster.shares import terms_of
from reconciler.cluster.snapshot import Snapshot
from reconciler.frozen import frozen
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.planner.pipeline import make_plan
from reconciler.spec.group import Group
from reconciler.spec.job import Job

# Each try is a whole plan.
_MOST_KINDS = 8
_MOST_TRIES_TO_SPARE = 16


class Addition(NamedTuple):
    """Nodes of one kind that a pool should gain."""

    nodes: int
    like: str | None
    """None if the cluster has no node to take after: `capacity` is then the least that would do."""
    capacity: Resources


@frozen(kw_only=True)
class PoolAdvice:
    """The nodes that one pool lacks, or could give up."""

    pool: str
    ready: int
    blocked: int
    add: tuple[Addition, ...] = ()
    still_blocked: int = 0
    """The instances that those nodes would not help, as with a quota, or a constraint that no kind meets."""
    spare: tuple[str, ...] = ()


def advise_pools(desired: Desired, snapshot: Snapshot) -> list[PoolAdvice]:
    whole, nodes = _Trials(desired, snapshot), snapshot.cluster.nodes
    plan, tied = whole.plan(), whole.tied_pools()
    blocked, ready = _blocked(plan), Counter(node.pool for node in nodes if node.status == "ready")
    advice, added, spared = [], list[Node](), list[str]()
    # Work for `all` comes last, as it may fit on what the other pools gain.
    for pool in sorted({*blocked, *(node.pool for node in nodes)}, key=lambda pool: (pool == "all", pool)):
        one = PoolAdvice(pool=pool, ready=ready.total() if pool == "all" else ready[pool], blocked=blocked[pool])
        trials = whole if tied & {pool, "all"} else whole.within(pool)
        if one.blocked:
            additions, left = trials.fill(pool, added)
            one = replace(one, add=tuple(additions), still_blocked=left)
        elif not blocked["all"]:
            one = replace(one, spare=tuple(trials.spare(pool, plan if trials is whole else trials.plan(), spared)))
            spared += one.spare
        advice.append(one)
    return advice


class _Offer(NamedTuple):
    """What adding some nodes of one kind would achieve."""

    left: int
    """The instances that stay blocked."""
    nodes: int
    kind: Node


@frozen()
class _Trials:
    """Plans for the same jobs, with nodes added or drained."""

    desired: Desired
    snapshot: Snapshot

    def plan(self, added: Iterable[Node] = (), drained: Collection[str] = ()) -> Plan:
        cluster = self.snapshot.cluster
        nodes = (
            *(replace(node, status="draining") if node.name in drained else node for node in cluster.nodes),
            *added,
        )
        return make_plan(self.desired, replace(self.snapshot, cluster=replace(cluster, nodes=nodes)), guarded=False)

    def tied_pools(self) -> set[str]:
        """Those whose work bears on another pool's: through a quota, a move, ports, or by fitting in any pool."""
        cluster = self.snapshot.cluster
        limited = terms_of(self.desired.policy, cluster).keys()
        jobs = [*self.desired.jobs, *(record.spec for record in self.snapshot.records.values())]
        anywhere = [job for job in jobs if job.pool == "all"]
        if cluster.capabilities.shared_ports or any(_pool_of(job) or job.namespace in limited for job in anywhere):
            return {"all"}
        pool_of, sharers = {node.name: node.pool for node in cluster.nodes}, defaultdict(set)
        agents = {job.id for job in anywhere}
        for job in jobs:
            sharers[job.id].add(job.pool)
            if job.namespace in limited:
                sharers[job.namespace].add(job.pool)
        for one in (one for one in cluster.instances if one.job not in agents and one.node in pool_of):
            sharers[one.job].add(pool_of[one.node])
        return {pool for pools in sharers.values() if len(pools) > 1 for pool in pools}

    def within(self, pool: str) -> "_Trials":
        """Without the work of other pools, which would only make each plan slower."""
        cluster, records = self.snapshot.cluster, self.snapshot.records
        jobs = [*self.desired.jobs, *(record.spec for record in records.values())]
        others = {job.id for job in jobs} - {job.id for job in jobs if job.pool in (pool, "all")}
        instances = tuple(one for one in cluster.instances if one.job not in others)
        kept = {name: record for name, record in records.items() if name not in others}
        return _Trials(
            replace(self.desired, jobs=tuple(job for job in self.desired.jobs if job.id not in others)),
            replace(self.snapshot, cluster=replace(cluster, instances=instances), records=kept),
        )

    def fill(self, pool: str, added: list[Node]) -> tuple[list[Addition], int]:
        """Add the kind that helps most, until none helps. Return what was added, and how much is still blocked."""
        additions, plan = list[Addition](), self.plan(added)
        while left := _blocked(plan)[pool]:
            jobs = [job.spec for job in plan.jobs if job.blocked and job.spec and _pool_of(job.spec) == pool]
            # A gang that grows starts again whole, and may need more than its new members do.
            most = max(left, *(len(job.members) for job in jobs if job.gang), 1)
            best = None
            for kind in self._kinds(pool, jobs):
                best = self._better(best or _Offer(left - 1, most, kind), pool, kind, most, added) or best
            if best is None:
                break
            _, count, kind = best
            additions.append(Addition(count, kind.name or None, kind.with_cores(kind.capacity).only(_others_of(jobs))))
            added += kind.copies(range(len(added), len(added) + count))
            plan = self.plan(added)
        return additions, _blocked(plan)[pool]

    def spare(self, pool: str, plan: Plan, spared: Sequence[str]) -> list[str]:
        """As many of the emptiest as can go, then on from behind the first that cannot."""
        cluster, records = self.snapshot.cluster, self.snapshot.records
        used, needed = Counter[str](), set[str]()
        for one in (one for one in cluster.instances if one.is_live):
            used[one.node] += one.resources.cpu
            job = records[one.job].spec if one.job in records else None
            group = job.groups.get(one.group) if job else None
            if job and group and (group.is_sticky or job.type == "batch"):  # moved, batch work starts from nothing
                needed.add(one.node)
        ours = [node for node in cluster.nodes if (node.pool, node.status, node.foreign) == (pool, "ready", NOTHING)]
        names = [node.name for node in sorted(ours, key=lambda node: (used[node.name], *node.capacity, node.name))]
        harm, found, tries = _harm(plan), list[str](), 0

        def does_harm(count: int) -> bool:
            return not _harm(self.plan(drained={*spared, *found, *rest[:count]})) <= harm

        rest = [name for name in names if name not in needed]
        while rest and tries < _MOST_TRIES_TO_SPARE:
            count = 0 if does_harm(1) else bisect_left(range(1, len(rest) + 1), True, lo=1, key=does_harm)
            tries += 1 + len(rest).bit_length() * bool(count)
            found += rest[:count]
            del rest[: count + 1]
        return sorted(found)

    def _better(self, rival: _Offer, pool: str, kind: Node, most: int, added: Sequence[Node]) -> _Offer | None:
        """The fewest of this kind that leave the least blocked, unless the rival leaves less, or needs fewer."""

        @cache
        def left_with(count: int) -> int:
            return _blocked(self.plan([*added, *kind.copies(range(len(added), len(added) + count))]))[pool]

        enough = most if rival.left and left_with(most) < rival.left else rival.nodes
        if (left := left_with(enough)) > rival.left:
            return None
        return _Offer(left, bisect_left(range(enough), True, lo=1, key=lambda count: left_with(count) <= left), kind)

    def _kinds(self, pool: str, jobs: Sequence[Job]) -> list[Node]:
        """Largest first: the pool's own, even if down. Without any, the others'. If none will do, one is made up."""
        nodes = sorted(self.snapshot.cluster.nodes, key=lambda node: (node.status != "ready", node.name))
        own = [node for node in nodes if pool in ("all", node.pool)]
        kinds, asked = dict[object, Node](), _others_of(jobs)
        for node in own or [replace(node, pool=pool) for node in nodes]:
            if any(holds := tuple(self._holds(node, job, group) for job in jobs for group in job.groups.values())):
                size = node.with_cores(node.capacity).only(asked)
                kinds.setdefault((size, node.node_class, node.gpu_model, holds), node)
        if kinds:
            return sorted(
                kinds.values(),
                key=lambda node: (*map(node.capacity.amount, sorted(asked)), *node.capacity[::-1]),
                reverse=True,
            )[:_MOST_KINDS]
        least = reduce(Resources.at_least, (peak_size(group) for job in jobs for group in job.groups.values()))
        beside = self._on_every_node(pool)
        home = "default" if pool == "all" else pool
        size, like = least.plus(beside), own[0] if own else Node(name="", capacity=least, pool=home)
        return [replace(like, name="", capacity=size.only(size.named), cores=size.cores or None)]

    def _holds(self, node: Node, job: Job, group: Group) -> bool:
        is_large_enough = not node.lacks(peak_size(group), node.capacity)
        return is_large_enough and bool(matching([node], job, group, self.snapshot.cluster.capabilities))

    def _on_every_node(self, pool: str) -> Resources:
        jobs = (job for job in self.desired.jobs if job.on_every_node and job.pool in ("all", pool))
        return added_up(peak_size(group) for job in jobs for group in job.groups.values())


def _others_of(jobs: Iterable[Job]) -> set[str]:
    """The cores and named resources that count: nodes are not told apart by what no job asks for."""
    return {name for job in jobs for group in job.groups.values() for name in peak_size(group).others}


def _pool_of(job: Job) -> str | None:
    """More nodes do nothing for a system job that has no room on those that there are."""
    return None if job.on_every_node else job.pool


def _blocked(plan: Plan) -> Counter[str]:
    blocked = Counter[str]()
    for job in plan.jobs:
        if job.blocked and job.spec and (pool := _pool_of(job.spec)):
            blocked[pool] += job.blocked
    return blocked


def _harm(plan: Plan) -> Counter[tuple[str, str]]:
    harm = Counter((action.job, "evicted") for action in plan.actions if action.verb == "evict")
    harm.update({(job.job, "blocked"): job.blocked for job in plan.jobs})
    harm.update((job.job, "nowhere") for job in plan.jobs if job.outcome == "none")
    return harm
