"""Transactions side by side in a watch, on a sim whose instances are as slow as each test says."""

from dataclasses import replace

import pytest

from reconciler import Workspace
from reconciler.apply import health
from reconciler.errors import UnsettledError
from reconciler.plugins import wait_until
from reconciler.workspace.locked import ApplyOptions
from reconciler.workspace.watch import lanes
from reconciler.workspace.watch import loop as watch
from reconciler.workspace.watch.rounds import Round
from reconciler_sim import SimProvider
from support import job, node


@pytest.fixture
def slow(monkeypatch):
    """By job: the status that the next instance of it to be waited for has. It is not healthy meanwhile."""
    states, first, poll = {}, {}, SimProvider.poll

    def slowed(one):
        state = states.get(one.job[8:])
        return (
            replace(one, healthy=False, status=state) if state and first.setdefault(one.job, one.id) == one.id else one
        )

    def polled(provider, ids):
        return list(map(slowed, poll(provider, ids)))

    monkeypatch.setattr(health, "_FIRST_PAUSE", 0)  # so each lane has a turn between any two rounds
    monkeypatch.setattr(SimProvider, "poll", polled)
    return states


@pytest.fixture
def run_watch(project, monkeypatch):
    """Each step comes before one round. The watch is interrupted after the last."""

    def run(*steps, code=0):
        left, look = list(steps), lanes.Lanes._round

        def step():
            if not left:
                raise KeyboardInterrupt
            left.pop(0)()

        monkeypatch.setattr(lanes.Lanes, "_round", lambda self: (step(), look(self)))
        monkeypatch.setattr(watch, "time", type("Clock", (), {"monotonic": lambda: 0, "sleep": lambda _: step()}))
        return project.apply("--watch", "--interval", "1ms", code=code)

    return run


def versions(project):
    with Workspace(project.root) as workspace:
        return {
            name[8:]: one.spec.groups["main"].tasks["app"].env.get("V")
            for name, one in workspace.snapshot().records.items()
        }


def test_a_broken_gang_is_mended_while_another_job_waits(project, run_watch, slow, starts):
    project.declare(ring := job("ring", gang=True, count=2))
    project.apply()
    project.declare(ring, job("web", env={"V": "2"}))
    slow["web"] = "starting"

    def lose_a_member():
        project.alter(lambda one: None if one.name == "default/ring/main[0]" else one)

    run_watch(lose_a_member, lambda: None, code=5)
    assert starts == ["ring", "ring", "web 2", "ring"]
    assert list(project.instances()) == ["ring/main[0]", "ring/main[1]"]


def test_a_failure_is_rolled_back_alone_and_rests(project, run_watch, slow, starts):
    project.declare(job("a", env={"V": "1"}), job("b", env={"V": "1"}))
    slow |= {"a": "starting", "b": "starting"}
    result = run_watch(lambda: slow.update(a="failed"), lambda: None, lambda: slow.pop("b"), lambda: None)
    assert (starts, versions(project)) == (["a 1", "b 1"], {"b": "1"})
    assert "default/a has failed, and is left alone" in result.err


def test_room_that_a_waiting_update_needs_to_go_back_is_given_to_nobody(project, run_watch, slow, starts):
    project.declare(job("web", 900, env={"V": "1"}))
    project.apply()
    project.declare(web := job("web", 200, env={"V": "2"}))
    slow["web"] = "starting"
    run_watch(lambda: project.declare(web, job("big", 700), job("small", 100)), code=5)
    assert starts == ["web 1", "web 2", "small", "web 1"]


def test_nobody_is_evicted_for_room_that_is_about_to_come_free(project, run_watch, slow, starts):
    project.configure(node("a"), node("b"))
    project.declare(job("web", 900), crawl := job("crawl", 900, priority=10))
    project.apply()
    project.declare(web := job("web", 200), crawl)
    slow["web"] = "starting"
    run_watch(lambda: project.declare(web, crawl, job("big", 700)), code=5)
    assert "big" not in starts and "crawl/main[0]" in project.instances()


def on(name):
    return [{"attribute": "node.name", "value": name}]


def test_nobody_is_evicted_for_quota_that_is_about_to_come_free(project, run_watch, slow, starts):
    project.configure(node("a"), node("b"), namespaces={"default": {"quota": {"cpu": 1000}}})
    project.declare(job("web", 600, constraints=on("a")), crawl := job("crawl", 400, priority=10, constraints=on("b")))
    project.apply()
    project.declare(web := job("web", 100, constraints=on("a")), crawl)
    slow["web"] = "starting"
    run_watch(lambda: project.declare(web, crawl, job("big", 400, constraints=on("b"))), code=5)
    assert "big" not in starts and "crawl/main[0]" in project.instances()


def test_quota_that_a_victim_needs_to_come_back_is_given_to_nobody(project, run_watch, slow, starts):
    project.configure(node("a"), node("b"), namespaces={"default": {}, "ml": {"quota": {"cpu": 900}}})
    project.declare(crawl := job("crawl", 900, priority=10, namespace="ml", constraints=on("a")))
    project.apply()
    project.declare(web := job("web", 900, constraints=on("a")), crawl)
    slow["web"] = "starting"
    later = job("more", 900, priority=10, namespace="ml"), job("small", 100, constraints=on("a"))
    run_watch(lambda: project.declare(web, crawl, *later), code=5)
    assert starts == ["crawl", "web", "small", "crawl"]


def test_an_update_that_no_room_could_keep_up_does_not_wait(project, run_watch, slow, starts):
    port = {"ports": {"http": 80}}
    project.declare(api := job("api", group=port), job("web"))
    project.apply()
    project.declare(api, web := job("web", env={"V": "2"}))
    slow["web"] = "starting"
    run_watch(lambda: project.declare(job("api", env={"V": "2"}, group=port), web), code=5)
    assert "api 2" in starts


@pytest.mark.parametrize("other", [{"name": "other"}, {"provider": {"type": "sim", "nodes": [node("b")]}}], ids=str)
def test_jobs_that_are_meant_for_another_place_are_not_applied_here(project, run_watch, slow, starts, other):
    project.declare(web := job("web"))
    slow["web"] = "starting"
    result = run_watch(lambda: (project.configure(**other), project.declare(web, job("theirs"))), code=5)
    assert starts == ["web"] and "another name or provider" in result.err


def test_a_job_waits_for_one_that_it_comes_after_and_holds_up_no_other(project, run_watch, slow, starts):
    project.declare(job("db"), job("web", after=["db"]), job("zoo"))
    slow["db"] = "starting"
    run_watch(lambda: None, lambda: (starts.append("healthy"), slow.clear()), lambda: None)
    assert starts == ["db", "zoo", "healthy", "web"]


def test_recovery_settles_all_that_a_watch_had_under_way(project, run_watch, slow, monkeypatch):
    project.declare(*(job(name, env={"V": "1"}) for name in "abc"))
    project.apply()
    project.declare(*(job(name, env={"V": "2"}) for name in "abc"))
    slow |= {"a": "starting", "c": "starting"}

    def die(self):
        self._running.clear()
        raise UnsettledError("gone") from KeyboardInterrupt()

    monkeypatch.setattr(lanes.Lanes, "_finish", die)
    run_watch(code=7)
    slow.clear()
    assert project.expect(0, "recover").err.count("rolling back an apply") == 2
    project.declare(*(job(name, env={"V": version}) for name, version in zip("abc", "121", strict=True)))
    assert project.is_in_sync()


def test_a_slow_reservation_holds_up_no_other_job(project, starts, monkeypatch):
    prepare = SimProvider.prepare

    def pulling(provider, placements):
        if placements[0].job.name == "a":
            wait_until(lambda: None if starts else "an image", 60)
        prepare(provider, placements)

    monkeypatch.setattr(SimProvider, "prepare", pulling)
    project.declare(job("a"), job("b"))
    with Workspace(project.root) as workspace:
        options = ApplyOptions(bool, keep_going=True)
        Round(workspace._locked, options, (), watch.Backoff(print)).reconcile(workspace._load, 60)
    assert starts == ["b", "a"]
