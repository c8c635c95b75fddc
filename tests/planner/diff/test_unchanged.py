"""A job that runs unchanged is folded. That saves time, and must change no plan."""

from dataclasses import fields, replace
from random import Random

import pytest

from planner.stories import story
from planner.world import World, evicted, group, job, node
from reconciler.cluster.instance import Instance
from reconciler.cluster.quotas import Charge
from reconciler.cluster.resources import Resources
from reconciler.cluster.snapshot import Capabilities
from reconciler.planner.diff import jobs
from reconciler.planner.pipeline import make_plan
from reconciler.planner.state.model import FoldedGroup
from reconciler.spec.group import Version

OTHERWISE = {
    "status": "starting",
    "version": Version("a", "b", "c"),
    "resources": Resources(500, 10),
    "peak": Resources(500, 10),
    "steady": Resources(50, 10),
    "static_ports": (80,),
    "secrets": {"TOKEN": "old"},
    "releasable": True,
    "healthy": False,
    "restarts": 3,
    "started_at": 1.0,
    "ended_at": 2.0,
    "last_failure": "exit 1",
    "addresses": {"http": "a:1"},
    "detail": "slow",
    "timed_out": True,
    "hopeless": True,
    "edits": ("image",),
    "budgets": ("pdb",),
    "charges": (Charge("pods", 1, 1),),
    "claims": ("data",),
    "canary": True,
    "of_run": True,
    "exact": False,
    "index": "7",
    "group": "gone",
    "node": "drained",
}


def plan_without_folding(world):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "folded_groups", lambda *_: [])
        return make_plan(world.desired, world.snapshot, guarded=False)


@pytest.fixture
def seen(monkeypatch):
    """The names of the jobs that were folded, and of those that were unfolded again."""
    folded, unfolded, fold, unfold = [], [], jobs.add_folded, FoldedGroup.make_replicas
    monkeypatch.setattr(jobs, "add_folded", lambda *given: folded.append(given[1].job.name) or fold(*given))
    monkeypatch.setattr(FoldedGroup, "make_replicas", lambda one: unfolded.append(one.info.job.name) or unfold(one))
    return folded, unfolded


def test_random_histories_get_the_same_plans_either_way(seen):
    for seed in range(40):
        for world in story(Random(seed)):
            assert make_plan(world.desired, world.snapshot, guarded=False) == plan_without_folding(world), seed
            plan = plan_without_folding(world)
            world.carry_out(plan, plan.actions)
            world.write_records(plan)
    assert min(map(len, seen)) > 100


def test_every_field_of_an_instance_is_tried():
    assert {one.name for one in fields(Instance)} == {"id", "job", *OTHERWISE}


@pytest.mark.parametrize("field", OTHERWISE)
def test_one_instance_that_differs_from_its_siblings_is_not_overlooked(field):
    world = World(node("a"), node("drained", status="draining"))
    world.secrets = {"TOKEN": "new"}
    world.apply(job("web", count=3))
    last = world.find("web[2]")
    world.instances[last.id] = replace(last, **{field: OTHERWISE[field]})
    world.jobs += (job("new", count=7, ports={"http": 80}), job("filler", count=7))
    assert make_plan(world.desired, world.snapshot, guarded=False) == plan_without_folding(world)


@pytest.mark.parametrize("steers", [False, True])
def test_a_change_to_one_job_unfolds_no_other(seen, steers):
    capabilities = Capabilities(gang_addresses="kept", schedules=steers, steers=steers)
    world = World(*(node(name) for name in "abc"), capabilities=capabilities)
    world.budgets = {"pdb": 1}
    others = (
        job("apart", count=3, constraints=[{"operator": "distinct_hosts"}]),
        job("batch", type="batch", count=2),
        job("plain", count=3),
        job("ring", gang=True, count=2),
    )
    world.apply(*others, job("web", count=2))
    world.jobs = (*others, job("web", count=2, env={"V": "2"}))
    for names in seen:
        names.clear()
    assert make_plan(world.desired, world.snapshot).summary["place"] == 2
    assert seen == (["apart", "batch", "plain", "ring"], [])


def test_a_folded_job_can_be_a_victim(seen):
    world = World(node("a"))
    world.apply(low := job("low", count=10, priority=10))
    assert evicted(world.plan(low, job("high", priority=90))) == ["low[9]"]
    assert "low" in seen[0]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_count_that_was_lowered_from_outside_leaves_no_stale_index_in_the_record(count):
    world = World(node("a"), capabilities=Capabilities(schedules=True, steers=True))
    world.apply(job("web", groups={"main": group(count=4), "other": group()}))
    world.edit("web[1]", healthy=False)
    world.apply(job("web", groups={"main": group(count=3), "other": group()}))
    for index in (0, 2, 3)[count:]:
        world.vanish(f"web[{index}]")
    world.jobs = (lowered := job("web", groups={"main": group(count=count), "other": group()}),)
    world.records[lowered.id] = world.records[lowered.id].model_copy(update={"spec": lowered})  # as autoscaling does
    assert world.plan() == plan_without_folding(world)
