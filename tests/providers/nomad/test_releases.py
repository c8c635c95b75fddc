import os
import time
from types import SimpleNamespace

import msgspec
import pytest

from providers.nomad.agents import eventually
from providers.nomad.workspace import job, on, plain_job, run_plain, sh, would_fit
from reconciler_nomad.api.allocations import Allocation

pytestmark = pytest.mark.slow


def warm(shop, *, memory=32, release="auto", **fields):
    tasks = {
        "fill": sh(
            shop.note("prestart") + "; echo warmed > $RECONCILER_ALLOC_DIR/cache",
            512,
            memory=memory,
            lifecycle="prestart",
        ),
        "app": sh(shop.note("main", "$(cat $RECONCILER_ALLOC_DIR/cache)") + "; exec sleep 600", 128),
        "after": sh(shop.note("poststop"), lifecycle="poststop"),
    }
    return job("warm", tasks, constraints=on("n0"), group={"release": release}, **fields)


@pytest.mark.parametrize("kind", ["service", "batch"])
@pytest.mark.parametrize(("memory", "release"), [(32, "auto"), (900, True)], ids=["ballast", "hand-over"])
def test_a_plain_job_fits_into_the_released_room(shop, nomad, kind, memory, release):
    shop.declare(warm(shop, memory=memory, release=release, type=kind))
    shop.apply()
    run_plain(nomad, plain_job("tenant", "n0", 1000 - 128, memory=1024 - 32))
    assert eventually(lambda: shop.noted("main")) == ["warmed"]
    assert (shop.noted("prestart"), shop.noted("poststop")) == (["ran"], [])
    assert shop.instances()["warm/main[0]"]["resources"] == {"cpu": 128, "memory": 32, "gpu": 0}
    assert shop.is_in_sync()
    shop.expect(0, "destroy", "--auto-approve")
    assert shop.noted("poststop") == ["ran"]
    assert nomad.job_ids() == ["tenant"]


def test_the_peak_is_really_held_until_a_later_apply_releases_it(shop, nomad):
    shop.declare(warm(shop, type="batch"))
    shop.apply("--no-wait")
    eventually(lambda: shop.plan()["summary"]["release"])
    assert not would_fit(nomad, "n0", 1000 - 511)
    shop.apply()
    assert would_fit(nomad, "n0", 1000 - 128)
    assert (shop.noted("prestart"), eventually(lambda: shop.noted("main"))) == (["ran"], ["warmed"])


def test_a_service_is_not_handed_over_unless_it_says_so(shop):
    shop.declare(warm(shop, memory=900))
    plan = shop.plan()
    assert plan["summary"]["release"] == 0
    assert "cpu 384, memory 868Mi stays reserved" in plan["jobs"][0]["notes"][0]
    assert "release: true" in plan["jobs"][0]["notes"][0]


def test_the_plan_counts_the_memory_that_a_ballast_takes(shop):
    tasks = {"fill": sh("true", 512, lifecycle="prestart"), "app": sh(memory=1020)}
    shop.declare(job("tight", tasks))
    shop.apply(code=4)


def test_bursts_start_in_waves(shop):
    tasks = {"fill": sh("true", 512, lifecycle="prestart"), "app": sh(cpu=128)}
    shop.declare(job("api", tasks, constraints=on("n0"), group={"count": 3}))
    shop.apply()
    assert [one["resources"]["cpu"] for one in shop.instances().values()] == [128] * 3
    assert shop.is_in_sync()


def test_nomad_cannot_start_again_what_would_lack_its_prestart_or_its_peers(shop, nomad):
    member = {"app": sh(shop.note("members") + "; exec sleep 600")}
    shop.declare(warm(shop, memory=500, release=True), job("pair", member, gang=True, group={"count": 2}))
    shop.apply()
    eventually(lambda: shop.noted("main") and shop.noted("members")[1:])
    for allocation in nomad.live_allocations():
        nomad.call("POST", f"allocation/{allocation['ID']}/stop")
    eventually(lambda: not nomad.get("evaluations", status="pending"))
    eventually(lambda: not nomad.live_allocations())
    assert (shop.noted("main"), shop.noted("members")) == (["warmed"], ["ran"] * 2)
    assert shop.drift(2)["drifted"] == ["default/pair", "default/warm"]
    with pytest.MonkeyPatch.context() as patch:  # one round of a watch
        patch.setattr(
            "reconciler.workspace.watch.loop.time", SimpleNamespace(monotonic=time.monotonic, sleep=interrupt)
        )
        shop.run("apply", "--auto-approve", "--watch")
    assert eventually(lambda: shop.noted("main")[1:]) == ["warmed"]
    assert (shop.noted("prestart"), len(shop.noted("members"))) == (["ran"] * 2, 4)
    assert shop.is_in_sync()


def interrupt(seconds):
    raise KeyboardInterrupt


@pytest.mark.parametrize("placement", ["exact", "cluster"])
def test_a_service_holds_its_peak_while_it_starts_and_while_it_is_updated(shop, nomad, placement):
    """The prestart task itself asks Nomad how much is reserved on its node."""

    def api(version):
        look = f"nomad operator api /v1/allocations?resources=true > {shop.notes}/{version}"
        fill = sh(look, 512, lifecycle="prestart", env={"NOMAD_ADDR": nomad.address, "NOMAD_TOKEN": nomad.token})
        fill["env"]["PATH"] = os.environ["PATH"]
        return job("api", {"fill": fill, "app": sh(cpu=128)}, constraints=on("n0"), group={"release": True}) | {
            "placement": placement
        }

    for version, old in (("one", 0), ("two", 128)):
        shop.declare(api(version))
        shop.apply("--no-wait")
        seen = msgspec.json.decode((shop.notes / version).read_bytes(), type=list[Allocation])
        assert sum(one.resources.cpu for one in seen if one.holds_room) == old + 512
        assert would_fit(nomad, "n0", 1000 - 128)
    assert (nomad.job_ids(), nomad.get("job/api")["TaskGroups"][0]["Name"]) == (["api"], "main")
    assert shop.is_in_sync()
