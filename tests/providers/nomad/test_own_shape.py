"""A service is an ordinary Nomad job, whatever its placement, and keeps a backend through all that is done to it."""

import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace

import httpx
import pytest

from providers.nomad.agents import eventually
from providers.nomad.workspace import NEVER_RESTART, QUICK, drain, job, on, served, sh, web
from reconciler.plugins import ProviderError
from reconciler_nomad import provider

pytestmark = pytest.mark.slow


@contextmanager
def polled(nomad):
    """Yield a list that gets the number of backends that answer, for each look at the cluster."""

    def answers(allocation):
        with suppress(httpx.HTTPError):
            ports = allocation["AllocatedResources"]["Shared"]["Ports"] or ()
            return any(client.get(f"http://127.0.0.1:{port['Value']}/health").is_success for port in ports)

    def poll():
        while not is_over.wait(0.2):
            counts.append(sum(bool(answers(one)) for one in nomad.live_allocations() if "web" in one["JobID"]))

    counts, is_over = [], threading.Event()
    with httpx.Client(trust_env=False, timeout=10) as client:
        (thread := threading.Thread(target=poll)).start()
        try:
            yield counts
        finally:
            is_over.set()
            thread.join()


def as_released(shop):
    """Apply with one group for each instance, as the first release did."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(provider, "CAPABILITIES", replace(provider.CAPABILITIES, steers=False))
        shop.apply()


def groups(nomad, name="web"):
    return {group["Name"]: group["Count"] for group in nomad.get(f"job/{name}")["TaskGroups"]}


def is_deployed(nomad):
    deployment = nomad.get("job/web/deployment")
    return (deployment["JobVersion"], deployment["Status"]) == (nomad.get("job/web")["Version"], "successful")


def test_a_lone_instance_serves_through_a_deploy_a_bad_one_a_revert_and_a_change_of_placement(shop, nomad):
    shop.declare(web("one", count=1))
    shop.apply()
    first = nomad.get("job/web")["Version"]
    with polled(nomad) as backends:
        shop.declare(web("two", count=1))
        assert "Outage" not in shop.apply().out
        good = shop.allocation_ids("web")
        shop.declare(web("bad", page="elsewhere", count=1, update=QUICK | {"deadline": "4s"}))
        shop.apply(code=5)
        assert shop.allocation_ids("web") == good
        subprocess.run(["nomad", "job", "revert", "-detach", "web", str(first)], check=True, capture_output=True)
        eventually(lambda: is_deployed(nomad) and len(nomad.live_allocations()) == 1)
        assert served(shop) == ["one"]
        shop.declare(web("two", count=1, placement="cluster"))
        assert "Outage" not in shop.apply().out
    assert (min(backends), served(shop), groups(nomad)) == (1, ["two"], {"main": 1})
    assert shop.is_in_sync()


def test_a_drain_moves_one_instance_at_a_time(shop, nomad):
    quick = {"native": {"nomad": {"Migrate": {"MinHealthyTime": "200ms"}}}}
    for rules in (on("n0"), []):
        declared = web("one", count=3, constraints=rules)
        declared["groups"]["main"] |= quick
        shop.declare(declared)
        shop.apply()
    eventually(lambda: is_deployed(nomad))
    with polled(nomad) as backends:
        drain(nomad, "n0")
        eventually(lambda: "n0" not in {one["NodeName"] for one in nomad.live_allocations()} and backends[-1] == 3)
    assert min(backends) == 2
    shop.drift(0)


@pytest.mark.parametrize("count", [3, 8])
def test_instances_go_to_the_planned_nodes_and_the_steering_is_taken_off(shop, nomad, count):
    """Left to itself, Nomad would go by the affinity."""
    liked = {"nomad": {"Affinities": [{"LTarget": "${meta.rack}", "Operand": "=", "RTarget": "r2", "Weight": 100}]}}
    for wanted in (count - 2, count):
        shop.declare(job("web", {"app": sh(cpu=20)}, group={"count": wanted}, native=liked))
        before = Counter(one["node"] for one in shop.instances().values())
        actions = shop.apply("--format", "json").json["actions"]
        instances = shop.instances()
        assert Counter(one["node"] for one in instances.values()) == before + Counter(one["node"] for one in actions)
        exact = {one["instance"].removeprefix("default/"): one["node"] for one in actions if one.get("exact", True)}
        assert exact == {name: instances[name]["node"] for name in exact}
    assert len(exact) == 2
    assert (groups(nomad), "node.unique" in str(nomad.get("job/web"))) == ({"main": count}, False)
    subprocess.run(["nomad", "job", "scale", "-detach", "web", "main", "1"], check=True, capture_output=True)
    eventually(lambda: len(nomad.live_allocations()) == 1)
    assert shop.drift(2)["drifted"] == ["default/web"]


def test_a_renamed_group_serves_until_its_successor_does(shop, nomad):
    shop.declare(web("one", count=1, meta={"team": "old"}))
    shop.apply()
    renamed = web("two", count=1, meta={"team": "new"})
    with polled(nomad) as backends:
        shop.declare(renamed | {"groups": {"api": renamed["groups"]["main"]}})
        assert "Outage" not in shop.apply().out
    assert (min(backends), served(shop), groups(nomad)) == (1, ["two"], {"api": 1})
    assert shop.is_in_sync()


def test_an_update_that_has_room_for_only_some_instances_waits_whole(shop, nomad):
    def sized(cpu):
        return job("web", {"app": sh(cpu=cpu)}, constraints=on("n0"), group={"count": 2})

    shop.declare(sized(400))
    shop.apply()
    before = shop.allocation_ids("web"), nomad.get("job/web")["Version"]
    shop.declare(sized(550))
    assert "room to replace only some of its instances" in shop.apply(code=3).out
    assert (shop.allocation_ids("web"), nomad.get("job/web")["Version"]) == before
    shop.declare(sized(450))
    shop.apply()
    assert [one["resources"]["cpu"] for one in shop.instances().values()] == [450, 450]


def test_a_service_of_the_first_release_runs_on_and_takes_its_own_shape_when_it_is_replaced(shop, nomad):
    shop.declare(web("one", count=1, meta={"team": "a"}))
    as_released(shop)
    old = shop.allocation_ids("web")
    assert shop.is_in_sync()
    with polled(nomad) as backends:
        shop.declare(web("one", meta={"team": "a"}))
        shop.apply()
        assert old < (old := shop.allocation_ids("web")) and "main" not in groups(nomad)
        shop.declare(web("bad", page="elsewhere", meta={"team": "b"}, update=QUICK | {"deadline": "4s"}))
        assert "estored" not in shop.apply(code=5).err
        assert shop.allocation_ids("web") == old
        shop.declare(web("one", meta={"team": "a"}))
        assert shop.is_in_sync()
        del backends[:]
        shop.declare(web("two", meta={"team": "b"}))
        assert "Outage" not in shop.apply().out
    assert (min(backends), served(shop), groups(nomad), nomad.job_ids()) == (2, ["two"] * 2, {"main": 2}, ["web"])
    assert shop.is_in_sync()
    shop.expect(0, "destroy", "--auto-approve")
    assert nomad.job_ids() == []


@contextmanager
def failing_after(call):
    """The apply fails once it has made this call for the first time."""

    def then_fail(self, subjects):
        patch.undo()
        getattr(self, call)(subjects)
        raise ProviderError("a late fault")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(provider.NomadProvider, call, then_fail)
        yield


@pytest.mark.parametrize("has_room", [True, False])
def test_a_late_rollback_to_shards_leaves_a_gap_only_for_lack_of_room(shop, nomad, has_room):
    def declare(version):
        declared = web(version, count=1, constraints=on("n0"))
        declared["groups"]["main"]["tasks"]["app"]["resources"]["cpu"] = 100 if has_room else 600
        shop.declare(declared)

    declare("one")
    as_released(shop)
    declare("two")
    with polled(nomad) as backends, failing_after("stop" if has_room else "submit"):
        assert "estored" not in shop.apply(code=5).err
    assert (min(backends), served(shop), len(nomad.live_allocations())) == (has_room, ["one"], 1)
    declare("one")
    assert shop.is_in_sync()


def test_another_placement_restarts_nothing(shop, monkeypatch):
    monkeypatch.setenv("RECONCILER_VAR_password", "hunter2-hunter2")
    config = (shop.root / "reconciler.yaml").read_text()
    shop.write("reconciler.yaml", config + "variables: {password: {sensitive: true}}\n")
    started = set()
    for placement, count in (("cluster", 1), ("exact", 2), ("exact", 3), ("cluster", 3)):
        task = sh(env={"PASSWORD": "${var.password}"})
        shop.declare(job("web", {"app": task}, placement=placement, group={"count": count}))
        actions = shop.apply("--format", "json").json["actions"]
        assert [one["action"] for one in actions] == ["place"] * (count - len(started))
        assert started <= (started := shop.allocation_ids("web")) and shop.is_in_sync()


def test_a_tag_is_changed_in_place_and_a_wrong_check_fails_no_running_instance(shop, nomad):
    def declare(tag, path):
        check = {"type": "http", "port": "http", "path": path, "interval": "1s", "timeout": "1s"}
        declared = web("one", update=QUICK | {"deadline": "4s"})
        service = {"name": "shop", "port": "http", "registry": "nomad", "tags": [tag], "checks": [check]}
        declared["groups"]["main"]["services"] = [service]
        shop.declare(declared)

    declare("a", "/health")
    shop.apply()
    first = shop.allocation_ids("web")
    declare("b", "/health")
    assert "2 updated" in shop.apply().out
    assert shop.allocation_ids("web") == first and shop.is_in_sync()
    eventually(lambda: [one["Tags"] for one in nomad.get("service/shop")] == [["b"], ["b"]])

    declare("b", "/mistyped")
    shop.apply(code=5)
    assert shop.allocation_ids("web") == first
    assert not any("mistyped" in str(nomad.get(f"client/allocation/{key}/checks")) for key in first)
    assert any(one["DeploymentStatus"]["Canary"] for one in nomad.get("job/web/allocations"))

    declare("b", "/health?new")
    assert "2 placed, 2 stopped" in shop.apply().out
    second = shop.allocation_ids("web")
    declare("c", "/health?new")
    shop.apply()
    assert first.isdisjoint(second) and shop.allocation_ids("web") == second


def test_a_service_becomes_a_hand_over_and_back_without_a_gap(shop, nomad):
    def apply(version, release, code=0, **fields):
        declared = web(version, **fields)
        declared["groups"]["main"]["release"] = release
        declared["groups"]["main"]["tasks"]["init"] = sh("true", lifecycle="prestart", resources={"memory": 256})
        shop.declare(declared)
        assert "Outage" not in shop.apply(code=code).out
        return [one["resources"]["memory"] for one in shop.instances().values()]

    assert apply("one", "auto") == [256, 256]
    with polled(nomad) as backends:
        assert apply("bad", True, code=5, page="elsewhere", update=QUICK | {"deadline": "6s"}) == [256, 256]
        with failing_after("withdraw"):
            assert apply("one", True, code=5) == [256, 256]
        assert apply("one", True) == [100, 100]
        assert shop.is_in_sync() and min(backends) == 2
        assert apply("two", "auto") == [256, 256]
    assert (min(backends), served(shop), nomad.job_ids()) == (2, ["two", "two"], ["web"])
    shop.drift(0)


def test_sticky_instances_keep_their_nodes_through_an_update_and_a_rollback(shop):
    def apply(script, code=0):
        rules = [{"attribute": "node.name", "operator": "!=", "value": "n2"}]
        group = {"count": 3, "sticky": True, "restart": NEVER_RESTART}
        shop.declare(job("db", {"app": sh(script)}, group=group, constraints=rules))
        shop.apply(code=code)
        return {name: one["node"] for name, one in shop.instances().items()}

    homes = apply("exec sleep 600")
    assert sorted(Counter(homes.values()).values()) == [1, 2]
    assert apply("exec sleep 601") == apply("exit 1", code=5) == homes
