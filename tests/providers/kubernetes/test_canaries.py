"""Canaries, `promote`, `restart` and `rollback`, with real pods."""

from functools import partial

import pytest

from providers.kubernetes import test_staying_up
from providers.kubernetes.test_staying_up import polled
from providers.kubernetes.workspace import ON_THE_CLUSTER
from providers.ordered_work import EXHAUSTIVE
from providers.releases import Releases, unless_bad

pytestmark = ON_THE_CLUSTER


def web(env, count, update, **fields):
    declared = test_staying_up.web(env["V"], count, **update)
    task = declared["groups"]["main"]["tasks"]["app"]
    task["command"][-1], task["kill_timeout"] = unless_bad(task["command"][-1]), "1s"
    return declared | {"constraints": []} | fields


@pytest.mark.parametrize("count", [2, pytest.param(1, marks=EXHAUSTIVE)])
def test_a_service_answers_through_canaries_a_restart_and_a_rollback(shop, count):
    story = Releases(shop, web, count)
    story.start()
    with polled(shop) as seen:
        story.check_manual()
        story.check_restart_and_rollback()
    assert set(seen) == {"1", "2"}


@EXHAUSTIVE
def test_canaries_that_are_promoted_by_their_health(shop):
    story = Releases(shop, web)
    story.start()
    with polled(shop) as seen:
        story.check_auto()
    assert set(seen) == {"1", "3"}


@EXHAUSTIVE
def test_a_deployment_is_restarted_and_has_no_canaries(shop):
    story = Releases(shop, partial(web, placement="cluster"), count=1)
    story.declare("1", canary=1)
    assert "update.canary: a Deployment has no canaries" in shop.expect(1, "plan").err
    story.declare("1")
    shop.apply()
    with polled(shop) as seen:
        story.do("restart", "web")
    assert set(seen) == {"1"} and shop.is_in_sync()
