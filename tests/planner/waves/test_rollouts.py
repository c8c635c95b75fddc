"""A plan keeps services up, and says so where it cannot."""

from dataclasses import replace

import pytest

from planner.world import APART, World, about, group, job, node, on, steps
from reconciler.cluster.snapshot import Capabilities
from reconciler.errors import ReconcilerError
from reconciler.plan.check.faults import check_plan

V2 = {"env": {"V": "2"}}
OLD_FIRST = ["0 stop web[0] a", "0 place web[0] a"]


def updated(world, **fields):
    world.apply(job("web", **fields))
    return world.apply(job("web", **fields, **V2))


@pytest.mark.parametrize(
    ("fields", "actions"),
    [
        ({}, ["0 place web[0] a", "1 stop web[0] a"]),
        ({"cpu": 800}, ["0 place web[0] b", "1 stop web[0] a"]),
        ({"constraints": [APART]}, ["0 place web[0] b", "1 stop web[0] a"]),
        ({"cpu": 800, "constraints": on("a")}, OLD_FIRST),
        ({"update": {"max_surge": 0}}, OLD_FIRST),
        ({"sticky": True}, OLD_FIRST),
        ({"ports": {"http": 80}}, OLD_FIRST),
        ({"namespace": "tight"}, ["0 stop tight/web[0] a", "0 place tight/web[0] a"]),
    ],
)
def test_the_new_instance_starts_first_wherever_it_may_and_a_gap_is_announced(fields, actions):
    plan = updated(World(node("a"), node("b"), namespaces={"tight": {"quota": {"cpu": 150}}}), **fields)
    assert (steps(plan), plan.jobs[0].outage) == (actions, "stop" in actions[0])


@pytest.mark.parametrize(
    ("update", "waves"), [({}, [0, 1, 2, 3]), ({"max_parallel": 4}, [0, 1, 2, 3]), ({"max_surge": 3}, [0, 0, 0, 1])]
)
def test_max_surge_paces_those_that_start_first(update, waves):
    plan = updated(World(node("a")), count=4, update=update)
    assert [action.wave for action in plan.actions if action.verb == "place"] == waves


def test_starting_first_evicts_nobody():
    world = World(node("a"))
    world.apply(job("web", cpu=500), low := job("low", priority=1, cpu=400))
    assert steps(world.apply(job("web", cpu=500, **V2), low)) == OLD_FIRST


@pytest.mark.parametrize("priority", [10, 50, 90])
def test_the_room_for_both_is_used_before_a_new_job_takes_it(priority):
    world = World(node("a"))
    world.apply(job("web", cpu=400))
    plan = world.apply(job("web", cpu=450, **V2), job("new", cpu=500, priority=priority))
    assert steps(plan) == ["0 place web[0] a", "1 stop web[0] a", "1 place new[0] a"]


def test_a_shrinking_service_moves_rather_than_go_down_and_its_room_needs_no_eviction():
    world = World(node("a"))
    world.apply(job("web", cpu=800, priority=10))
    world.add(node("b", cpu=400))
    plan = world.apply(job("web", cpu=400, priority=10), job("big", cpu=900))
    assert steps(plan) == ["0 place web[0] b", "1 stop web[0] a", "1 place big[0] a"]


@pytest.mark.parametrize("trouble", ["lost", "unhealthy"])
def test_what_is_down_is_mended_before_the_survivor_stops(trouble):
    world = World(node("a"), node("b"), node("c"))
    fields = {"count": 2, "update": {"max_surge": 0}}
    world.apply(job("web", **fields))
    world.change("b", status="down") if trouble == "lost" else world.edit("web[1]", healthy=False)
    plan = world.apply(job("web", **fields, **V2))
    assert [(action.wave, action.index) for action in plan.actions] == [(0, "1"), (0, "1"), (1, "0"), (1, "0")]


def test_the_last_healthy_instance_waits_for_a_sibling():
    world = World(node("a"), node("b"))
    world.apply(job("web", count=2, cpu=800))
    world.change("b", status="down")
    plan = world.apply(job("web", count=2, cpu=800, **V2))
    assert (steps(plan), plan.exit_code) == (["0 stop web[1] b"], 3)
    assert "max_parallel (1)" in about(plan, "web").reasons[0]

    world.change("b", status="ready")
    assert steps(world.apply()) == ["0 place web[1] b", "1 stop web[0] a", "1 place web[0] a"]


def test_a_mend_that_has_to_evict_still_comes_first():
    world = World(*map(node, "abcd"))
    world.apply(job("web", count=3, cpu=800), low := job("low", priority=1, cpu=800, type="batch"))
    world.change("a", status="down")
    plan = world.apply(job("web", count=3, cpu=800, **V2), low)
    assert steps(plan, "place") == ["0 place web[0] d", "1 place web[1] b", "2 place web[2] c"]


def test_an_instance_that_can_never_be_placed_does_not_hold_up_the_others():
    assert updated(World(node("a"), node("b")), count=3, cpu=800).summary["place"] == 2


def test_a_drain_waits_while_an_unhealthy_sibling_uses_up_max_parallel():
    world = World(*map(node, "abc"))
    world.apply(job("web", count=3, update={"max_surge": 0}))
    world.change("a", status="draining")
    world.edit("web[2]", healthy=False)
    assert steps(world.plan()) == []
    world.edit("web[2]", healthy=True)
    assert steps(world.apply()) == ["0 stop web[0] a", "0 place web[0] b"]


def named(name, count=3, **fields):
    return job("web", groups={name: group(count=count, **fields)})


def test_a_renamed_group_rolls():
    world = World(*map(node, "abc"))
    world.apply(named("front", ports={"http": 80}))
    plan = world.apply(named("edge", ports={"http": 80}))
    assert [(action.wave, action.group) for action in plan.actions] == [
        (wave, name) for wave in range(3) for name in ("front", "edge")
    ]


def test_a_renamed_group_stays_until_its_successor_has_a_place_and_can_be_evicted_meanwhile():
    world = World(node("a"))
    world.apply(named("front", 2))
    plan = world.apply(edge := named("edge", 2, cpu=2000))
    assert (steps(plan), about(plan, "web").outcome) == ([], "partial")
    assert steps(world.plan(edge, job("big", priority=90, cpu=900)), "evict") == ["0 evict web/front[1] a"]

    world.add(node("b", cpu=4000))
    assert steps(world.apply(edge), "stop") == ["1 stop web/front[0] a", "2 stop web/front[1] a"]
    assert world.records["default/web"].earlier == ()


def test_a_service_that_becomes_a_system_job_rolls():
    world = World(*map(node, "abc"))
    world.apply(job("web", count=2, ports={"http": 80}))
    plan = world.apply(job("web", type="system", ports={"http": 80}))
    assert steps(plan, "place") == ["0 place web[c] c", "1 place web[a] a", "2 place web[b] b"]


def colours(blue, green, **fields):
    return job("web", groups={"blue": group(count=blue, cpu=800), "green": group(count=green, **{"cpu": 800} | fields)})


def test_a_count_that_moves_between_groups_rolls():
    world = World(*map(node, "abcd"))
    world.apply(colours(3, 1))
    assert [action.wave for action in world.apply(colours(1, 3)).actions] == [0, 0, 1, 1]


@pytest.mark.parametrize(("blue", "left"), [(0, 2), (1, 1)])
def test_a_group_waits_for_its_successor_only_if_it_gives_way_whole(blue, left):
    world = World(node("a"), node("b"))
    world.apply(colours(2, 0))
    world.apply(colours(blue, 2, cpu=5000))
    assert len(world.hosts("web")) == left


NOWHERE = {"type": "system", "constraints": on("typo")}


@pytest.mark.parametrize(
    ("before", "after", "others", "why"),
    [
        ({"type": "system"}, NOWHERE, [], "node.name = typo"),
        ({}, {"count": 0}, [], "its count is 0"),
        ({}, {}, [job("big", priority=90, cpu=1000)], "it is evicted for default/big"),
    ],
)
def test_a_job_that_is_left_with_nothing_is_an_outage_and_if_protected_an_error(before, after, others, why):
    world = World(node("a"))
    world.apply(job("web", **before))
    assert about(world.plan(job("web", **after), *others), "web").outage
    with pytest.raises(ReconcilerError, match=f"leave default/web with nothing running .*{why}.*'protect: true'"):
        world.plan(job("web", protect=True, **after), *others)


def test_a_protected_job_that_is_down_already_holds_up_no_plan():
    world = World(node("a"))
    world.apply(job("web", protect=True))
    world.change("a", status="down")
    assert not about(world.apply(), "web").outage


def test_a_job_that_the_cluster_rolls_out_itself_is_forecast_old_first():
    world = World(node("a"), capabilities=Capabilities(schedules=True))
    world.apply(job("web", placement="cluster"))
    world.edit("web[0]", exact=False)
    plan = world.plan(job("web", placement="cluster", **V2))
    assert (steps(plan), about(plan, "web").outage) == (OLD_FIRST, True)


def test_a_change_of_placement_that_the_cluster_makes_at_once_is_an_outage():
    world = World(node("a"), capabilities=Capabilities(schedules=True))
    world.apply(job("web", count=3))
    assert about(world.plan(job("web", count=3, placement="cluster")), "web").outage


def test_the_plan_check_refuses_what_would_now_take_too_much_down():
    world = World(node("a"))
    world.apply(job("web", count=3, update={"max_surge": 0}))
    plan = world.plan(job("web", count=3, update={"max_surge": 0}, **V2))
    at_once = replace(plan, actions=tuple(replace(action, wave=0) for action in plan.actions))
    assert check_plan(at_once, world.snapshot) == [
        "default/web would have nothing up",
        "default/web/main would have 0 up, and must keep 2",
    ]
    world.edit("web[2]", healthy=False)
    assert check_plan(plan, world.snapshot) == ["default/web/main would have 1 up, and must keep 2"]


@pytest.mark.parametrize("spare", [False, True])
def test_a_system_instance_leaves_a_draining_node_last(spare):
    world = World(node("a"))
    world.apply(job("web"), job("agent", type="system"))
    world.change("a", status="draining")
    world.add(node("b", cpu=1000 if spare else 100))
    stops = ["1 stop web[0] a", "2 stop agent[a] a"] if spare else []
    assert steps(world.apply(), "stop") == stops


def test_a_system_instance_outlasts_a_deleted_job_on_a_draining_node():
    world = World(node("a"))
    world.apply(job("web"), agent := job("agent", type="system"))
    world.change("a", status="draining")
    assert steps(world.apply(agent)) == ["0 stop web[0] a", "1 stop agent[a] a"]


@pytest.mark.parametrize(("gang", "cpu", "waves"), [(True, 800, [0, 0]), (True, 100, [1, 1]), (False, 800, [0, 1])])
def test_a_deleted_gang_stops_whole_and_goes_last_only_if_none_of_its_room_is_needed(gang, cpu, waves):
    world = World(node("a"), node("b"))
    world.apply(job("old", count=2, cpu=800, gang=gang))
    plan = world.apply(job("new", cpu=cpu))
    assert [action.wave for action in plan.actions if action.verb == "stop"] == waves


def test_rollouts_on_full_nodes_do_not_wait_for_one_another():
    def services(**fields):
        return [job(f"web{number}", count=5, cpu=500, **fields) for number in range(4)]

    world = World(*(node(f"n{number}") for number in range(10)))
    world.apply(*services())
    world.add(node("spare1"), node("spare2"))
    assert world.apply(*services(**V2)).actions[-1].wave <= 6


@pytest.mark.parametrize("name", ["main", "renamed"])
def test_a_victim_who_is_spared_does_not_take_the_last_instance_down(name):
    world, other = World(node("a")), job("other", count=2)
    world.apply(other, job("web", priority=80, cpu=800))
    plan = world.apply(other, job("web", priority=80, groups={name: group(count=4)}))
    assert (steps(plan), "max_parallel (1)" in about(plan, "web").reasons[0]) == ([], True)


def test_a_batch_job_becomes_a_system_job_group_by_group():
    world = World(node("a", 3000), node("b"), node("c", 2000))
    world.apply(job("web", type="batch", groups={"x": group(count=2), "y": group(count=4, cpu=500)}))
    plan = world.plan(job("web", type="system", groups={"x": group(), "y": group(cpu=500)}))
    assert check_plan(plan, world.snapshot) == []


def test_a_renamed_group_without_a_place_stays_beside_a_new_one():
    world = World(node("a"))
    world.apply(job("web", groups={"old": group()}))
    plan = world.apply(job("web", groups={"aux": group(cpu=50), "new": group(cpu=9000)}))
    assert steps(plan) == ["0 place web/aux[0] a"]


@pytest.mark.parametrize(
    ("max_surge", "expected"),
    [(1, ["0 place agent[b] b", "1 stop agent[a] a"]), (0, ["0 stop agent[a] a", "0 place agent[b] b"])],
)
def test_a_system_job_that_changes_its_node_starts_first_if_it_may(max_surge, expected):
    world = World(node("a"), node("b"))
    world.apply(job("agent", type="system", constraints=on("a")))
    assert (
        steps(world.apply(job("agent", type="system", constraints=on("b"), update={"max_surge": max_surge})))
        == expected
    )


def test_a_renamed_system_group_leaves_a_draining_node_last():
    world = World(node("a"))
    world.apply(job("web"), job("agent", type="system"))
    world.change("a", status="draining")
    renamed = job("agent", type="system", groups={"x": group(), "y": group()})
    assert steps(world.apply(job("web"), renamed)) == []
    assert steps(world.apply(renamed)) == ["0 stop web[0] a", "1 stop agent[a] a"]


def test_a_group_gives_its_room_to_one_that_waits_one_instance_at_a_time():
    world = World(node("a", 3000))
    world.apply(job("web", groups={"x": group(count=4, cpu=500), "y": group(count=4, cpu=800)}))
    plan = world.apply(job("web", groups={"x": group(count=4, cpu=500)}))
    assert [action.wave for action in plan.actions if action.verb == "stop"] == [0, 1, 2]


@pytest.mark.parametrize("protected", ["x", "y"])
def test_another_victim_is_taken_before_a_protected_one(protected):
    world = World(node("a"), node("b"))
    low = [job(name, cpu=800, priority=20, protect=name == protected) for name in "xy"]
    world.apply(*low)
    world.apply(*low, job("urgent", cpu=800, priority=90))
    assert (len(world.hosts(protected)), len(world.hosts("urgent"))) == (1, 1)


def test_a_newcomer_of_a_higher_priority_causes_no_outage_that_order_avoids():
    world = World(node("a"))
    world.apply(job("web", cpu=800))
    world.add(node("b"))
    plan = world.apply(job("web", cpu=800, **V2), job("new", cpu=800, priority=55))
    assert steps(plan) == ["0 place web[0] b", "1 stop web[0] a", "1 place new[0] a"]


def test_a_system_job_that_moves_and_evicts_stays_up():
    world = World(node("a", datacenter="west"), node("b", datacenter="east"), node("c", datacenter="west"))
    agent, low = {"type": "system", "priority": 80, "cpu": 800}, job("low", cpu=300)
    world.apply(job("agent", datacenters=["east"], **agent), low)
    assert not about(world.apply(job("agent", datacenters=["west"], **agent), low), "agent").outage
