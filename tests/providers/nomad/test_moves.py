"""--consolidate and --rebalance move chosen allocations of a service that always has a backend."""

import os

import pytest

from providers.nomad.agents import eventually
from providers.nomad.test_own_shape import groups, polled
from providers.nomad.workspace import NEVER_RESTART, QUICK, drain, job, on, sh, web

pytestmark = pytest.mark.slow

# An exhaustive run has more nodes.
FIRST_THREE = [{"attribute": "node.name", "operator": "regexp", "value": "^n[0-2]$"}]


def test_a_service_moves_without_a_gap_and_the_jobs_that_waited_start(shop, nomad):
    def hosts(name):
        return sorted(one["NodeName"] for one in nomad.live_allocations() if one["JobID"] == name)

    def shop_with(*others, count=1, constraints=FIRST_THREE):
        served = web("one", count=count, constraints=constraints)
        served["groups"]["main"]["restart"] = NEVER_RESTART
        task = served["groups"]["main"]["tasks"]["app"]
        task["command"][-1] = f"[ -e {broken} ] && exit 1; {task['command'][-1]}"
        task["resources"]["cpu"] = 300
        fixed = (job(f"on-{node}", {"app": sh(cpu=cpu)}, constraints=on(node)) for node, cpu in taken.items())
        shop.declare(served, *fixed, *others)

    broken, taken = shop.notes / "broken", {"n1": 600, "n2": 750}
    shop_with(constraints=on("n0"))
    shop.apply()
    with polled(nomad) as backends:
        shop_with(job("wide", {"app": sh(cpu=900)}, constraints=FIRST_THREE))
        assert "--consolidate would make room for it by moving 1 instance" in shop.apply(code=4).out
        shop.apply("--consolidate")
        assert (hosts("web"), hosts("wide"), groups(nomad)) == (["n1"], ["n0"], {"main": 1})
        assert shop.plan("--consolidate")["actions"] == []

        shop_with(job("agent", {"app": sh(cpu=200)}, type="system", constraints=FIRST_THREE))
        shop.apply(code=3)
        # The new allocation gets the index 0, and Nomad by itself would roll back by stopping the old one, which has 1.
        before = shop.allocation_ids("web")
        broken.touch()
        shop.apply("--consolidate", code=5)
        assert (shop.allocation_ids("web"), groups(nomad)) == (before, {"main": 1})
        broken.unlink()
        shop.apply("--consolidate")
        assert (hosts("web"), hosts("agent")) == (["n0"], ["n0", "n1", "n2"])

        if os.environ.get("EXHAUSTIVE"):
            shop_with(count=2, constraints=on("n0"))
            shop.apply()
            before = shop.allocation_ids("web")
            shop_with(count=2)
            shop.apply("--rebalance")
            assert (hosts("web"), len(before & shop.allocation_ids("web"))) == (["n0", "n1"], 1)
    assert min(backends) == 1
    assert shop.is_in_sync()


def test_what_nomad_places_has_left_an_unfit_or_draining_node_when_the_apply_ends(shop, nomad):
    def hosts():
        return {one["JobID"]: one["NodeName"] for one in nomad.live_allocations()}

    fit, n0 = [{"attribute": "meta.unfit", "operator": "is_not_set"}], nomad.nodes()["n0"]["ID"]
    for rules in (on("n0"), fit):
        fields = {"placement": "cluster", "constraints": rules}
        shop.declare(job("service", update=QUICK | {"max_surge": 0}, **fields), job("batch", type="batch", **fields))
        shop.apply()
    nomad.call("POST", "client/metadata", {"Meta": {"unfit": "yes"}}, node_id=n0)
    try:
        eventually(lambda: "unfit" in nomad.get(f"node/{n0}")["Meta"])
        assert "2 moved" in shop.apply("--no-wait").out
        assert len(hosts()) == 2 and "n0" not in hosts().values()
        drain(nomad, drained := hosts()["service"])
        shop.apply()
        assert len(hosts()) == 2 and drained not in hosts().values()
        assert shop.is_in_sync() and "node.unique" not in str(nomad.get("job/service"))
    finally:
        nomad.call("POST", "client/metadata", {"Meta": {"unfit": None}}, node_id=n0)
