"""Borrowing and giving back, within one workspace and between several."""

from dataclasses import replace

import pytest

from planner.shares.teams import gpus, held, machines, quotas, teams_on
from planner.world import APART, World, about, evicted, group, job, node, on
from reconciler.cluster.resources import Resources
from reconciler.cluster.snapshot import Capabilities
from reconciler.errors import ReconcilerError
from reconciler.plan.check.faults import check_plan
from reconciler.planner.explain.job import explain_job
from reconciler.spec.config import Policy


def given_back(plan):
    return sorted((one.job, one.winner) for one in plan.actions if one.gives_back)


@pytest.mark.parametrize(("borrow", "lender", "expected"), [(24, 24, 32), (4, 24, 12), (24, 2, 10)])
def test_a_namespace_borrows_up_to_its_limit_and_only_what_is_idle(borrow, lender, expected):
    world = World(*machines(5), namespaces=quotas(borrow, a=8, b=lender))
    plan = world.apply(gpus("a/sweep", 40))
    assert held(world) == {"a/sweep": expected}
    assert about(plan, "a/sweep").borrowed == Resources(gpu=expected - 8)
    assert "the gpu quota of the namespace a" in about(plan, "a/sweep").reasons[0]
    assert [(one.borrowed, one.lent, one.waiting) for one in plan.sharing.shares] == [
        (expected - 8, 0, 40 - expected),
        (0, expected - 8, 0),
    ]


def test_what_is_idle_is_shared_in_proportion_to_the_quotas_whatever_the_priorities():
    world = World(*machines(3), namespaces=quotas(a=4, b=8, idle=12))
    world.apply(gpus("a/sweep", 30, priority=90), gpus("b/sweep", 30, priority=10))
    assert held(world) == {"a/sweep": 8, "b/sweep": 16}


def test_the_share_that_counts_is_the_dominant_one():
    terms = {"quota": {"gpu": 2, "cpu": 200}, "borrow": {"gpu": 99, "cpu": 9999}}
    world = World(*machines(2), namespaces={"a": terms, "b": terms, "idle": {"quota": {"gpu": 8, "cpu": 5000}}})
    world.apply(gpus("a/lean", 20), gpus("b/hungry", 20, cpu=200))
    assert held(world) == {"a/lean": 8, "b/hungry": 4}


def test_a_share_that_finds_no_room_goes_to_the_next_borrower():
    world = World(*machines(3), namespaces=quotas(a=8, b=8, idle=8))
    plan = world.apply(gpus("a/sweep", 30), gpus("b/huge", 2, gpu=9))
    assert held(world) == {"a/sweep": 24}
    assert about(plan, "b/huge").blocked == 2


def test_named_resources_are_borrowed_and_given_back():
    nodes = [replace(one, capacity=Resources(1000, 1000, named={"rdma/hca": 4})) for one in machines(1)]
    terms = {"quota": {"named": {"rdma/hca": 2}}, "borrow": {"named": {"rdma/hca": 2}}}
    main = {"tasks": {"main": {"command": ["run"], "resources": {"memory": 10, "named": {"rdma/hca": 1}}}}}
    ours, theirs = (job("x", namespace=name, groups={"main": main | {"count": n}}) for name, n in (("a", 4), ("b", 1)))
    world = World(*nodes, namespaces={"a": terms, "b": terms})
    assert about(world.apply(ours), "a/x").borrowed == Resources(named={"rdma/hca": 2})
    assert given_back(world.apply(ours, theirs)) == [("a/x", "b/x")]


@pytest.mark.parametrize("kind", [{"sticky": True}, {"protect": True}, {"placement": "cluster"}])
def test_work_that_could_not_be_given_back_does_not_borrow(kind):
    world = World(*machines(2), namespaces=quotas(a=2, b=14))
    plan = world.apply(gpus("a/db", 4, type="service", **kind))
    assert held(world) == {"a/db": 2}
    assert "only work that can be evicted may borrow" in about(plan, "a/db").reasons[0]


@pytest.mark.parametrize("gang", [False, True])
def test_one_plan_evicts_the_least_borrowed_work_lowest_priority_first(gang):
    world = World(*machines(2), namespaces=quotas(a=8, b=8))
    borrowing = gpus("a/urgent", 10, priority=90), gpus("a/sweep", 6, priority=70)
    world.apply(*borrowing)
    plan = world.apply(*borrowing, gpus("b/small", 7, priority=10, gang=gang))
    assert given_back(plan) == [("a/sweep", "b/small")] * 6 + [("a/urgent", "b/small")]
    world.apply(*borrowing, gpus("b/more", 20, priority=10))
    assert held(world) == {"a/urgent": 8, "b/more": 8}


def test_a_borrower_of_a_high_priority_does_not_evict_work_within_its_quota():
    world = World(*machines(1), namespaces=quotas(a=2, b=6, idle=8))
    world.apply(gpus("b/low", 6, priority=10))
    assert evicted(world.apply(gpus("b/low", 6, priority=10), gpus("a/high", 8, priority=90))) == []


def test_a_job_takes_back_borrowed_work_and_evicts_its_own_lower_work_if_it_needs_both():
    world = World(*machines(2), namespaces=quotas(a=8, b=8))
    running = gpus("a/sweep", 12, priority=90), gpus("b/low", 4, priority=10)
    world.apply(*running)
    world.apply(*running, gpus("b/train", 8, gang=True, priority=50))
    assert held(world) == {"a/sweep": 8, "b/train": 8}


def test_two_teams_that_borrow_for_low_work_do_not_take_one_node_from_each_other():
    world = World(*machines(1), node("small", 10_000, 10_000, 4), namespaces=quotas(a=8, b=8, idle=8))
    running = gpus("a/train", gpu=8, priority=80), gpus("a/low", 2, priority=20)
    world.apply(*running)
    world.apply(*running, gpus("b/low", 2, priority=20))
    plan = world.apply(*world.jobs, gpus("b/train", gpu=8, priority=80))
    assert (evicted(plan), held(world)) == ([], {"a/train": 8, "a/low": 2, "b/low": 2})


def test_a_service_on_borrowed_quota_still_starts_its_successors_first():
    world = World(*machines(1), namespaces=quotas(a=1, b=7))
    world.apply(gpus("a/web", 2, type="service"))
    plan = world.apply(gpus("a/web", 2, type="service", env={"V": "2"}))
    assert plan.actions[0].verb == "place"


def test_a_gang_with_a_min_count_starts_with_as_many_as_it_may_borrow():
    world = World(*machines(3), namespaces=quotas(6, a=4, b=20))
    members = group(count=16, min_count=2, gpu=1, cpu=10)
    world.apply(job("train", namespace="a", type="batch", gang=True, groups={"main": members}))
    assert held(world) == {"a/train": 10}


def test_a_job_that_the_cluster_would_start_past_the_quota_is_refused():
    world = World(*machines(2), capabilities=Capabilities(schedules=True), namespaces=quotas(a=2, b=14))
    assert world.plan(gpus("a/sweep", 2, placement="cluster")).summary["place"] == 2
    with pytest.raises(ReconcilerError, match="a/sweep would exceed the gpu quota of the namespace a"):
        world.plan(gpus("a/sweep", 3, placement="cluster"))


def test_borrow_needs_a_quota():
    with pytest.raises(ReconcilerError, match=r"namespaces\.a\.borrow: a has no quota of gpu"):
        World(*machines(1), namespaces={"a": {"borrow": {"gpu": 1}}}).plan(gpus("a/x"))


def test_a_claim_is_served_by_the_borrowers_plan_which_then_keeps_off():
    a, b = teams_on(machines(2), quotas(a=8, b=8))
    a.apply(gpus("a/urgent", 8, priority=90), gpus("a/sweep", 8, priority=70))
    claiming = b.apply(gpus("b/train", 1, gpu=4, priority=10))
    assert about(claiming, "b/train").claimed == Resources(gpu=4)
    assert "held by the namespace a" in explain_job(b.desired, b.snapshot, "b/train").groups[0].nearest_miss
    plan = a.apply()
    assert given_back(plan) == [("a/sweep", "b/train")] * 4
    assert "it gives back borrowed quota to b/train of the workspace b" in about(plan, "a/sweep").notes
    b.apply()
    assert (a.plan().actions, held(a, b)) == ((), {"a/urgent": 8, "a/sweep": 4, "b/train": 4})


@pytest.mark.parametrize(("quota", "canary", "claimed"), [(8, 1, 1), (8, 2, 2), (5, 2, 0)])
def test_an_update_claims_room_for_all_of_its_canaries_and_no_more_or_for_none(quota, canary, claimed):
    a, b, _ = teams_on(machines(2), quotas(a=4, b=quota, idle=8))
    b.apply(gpus("b/web", 4, type="service"))
    a.apply(gpus("a/sweep", 12))
    plan = b.apply(gpus("b/web", 4, type="service", env={"V": "2"}, update={"canary": canary, "promote": "auto"}))
    assert (about(plan, "b/web").claimed.gpu, len(evicted(a.apply()))) == (claimed, claimed)
    assert b.apply().summary["place"] == (4 if claimed else 0)


def test_a_gang_that_is_to_be_one_no_more_claims_no_room_that_is_too_little_for_its_successors():
    a, b, _ = teams_on(machines(2), quotas(a=4, b=8, idle=8))
    b.apply(gpus("b/web", 6, type="service", gang=True))
    a.apply(gpus("a/sweep", 10))
    b.apply(gpus("b/web", 6, type="service"))
    assert evicted(a.apply()) == []


def test_on_many_nodes_a_claim_still_takes_only_the_lowest_priority():
    a, b = teams_on(machines(40, gpu=2), quotas(80, a=2, b=78))
    a.apply(gpus("a/urgent", 76, priority=90), gpus("a/sweep", 4, priority=20))
    b.apply(gpus("b/train", 2, gpu=2))
    assert given_back(a.apply()) == [("a/sweep", "b/train")] * 4


def test_a_gang_is_served_by_two_borrowers_and_its_own_team_leaves_it_the_quota():
    a, b, c = teams_on(machines(3), quotas(4, a=8, b=8, c=8))
    a.apply(gpus("a/sweep", 12))
    b.apply(gpus("b/sweep", 12))
    c.apply(gpus("c/train", 8, gang=True, priority=55), gpus("c/small", 2))
    for team in (a, c, b, a, c):
        team.apply()
    assert held(a, b, c) == {"a/sweep": 8, "b/sweep": 8, "c/train": 8}


def test_a_claim_keeps_the_claimants_rule_for_separate_nodes():
    a, b = teams_on(machines(2), quotas(a=8, b=8))
    a.apply(gpus("a/sweep", 16))
    b.apply(gpus("b/pair", 2, gang=True, constraints=[APART]))
    assert len(evicted(a.apply())) == 2
    b.apply()
    assert b.hosts("b/pair") == ["n0", "n1"]


def test_a_claim_that_has_started_or_exceeds_its_quota_evicts_nobody():
    a, b = teams_on(machines(2), quotas(a=8, b=8))
    a.apply(gpus("a/sweep", 16))
    b.apply(gpus("b/train", 2))
    (wait,) = b.waits
    a.apply()
    b.apply()
    b.waits = (wait,)  # as if the apply had been killed before it withdrew the claim
    assert a.plan().actions == ()
    b.waits = (replace(wait, used=Resources(gpu=2), claim=(replace(wait.claim[0], count=50),)),)
    assert len(evicted(a.plan())) == 6


def test_a_plan_to_give_back_is_stale_once_the_claim_is_gone_or_served():
    a, b, c = teams_on(machines(3), quotas(4, a=8, b=8, c=8))
    a.apply(gpus("a/sweep", 12))
    b.apply(gpus("b/sweep", 12))
    c.apply(gpus("c/train", 2))
    plan = a.plan()
    b.apply()
    assert check_plan(plan, a.snapshot) == ["room has come free for the claim of c/train since"]
    c.waits = ()
    assert check_plan(plan, a.snapshot) == ["c/train no longer claims any room"]


def test_room_that_comes_free_goes_to_the_borrower_with_the_lesser_share():
    a, b, _ = teams_on(machines(3), quotas(a=8, b=8, idle=8))
    b.apply(gpus("b/sweep", 8))
    a.apply(gpus("a/sweep", 40))
    b.apply(gpus("b/sweep", 40))
    assert a.plan().actions == (), "no running work is evicted for another borrower"
    a.end("complete", *(one.name.replace("/main[", "[") for one in list(a.instances.values())[:6]))
    a.apply()
    b.apply()
    assert held(a, b) == {"a/sweep": 12, "b/sweep": 12}


def test_a_teams_own_settings_can_only_be_stricter():
    a, _ = teams_on(machines(4), quotas(4, a=8, b=24))
    a.policy = Policy.model_validate({"namespaces": {"a": {"quota": {"gpu": 32}}}})
    plan = a.plan(gpus("a/sweep", 32))
    assert plan.summary["place"] == 12
    assert "says gpu 32, but the policy of admin allows gpu 8" in plan.warnings[0]
    for own, expected in (({"quota": {"gpu": 3}}, 3), ({"borrow": {"gpu": 1}}, 9)):
        a.policy = Policy.model_validate({"namespaces": {"a": own}})
        assert a.plan().summary["place"] == expected


def test_a_gang_with_a_min_count_borrows_as_much_as_it_may():
    world = World(*machines(2), namespaces=quotas(3, a=2, b=14))
    world.apply(gpus("a/train", 8, gang=True, min_count=4))
    assert held(world) == {"a/train": 5}
    world.apply(gpus("a/train", 8, gang=True, min_count=4, env={"V": "2"}))
    assert held(world) == {"a/train": 5}


def at_rest(*teams):
    """Apply in turn, and return how many instances were given back."""
    plans = [team.apply() for _ in range(4) for team in teams]
    assert not any(plan.actions for plan in plans[-2 * len(teams) :])
    return sum(len(given_back(plan)) for plan in plans)


@pytest.mark.parametrize("obstacle", ["its own limit", "its node"])
def test_no_share_stays_idle_for_a_team_that_cannot_use_it(obstacle):
    a, b, _ = teams_on(machines(4), quotas(a=8, b=8, idle=16))
    if obstacle == "its own limit":
        a.policy = Policy.model_validate({"namespaces": {"a": {"quota": {"gpu": 8}}}})
    a.apply(gpus("a/sweep", 40, constraints=on("n0") if obstacle == "its node" else []))
    b.apply(gpus("b/sweep", 40))
    assert held(a, b) == {"a/sweep": 8, "b/sweep": 24}


def test_a_job_claims_no_room_that_the_queue_would_keep_it_off():
    a, b = teams_on(machines(2), quotas(a=8, b=8))
    a.apply(gpus("a/sweep", 12))
    b.apply(running := gpus("b/run", 4, priority=70))
    b.apply(running, gpus("b/big", 8, gang=True, priority=70), gpus("b/small", 4, priority=20))
    assert at_rest(a, b) == 0
    b.end("complete", *(f"b/run[{index}]" for index in range(4)))
    assert at_rest(b, a) == 4
    assert held(a, b) == {"a/sweep": 8, "b/big": 8}


@pytest.mark.parametrize(
    ("rule", "hosts"),
    [
        ({"constraints": [APART]}, 2),
        ({"constraints": [APART], "gang": True}, 2),
        ({"ports": {"http": 80}}, 2),
        ({"gang": True, "topology": {"required": "node.name"}}, 1),
    ],
)
def test_a_claim_with_a_rule_for_its_nodes_is_served_wherever_the_borrower_can_evict(rule, hosts):
    a, b = teams_on(machines(4), quotas(a=16, b=16))
    a.apply(db := gpus("a/db", 2, gpu=8, type="service", sticky=True))
    a.apply(db, gpus("a/sweep", 16))
    b.apply(gpus("b/pair", 2, **rule))
    assert at_rest(a, b) == 2
    assert (held(b), len(set(b.hosts("b/pair")))) == ({"b/pair": 2}, hosts)


def test_one_plan_serves_all_of_a_claim_if_its_victims_borrow_again_elsewhere():
    a, b = teams_on(machines(2), quotas(a=7, b=9))
    a.apply(gpus("a/sweep", 4, gpu=2))
    b.apply(gpus("b/train", 2, gpu=2, constraints=on(a.hosts("a/sweep")[0])))
    assert len(given_back(a.apply())) == 2
    b.apply()
    assert held(a, b) == {"a/sweep": 8, "b/train": 4}
