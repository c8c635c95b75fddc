"""Schedules, `forget` and the commands of whoever is on call, on Nomad."""

import time
from datetime import datetime
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml

from providers.nomad.agents import eventually
from providers.nomad.workspace import NEVER_RESTART, NomadProject, job, plain_job, sh, token_for
from providers.on_call import check_on_call, fails_once, runs_of
from reconciler.spec.periodic import Periodic
from reconciler.workspace.watch import loop as watch
from reconciler_nomad import provider

pytestmark = pytest.mark.slow


def forget(shop, *names):
    settings = {"name": shop.name, "provider": {"type": "nomad"}, "forget": [f"default/{name}" for name in names]}
    shop.write("reconciler.yaml", yaml.safe_dump(settings))


def test_wait_status_and_logs(shop):
    again = {"Attempts": 1, "Interval": "1h", "Delay": "5s", "DelayFunction": "constant", "Unlimited": False}
    group = {"restart": NEVER_RESTART, "native": {"nomad": {"ReschedulePolicy": again}}}
    shop.declare(job("flaky", {"app": sh(fails_once(shop.notes))}, type="batch", placement="cluster", group=group))
    shop.apply()
    eventually(lambda: shop.instances("flaky")["flaky/main[0]"]["last_failure"])
    assert "has not finished yet" in shop.expect(8, "wait", "flaky", "--timeout", "0s").err
    check_on_call(shop, shop.notes, eventually)


def test_nomad_reads_a_schedule_as_we_do(shop, nomad):
    """Its next launch is always from now, so the days are those on which the clocks change."""
    crons = ["30 2 * 3 sun", "30 2 25-31 10 *", "10/20 1 ? jan 1-5/4", "0 0 13 * fri", "0 0 */9 */5 *", "@weekly"]
    crons += [f"{minute} {hour} {day} 3 *" for minute, hour in ((30, 2), (0, 3)) for day in range(25, 32)]
    for cron in crons:
        asked = plain_job("probe", "n1", 100, Type="batch", Periodic={"Specs": [cron], "TimeZone": "Europe/Berlin"})
        ours, before = Periodic(cron=cron, time_zone="Europe/Berlin"), time.time()
        theirs = datetime.fromisoformat(nomad.call("POST", "job/probe/plan", {"Job": asked})["NextPeriodicLaunch"])
        assert theirs.timestamp() in {next(ours.times(moment)) for moment in (before, time.time())}, cron


def test_a_run_that_ends_while_the_cluster_is_read_has_its_true_outcome(shop, nomad, monkeypatch):
    task = sh(f"until test -e {shop.notes}/go; do sleep 0.1; done")
    shop.declare(job("nightly", {"app": task}, type="batch", periodic={"cron": "0 3 29 2 *"}))
    shop.apply()
    nomad.call("POST", "job/nightly/periodic/force")
    eventually(lambda: any(one["JobID"].startswith("nightly/") for one in nomad.get("allocations")))
    read, readings = provider.list_allocations, []
    monkeypatch.setattr(provider, "list_allocations", lambda client: readings.append(read(client)) or readings[-1])
    assert runs_of(shop) != ["complete"]
    earlier = readings[-1]
    (shop.notes / "go").touch()
    shop.expect(0, "wait", "nightly")
    for stale in (earlier, []):
        monkeypatch.setattr(provider, "list_allocations", Mock(return_value=stale))
        assert runs_of(shop) == ["complete"]


def test_a_periodic_job_is_as_good_as_its_latest_run_even_after_a_collection(shop, nomad, monkeypatch):
    def run():
        earlier = set(nomad.job_ids())  # a run is named after its second
        eventually(lambda: set(nomad.job_ids()) - earlier or not nomad.call("POST", "job/nightly/periodic/force"))

    def declare(cron):
        task = sh('echo said $(printf $WORD | wc -c); test "$WORD" = please', env=word)
        once = {
            "restart": NEVER_RESTART,
            "native": {"nomad": {"ReschedulePolicy": {"Attempts": 0, "Unlimited": False}}},
        }
        periodic = {"cron": cron, "time_zone": "Europe/Berlin"}
        shop.declare(job("nightly", {"app": task}, type="batch", group=once, periodic=periodic))

    word = {"WORD": {"from_env": "WORD"}}
    monkeypatch.setenv("NOMAD_TOKEN", token_for(nomad, "apply"))
    monkeypatch.setenv("WORD", "right-now")
    declare("0 3 29 2 *")
    assert shop.apply("--format", "json").json["actions"] == []
    expected = {"Specs": ["0 3 29 2 *"], "TimeZone": "Europe/Berlin", "ProhibitOverlap": True}
    assert (expected.items() <= nomad.get("job/nightly")["Periodic"].items(), shop.is_in_sync()) == (True, True)
    run()
    assert "Exit Code: 1" in shop.expect(8, "wait", "nightly").err
    nomad.call("POST", "jobs", {"Job": plain_job("witness", "nowhere", 100, Stop=True)})
    eventually(lambda: (nomad.call("PUT", "system/gc"), "witness" not in nomad.job_ids())[1])
    assert (shop.drift(8)["failed"], runs_of(shop)) == (["default/nightly"], ["failed"])
    shop.apply()
    (first,) = set(nomad.job_ids()) - {"nightly"}
    nomad.call("DELETE", f"job/{first}", purge="true")
    shop.drift(8)
    run()
    shop.expect(8, "wait", "nightly")
    monkeypatch.setenv("WORD", "please")
    assert shop.drift(2)["reasons"]["unapplied"] == {"default/nightly": ["a secret changed"]}
    shop.apply()
    run()
    shop.expect(0, "wait", "nightly")
    said = [shop.expect(0, "logs", "nightly", *option).out for option in ([], ["--previous"])]
    assert (said, runs_of(shop), shop.is_in_sync()) == (["said 6\n", "said 9\n"], ["failed", "complete"], True)
    monkeypatch.setattr(
        watch, "time", SimpleNamespace(monotonic=time.monotonic, sleep=Mock(side_effect=KeyboardInterrupt))
    )
    for count, options in ((2, []), (1, ["--watch"])):  # neither apply has anything to change
        for _ in range(count):
            run()
            shop.expect(0, "wait", "nightly")
        kept = sorted(set(nomad.job_ids()) - {"nightly"})
        shop.apply(*options)
        assert (len(kept), sorted(nomad.job_ids())) == (4, ["nightly", *kept[1:]])
    nomad.call("DELETE", "job/nightly")
    assert shop.drift(2)["drifted"] == ["default/nightly"]
    shop.declare(job("nightly", {"app": sh(env=word)}, type="batch", periodic={"cron": "0 3 29 2 *"}))
    shop.apply()
    assert runs_of(shop) == ["complete"] * 3
    run()
    eventually(nomad.live_allocations)
    monkeypatch.setenv("WORD", "later")
    shop.apply()
    assert sorted(nomad.get("var/nomad/jobs/nightly")["Items"].values()) == ["later", "please"]
    shop.declare(job("nightly", {"app": sh("true")}, type="batch"))
    assert "is stopped" in shop.apply().out
    shop.expect(0, "wait", "nightly")
    assert not [name for name in nomad.job_ids() if "/periodic-" in name]
    forget(shop, "nightly")
    shop.declare()
    assert "placed one by one" in shop.expect(1, "plan").err


def test_forgotten_jobs_run_on_and_another_workspace_adopts_them(shop, nomad, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("KEY", "the value")
    periodic = {"cron": "0 3 29 2 *", "time_zone": "Europe/Berlin"}
    web = job("web", {"app": sh(env={"KEY": {"from_env": "KEY"}})})
    shop.declare(web, job("nightly", type="batch", periodic=periodic))
    shop.apply()
    running, other = shop.allocation_ids("web"), NomadProject(tmp_path / "other", capsys, nomad)
    assert "already belongs" in other.expect(1, "import", "web").err
    shop.declare()
    forget(shop, "web", "nightly")
    assert [one["change"] for one in shop.apply("--format", "json").json["jobs"]] == ["forget", "forget"]
    assert (shop.instances(), shop.is_in_sync(), nomad.get("job/nightly")["VersionTag"]) == ({}, True, None)
    other.expect(0, "import", "web", "nightly")
    assert yaml.safe_load((other.root / "jobs/nightly.yaml").read_text())["periodic"] == periodic
    assert [one["change"] for one in other.apply("--format", "json").json["jobs"]] == ["adopt", "adopt"]
    assert (other.allocation_ids("web"), other.is_in_sync()) == (running, True)
    assert "the value" in nomad.get("var/nomad/jobs/web")["Items"].values()
