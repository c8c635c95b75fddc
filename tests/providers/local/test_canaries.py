"""Canaries, `promote`, `restart` and `rollback`, with real processes."""

import shlex

import pytest

from e2e.harness import QUICK, eventually, probe
from e2e.test_staying_up import polled
from faults.conftest import local  # noqa: F401
from providers.ordered_work import EXHAUSTIVE
from providers.releases import Releases, unless_bad
from support import job

pytestmark = pytest.mark.slow


def web(env, count, update, script, **group):
    group["restart"] = {"attempts": 0, "mode": "fail"}
    declared = job("web", count=count, env=env, update=QUICK | update, group=group)
    declared["groups"]["main"]["tasks"]["app"]["command"] = ["sh", "-c", script]
    return declared


def server(env, count, update):
    script = unless_bad(f"VERSION=$V exec {shlex.join(probe('web', 'serve')['command'])}")
    checks = [{"type": "http", "port": "http", "interval": "100ms"}]
    return web(env, count, update, script, ports={"http": "dynamic"}, checks=checks)


@pytest.mark.parametrize("count", [2, pytest.param(1, marks=EXHAUSTIVE)])
def test_a_service_answers_through_canaries_a_restart_and_a_rollback(local, count):  # noqa: F811
    story = Releases(local, server, count)
    story.start()
    with polled(local) as seen:
        story.check_manual()
        story.check_restart_and_rollback()
        story.check_auto()
    assert set(seen) == {"1", "2", "3"}


def test_a_rollback_has_the_sensitive_value_of_that_time_while_its_definition_is_kept(local, monkeypatch):  # noqa: F811
    monkeypatch.setattr("reconciler.apply.superseded.MOST_KEPT", 1)
    local.configure(variables={"password": {}})
    seen = local.write("../seen", "")
    local.declare(web({"P": "${var.password}"}, 1, {}, f"echo $P >> {seen}; exec sleep 3600"))
    for password in ("first-hunter2", "second-hunter2"):
        local.apply("--var", f"password={password}")
    said = local.expect(0, "rollback", "web", "--auto-approve")
    eventually(lambda: seen.read_text().split() == ["first-hunter2", "second-hunter2", "first-hunter2"])
    assert "hunter2" not in repr((said, local.stored()))

    def kept():
        return {path.read_text() for path in (local.root / ".reconciler" / "values").iterdir()}

    local.apply("--var", "password=third-hunter2")
    assert kept() == {"first-hunter2", "third-hunter2"}
    local.expect(0, "destroy", "--auto-approve")
    assert not kept() and "earlier definitions" not in repr(local.stored())
