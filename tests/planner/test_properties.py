"""Every guarantee, over random clusters and sequences of edits."""

import os
from dataclasses import replace
from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from planner.guarantees import Guarantees, assert_gangs_whole, copy_of, overcommits
from planner.stories import story, with_named
from planner.usage import Usage
from planner.world import World, steps
from reconciler.plan.check.faults import check_plan
from reconciler.plan.model import Plan
from reconciler.planner.pipeline import make_plan
from reconciler.planner.rollback.plan import plan_rollback

# hypothesis mixes the constants that it finds in source files into the integers that it draws, so any edit would change
# them. It draws booleans without.
seeds = given(st.tuples(*[st.booleans()] * 32).map(lambda bits: sum(bit << at for at, bit in enumerate(bits))))


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


def assert_recorded(world):
    """The next plan has nothing to record, except that it forgets the sizes of finished work that has been cleared."""
    for name, record in world.plan().records.items():
        assert record == world.records[name].model_copy(update={"resized": {}})


@examples(120)
@seeds
@example(164)
@example(218)
@example(320)
@example(397)
@example(152642)
def test_every_plan_holds_every_guarantee(seed):
    for world in story(Random(seed)):
        before = copy_of(world)
        Guarantees(before, world.apply(), world).check()
        assert_recorded(world)


def test_work_with_named_resources_holds_them_too_and_rolls_back():
    for seed in range(400 if os.environ.get("EXHAUSTIVE") else 12):
        for world in with_named(story(Random(seed)), Random(seed)):
            try:
                plan, before = world.plan(), copy_of(world)
                assert_rolls_back(world, plan, len(plan.actions) // 2)
                Guarantees(before, world.apply(), world).check()
            except AssertionError as error:
                pytest.fail(f"seed {seed}: {error}")


def test_gangs_with_a_topology_or_a_min_count_hold_them_too_and_roll_back():
    for seed in range(600 if os.environ.get("EXHAUSTIVE") else 25):
        for world in story(Random(seed), shaped=True):
            try:
                plan, before = world.plan(), copy_of(world)
                for done in {len(plan.actions) // 2, len(plan.actions)}:
                    assert_rolls_back(world, plan, done)
                Guarantees(before, world.apply(), world).check()
                assert_recorded(world)
            except AssertionError as error:
                pytest.fail(f"seed {seed}: {error}")


@examples(30)
@seeds
def test_the_order_of_the_input_changes_nothing(seed):
    random = Random(seed)

    def shuffled(items):
        return tuple(random.sample(list(items), len(items)))

    for world in story(random):
        jobs = [one.model_copy(update={"groups": dict(shuffled(one.groups.items()))}) for one in shuffled(world.jobs)]
        snapshot = world.snapshot
        cluster = replace(snapshot.cluster, nodes=shuffled(world.nodes.values()))
        snapshot = replace(
            snapshot,
            cluster=replace(cluster, instances=shuffled(cluster.instances)),
            records=dict(shuffled(world.records.items())),
        )
        other, plan = make_plan(replace(world.desired, jobs=tuple(jobs)), snapshot), world.apply()
        assert (other.actions, other.jobs) == (plan.actions, plan.jobs)


@examples(50)
@seeds
def test_a_rollback_from_any_wave_restores_what_fits(seed):
    random = Random(seed)
    for world in story(random):
        plan = world.plan()
        starts = [at for at, action in enumerate(plan.actions) if action.wave != plan.actions[at - 1].wave]
        for done in {*starts, random.randint(0, len(plan.actions)), len(plan.actions)}:
            assert_rolls_back(world, plan, done)
        world.apply()


def assert_rolls_back(before: World, plan: Plan, done: int) -> None:
    world = copy_of(before)
    earlier = [one for one in before.instances.values() if one.job in plan.records]
    ended = {one.id for one in earlier if one.status in ("complete", "failed")}  # an apply clears these away last
    world.carry_out(plan, (one for one in plan.actions[:done] if one.verb == "place" or one.target not in ended))
    back = plan_rollback("test", world.policy, plan.records, earlier, world.snapshot)
    # The check takes the records for the goal. It knows neither that the new version was a gang, nor what ran before.
    unlike = {name for name, one in plan.records.items() if one and one.spec.gang}
    unlike |= {name for name, one in world.records.items() if one.earlier or not is_whole(before, one)}
    faults = [
        one for one in check_plan(back, world.snapshot) if not ("must keep" in one and one.startswith(tuple(unlike)))
    ]
    assert (faults, overcommits(world, back, back.actions)) == ([], [])
    world.carry_out(back, back.actions)
    assert steps(plan_rollback("test", world.policy, plan.records, earlier, world.snapshot), "evict", "update") == []

    then, now = ({one.name: one for one in side.instances.values() if one.is_live} for side in (before, world))
    assert len(now) == sum(one.is_live for one in world.instances.values())
    still_new = [one for name, one in now.items() if name not in then or then[name].version != one.version]
    for one in still_new:  # it is all that its service has in that place
        assert one.healthy and any(job.job == one.job and job.blocked and not job.spec.gang for job in back.jobs)
    assert_gangs_whole(world, {action.job for action in back.actions if action.verb == "place"})
    world.jobs = ()
    for old in (old for name, old in then.items() if name not in now):
        spec = world.records[old.job].spec_of(old.group, old.version)
        usage = Usage(world, now.values())
        is_free = not (spec.gang or spec.constraints or spec.groups[old.group].constraints)
        if is_free and not before.records[old.job].spec.gang and world.nodes[old.node].status == "ready":
            assert not usage.fits(usage.asked_by(spec, old.group, old.node)), f"{old.name} fits, and is not back"
    if all(one.resources == one.peak for one in then.values()) and is_calm(before):
        assert (now.keys(), still_new) == (then.keys(), [])


def is_calm(world: World) -> bool:
    """Whether everything that runs could be started where it is."""
    world = copy_of(world)
    world.jobs = tuple(record.spec for record in world.records.values())
    usage = Usage(world, world.instances.values())
    return (
        all(one.is_live for one in world.instances.values())
        and all(amount <= limit for (_, limit), amount in usage.use.items())
        and not any(record.waiting for record in world.records.values() if record.earlier or record.spec.gang)
        and all(
            one.group in (spec := world.records[one.job].spec).groups
            and one.node in usage.nodes_for(spec, one.group)
            and (not spec.gang or sum(other.job == one.job for other in world.instances.values()) == len(spec.members))
            for one in world.instances.values()
        )
    )


def is_whole(world: World, record) -> bool:
    return sum(one.job == record.spec.id and one.is_live for one in world.instances.values()) >= len(
        record.spec.members
    )
