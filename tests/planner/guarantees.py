"""What every plan guarantees, checked against the world before it and the world after it."""

from collections import Counter
from collections.abc import Iterable
from copy import copy

from planner.availability import assert_available
from planner.usage import NAMED, RESOURCES, Usage, fewest, matches, sizes
from planner.world import World
from reconciler.cluster.instance import Instance
from reconciler.cluster.resources import Resources
from reconciler.plan.model import Action, Cause, Plan


def copy_of(world: World) -> World:
    other = copy(world)
    other.nodes, other.instances = dict(world.nodes), dict(world.instances)
    other.records, other.revisions = dict(world.records), dict(world.revisions)
    return other


def overcommits(world: World, plan: Plan, actions: Iterable[Action], *, distinct: bool = False) -> list[str]:
    """The placements that lack room when their turn comes."""
    usage, faults = Usage(world, world.instances.values()), []
    held = {one.id: usage.held_by(one) for one in world.instances.values() if one.is_live}
    for action in actions:
        if action.verb == "place":
            held[action.instance] = asked = usage.asked_by(plan.spec_for(action), action.group, action.node)
            if not usage.fits(Counter({key: n for key, n in asked.items() if distinct or key[0][0] != "distinct"})):
                faults.append(action.instance)
            usage.use.update(asked)
        elif action.verb == "release":
            amounts = held[action.target or action.instance]
            for key in (key for key in amounts if key[0][0] == "node"):
                amounts[key] -= action.resources.amount(key[0][2])
                usage.use[key] -= action.resources.amount(key[0][2])
        elif action.verb != "update":
            usage.use.subtract(held.pop(action.target, {}))
    return faults


def assert_gangs_whole(world: World, jobs: Iterable[str]) -> None:
    for name in jobs:
        found = [one for one in world.instances.values() if one.job == name]
        for one in (one for one in found if one.is_live):
            spec = world.records[name].spec_of(one.group, one.version)
            done = ("running", "complete") if spec.runs_to_completion else ("running",)
            present = {(other.group, other.index) for other in found if other.status in done}
            assert not spec.gang or present >= set(spec.members), f"half of {name} runs"
            declared = world.records[name].spec
            assert spec.gang or not declared.gang or len(present) >= len(declared.members), f"{name} is half a gang"


class Guarantees:
    def __init__(self, before: World, plan: Plan, after: World) -> None:
        self.before, self.plan, self.after = before, plan, after
        self.jobs = {job.id: job for job in before.jobs}
        self.places, self.evictions = self._having("place"), self._having("evict")
        self.placed = {action.instance: action for action in self.places}
        self.live = [one for one in after.instances.values() if one.is_live]

    def check(self) -> None:
        self.sizes_and_room()
        self.gangs()
        self.gang_shapes()
        self.order()
        self.victims()
        self.system_jobs()
        self.updates()
        self.stability()
        self.counts()
        assert_available(self.before, self.plan, self.after)

    def sizes_and_room(self) -> None:
        assert [action.wave for action in self.plan.actions] == sorted(action.wave for action in self.plan.actions)
        assert overcommits(self.before, self.plan, self.plan.actions, distinct=True) == []
        assert len(self.placed) == len(self.places)
        releases = {action.instance: action for action in self._having("release") if not action.target}
        for action in self.places:
            job = self.jobs[action.job]
            peak, steady = (
                Resources.of(dict(zip(RESOURCES + NAMED, one, strict=True))) for one in sizes(job.groups[action.group])
            )
            assert action.resources == peak
            assert action.node in Usage(self.before).nodes_for(job, action.group)
            if release := releases.get(action.instance):
                assert (release.wave > action.wave, action.resources.minus(release.resources)) == (True, steady)

    def gangs(self) -> None:
        assert_gangs_whole(self.after, self.jobs)
        for job in (job for job in self.jobs.values() if self._is_gang(job.id)):
            assert not job.gang or len({action.wave for action in self.places if action.job == job.id}) <= 1
            if not job.gang:
                running = {one.id for one in self.before.instances.values() if one.job == job.id and one.is_live}
                assert len({action.wave for action in self._having("stop") if action.target in running}) <= 1
            if evictions := [action for action in self.evictions if action.job == job.id]:
                running = {one.id for one in self.before.instances.values() if one.job == job.id and one.is_live}
                was_gang = self.before.records[job.id].spec.gang
                trimmed = {one.target for one in self._having("stop") if one.cause == Cause.SURPLUS and not was_gang}
                assert {action.target for action in evictions} == running - trimmed
                assert len({action.wave for action in evictions}) == 1

    def gang_shapes(self) -> None:
        for one in (one for one in self.plan.jobs if one.spec and one.spec.gang):
            job, own = self.jobs[one.job], [each for each in self.live if each.job == one.job]
            started = [action for action in self.places if action.job == one.job]
            if job.topology and job.topology.required and own and (started or not one.blocked):
                (domain,) = {self.after.nodes[each.node].attribute(job.topology.required) for each in own}
                assert domain
            if not own or len(started) < len(own):
                continue
            size = Counter(each.group for each in own)
            assert Counter(fewest(job)) <= size <= Counter(name for name, _ in job.members)
            assert {each.version for each in own} == set(one.spec.versions.values()), "they are told another size"
            is_behind = any(other.blocked and other.spec.priority >= job.priority for other in self.plan.jobs)
            is_queued = is_behind and job.runs_to_completion and self.before.policy.scheduling.queue == "fair"
            if not (is_queued or any(group.is_sticky for group in job.groups.values())):
                usage = Usage(self.after, (each for each in self.live if each.job != job.id))
                for name in (name for name, group in job.groups.items() if size[name] < group.count):
                    assert not usage.can_hold(job, sorted([*size.elements(), name])), f"{job.id} could be larger"

    def order(self) -> None:
        """Nothing waits that would fit without those whom it may evict, or without new work of a lower priority."""
        policy = self.before.policy.scheduling
        had_run = {one.job for one in self.before.instances.values()}
        for waiting in (one for one in self.plan.jobs if one.blocked and not one.placed):
            job = waiting.spec
            is_pinned = job.on_every_node or any(group.is_sticky for group in job.groups.values())
            if is_pinned or (job.runs_to_completion and policy.queue == "fair"):
                continue
            kept = [
                one
                for one in self.live
                if not (job.placement == "exact" and self._may_evict(job.priority, one))
                and (one.job in had_run or self._won(one.job) or self.jobs[one.job].priority >= job.priority)
            ]
            members = fewest(job)
            for wanted in [members] if job.gang else [[name] for name in members]:
                assert not Usage(self.after, kept).can_hold(job, wanted), f"{job.id} waits, and need not"

    def victims(self) -> None:
        for action in self.evictions:
            winner, victim = self.jobs[action.winner], self.before.instances[action.target]
            assert winner.placement == "exact"
            assert self._may_evict(winner.priority, victim) or self._is_gang(victim.job) or not self._is_wanted(victim)
            assert self.jobs[victim.job].priority <= winner.priority - self.before.policy.scheduling.preemption_gap
            assert any(place.job == winner.id and place.wave >= action.wave for place in self.places)
            is_gang = self._is_gang(victim.job)
            again = {a.instance for a in self.places if a.target == victim.id}
            own = [a for a in self.plan.actions if a.target == victim.id or (a.instance in again and not a.target)]
            rest = [a for a in self.plan.actions if a.job != victim.job or not (is_gang or a in own)]
            assert overcommits(self.before, self.plan, rest, distinct=True), f"{victim.name} could be spared"

    def system_jobs(self) -> None:
        for one in (one for one in self.plan.jobs if one.spec and one.spec.on_every_node):
            wanted = {
                (group, node) for group in one.spec.groups for node in Usage(self.after).nodes_for(one.spec, group)
            }
            found = {(i.group, i.index) for i in self.after.instances.values() if i.job == one.job}
            assert all(a.node == a.index for a in self.places if a.job == one.job)
            assert one.nodes.evaluated == len(self.before.nodes)
            assert len({node for _, node in wanted - found}) <= one.nodes.exhausted <= one.blocked
            for left in (a for a in self._having("stop") if a.job == one.job and a.cause == Cause.DRAINING):
                others = [i for i in self.before.instances.values() if i.node == left.node and i.is_live]
                others = [i.id for i in others if i.job not in self.jobs or not self.jobs[i.job].on_every_node]
                is_last = {a.target for a in self.plan.actions if a.wave < left.wave} >= set(others)
                assert is_last or overcommits(self.before, self.plan, [a for a in self.plan.actions if a is not left])
            if all(node.status not in ("ineligible", "draining") for node in self.before.nodes.values()):
                assert (one.desired, one.nodes.filtered) == (
                    len(wanted),
                    len(self.before.nodes) - len({node for _, node in wanted}),
                )

    def updates(self) -> None:
        down: Counter[tuple[str, str, int]] = Counter()
        for action in self._having("stop"):
            job, old = self.jobs.get(action.job), self.before.instances[action.target]
            if not (job and old.is_live and not self._is_gang(job.id) and self._is_wanted(old)):
                continue
            assert old.name in self.placed, f"{old.name} is stopped, and nothing takes its place"
            if not job.runs_to_completion:
                down.update((job.id, old.group, wave) for wave in range(action.wave, self.placed[old.name].wave + 1))
        for (name, group, _), count in down.items():
            assert count <= self.jobs[name].update_of(group).max_parallel

    def stability(self) -> None:
        usage = Usage(self.before, self.before.instances.values())
        for action in self._having("stop"):
            job, old = self.jobs.get(action.job), self.before.instances[action.target]
            if not (job and not self._is_gang(job.id) and self._is_wanted(old)):
                continue
            version, node = job.versions[old.group], self.before.nodes.get(old.node)
            if old.status == "complete" and job.runs_to_completion:
                assert version.tasks != old.version.tasks, f"{old.name} runs twice"
            if old.is_live and job.groups[old.group].is_sticky:
                assert self.placed[old.name].node == old.node
            if action.cause.is_asked_move:
                continue
            if old.is_live and version == old.version and node.status != "draining" and matches(job, old.group, node):
                crowded = [key for key in usage.held_by(old) if key[0][0] == "distinct" and usage.use[key] > key[1]]
                assert crowded, f"{old.name} is stopped for nothing"
                assert self.placed[old.name].node != old.node, f"{old.name} is restarted for nothing"

    def counts(self) -> None:
        for one in (one for one in self.plan.jobs if one.spec):
            running = sum(instance.job == one.job for instance in self.live)
            assert running <= one.placed
            assert one.spec.runs_to_completion or running == one.placed
            assert one.placed + one.blocked >= one.desired
            assert one.reasons or not one.blocked, f"{one.job} is blocked without a reason"

    def _having(self, verb: str) -> list[Action]:
        return [action for action in self.plan.actions if action.verb == verb]

    def _is_gang(self, name: str) -> bool:
        """Whether it is one in the files, or still runs as one."""
        running = (one for one in self.before.instances.values() if one.job == name and one.is_live)
        return self.jobs[name].gang or any(self.before.records[name].spec_of(o.group, o.version).gang for o in running)

    def _won(self, job: str) -> bool:
        return any(action.winner == job for action in self.evictions)

    def _is_wanted(self, one: Instance) -> bool:
        job = self.jobs[one.job]
        if not job.on_every_node:
            return one.group in job.groups and one.index in self.after.records[one.job].indexes_of(one.group)
        return one.group in job.groups and one.index in Usage(self.before).nodes_for(job, one.group)

    def _may_evict(self, priority: int, one: Instance) -> bool:
        job = self.jobs[one.job]
        groups = job.groups.values() if self._is_gang(job.id) else [job.groups.get(one.group)]
        return (
            job.priority <= priority - self.before.policy.scheduling.preemption_gap
            and self._is_wanted(one)
            and not (job.on_every_node or job.placement == "cluster" or any(group.is_sticky for group in groups))
        )
