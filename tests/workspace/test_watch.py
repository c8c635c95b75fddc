"""`apply --watch` on sim, with a clock that moves only while the watch sleeps."""

from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from reconciler.store.lock import Lock
from reconciler.workspace.watch import loop as watch
from reconciler_sim import SimProvider
from support import job, node


@dataclass
class Clock:
    script: dict[int, Any]
    """What happens at which second. The last entry ends the watch."""
    now: float = 0
    pauses: list[float] = field(default_factory=list)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.pauses.append(seconds)
        for second in [second for second in self.script if second <= self.now]:
            if event := self.script.pop(second):
                event()
        if not self.script:
            raise KeyboardInterrupt


@pytest.fixture
def run_watch(project, monkeypatch):
    def run(script, *options, code=0):
        monkeypatch.setattr(watch, "time", clock := Clock(script))
        return project.apply("--watch", "--interval", "10s", *options, code=code), clock

    return run


def test_files_are_read_again_and_the_lock_is_taken_only_to_act(project, run_watch, starts, monkeypatch):
    locks, enter = [], Lock.__enter__
    monkeypatch.setattr(Lock, "__enter__", lambda lock: locks.append(lock) or enter(lock))
    project.declare(job("web", env={"V": "1"}), job("never", 5000))
    run_watch({50: lambda: project.declare(job("web", env={"V": "2"}), job("never", 5000)), 200: None})
    assert (starts, len(locks)) == (["web 1", "web 2"], 2)


def test_a_failing_job_rests_ever_longer_and_holds_up_no_other(project, run_watch, starts):
    project.declare(bad := job("a", env={"V": "bad"}), job("b"))
    result, _ = run_watch({10: lambda: project.declare(bad, job("b"), job("c")), 200: None})
    assert starts == ["a bad", "b", "c", "a bad", "a bad"]  # at 0, 30 and 90 s
    assert "default/a has failed, and is left alone for 2m or until edited" in result.err


def test_an_edit_ends_the_rest(project, run_watch, starts):
    project.declare(job("a", env={"V": "bad"}))
    run_watch({10: lambda: project.declare(job("a", env={"V": "fixed"})), 20: None})
    assert starts == ["a bad", "a fixed"]


def test_a_service_that_keeps_dying_is_not_restarted_every_round(project, run_watch, starts, monkeypatch):
    observe = SimProvider.observe

    def dying(provider, *arguments):
        cluster = observe(provider, *arguments)
        return replace(cluster, instances=tuple(one.ended("failed") for one in cluster.instances))

    monkeypatch.setattr(SimProvider, "observe", dying)
    project.declare(job("web"))
    run_watch({200: None})
    assert len(starts) == 4  # at 0, 10, 40 and 100 s


def test_a_gang_that_keeps_breaking_is_stopped_whole_while_it_rests(project, run_watch, starts, monkeypatch):
    observe, seen = SimProvider.observe, []

    def breaking(provider, *arguments):
        cluster = observe(provider, *arguments)
        instances = tuple(one.ended("failed") if one.index == "0" else one for one in cluster.instances)
        seen[:] = [one.name for one in instances if one.is_live]
        return replace(cluster, instances=instances)

    monkeypatch.setattr(SimProvider, "observe", breaking)
    project.declare(job("mpi", gang=True, count=2))
    run_watch({40: None})
    assert (starts, seen) == (["mpi"] * 3, [])  # both at 0 s, and the failed one at 10 s


def test_a_broken_file_is_reported_once_and_deletes_nothing(project, run_watch, starts):
    project.declare(job("web"))
    mend = lambda: project.declare(job("web"), job("new"))  # noqa: E731
    result, clock = run_watch({10: lambda: project.write("jobs/all.yaml", "name: ["), 180: mend, 200: None})
    assert clock.pauses == [10, 20, 40, 60, 60, 10]
    assert result.err.count("jobs/all.yaml:") == 1
    assert starts == ["web", "new"]


def test_a_signal_during_an_apply_rolls_it_back(project, run_watch, starts):
    project.declare(job("web", env={"V": "signal"}))
    run_watch({100: None}, code=5)
    assert (starts, project.instances()) == (["web signal"], {})


@pytest.mark.parametrize(
    "arguments",
    [
        ["--watch"],
        ["--auto-approve", "--interval", "1s"],
        ["--auto-approve", "--interval", "0s"],
        ["--auto-approve", "--watch", "--interval", "x"],
    ],
)
def test_usage_errors(project, arguments):
    assert "Usage:" in project.expect(1, "apply", *arguments).err


def test_a_protected_job_that_cannot_run_does_not_stop_the_others_from_being_mended(project, run_watch):
    project.configure(node("a"), node("b"))
    project.declare(job("ring", 800, count=2, gang=True, protect=True), job("web", count=2))
    project.apply()
    project.configure(node("a"), node("b", status="down"))
    result, _ = run_watch({20: None})
    assert "this would leave default/ring with nothing running" in result.err
    assert [one["node"] for name, one in project.instances().items() if name.startswith("web")] == ["a", "a"]


def test_a_watch_consolidates_once_and_not_for_a_job_that_fails(project, run_watch, starts):
    def hosts():
        return {name: one["node"] for name, one in project.instances().items()}

    project.configure(node("a"), node("b"))
    project.declare(web := job("web", 400, count=2))
    project.apply()
    before = hosts()
    project.declare(web, job("wide", 900, env={"V": "bad"}))
    result, _ = run_watch({10: None}, "--consolidate")
    assert hosts() == before
    assert "default/wide has failed" in result.err and "default/web has failed" not in result.err
    project.declare(web, job("wide", 900))
    result, _ = run_watch({50: None}, "--consolidate")
    assert (result.out.count("Plan:"), hosts()) == (1, {"web/main[0]": "b", "web/main[1]": "b", "wide/main[0]": "a"})
