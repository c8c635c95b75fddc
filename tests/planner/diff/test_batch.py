"""`max_concurrent`, `timeout`, and what a change of resources runs again."""

from dataclasses import replace

import pytest

from planner.world import World, about, job, node, steps
from reconciler.cluster.snapshot import Capabilities
from reconciler.plan.check.faults import check_plan
from reconciler.plan.model import Cause
from reconciler.planner.guards import JobRefusedError


def batch(**fields):
    return job("sweep", type="batch", **fields)


@pytest.fixture
def world():
    world = World(node("a"))
    world.clock = 1000.0
    return world


def test_the_rest_wait_their_turn_and_are_not_blocked(world):
    plan = world.apply(batch(count=5, max_concurrent=2))
    assert (len(plan.actions), about(plan, "sweep").queued, plan.placement_code) == (2, 3, 0)
    world.end("failed", "sweep[1]")
    assert steps(world.apply()) == ["0 place sweep[2] a"]
    assert steps(world.apply(batch(count=5, max_concurrent=1))) == []
    assert steps(world.apply(batch(count=5))) == ["0 place sweep[3] a", "0 place sweep[4] a"]


def test_only_those_whose_turn_it_is_can_be_blocked(world):
    sweep = about(world.apply(batch(count=5, max_concurrent=2, cpu=600)), "sweep")
    assert (sweep.placed, sweep.blocked, sweep.queued, sweep.outcome) == (1, 1, 3, "partial")


def test_the_check_counts_turns(world):
    plan = world.plan(batch(count=3))
    stricter = plan.records["default/sweep"].model_copy(update={"spec": batch(count=3, max_concurrent=2)})
    faults = check_plan(replace(plan, records={"default/sweep": stricter}), world.snapshot)
    assert faults == ["default/sweep/main would run more than its max_concurrent"]


def test_other_resources_run_only_what_has_not_succeeded(world):
    world.apply(batch(count=3))
    world.end("complete", "sweep[0]", "sweep[2]")
    for memory in (20, 30):
        world.end("failed", "sweep[1]")
        assert steps(world.apply(batch(count=3, memory=memory)), "place") == ["0 place sweep[1] a"]
    assert steps(world.apply(batch(count=1, memory=40)), "place") == []
    assert steps(world.apply(batch(count=3, memory=50)), "place") == ["0 place sweep[1] a"]
    assert len(steps(world.apply(batch(count=3, memory=60, env={"V": "2"})), "place")) == 3


@pytest.fixture
def delegating():
    """The first of two points has succeeded, under a scheduler that runs all of a job again for each new version."""
    world = World(node("a"), capabilities=Capabilities(schedules=True))
    world.apply(batch(count=2, placement="cluster"))
    world.end("complete", "sweep[0]")
    return world


@pytest.mark.parametrize("change", [{"memory": 20}, {"count": 3}, {"count": 1}, {"memory": 10**9}], ids=str)
def test_a_change_is_refused_for_which_a_scheduler_would_run_finished_work_again(delegating, change):
    with pytest.raises(JobRefusedError, match=r"finished work again \(main\[0\]\)(?s:.*)'placement: exact'"):
        delegating.plan(batch(**{"count": 2, "placement": "cluster"} | change))


def test_such_a_job_takes_a_change_that_its_scheduler_never_sees_even_while_it_waits(delegating):
    delegating.vanish("sweep[1]")
    delegating.change("a", status="draining")
    plan = delegating.plan(batch(count=2, placement="cluster", allow_waiting=True, protect=True))
    assert (about(plan, "sweep").blocked, about(plan, "sweep").change) == (1, "update")
    with pytest.raises(JobRefusedError):
        delegating.plan(batch(count=2, placement="cluster", priority=60))


def test_a_rerun_that_no_file_asks_for_holds_up_no_other_job(delegating):
    delegating.edit("sweep[1]", edits=("Priority differs",))
    plan = delegating.plan(batch(count=2, placement="cluster"), job("web"))
    assert steps(plan) == ["0 place web[0] a"] and "mending default/sweep would run" in plan.warnings[0]
    delegating.flags = {"targets": frozenset({"default/sweep"})}
    with pytest.raises(JobRefusedError):
        delegating.plan()


def test_the_changes_that_such_a_scheduler_can_be_given(delegating):
    def places(**fields):
        return steps(delegating.plan(batch(count=2, **{"placement": "cluster"} | fields)), "place")

    delegating.end("lost", "sweep[1]")
    assert places() == places(placement="exact", memory=20) == ["0 place sweep[1] a"]
    assert len(places(env={"V": "2"})) == 2
    assert len(places(env={"V": "2"}, cpu=600)) == 1 and places(env={"V": "2"}, cpu=2000) == []  # the rest waits
    delegating.end("complete", "sweep[1]")
    assert places(memory=20) == []


@pytest.mark.parametrize(
    ("enforces", "elapsed", "stops"), [(False, 58, 0), (False, 60, 1), (True, 60, 0), (True, 120, 1)]
)
def test_an_apply_ends_overdue_work_that_the_cluster_does_not(world, enforces, elapsed, stops):
    world.capabilities = Capabilities(enforces_timeouts=enforces)
    world.apply(batch(timeout="1m"))
    world.clock += elapsed
    plan = world.plan()
    assert ([one.cause for one in plan.actions], about(plan, "sweep").failed) == ([Cause.TIMED_OUT] * stops, stops)


def test_a_new_timeout_restarts_nothing(world):
    world.apply(batch(timeout="1m"))
    world.clock += 100
    assert steps(world.apply(batch(timeout="1h"))) == []


def test_a_gang_has_one_limit_for_all_of_its_attempts(world):
    world.apply(batch(gang=True, count=2, timeout="100s"))
    world.clock += 60
    world.end("failed", "sweep[0]")
    assert len(steps(world.apply(), "place")) == 2
    world.clock += 30
    assert steps(world.apply()) == []
    world.clock += 10
    plan = world.apply()
    assert (len(steps(plan, "stop")), steps(plan, "place")) == (2, [])
    assert "by its timeout" in about(world.plan(), "sweep").failures[0]
    assert len(steps(world.apply(batch(gang=True, count=2, timeout="200s")), "place")) == 2
