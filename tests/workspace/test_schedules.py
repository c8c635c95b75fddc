"""The runs that a watch starts, on sim."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from reconciler.errors import FailedError
from reconciler.workspace.on_call.waiting import await_job
from reconciler.workspace.watch import loop as watch
from support import job, node


def nightly(cron="0 3 * * *", cpu=100, overlap=False, **fields):
    periodic = {"cron": cron, "time_zone": "Europe/Berlin", "overlap": overlap}
    return job("nightly", cpu, type="batch", periodic=periodic, **fields)


@pytest.fixture
def at(project, monkeypatch):
    """Sets the clock, in UTC, and lets a watch make two rounds. Returns the runs."""

    def go(text, *, watches=True):
        pauses = []

        def sleep(seconds):
            pauses.append(seconds)
            if pauses[1:]:
                raise KeyboardInterrupt

        monkeypatch.setattr(time, "time", datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC).timestamp)
        monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=time.monotonic, sleep=sleep))
        assert "Error" not in project.apply(*["--watch"] * watches).err
        (schedule,) = project.expect(0, "status", "--format", "json").json["schedules"]
        return [f"{run['due'][5:16]} {run['status']}" for run in schedule["runs"]]

    return go


def end(project, status):
    project.alter(lambda one: replace(one.ended(status, "it said no"), ended_at=time.time()) if one.is_live else one)


def test_only_a_watch_starts_runs_and_they_follow_a_change_of_the_clocks(project, at):
    project.declare(nightly())
    assert at("03-26T12:00") == at("03-27T01:59") == at("03-27T02:01", watches=False) == []
    assert project.is_in_sync()
    assert at("03-27T02:01") == ["03-27T02:00 running"]
    end(project, "complete")
    assert "2027-03-28 03:00 CEST  next, if 'apply --watch' runs" in project.expect(0, "status").out
    assert at("03-28T00:59") == ["03-27T02:00 complete"]
    assert at("03-28T01:01") == ["03-27T02:00 complete", "03-28T01:00 running"]
    project.expect(0, "dispatch", "--cancel", "nightly-2703280100")
    assert at("03-28T01:02") == ["03-27T02:00 complete"]


def test_only_the_latest_run_counts_and_three_are_kept(project, at):
    project.declare(nightly())
    at("01-01T12:00")
    for day, status in enumerate(["complete", "failed", "complete", "complete", "complete"], start=2):
        at(f"01-0{day}T12:00")
        end(project, status)
        code = 8 * (status == "failed")
        assert project.expect(code, "drift", "--format", "json").json["failed"] == ["default/nightly"] * bool(code)
        project.expect(code, "wait", "nightly")
        assert ("the latest run of default/nightly failed" in project.expect(0, "status").out) == bool(code)
    assert at("01-06T13:00") == [f"01-0{day}T02:00 complete" for day in (4, 5, 6)]
    project.declare(job("other"))
    project.apply("--allow-mass-delete")
    assert list(project.instances()) == ["other/main[0]"]


@pytest.mark.parametrize("overlap", [False, True])
def test_of_the_runs_that_were_missed_only_the_latest_starts(project, at, overlap):
    project.declare(nightly(overlap=overlap))
    at("01-01T12:00")
    assert at("01-05T12:00") == ["01-05T02:00 running"]
    assert at("01-06T12:00") == ["01-05T02:00 running", *["01-06T02:00 running"] * overlap]
    end(project, "complete")
    assert len(at("01-06T12:01")) == 2


def test_a_new_schedule_counts_from_its_apply_and_runs_without_room_do_not_pile_up(project, at):
    project.declare(nightly("@yearly", 600), job("web", 600))
    at("01-02T12:00")
    project.declare(nightly(cpu=600), job("web", 600))
    assert at("01-05T12:00") == []
    assert (at("01-06T12:00"), at("01-07T12:00")) == (["01-06T02:00 waiting"], ["01-07T02:00 waiting"])
    project.declare(nightly(cpu=600))
    assert at("01-07T12:01") == ["01-07T02:00 running"]


def test_a_run_that_could_never_start_is_told_at_plan_time(project):
    project.declare(nightly(cpu=1500))
    assert "no node that matches could hold it" in project.expect(0, "plan").out
    project.configure(node("a", 2000), namespaces={"default": {"quota": {"cpu": 1000}}})
    assert "one run of default/nightly needs more cpu than the quota" in project.expect(1, "plan").err


def test_a_schedule_is_rolled_back_and_its_runs_are_left_alone(project, at):
    project.declare(nightly())
    at("01-01T12:00")
    project.declare(nightly("0 4 * * *"))
    at("01-01T13:00")
    assert at("01-02T12:00") == ["01-02T03:00 running"]
    project.expect(0, "rollback", "nightly", "--auto-approve")
    (schedule,) = project.expect(0, "status", "--format", "json").json["schedules"]
    assert (schedule["next"], [run["status"] for run in schedule["runs"]]) == ("2027-01-03T02:00:00Z", ["running"])


def test_wait_ends_with_its_run_though_the_next_has_begun(project, at):
    def look():
        with project.workspace() as workspace:
            return workspace.status()

    project.declare(nightly())
    at("01-01T12:00")
    at("01-02T12:00")
    looks = [look()]
    end(project, "failed")
    assert at("01-03T12:00") == ["01-02T02:00 failed", "01-03T02:00 running"]
    looks.append(look())
    with pytest.raises(FailedError, match="it said no"):
        await_job("default/nightly", iter(looks).__next__, lambda: False, None, lambda event: None)
    assert "is periodic" in project.expect(1, "retry", "nightly", "--auto-approve").err
