import pytest
import yaml

from providers.nomad.agents import eventually
from providers.nomad.workspace import NomadProject, edit, job, plain_job, run_plain, sh, token_for
from reconciler_nomad.state.owners import Owners
from support import REPOSITORY

pytestmark = pytest.mark.slow


def test_a_taken_name_points_to_import_which_adopts_without_a_restart(shop, nomad):
    run_plain(nomad, plain_job("legacy", "n1", 100, group={"Update": {"MinHealthyTime": 10**8}}))
    running, version = shop.allocation_ids("legacy"), nomad.get("job/legacy")["Version"]
    shop.declare(job("legacy"))
    assert "reconciler import default/legacy" in shop.expect(1, "plan").err
    shop.declare()
    shop.expect(0, "import", "legacy")
    assert "placement" not in yaml.safe_load((shop.root / "jobs/legacy.yaml").read_text())
    assert shop.apply("--format", "json").json["actions"] == []
    assert shop.is_in_sync()
    assert shop.allocation_ids("legacy") == running
    assert nomad.get("job/legacy")["Version"] == version
    edit(nomad, "legacy", lambda live: live.update(Priority=99))
    assert "Priority differs" in str(shop.drift(2)["reasons"])
    shop.expect(0, "destroy", "--auto-approve")
    assert nomad.job_ids() == []


def test_a_failed_apply_leaves_an_adopted_job_running_and_unowned(shop, nomad):
    run_plain(nomad, plain_job("legacy", "n1", 100))
    running = shop.allocation_ids("legacy")
    shop.expect(0, "import", "legacy")
    shop.declare(job("broken", {"app": sh("exit 1")}, group={"restart": {"attempts": 0}}, update={"min_healthy": "5s"}))
    shop.apply(code=5)
    assert shop.instances() == {}
    shop.expect(0, "destroy", "--auto-approve")
    assert shop.allocation_ids("legacy") == running


@pytest.mark.parametrize("placement", ["exact", "cluster"])
def test_another_workspaces_job_is_neither_taken_nor_imported(shop, nomad, tmp_path, capsys, placement):
    shop.declare(job("web", placement=placement))
    shop.apply()
    rival = NomadProject(tmp_path / "rival", capsys, nomad)
    assert f"belongs to the workspace '{shop.name}'" in rival.expect(1, "import", "web").err
    rival.declare(job("web", placement="cluster", adopt=True))
    assert f"belongs to the workspace '{shop.name}'" in rival.apply(code=1).err
    rival.expect(0, "destroy", "--auto-approve")
    assert shop.is_in_sync()


def test_a_new_runner_needs_only_the_files(shop, nomad):
    nomad.call("POST", "namespace/ml", {"Name": "ml"})
    shop.declare(job("model.v2", namespace="ml"))
    shop.apply()
    assert sorted(path.name for path in shop.root.iterdir()) == ["jobs", "reconciler.yaml"]
    assert [one["Namespace"] for one in nomad.live_allocations()] == ["ml"]
    assert shop.is_in_sync()


def test_what_nomad_would_refuse_is_found_before_anything_is_stopped(shop, nomad):
    shop.declare(job("web"))
    shop.apply()
    running = shop.allocation_ids("web")
    shop.declare(job("web", group={"services": [{"name": "web", "registry": "consul"}]}))
    assert "not meeting 'attr.consul.version" in shop.apply(code=3).out
    shop.declare(job("web", group={"disk": "900Ti"}))
    assert "disk is exhausted" in shop.apply(code=1).err
    assert shop.allocation_ids("web") == running


def test_a_periodic_job_is_left_to_launch_its_own_runs(shop, nomad):
    periodic = {"nomad": {"Periodic": {"Spec": "0 0 1 1 *"}}}
    shop.declare(job("nightly", {"app": sh(shop.note("runs"))}, type="batch", placement="cluster", native=periodic))
    shop.apply()
    assert shop.is_in_sync()
    assert shop.noted("runs") == []
    nomad.call("POST", "job/nightly/periodic/force")
    assert eventually(lambda: shop.noted("runs")) == ["ran"]
    assert shop.is_in_sync()


def test_the_old_runs_of_a_job_are_pruned_only_once_it_is_adopted(shop, nomad):
    def ended_runs():
        return [one["ID"] for one in nomad.get("jobs") if one["ParentID"] and one["Status"] == "dead"]

    def has_four_runs():
        nomad.call("POST", "job/nightly/periodic/force")  # it gives one run in a second at most
        return len([name for name in nomad.job_ids() if "/" in name]) >= 4

    periodic = {"Enabled": True, "SpecType": "cron", "Spec": "0 3 29 2 *"}
    nightly = plain_job("nightly", "n0", 100, script="true", Type="batch", Periodic=periodic)
    nomad.call("POST", "jobs", {"Job": nightly})
    eventually(has_four_runs)
    runs = eventually(lambda: len(ended_runs()) == len(nomad.job_ids()) - 1 and ended_runs())
    shop.declare(job("web"))
    shop.expect(0, "import", "nightly")
    shop.apply("--target", "web")
    assert ended_runs() == runs
    shop.apply()
    assert ended_runs() == runs[-3:]


def test_a_job_that_has_taken_the_name_of_a_purged_one_of_ours_is_foreign(shop, nomad):
    shop.declare(job("web", placement="cluster"))
    shop.apply()
    nomad.purge_jobs()
    run_plain(nomad, plain_job("web", "n1", 100))
    theirs = shop.allocation_ids("web")
    assert "reconciler import default/web" in shop.expect(1, "plan").err
    assert shop.instances() == {}
    shop.expect(0, "destroy", "--auto-approve")
    assert (shop.allocation_ids("web"), nomad.get("job/web")["Version"]) == (theirs, 0)
    nomad.call("DELETE", "job/web")
    assert "nomad job stop -purge web" in shop.expect(1, "plan").err


def test_a_name_that_was_given_up_is_free_for_another_workspace(shop, nomad, tmp_path, capsys):
    for project in (shop, NomadProject(tmp_path / "rival", capsys, nomad)):
        project.declare(job("web"))
        project.apply()
        assert nomad.job_ids() == ["web"]
        project.expect(0, "destroy", "--auto-approve")


@pytest.fixture
def rival(shop, nomad, tmp_path, capsys):
    """A workspace that keeps its state in the namespace `team`."""
    nomad.call("POST", "namespace/team", {"Name": "team"})
    project = NomadProject(tmp_path / "rival", capsys, nomad)
    project.configure = lambda name: project.write(
        "reconciler.yaml", yaml.safe_dump({"name": name, "provider": {"type": "nomad", "namespace": "team"}})
    )
    project.configure(project.name)
    return project


def team_token(nomad):
    """It may change jobs in `default`, and cannot see the state there."""
    policy = (REPOSITORY / "docs/nomad/apply.policy.hcl").read_text()
    jobs = 'capabilities = ["list-jobs", "read-job", "submit-job"]'
    gates = 'variables { path "nomad/jobs/*" { capabilities = ["read", "write", "destroy"] } }'
    rules = policy.replace('namespace "default"', 'namespace "team"') + f'namespace "default" {{\n{jobs}\n{gates}\n}}'
    return token_for(nomad, "team", rules)


@pytest.mark.parametrize("is_blind", [False, True])
def test_a_job_has_one_owner_wherever_the_state_is(shop, rival, nomad, monkeypatch, is_blind):
    shop.declare(job("web", placement="cluster", protect=True))
    shop.apply()
    running = shop.allocation_ids("web")
    if is_blind:
        monkeypatch.setenv("NOMAD_TOKEN", team_token(nomad))
    rival.declare(job("web", placement="cluster", adopt=True))
    for name in (rival.name, shop.name):
        rival.configure(name)
        assert f"'{shop.name}', whose state is in the namespace 'default'" in rival.apply(code=1).err
        rival.expect(0, "destroy", "--auto-approve")
    assert shop.allocation_ids("web") == running


def test_a_job_that_two_workspaces_own_already_is_left_running_by_the_first_to_let_go(shop, rival, nomad, monkeypatch):
    run_plain(nomad, plain_job("legacy", "n1", 100))
    running = shop.allocation_ids("legacy")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Owners, "other", lambda *_: None)
        earlier_release.setattr(Owners, "mark", lambda *_: None)
        for project in (shop, rival):
            project.expect(0, "import", "default/legacy")
        for project in (shop, rival):
            project.apply()
    rival.expect(0, "destroy", "--auto-approve")
    assert (shop.allocation_ids("legacy"), shop.is_in_sync()) == (running, True)
    shop.expect(0, "destroy", "--auto-approve")
    assert nomad.job_ids() == []


@pytest.mark.parametrize("kind", ["service", "batch"])
def test_a_namesake_with_its_state_elsewhere_starts_nothing(shop, rival, kind):
    for project in (shop, rival):
        project.declare(job("web", type=kind))
    shop.apply()
    rival.configure(shop.name)
    assert "correct 'name', 'provider.namespace' or NOMAD_NAMESPACE" in rival.apply(code=1).err


def test_a_renamed_workspace_restarts_nothing(shop, nomad):
    shop.declare(job("web"), job("native", placement="cluster"))
    shop.apply()
    running = {one["ID"] for one in nomad.live_allocations()}
    settings = {"name": f"{shop.name}.v2", "provider": {"type": "nomad"}}
    shop.write("reconciler.yaml", yaml.safe_dump(settings))
    assert f"add 'previous_name: {shop.name}'" in shop.apply(code=1).err
    shop.write("reconciler.yaml", yaml.safe_dump(settings | {"previous_name": shop.name}))
    shop.apply()
    shop.write("reconciler.yaml", yaml.safe_dump(settings))
    assert (shop.is_in_sync(), {one["ID"] for one in nomad.live_allocations()}) == (True, running)
    shop.expect(0, "destroy", "--auto-approve")
    assert nomad.job_ids() == []


def test_a_namespace_is_imported_whole_and_what_is_skipped_is_named(shop, nomad):
    legacy, text = plain_job("legacy", "n1", 100, group={"Update": {"MinHealthyTime": 10**8}}), "a = b\n" * 20
    legacy["TaskGroups"][0]["Tasks"][0]["Templates"] = [{"DestPath": "local/app.conf", "EmbeddedTmpl": text}]
    run_plain(nomad, legacy)
    for name, fields in {"a space": {}, "stopped": {}, "runs": {"ParameterizedJob": {"Payload": "optional"}}}.items():
        plain = plain_job(name.replace(" ", "+"), "n1", 50, Type="batch", **fields)
        nomad.call("POST", "jobs", {"Job": plain})
    nomad.call("DELETE", "job/stopped", None)
    run = nomad.call("POST", "job/runs/dispatch", {})["DispatchedJobID"]
    shop.declare(job("ours"))
    shop.apply()
    running = shop.allocation_ids("legacy")

    lines = shop.expect(0, "import", "--all").out.splitlines()

    skipped = dict(line.removeprefix("Skipped default/").split(": ", 1) for line in lines if line.startswith("Skipped"))
    assert "is not a name" in skipped.pop("a+space")
    assert skipped == {
        "ours": "it is in the files already",
        run: "it is a run of runs",
        "stopped": "it is stopped, and an apply would start it",
    }
    assert (shop.root / "templates/default/legacy/app.conf.tpl").read_text() == text
    assert shop.apply("--format", "json").json["actions"] == []
    assert shop.allocation_ids("legacy") == running
    assert "Nothing was imported" in shop.expect(0, "import", "--all", "default").err
    assert "no job was found in the namespace 'nowhere'" in shop.expect(1, "import", "--all", "nowhere").err
