"""The way back from an apply that stopped part of the way."""

import pytest

from planner.world import World, about, group, job, node, steps
from reconciler.cluster.resources import Resources
from reconciler.plan.check.faults import check_plan
from reconciler.planner.rollback.plan import plan_rollback

V2 = {"env": {"V": "2"}}


def interrupt(world, *jobs, after=None):
    """Carry out so many actions of the plan toward `jobs`, and return a function that rolls them back."""
    plan = world.plan(*jobs)
    before = [one for one in world.instances.values() if one.job in plan.records]
    world.carry_out(plan, plan.actions[:after])

    def roll_back():
        back = plan_rollback("test", world.policy, plan.records, before, world.snapshot)
        assert check_plan(back, world.snapshot) == []
        world.carry_out(back, back.actions)
        assert steps(plan_rollback("test", world.policy, plan.records, before, world.snapshot)) == []
        return back

    return roll_back


def test_only_what_was_replaced_is_restored():
    world = World(node("a"))
    world.apply(old := job("web", count=3))
    assert steps(interrupt(world, job("web", count=3, **V2), after=2)()) == ["0 place web[0] a", "1 stop web[0] a"]
    assert steps(world.plan(old)) == []


def test_a_new_job_is_stopped_and_its_victim_returns():
    world = World(node("a"))
    world.apply(low := job("low", priority=1, cpu=900))
    assert steps(interrupt(world, low, job("high", cpu=900))()) == ["0 stop high[0] a", "0 place low[0] a"]


def test_an_instance_that_moved_goes_back_to_its_node():
    world = World(node("a"), node("b", cpu=2000))
    world.apply(job("web"))
    interrupt(world, job("web", cpu=1500))()
    assert world.hosts("web") == ["a"]


@pytest.mark.parametrize(("sticky", "hosts"), [(False, ["b"]), (True, [])])
def test_it_goes_elsewhere_if_its_node_is_full(sticky, hosts):
    world = World(node("a"), node("b"))
    world.apply(job("web", sticky=sticky))
    roll_back = interrupt(world, job("web", sticky=sticky, update={"max_surge": 0}, **V2), after=1)
    world.change("a", foreign=Resources(1000))
    assert (about(roll_back(), "web").blocked, world.hosts("web")) == (int(sticky), hosts)


def test_an_update_in_place_is_undone_in_place():
    world = World(node("a"))
    world.apply(job("web"))
    assert steps(interrupt(world, job("web", restart={"attempts": 7}))()) == ["0 update web[0] a"]


def test_work_that_finished_meanwhile_is_not_undone():
    world = World(node("a"))
    world.apply(etl := job("etl", type="batch"))
    roll_back = interrupt(world, job("etl", type="batch", count=2), job("new", type="batch"))
    world.end("complete", "etl[0]", "etl[1]", "new[0]")
    assert steps(roll_back()) == []
    assert steps(world.plan(etl), "place") == []


@pytest.mark.parametrize("after", range(6))
@pytest.mark.parametrize("kind", ["service", "batch"])
def test_a_gang_returns_whole(kind, after):
    world = World(node("a"), node("b"), node("c"))
    world.apply(old := job("ring", type=kind, gang=True, count=2, cpu=800))
    back = interrupt(world, job("ring", type=kind, gang=True, count=3, cpu=800), after=after)()
    assert world.hosts("ring") == ["a", "b"]
    assert back.summary["place"] == (0 if not after else 1 if (kind, after) == ("service", 1) else 2)
    assert steps(world.plan(old)) == []


@pytest.mark.parametrize(("spare", "hosts"), [(1000, ["a", "c"]), (1, [])])
def test_a_gang_whose_node_is_gone_returns_elsewhere_or_holds_nothing(spare, hosts):
    world = World(node("a"), node("b"), node("c", cpu=spare))
    world.apply(job("ring", gang=True, count=2, cpu=800))
    roll_back = interrupt(world, job("ring", gang=True, count=2, cpu=800, **V2))
    world.change("b", status="down")
    roll_back()
    assert world.hosts("ring") == hosts


@pytest.mark.parametrize(("healthy", "actions"), [(False, ["0 stop warm[0] a"]), (True, [])])
def test_where_the_old_version_no_longer_fits_only_a_healthy_new_one_stays(healthy, actions):
    world = World(node("a"))
    world.apply(job("warm", prestart={"cpu": 900}), flat := job("flat", cpu=800))
    roll_back = interrupt(world, job("warm", **V2), flat)
    world.edit("warm[0]", healthy=healthy)
    back = roll_back()
    assert (steps(back), about(back, "warm").blocked) == (actions, 1)


def test_a_new_instance_that_fails_beside_the_old_one_is_only_stopped():
    world = World(node("a"))
    world.apply(job("web", count=2))
    before = dict(world.instances)
    assert steps(interrupt(world, job("web", count=2, **V2), after=1)()) == ["0 stop web[0] a"]
    assert world.instances == before


def test_a_rename_is_rolled_back_one_by_one():
    def web(name):
        return job("web", groups={name: group(count=2, ports={"http": 80})})

    world = World(node("a"), node("b"))
    world.apply(web("old"))
    assert steps(interrupt(world, web("new"))()) == [
        *("0 stop web/new[0] a", "0 place web/old[0] a"),
        *("1 stop web/new[1] b", "1 place web/old[1] b"),
    ]


def test_instances_that_took_each_other_s_nodes_return_without_a_gap():
    world = World(node("a"), node("b"), node("c"))
    world.apply(job("web", count=2, cpu=800))
    back = interrupt(world, job("web", count=2, cpu=800, **V2))()
    assert steps(back) == ["0 place web[1] b", "1 stop web[1] a", "1 place web[0] a", "2 stop web[0] c"]


def test_a_version_that_must_not_run_twice_is_not_overlapped_by_the_one_before():
    world = World(node("a"))
    world.apply(job("web"))
    assert steps(interrupt(world, job("web", update={"max_surge": 0}, **V2))()) == [
        "0 stop web[0] a",
        "0 place web[0] a",
    ]


@pytest.mark.parametrize(("old", "new"), [((2, 450), (1, 800)), ((4, 250), (2, 500))])
def test_the_way_back_may_take_as_much_down_as_the_way_there(old, new):
    world = World(node("a"))
    world.apply(before := job("web", count=old[0], cpu=old[1]))
    plan, earlier = world.plan(job("web", count=new[0], cpu=new[1])), list(world.instances.values())
    world.carry_out(plan, plan.actions)
    back = plan_rollback("test", world.policy, plan.records, earlier, world.snapshot)
    world.carry_out(back, back.actions)
    assert (len(world.hosts("web")), steps(world.plan(before))) == (old[0], [])


def test_a_service_that_is_only_partly_placed_keeps_its_last_instance():
    fields = {"count": 4, "cpu": 800, "update": {"max_parallel": 2}}
    world = World(node("a"), node("b"))
    world.apply(job("web", **fields))
    assert steps(interrupt(world, job("web", **fields, **V2))(), "stop") == ["0 stop web[0] a", "1 stop web[1] b"]


@pytest.mark.parametrize(("old", "new"), [(3, 1), (1, 3)])
def test_the_way_back_goes_at_the_lower_max_parallel(old, new):
    world = World(node("a"))
    world.apply(before := job("web", count=3, cpu=300, update={"max_parallel": old}))
    back = interrupt(world, job("web", count=3, cpu=300, update={"max_parallel": new}, **V2))()
    assert [action.wave for action in back.actions if action.verb == "stop"] == [0, 1, 2]
    assert steps(world.plan(before)) == []
