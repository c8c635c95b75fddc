"""A job that is no target is a victim just as it would be in a plan of all jobs."""

import pytest

from planner.guarantees import copy_of
from planner.world import World, evicted, group, job, node, on, steps

MANUAL = {"canary": 1, "promote": "manual"}
OTHER = job("other", priority=50, cpu=1000, constraints=on("b"))
URGENT = job("urgent", priority=90, cpu=500)


def low(**fields):
    return job("low", **{"priority": 10, "constraints": on("a")} | fields)


def targeted(world, target):
    world.jobs, world.flags = (*world.jobs, target), {"targets": frozenset({target.id})}
    return world.apply()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (low(count=3, cpu=250, update=MANUAL), low(count=3, cpu=250, update=MANUAL, env={"V": "2"})),
        (low(count=2, cpu=500), low(count=2, cpu=2000)),
        (low(count=2, cpu=500), low(groups={"renamed": group(count=2, cpu=2000)})),
        (low(count=2, cpu=500, gang=True), low(count=1, cpu=2000, gang=True)),
        (low(count=2, cpu=500, gang=True), low(count=2, cpu=2000)),
    ],
    ids=["canaries", "no room", "renamed", "gang", "gang no more"],
)
def test_an_update_that_waits_shields_no_instance(old, new):
    world = World(node("a"), node("b"))
    world.apply(old, OTHER)
    world.apply(new, OTHER)
    of_all = evicted(copy_of(world).plan(new, OTHER, URGENT))
    assert evicted(targeted(world, URGENT)) == of_all
    assert of_all and all(name.startswith("low") for name in of_all)


def test_victims_that_start_elsewhere_promote_nothing():
    world = World(node("a"))
    world.apply(old := job("low", priority=10, count=3, cpu=200, update=MANUAL))
    world.apply(job("low", priority=10, count=3, cpu=200, update=MANUAL, env={"V": "2"}))
    world.add(node("b"))
    assert len(evicted(targeted(world, job("urgent", cpu=800, constraints=on("a"))))) == 3
    moved = [one for one in world.instances.values() if one.node == "b"]
    assert sorted((one.index, one.version == old.versions["main"]) for one in moved) == [
        ("0", False),
        ("1", True),
        ("2", True),
    ]
    world.flags = {}
    assert steps(world.plan()) == []
