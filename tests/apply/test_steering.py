"""Services that are submitted whole and steered: what the plan says, and what the provider is told."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from planner.stories import story
from planner.world import World, about, job, node, on, steps
from reconciler.apply.delegated.submissions import DelegatedJobs
from reconciler.apply.secrets import Secrets
from reconciler.cluster.snapshot import Capabilities
from reconciler.planner.guards import JobRefusedError

STEERS = Capabilities(schedules=True, steers=True, steered_names="[^.]*", elastic=frozenset({"cpu"}), hand_over=True)


def told(world, *jobs):
    """Apply, and return the plan and what the provider was to be told."""
    before, plan = world.snapshot, world.apply(*jobs)
    return plan, DelegatedJobs.of(plan, before, Secrets())


def steering(delegated):
    return [one.steering["main"] for wave in sorted(delegated.submissions) for one in delegated.submissions[wave]]


@pytest.fixture
def world():
    return World(*map(node, "abcdef"), capabilities=STEERS)


@pytest.mark.parametrize(("count", "gang", "is_exact"), [(4, False, True), (6, False, False), (6, True, True)])
def test_each_index_gets_its_node_only_in_a_small_group_or_where_it_matters(world, count, gang, is_exact):
    plan, delegated = told(world, job("web", count=count, cpu=600, gang=gang))
    (one,) = steering(delegated)
    assert {action.exact for action in plan.actions} == {one.is_exact} == {is_exact}
    assert (one.count, sorted(one.additions)) == (count, list("abcdef"[:count]))


def test_only_the_canaries_of_a_rollout_start_first(world):
    world.apply(job("web", count=3))
    plan, delegated = told(world, job("web", count=3, env={"V": "2"}))
    started = {one.instance: one.wave for one in plan.actions if one.verb == "place"}
    assert [one.index for one in plan.actions if one.verb == "stop" and one.wave > started[one.instance]] == ["0"]
    assert ([one.surge for one in steering(delegated)], {one.exact for one in plan.actions}) == ([1], {False})


def test_without_room_for_a_canary_there_is_none_and_the_outage_is_announced(world):
    world.apply(job("web", cpu=600, constraints=on("a")))
    plan, delegated = told(world, job("web", cpu=700, constraints=on("a")))
    assert (steering(delegated)[0].surge, about(plan, "web").outage) == (0, True)


def test_peaks_raise_the_count_wave_by_wave(world):
    _, delegated = told(world, job("api", count=3, cpu=128, prestart={"cpu": 512}, constraints=on("a")))
    assert [(one.count, one.peaks) for one in steering(delegated)] == [(count, {"a": 1}) for count in (1, 2, 3)]


def test_a_count_stays_within_the_quota():
    world = World(node("a"), capabilities=STEERS, namespaces={"default": {"quota": {"cpu": 250}}})
    assert steering(told(world, job("web", count=3))[1])[0].count == 2


def test_a_gap_that_an_eviction_has_left_is_no_reason_to_restart(world):
    world.apply(job("web", count=3))
    world.vanish("web[0]")
    assert steps(world.apply(job("web", count=2))) == []


@pytest.mark.parametrize(
    ("name", "fields", "is_whole"),
    [
        ("web", {}, True),
        ("web", {"prestart": {"memory": 500}}, True),
        ("web", {"prestart": {"memory": 500}, "release": True}, False),
        ("web.eu", {}, True),
        ("web.eu", {"gang": True}, False),
        ("web.eu", {"env": {"KEY": {"from_env": "KEY"}}}, False),
        ("etl", {"type": "batch"}, False),
        ("etl", {"type": "batch", "gang": True, "placement": "cluster"}, False),
    ],
)
def test_which_jobs_are_submitted_whole(name, fields, is_whole):
    assert STEERS.submits_whole(job(name, **fields)) == is_whole


def test_a_service_that_comes_to_need_a_hand_over_is_replaced(world):
    world.apply(job("web", prestart={"memory": 500}))
    plan, delegated = told(world, job("web", prestart={"memory": 500}, release=True))
    assert (plan.summary["place"], about(plan, "web").outage) == (1, False)
    assert list(delegated.withdrawals.values()) == [["default/web"]]


def test_the_counts_that_the_provider_is_told_are_those_that_the_plan_leaves():
    submitted = 0
    for seed in range(150):
        for turn, world in enumerate(story(Random(seed))):
            world.capabilities = replace(STEERS, steers=turn > 0 or seed % 2 == 0)  # some begin in the other shape
            before = world.snapshot
            try:
                plan, delegated = told(world)
            except JobRefusedError:  # the edit would run a batch job's finished work again
                continue
            left = Counter((one.job, one.group) for one in world.instances.values() if not one.exact)
            counts = Counter((one.job, one.group) for one in before.cluster.instances if not one.exact)
            for wave in sorted({*delegated.removals, *delegated.submissions}):
                counts.subtract((one.job, one.group) for one in delegated.removals.get(wave, ()))
                for one in delegated.submissions.get(wave, ()):
                    for name, group in one.steering.items():
                        counts[one.job.id, name] = group.count
            for one in (one for one in delegated.all if world.capabilities.is_steered(one.job)):
                submitted += 1
                keys = [(one.job.id, name) for name in one.job.groups]
                assert [counts[key] for key in keys] == [left[key] for key in keys], (seed, turn, steps(plan))
    assert submitted > 200
