"""Schedules, `forget` and the commands of whoever is on call, on real processes."""

import time
from types import SimpleNamespace

import pytest

from e2e.harness import QUICK, eventually
from providers.on_call import check_on_call, fails_once, runs_of
from reconciler.workspace.watch import loop as watch
from support import SimProject, task

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(tmp_path, capsys):
    project = SimProject(tmp_path / "shop", capsys)
    project.provider = "local"
    project.configure()
    yield project
    project.run("destroy", "--auto-approve")
    (project.root / ".reconciler" / "local.db").unlink()  # whatever is left then stops


def job(name, script, group=None, **fields):
    tasks = {"app": task(command=["sh", "-c", script])}
    return {"name": name, "update": QUICK, "groups": {"main": {"tasks": tasks, **(group or {})}}, **fields}


def test_wait_status_and_logs(shop, tmp_path):
    shop.declare(job("flaky", fails_once(tmp_path), {"restart": {"delay": "10ms"}}, type="batch"))
    shop.apply()
    check_on_call(shop, tmp_path, eventually)


def test_a_watch_starts_the_runs_of_a_periodic_job(shop, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    def run(days, script):
        shop.declare(job("nightly", script, {"restart": {"attempts": 0}}, type="batch", periodic={"cron": "@daily"}))
        shop.apply()
        monkeypatch.setattr(time, "time", lambda: began + days * 86400)
        shop.apply("--watch")

    began = time.time()
    monkeypatch.setattr(time, "time", lambda: began)
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=time.monotonic, sleep=stop))
    run(0, "true")
    assert "has had no run yet" in shop.expect(1, "logs", "nightly").err
    run(1, "echo first; exit 3")
    assert "exited with code 3" in shop.expect(8, "wait", "nightly").err
    assert shop.expect(8, "drift", "--format", "json").json["failed"] == ["default/nightly"]
    run(2, "echo second")
    shop.expect(0, "wait", "nightly")
    shop.expect(0, "drift")
    said = [shop.expect(0, "logs", "nightly", *option).out for option in ([], ["--previous"])]
    assert (runs_of(shop), said) == (["failed", "complete"], ["second\n", "first\n"])


def test_a_forgotten_job_runs_on_and_another_workspace_adopts_it(shop):
    web = job("web", "echo started; exec sleep 600")
    shop.declare(web)
    shop.apply()
    before = shop.instances("web")
    shop.declare()
    shop.configure(forget=["default/web"])
    shop.apply()
    assert shop.instances() == {}
    shop.configure(name="other")
    shop.declare(web | {"adopt": True})
    shop.apply()
    assert (shop.instances("web"), shop.is_in_sync()) == (before, True)
    eventually(lambda: shop.expect(0, "logs", "web").out == "started\n")
