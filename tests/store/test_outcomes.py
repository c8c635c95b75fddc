"""How batch work ended is remembered, and work that did not succeed is never in sync."""

from dataclasses import replace

import pytest

from reconciler.errors import ProviderError
from reconciler.plugins import Resources
from reconciler.workspace.locked import ApplyOptions
from reconciler.workspace.watch.loop import Backoff
from reconciler.workspace.watch.rounds import Round
from reconciler_sim import SimProvider
from support import job, node

ETL = job("etl", type="batch", count=2)
GANG = job("etl", type="batch", count=2, gang=True, group={"restart": {"attempts": 0}})


def end(project, status, index=None):
    ended = {"status": status, "resources": Resources(), "detail": "exit 3"}
    project.alter(lambda one: replace(one, **ended) if index in (None, one.index) else one)


def statuses(project):
    return [one["status"] for one in project.instances().values()]


def stored_outcomes(project):
    with project.workspace() as workspace:
        return list(workspace._provider.store.read("outcomes/"))


@pytest.mark.parametrize("declared", [ETL, GANG], ids=["single", "gang"])
def test_work_that_has_failed_for_good_is_never_in_sync(project, declared):
    project.declare(declared)
    project.apply()
    end(project, "complete", "0")
    end(project, "failed", "1")
    for _ in range(2):  # before any apply has seen it, and after
        drift = project.expect(8, "drift", "--format", "json").json
        assert (drift["failed"], drift["drifted"]) == (["default/etl"], [])
        assert "main[1] failed: exit 3" in drift["reasons"]["failed"]["default/etl"]
        assert "Warning: default/etl has failed for good" in project.expect(0, "status").out
        assert project.apply().out.endswith("No changes. 1 job did not succeed.\n")

    project.declare(declared, job("new"))
    assert project.expect(2, "drift", "--format", "json").json["failed"] == ["default/etl"]


def test_failure_outranks_waiting(project):
    project.declare(ETL, job("huge", 5000))
    project.apply(code=4)
    end(project, "failed")
    project.expect(8, "drift")


@pytest.mark.parametrize("declared", [ETL, GANG], ids=["single", "gang"])
@pytest.mark.parametrize("seen_by", ["apply", "another job's apply", "watch"])
def test_an_outcome_that_an_apply_has_seen_outlives_the_cluster_s_memory(project, declared, seen_by):
    project.declare(declared)
    project.apply()
    end(project, "complete")
    if seen_by == "watch":
        with project.workspace() as workspace:
            Round(workspace._locked, ApplyOptions(bool), (), Backoff(print)).reconcile(workspace._load, 5)
    else:
        project.declare(declared, job("web"))
        project.apply(*["--target", "web"] * (seen_by != "apply"))
        project.declare(declared)
    project.alter(lambda one: None)
    project.apply()

    assert (statuses(project), project.is_in_sync()) == (["complete"] * 2, True)
    project.expect(0, "drift")

    project.declare(declared | {"groups": job("etl", count=2, env={"V": "2"})["groups"]})
    assert "rerun" in project.apply().out
    assert (statuses(project), stored_outcomes(project)) == (["running"] * 2, [])


def test_work_that_ends_during_the_apply_is_recorded_by_it_and_forgotten_with_its_job(project, monkeypatch):
    commit = SimProvider.commit
    monkeypatch.setattr(SimProvider, "commit", lambda self, them: commit(self, them) or end(project, "complete"))
    project.declare(ETL)
    project.apply()
    project.alter(lambda one: None)
    assert statuses(project) == ["complete"] * 2

    project.expect(0, "destroy", "--auto-approve")
    assert (statuses(project), stored_outcomes(project)) == ([], [])


@pytest.mark.parametrize("declared", [ETL, GANG], ids=["single", "gang"])
def test_an_outcome_that_nobody_saw_is_unknown_and_is_not_run_again(project, declared):
    project.declare(declared)
    project.apply()
    project.alter(lambda one: None)

    assert "nobody saw how 2 of its instances ended" in project.apply().out
    assert statuses(project) == ["unknown"] * 2
    assert project.expect(8, "drift", "--format", "json").json["failed"] == ["default/etl"]

    project.declare(declared | {"groups": job("etl", count=2, env={"V": "2"})["groups"]})
    project.apply()
    assert statuses(project) == ["running"] * 2


def test_a_victim_that_a_rollback_could_not_restore_waits_and_is_not_unknown(project, monkeypatch):
    def lose_the_room(self, placements):
        monkeypatch.undo()
        self._nodes = ()
        raise ProviderError("the cluster said no")

    project.declare(train := job("train", 900, type="batch", priority=10))
    project.apply()
    project.declare(train, job("urgent", 500))
    monkeypatch.setattr(SimProvider, "commit", lose_the_room)
    assert "Not restored: 1 of default/train" in project.apply(code=5).err

    project.declare(train)
    project.configure(node("a"))
    project.apply()
    assert statuses(project) == ["running"]
