"""Gangs run whole or hold nothing."""

from dataclasses import replace

import pytest

from planner.world import APART, World, about, group, job, node, on, steps
from reconciler.cluster.snapshot import Capabilities
from reconciler.plan.model import NodeTally
from reconciler.planner.pipeline import make_plan


def ring(**fields):
    return job("ring", **{"gang": True, "count": 2, "cpu": 800, **fields})


def test_a_gang_holds_nothing_until_all_of_it_fits():
    world = World(node("a"))
    plan = world.apply(ring())
    assert (steps(plan), about(plan, "ring").blocked, about(plan, "ring").outcome) == ([], 2, "none")
    world.add(node("b"))
    assert steps(world.apply()) == ["0 place ring[0] a", "0 place ring[1] b"]


@pytest.mark.parametrize(("cpu", "placed"), [(1199, 0), (1200, 2)])
def test_the_peaks_of_members_count_together(cpu, placed):
    assert World(node("a", cpu=cpu)).apply(ring(cpu=100, prestart={"cpu": 600})).summary["place"] == placed


def test_a_quota_counts_the_steady_size_of_members():
    world = World(node("a", cpu=2000), namespaces={"default": {"quota": {"cpu": 200}}})
    assert world.apply(ring(cpu=100, prestart={"cpu": 600})).summary["place"] == 2


def test_a_tight_fit_that_greedy_packing_misses_is_found():
    world = World(node("a", cpu=700), node("b", cpu=700), node("c", cpu=700))
    world.apply(job("mix", gang=True, groups={"l": group(count=3, cpu=300), "s": group(count=6, cpu=200)}))
    assert world.hosts("mix") == [*"aaabbbccc"]


def test_a_member_with_one_possible_node_gets_it():
    world = World(node("a"), node("b", cpu=2000))
    groups = {"any": group(cpu=900), "picky": group(cpu=200, constraints=on("a"))}
    assert steps(world.apply(job("g", gang=True, groups=groups))) == ["0 place g/any[0] b", "0 place g/picky[0] a"]


def test_a_search_that_reaches_its_bound_says_so():
    world = World(*(node(f"n{number}", cpu=1000 + number) for number in range(14)))
    groups = {f"g{number}": group(count=3, cpu=340 + number) for number in range(9)} | {"z": group(count=2, cpu=339)}
    reasons = about(world.plan(job("odd", gang=True, groups=groups)), "odd").reasons
    assert "the search for a fit reached its bound, so one may exist" in reasons


def test_a_service_gang_regains_a_lost_member_without_a_restart():
    world = World(node("a"), node("b"), node("c"))
    world.apply(ring())
    world.change("b", status="down")
    assert steps(world.apply()) == ["0 stop ring[1] b", "0 place ring[1] c"]


def test_a_service_gang_that_cannot_regain_a_member_is_stopped_and_others_take_its_room():
    world = World(node("a"), node("b"))
    world.apply(ring(), job("next", cpu=900, priority=45))
    world.change("b", status="down")
    assert steps(world.apply()) == ["0 stop ring[0] a", "0 stop ring[1] b", "0 place next[0] a"]


def test_a_changed_gang_is_replaced_in_one_wave():
    world = World(node("a"), node("b"))
    world.apply(ring())
    plan = world.apply(ring(env={"V": "2"}))
    assert steps(plan) == ["0 stop ring[0] a", "0 stop ring[1] b", "0 place ring[0] a", "0 place ring[1] b"]


def test_a_change_to_one_group_replaces_the_whole_gang():
    world = World(node("a"))
    world.apply(job("g", gang=True, groups={"x": group(), "y": group()}))
    plan = world.apply(job("g", gang=True, groups={"x": group(), "y": group(cpu=101)}))
    assert steps(plan) == ["0 stop g/x[0] a", "0 stop g/y[0] a", "0 place g/x[0] a", "0 place g/y[0] a"]


@pytest.mark.parametrize("change", [{"count": 3}, {"cpu": 1100}, {"count": 1, "cpu": 1100}])
def test_a_gang_whose_next_version_has_no_place_keeps_running(change):
    world = World(node("a"), node("b"))
    world.apply(ring())
    plan = world.apply(ring(**change))
    assert (steps(plan), about(plan, "ring").outcome, about(plan, "ring").placed) == ([], "partial", 2)


def test_a_gang_that_waits_for_its_next_version_is_stopped_once_it_loses_a_member():
    world = World(node("a"), node("b"))
    world.apply(ring())
    world.apply(ring(count=3))
    world.end("failed", "ring[1]")
    world.apply()
    assert world.hosts("ring") == []


def test_a_gang_on_a_draining_node_moves_whole():
    world = World(node("a"), node("b"), node("c"))
    world.apply(ring(constraints=[APART]))
    world.change("a", status="draining")
    assert {(action.wave, action.verb) for action in world.apply().actions} == {(0, "stop"), (0, "place")}
    assert world.hosts("ring") == ["b", "c"]


@pytest.mark.parametrize(("restart", "limit"), [({}, 2), ({"attempts": 0}, 0), ({"attempts": 3}, 3)])
def test_a_batch_gang_restarts_whole_up_to_its_limit_and_is_then_failed(restart, limit):
    world = World(node("a"), node("b"))
    world.apply(ring(type="batch", restart=restart))
    for _ in range(limit):
        world.end("failed", "ring[1]")
        assert steps(world.apply(), "place") == ["0 place ring[0] a", "0 place ring[1] b"]
    world.end("failed", "ring[1]")
    plan = world.apply()
    assert (steps(plan), about(plan, "ring").failed) == (["0 stop ring[0] a"], 2)
    assert world.apply(ring(type="batch", restart=restart, env={"V": "2"})).summary["place"] == 2


def test_a_restart_that_has_to_wait_counts_once():
    world = World(node("a"), node("b"))
    world.apply(ring(type="batch"))
    world.end("failed", "ring[1]")
    world.change("b", status="ineligible")
    world.apply()
    world.apply()
    assert (world.hosts("ring"), world.records["default/ring"].gang_restarts) == ([], 1)
    world.change("b", status="ready")
    assert world.apply().summary["place"] == 2


def test_a_member_that_has_finished_is_not_lost():
    world = World(node("a"), node("b"))
    world.apply(ring(type="batch"))
    world.end("complete", "ring[0]")
    world.change("a", status="down")
    plan = world.apply()
    assert (steps(plan), about(plan, "ring").placed) == ([], 2)


def test_a_restart_runs_finished_members_again():
    world = World(node("a"), node("b"))
    world.apply(ring(type="batch"))
    world.end("complete", "ring[0]")
    world.end("failed", "ring[1]")
    assert steps(world.apply(), "place") == ["0 place ring[0] a", "0 place ring[1] b"]


def test_a_finished_gang_that_grows_runs_whole():
    world = World(node("a"))
    world.apply(ring(type="batch", cpu=100))
    world.end("complete", "ring[0]", "ring[1]")
    assert world.apply(ring(type="batch", cpu=100, count=3)).summary["place"] == 3


def test_a_service_member_that_exits_is_lost():
    world = World(node("a"), node("b"))
    world.apply(ring())
    world.end("complete", "ring[1]")
    world.change("b", status="ineligible")
    world.apply()
    assert world.hosts("ring") == []


def test_a_resting_gang_that_is_broken_is_stopped_whole_and_waits():
    world = World(node("a"))
    world.apply(job("it", gang=True, count=2))
    resting = replace(world.desired, backed_off=frozenset({"default/it"}))
    assert steps(make_plan(resting, world.snapshot)) == []
    world.end("failed", "it[0]")
    plan = make_plan(resting, world.snapshot)
    assert steps(plan) == ["0 stop it[1] a"]
    world.carry_out(plan, plan.actions)
    world.write_records(plan)
    assert make_plan(resting, world.snapshot).records == {}
    assert (about(world.apply(), "it").drift, world.hosts("it")) == ((), ["a", "a"])


def test_a_blocked_gang_counts_every_node():
    plan = World(node("a"), node("b", cpu=100), node("c", pool="p")).plan(job("it", gang=True, count=2, cpu=600))
    assert about(plan, "it").nodes == NodeTally(evaluated=3, filtered=1, exhausted=2)


def test_a_finished_member_is_remembered_while_its_gang_waits_to_be_replaced():
    def train(name, cpu):
        return job("train", type="batch", gang=True, groups={name: group(count=2, cpu=cpu)})

    world = World(node("a"))
    world.apply(train("old", 100))
    world.end("complete", "train/old[0]")
    assert steps(world.apply(train("new", 600))) == []
    world.add(node("b"))
    world.apply()
    assert sorted(one.name for one in world.instances.values()) == ["default/train/new[0]", "default/train/new[1]"]


@pytest.mark.parametrize(
    "event", ["drain", "down", "evicted", "pod deleted", "failed on a draining node", "peer fails"]
)
def test_only_its_own_failures_use_up_a_batch_gang_s_attempts(event):
    world = World(*map(node, "abc"))
    train = ring(type="batch", priority=10, restart={"attempts": 0})
    for _ in range(3):
        world.apply(train)
        host = world.find("ring[1]").node
        if event == "evicted":
            assert world.apply(train, job("urgent", count=3, cpu=1000)).summary["evict"] == 2
        elif event == "pod deleted":
            world.end("lost", "ring[1]")
        else:
            world.change(host, status="draining" if "drain" in event else "down")
        if "fail" in event:
            world.end("failed", "ring[0]" if event == "peer fails" else "ring[1]")
        assert (about(world.apply(train), "ring").failed, len(world.hosts("ring"))) == (0, 2)
        world.change(host, status="ready")


@pytest.mark.parametrize(
    ("addresses", "lost", "fields", "restarted"),
    [
        ("new", "failed", {}, 2),
        ("by_node", "failed", {}, 1),
        ("by_node", "down", {}, 2),
        ("by_node", "failed", {"ports": {"peer": "dynamic"}}, 2),
        ("by_node", "failed", {"ports": {"peer": 7000}}, 1),
        ("kept", "down", {"ports": {"peer": "dynamic"}}, 1),
    ],
)
def test_a_service_gang_restarts_whole_if_a_member_s_address_changes(addresses, lost, fields, restarted):
    world = World(*map(node, "abc"), capabilities=Capabilities(gang_addresses=addresses))
    world.apply(ring(**fields))
    world.end("failed", "ring[0]") if lost == "failed" else world.change("a", status="down")
    assert world.apply().summary["place"] == restarted


@pytest.mark.parametrize(("before", "after", "left"), [(2, 3, 0), (2, 2, 2), (3, 2, 2)])
def test_a_job_that_becomes_a_gang_without_a_place_is_whole_or_holds_nothing(before, after, left):
    world = World(node("a"))
    world.apply(ring(gang=False, count=before, cpu=100))
    world.apply(ring(count=after))
    assert len(world.hosts("ring")) == left


@pytest.mark.parametrize("kind", ["service", "batch"])
def test_a_gang_that_is_one_no_more_runs_on_whole_or_not_at_all(kind):
    world = World(node("a"), node("b"), node("c", cpu=0))
    world.apply(ring(type=kind, priority=10))
    world.change("b", capacity=node("larger", cpu=1500).capacity)
    single = ring(type=kind, priority=10, gang=False, cpu=1200)
    plan = world.apply(single)
    assert (steps(plan), "runs as a gang" in about(plan, "ring").reasons[0]) == ([], True)

    assert world.plan(single, job("urgent", cpu=1000, constraints=on("a"))).summary["evict"] == 2
    world.end("failed", "ring[0]")
    assert steps(world.apply(single)) == ["0 stop ring[0] a", "0 stop ring[1] b", "0 place ring[0] b"]


def test_a_service_gang_that_waits_to_become_batch_work_stops_when_a_member_exits():
    world = World(node("a"))
    world.apply(ring(type="service", cpu=100))
    assert steps(world.apply(ring(type="batch", cpu=600))) == []
    world.end("complete", "ring[0]")
    assert steps(world.apply()) == ["0 stop ring[0] a", "0 stop ring[1] a"]


def test_a_service_gang_stops_in_one_wave_once_its_successors_are_up():
    world = World(node("a"), node("b"), node("c"))
    world.apply(ring())
    plan = world.apply(ring(gang=False))
    assert steps(plan) == ["0 place ring[0] c", "1 stop ring[0] a", "1 stop ring[1] b", "1 place ring[1] a"]


@pytest.mark.parametrize(("max_parallel", "placed", "outage"), [(1, 0, False), (2, 2, True)])
def test_without_room_beside_it_a_service_gang_is_disbanded_only_if_all_may_be_down(max_parallel, placed, outage):
    world = World(node("a"), node("b"))
    world.apply(ring())
    plan = world.apply(ring(gang=False, update={"max_parallel": max_parallel}))
    assert (plan.summary["place"], about(plan, "ring").outage) == (placed, outage)
    assert outage or "max_parallel (1)" in about(plan, "ring").reasons[0]


def test_a_batch_gang_that_shrinks_as_it_disbands_stops_in_one_wave():
    world = World(node("a"), node("b"))
    world.apply(ring(type="batch"))
    plan = world.apply(job("ring", cpu=1000, type="batch"))
    assert {action.wave for action in plan.actions if action.verb == "stop"} == {0}
