"""Which nodes an instance may use."""

from collections import Counter

import pytest

from planner.world import APART, World, about, group, job, node, on, steps
from reconciler.cluster.resources import Resources
from reconciler.cluster.snapshot import Capabilities

VALUES = {"a": "9", "b": "10", "c": "1.2.0-rc1", "d": "x, y", "e": "1.3.0"}


def matching(nodes, **fields):
    world = World(*nodes)
    world.apply(job("probe", type="system", **fields))
    return "".join(world.hosts("probe"))


@pytest.mark.parametrize(
    ("operator", "value", "hosts"),
    [
        ("=", "10", "b"),
        ("!=", "10", "acdef"),
        ("<", "10", "ace"),
        ("<=", "10", "abce"),
        (">", "9", "bd"),
        (">=", "9", "abd"),
        ("regexp", r"^1\.", "ce"),
        ("version", ">= 1.1, < 2", "e"),
        ("semver", ">= 1.1.0, < 2.0.0", "ce"),
        ("set_contains", "y,x", "d"),
        ("set_contains", "y,9", ""),
        ("set_contains_any", "y,9", "ad"),
        ("is_set", None, "abcde"),
        ("is_not_set", None, "f"),
    ],
)
def test_operators(operator, value, hosts):
    nodes = [*(node(name, meta={"v": text}) for name, text in VALUES.items()), node("f")]
    assert matching(nodes, constraints=[{"attribute": "meta.v", "operator": operator, "value": value}]) == hosts


@pytest.mark.parametrize(
    ("attribute", "value"),
    [("node.name", "b"), ("${node.class}", "k"), ("node.pool", "p"), ("node.datacenter", "d"), ("attr.os", "bsd")],
)
def test_attributes(attribute, value):
    nodes = [node("a"), node("b", node_class="k", pool="p", datacenter="d", attributes={"os": "bsd"})]
    assert matching(nodes, pool="all", constraints=[{"attribute": attribute, "value": value}]) == "b"


@pytest.mark.parametrize(
    ("fields", "hosts"),
    [
        ({}, "acd"),
        ({"pool": "gpu"}, "b"),
        ({"pool": "all"}, "abcd"),
        ({"datacenters": ["eu-*"]}, "c"),
        ({"pool": "all", "gpu": 1}, "bd"),
        ({"pool": "all", "gpu": 1, "gpu_model": "T4"}, "d"),
        ({"driver": "docker"}, "cd"),
        ({"volumes": {"data": {"source": "ssd"}}}, "c"),
    ],
)
def test_pools_datacenters_gpu_models_drivers_and_volumes(fields, hosts):
    nodes = [
        node("a", drivers=frozenset({"exec"})),
        node("b", pool="gpu", gpu=1, gpu_model="V100"),
        node("c", datacenter="eu-1", volumes=frozenset({"ssd"})),
        node("d", gpu=1, gpu_model="T4"),
    ]
    assert matching(nodes, **fields) == hosts


def test_distinct_hosts_spans_the_groups_of_a_job_but_only_its_own_group():
    nodes = node("a"), node("b"), node("c")
    whole = job("j", constraints=[APART], groups={"x": group(count=2), "y": group(count=2)})
    each = job("j", groups={name: group(count=4, constraints=[APART]) for name in "xy"})
    assert (World(*nodes).apply(whole).summary["place"], World(*nodes).apply(each).summary["place"]) == (3, 6)


def test_distinct_property_limits_each_value_and_needs_one():
    world = World(node("a1", meta={"rack": "a"}), node("a2", meta={"rack": "a"}), node("b1", meta={"rack": "b"}))
    world.add(node("none"))
    rule = {"attribute": "meta.rack", "operator": "distinct_property", "value": "2"}
    world.apply(job("web", count=9, constraints=[rule]))
    assert Counter(host[0] for host in world.hosts("web")) == {"a": 2, "b": 2}


def test_a_new_constraint_moves_only_those_that_break_it():
    world = World(node("a"))
    world.apply(job("web", count=2))
    world.add(node("b"), node("c"))
    assert steps(world.apply(job("web", count=2, constraints=[APART]))) == ["0 place web[1] b", "1 stop web[1] a"]
    assert steps(world.apply(job("web", count=2, constraints=on("b")))) == ["0 place web[0] b", "1 stop web[0] a"]


def test_an_instance_that_leaves_anyway_does_not_crowd_out_one_that_may_stay():
    world = World(node("a1", cpu=100, meta={"rack": "a"}), node("a2", cpu=100, meta={"rack": "a"}))
    world.apply(job("web", count=2))
    world.add(node("b1", meta={"rack": "b"}), node("c1", meta={"rack": "c"}))
    world.change("a1", status="draining")
    plan = world.apply(job("web", count=2, constraints=[{"attribute": "meta.rack", "operator": "distinct_property"}]))
    assert steps(plan) == ["0 place web[0] b1", "1 stop web[0] a1"]


@pytest.mark.parametrize(
    ("port", "shared", "hosts"),
    [(80, False, "ab"), (80, True, "a"), ("dynamic", True, "aab"), ({"to": 80}, True, "aab")],
)
def test_a_static_port_is_given_once(port, shared, hosts):
    world = World(node("a"), node("b"), capabilities=Capabilities(shared_ports=shared))
    world.apply(job("web", count=3, ports={"http": port}))
    assert world.hosts("web") == [*hosts]


@pytest.mark.parametrize(("shared", "hosts"), [(False, ["b"]), (True, [])])
def test_a_foreign_port_is_taken(shared, hosts):
    world = World(node("a", foreign_ports=frozenset({80})), node("b"), capabilities=Capabilities(shared_ports=shared))
    world.apply(job("web", count=2, ports={"http": 80}))
    assert world.hosts("web") == hosts


@pytest.mark.parametrize("foreign", [Resources(cpu=700), Resources(memory=970), Resources(gpu=7)])
def test_foreign_use_takes_room(foreign):
    assert World(node("a", gpu=10, foreign=foreign)).apply(job("web", count=9, gpu=1)).summary["place"] == 3


def test_a_node_that_foreign_work_overcommits_keeps_what_it_runs():
    world = World(node("a"))
    world.apply(job("web", cpu=500))
    world.change("a", foreign=Resources(900))
    plan = world.apply(job("web", cpu=500, count=2))
    assert (steps(plan), about(plan, "web").placed) == ([], 1)


def test_a_quota_is_shared_by_a_namespace_and_counts_steady_size():
    world = World(node("a", cpu=9000), namespaces={"ml": {"quota": {"cpu": 500}}})
    first = job("first", namespace="ml", priority=55, count=3, prestart={"cpu": 900})
    plan = world.apply(first, job("second", namespace="ml", count=3), job("free", count=9))
    assert [about(plan, name).placed for name in ("ml/first", "ml/second", "free")] == [3, 2, 9]


def test_a_full_quota_lets_its_instances_be_replaced():
    world = World(node("a"), namespaces={"default": {"quota": {"cpu": 100}}})
    world.apply(job("web"))
    assert steps(world.apply(job("web", env={"V": "2"}))) == ["0 stop web[0] a", "0 place web[0] a"]


def test_an_instance_does_not_restart_for_a_distinct_rule_once_its_sibling_is_evicted():
    world, groups = World(node("a")), {"big": group(cpu=700), "small": group()}
    world.apply(job("web", priority=10, groups=groups))
    plan = world.apply(job("web", priority=10, groups=groups, constraints=[APART]), job("urgent", cpu=800))
    assert steps(plan) == ["0 evict web/big[0] a", "0 place urgent[0] a"]


def test_an_instance_on_its_way_out_counts_under_a_distinct_rule():
    world = World(node("a"), node("b"))
    world.apply(job("web", constraints=[APART], groups={"old": group(constraints=on("b")), "main": group()}))
    plan = world.apply(job("web", constraints=[APART, *on("b")]))
    assert steps(plan) == ["0 stop web/old[0] b", "0 place web[0] b", "1 stop web[0] a"]


def test_rules_that_are_worded_alike_keep_their_own_nodes():
    world = World(node("a", datacenter="a"), node("b", datacenter="a or b"))
    world.apply(job("two", type="system", datacenters=["a", "b"]), job("one", type="system", datacenters=["a or b"]))
    assert (world.hosts("two"), world.hosts("one")) == (["a"], ["b"])
