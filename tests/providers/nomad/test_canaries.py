"""Canaries by Nomad's own deployments, and `promote`, `restart` and `rollback`."""

from functools import partial

import pytest

from providers.nomad import workspace
from providers.nomad.agents import eventually
from providers.nomad.test_own_shape import polled
from providers.nomad.workspace import NEVER_RESTART, QUICK, job, sh, token_for
from providers.ordered_work import EXHAUSTIVE
from providers.releases import Releases, unless_bad

pytestmark = pytest.mark.slow

MANUAL = {"canary": 1, "promote": "manual"}


def web(env, count, update):
    group = {"count": count, "restart": NEVER_RESTART}
    return job("web", {"app": sh(unless_bad("exec sleep 3600"), env=env)}, group=group, update=QUICK | update)


def server(env, count, update, **fields):
    declared = workspace.web(env["V"], count=count, update=QUICK | update, **fields)
    group = declared["groups"]["main"]
    group["restart"], task = NEVER_RESTART, group["tasks"]["app"]
    task["env"] |= env
    task["command"][-1] = unless_bad(task["command"][-1])
    return declared


@pytest.mark.parametrize(
    ("count", "placement"),
    [(2, "exact"), pytest.param(1, "exact", marks=EXHAUSTIVE), pytest.param(1, "cluster", marks=EXHAUSTIVE)],
)
def test_a_service_answers_through_canaries_a_restart_and_a_rollback(shop, nomad, monkeypatch, count, placement):
    monkeypatch.setenv("NOMAD_TOKEN", token_for(nomad, "apply"))
    story = Releases(shop, partial(server, placement=placement), count)
    story.start()
    with polled(nomad) as backends:
        story.check_manual()
        story.check_restart_and_rollback()
    assert min(backends) >= 1


@EXHAUSTIVE
def test_canaries_that_promote_themselves(shop, nomad):
    story = Releases(shop, server)
    story.start()
    with polled(nomad) as backends:
        story.check_auto()
    assert min(backends) == 2


@EXHAUSTIVE
def test_old_allocations_keep_their_secret_and_a_failed_promotion_returns_to_them(shop, nomad, monkeypatch):
    def two_groups(env, count, update):
        declared = server(env | {"KEY": {"from_env": "SHOP_KEY"}}, count, update, placement="cluster")
        command = declared["groups"]["main"]["tasks"]["app"]["command"]
        command[-1] = f'[ "$V$NOMAD_ALLOC_INDEX" != 21 ] || exit 1; {command[-1]}'
        declared["groups"]["side"] = {"update": QUICK, "tasks": {"app": sh(env=env)}}
        return declared

    def main():
        return {key for key, one in story.running().items() if one.group == "main"}

    story = Releases(shop, two_groups)
    monkeypatch.setenv("SHOP_KEY", "old")
    story.declare("1", **MANUAL)
    story.do("apply")
    old = main()
    monkeypatch.setenv("SHOP_KEY", "new")
    story.declare("2", **MANUAL | {"min_healthy": "2s"})
    story.do("apply")  # `side` has no canaries, and is updated at once
    assert main() - story.canaries() == old
    assert sorted(nomad.get("var/nomad/jobs/web")["Items"].values()) == ["new", "old"]
    monkeypatch.delenv("SHOP_KEY")
    with polled(nomad) as backends:
        story.do("promote", "web", code=5)  # the second instance of version 2 fails
        eventually(lambda: len(main()) == 2 and not story.canaries())
    assert min(backends) >= 1
    assert {nomad.get(f"allocation/{key}")["Job"]["TaskGroups"][0]["Tasks"][0]["Env"]["V"] for key in main()} == {"1"}
    assert list(nomad.get("var/nomad/jobs/web")["Items"].values()) == ["old"]


@EXHAUSTIVE
def test_a_system_job_is_restarted(shop):
    shop.declare(job("agent", type="system", update=QUICK | {"max_parallel": 3}))
    shop.apply()
    Releases(shop, None).do("restart", "agent")
    assert shop.is_in_sync()


@EXHAUSTIVE
def test_further_changes_leave_the_old_allocations_alone(shop, nomad):
    story = Releases(shop, web)
    story.declare("1", **MANUAL)
    shop.apply()
    old = story.running().keys()
    for version, code in (("2", 0), ("3", 0), ("bad", 5)):
        story.declare(version, **MANUAL | {"min_healthy": "2s"})
        story.do("apply", code=code)
        eventually(lambda: len(story.canaries()) == 1 and story.running().keys() - story.canaries() == old)
    story.declare("3", **MANUAL | {"min_healthy": "2s"})
    assert shop.drift(0)["unpromoted"] == ["default/web"]
    nomad.call("POST", f"deployment/fail/{nomad.get('job/web/deployment')['ID']}", {})
    eventually(lambda: not story.canaries())
    assert (shop.drift(2)["drifted"], shop.drift(2)["unpromoted"]) == (["default/web"], [])
    story.do("apply")
    nomad.call(
        "POST",
        f"deployment/promote/{(key := nomad.get('job/web/deployment')['ID'])}",
        {"DeploymentID": key, "All": True},
    )
    eventually(shop.is_in_sync)


@EXHAUSTIVE
def test_a_waiting_canary_gives_way_to_one_that_has_no_room(shop):
    story = Releases(shop, web)
    for version in "12":
        story.declare(version, **MANUAL)
        shop.apply()
    old = story.running().keys() - story.canaries()
    large = web({"V": "3"}, 2, MANUAL)
    large["groups"]["main"]["tasks"]["app"]["resources"]["cpu"] = 100_000
    shop.declare(large)
    story.do("apply", code=3)
    eventually(lambda: story.running().keys() == old)
    story.do("promote", "web", code=1)
    story.do("rollback", "web")
    assert story.running().keys() == old
