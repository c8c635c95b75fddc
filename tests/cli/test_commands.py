"""Each command's output and exit code."""

import subprocess
import sys

import pytest

from reconciler import Workspace
from reconciler_sim import SimProvider
from support import SimProject, job, node


def test_init_writes_a_valid_workspace_and_never_overwrites(tmp_path, capsys):
    project = SimProject(tmp_path / "My Shop!", capsys)
    assert "run 'reconciler init'" in project.expect(1, "plan").err

    assert "Wrote reconciler.yaml and jobs/hello.yaml" in project.expect(0, "init").out

    assert project.expect(0, "validate").out == "The workspace my-shop is valid: 1 job.\n"
    project.write("reconciler.yaml", "mine")
    assert "exists already" in project.expect(1, "init").err
    assert (project.root / "reconciler.yaml").read_text() == "mine"


@pytest.mark.parametrize("arguments", [["paln"], ["plan", "--nope"], ["plan", "--format", "xml"], ["show"], []])
def test_a_usage_error_exits_with_1(project, arguments):
    result = project.expect(1, *arguments)
    assert (result.out, result.err[:6]) == ("", "Usage:")


def test_a_plan_for_a_new_command_imports_no_search_and_nothing_that_applies(project):
    project.declare(job("web"))
    project.apply()
    project.write("jobs/all.yaml", (project.root / "jobs/all.yaml").read_text().replace("sleep", "walk"))
    code = "import sys, reconciler.cli; reconciler.cli.run(['-C', sys.argv[1], 'plan']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, project.root], text=True)
    assert "walk" in printed and "reconciler.planner.pipeline" in printed
    unwanted = ("deepdiff", "jsonschema", "rich", "planner.repack", "planner.moving", "evaluate", "apply.transaction")
    assert [name for name in unwanted if name in printed] == []


def test_help_imports_nothing_heavy():
    code = "import sys, reconciler.cli; reconciler.cli.run(['--help']); print({'numpy', 'pydantic'} & {*sys.modules})"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "Exit codes:" in printed
    assert printed.endswith("set()\n")


@pytest.mark.parametrize("command", ["validate", "plan", "status", "drift"])
def test_a_command_that_reads_writes_nothing(project, command):
    project.declare(job("web"))
    before = project.contents()
    assert project.run(command, "--format", "json").json["workspace"] == "shop"
    assert project.contents() == before


@pytest.mark.parametrize(
    ("jobs", "planned", "applied", "running"),
    [
        ([], 0, 0, 0),
        ([job("web")], 2, 0, 1),
        ([job("web", 600, count=2)], 3, 3, 1),
        ([job("web", 600, count=2), job("huge", 2000)], 4, 4, 1),
        ([job("web", 600, count=2, allow_waiting=True)], 2, 0, 1),
    ],
)
def test_exit_codes_of_plan_and_apply(project, jobs, planned, applied, running):
    project.declare(*jobs)
    project.expect(0, "plan")
    project.expect(planned, "plan", "--detailed-exitcode")
    project.apply(code=applied)
    assert len(project.instances()) == running
    assert project.expect(applied, "plan", "--detailed-exitcode", "--format", "json").json["actions"] == []


@pytest.mark.parametrize("command", ["apply", "destroy"])
def test_without_a_terminal_a_change_needs_approval_in_advance(project, command):
    project.declare(job("old"))
    project.apply()
    project.declare(job("old"), job("new"))
    assert "--auto-approve" in project.expect(1, command).err
    assert list(project.instances()) == ["old/main[0]"]


def test_apply_puts_results_on_stdout_and_progress_on_stderr(project):
    project.declare(job("web"))
    planned = project.expect(0, "plan", "--format", "json").json
    result = project.apply("--format", "json")
    assert result.json == planned
    assert "wave 1/1: start default/web/main[0]" in result.err


def test_no_wait_leaves_the_last_release_to_the_next_plan(project):
    project.declare(job("web", 128, prestart=512))
    assert project.apply("--no-wait").out.endswith("Apply committed, without waiting for health: 1 placed.\n")
    assert project.instances()["web/main[0]"]["resources"]["cpu"] == 512
    assert project.apply().out.endswith("Apply complete: 1 released.\n")
    assert project.instances()["web/main[0]"]["resources"]["cpu"] == 128


def test_status(project):
    assert project.expect(0, "status").out == "The workspace shop has no instances.\n"
    project.declare(job("few", count=2), job("many", 10, count=40))
    project.apply()
    assert project.expect(0, "status").out == (
        "INSTANCE                 NODE  STATUS   RESERVED              DETAIL\n"
        "default/few/main[0]      a     running  cpu 100, memory 64Mi\n"
        "default/few/main[1]      a     running  cpu 100, memory 64Mi\n"
        "default/many/main[0-39]  a     running  cpu 10, memory 64Mi\n"
    )


def test_destroy_stops_everything_even_if_the_job_files_are_broken(project):
    project.declare(job("web", count=2))
    project.apply()
    project.write("jobs/all.yaml", "[")

    printed = project.expect(0, "destroy", "--auto-approve").out

    assert printed.endswith("Plan: 2 to stop.\n\nDestroy complete: 2 stopped.\n")
    assert "Warning" not in printed
    assert project.instances() == {}
    assert project.expect(0, "destroy", "--auto-approve").out == "The workspace shop has nothing to destroy.\n"


def test_workspaces_on_one_cluster_only_take_up_each_others_room(project):
    project.configure(name="shop-${var.env}", variables={"env": {}})
    project.declare(job("web", 600))
    project.apply("--var", "env=one")
    project.apply("--var", "env=two", code=4)
    project.expect(0, "destroy", "--auto-approve", "--var", "env=two")
    assert list(project.instances("--var", "env=one")) == ["web/main[0]"]


def test_logs(project, monkeypatch):
    project.declare(job("web"), job("pair", count=2))
    project.apply()
    assert "has no logs" in project.expect(1, "logs", "web").err

    def logs(self, instance, task):
        texts = {"app": f"first\n{instance}\x1b[2J\n", "quiet": ""}
        return {name: text for name, text in texts.items() if task in (None, name)}

    monkeypatch.setattr(SimProvider, "logs", logs)
    assert project.expect(0, "logs", "web").out == "==> app <==\nfirst\ndefault/web/main[0]\\x1b[2J\n==> quiet <==\n"
    assert project.expect(0, "logs", "pair/main[1]", "--task=app", "--tail=1").out == "default/pair/main[1]\\x1b[2J\n"
    assert project.expect(0, "logs", "web", "--task", "quiet").out == ""
    assert "default/pair/main[0], default/pair/main[1]" in project.expect(1, "logs", "pair").err
    assert "there is no instance 'wbe'" in project.expect(1, "logs", "wbe").err


def test_the_json_of_a_plan(project):
    crawl = job("crawl", 900, priority=10)
    project.declare(crawl)
    project.apply()
    project.declare(crawl, job("web", 128, prestart=512))

    plan = project.expect(4, "plan", "--format", "json", "--detailed-exitcode").json

    assert (plan["format_version"], plan["workspace"]) == ("1.1", "shop")
    assert plan["summary"] == {"place": 1, "stop": 0, "evict": 1, "release": 1, "update": 0, "blocked": 1}
    assert [action.pop("reason") for action in plan["actions"]] == [
        "to make room for default/web",
        "new instance",
        "its prestart tasks have succeeded",
    ]
    victim = {"instance": "default/crawl/main[0]", "job": "default/crawl", "node": "a", "for": "default/web"}
    web = {"instance": "default/web/main[0]", "job": "default/web", "node": "a"}
    assert plan["actions"] == [
        {"wave": 0, "action": "evict", "resources": {"cpu": 900, "memory": 64, "gpu": 0}, **victim},
        {"wave": 0, "action": "place", "resources": {"cpu": 512, "memory": 64, "gpu": 0}, **web},
        {"wave": 1, "action": "release", "resources": {"cpu": 384, "memory": 0, "gpu": 0}, **web},
    ]
    jobs = {one.pop("job"): one for one in plan["jobs"]}
    assert jobs["default/web"].pop("definition")["groups"]["main"]["tasks"]["app"]["command"] == ["sleep", "600"]
    assert jobs["default/web"] == {"change": "create", "outcome": "full", "desired": 1, "placed": 1, "diff": []}
    assert jobs["default/crawl"].pop("reasons")
    assert (jobs["default/crawl"].pop("outage"), plan["outages"]) == (True, ["default/crawl"])
    assert jobs["default/crawl"].pop("nodes") == {"evaluated": 1, "filtered": 0, "exhausted": 1}
    assert jobs["default/crawl"] == {"change": "none", "outcome": "none", "desired": 1, "placed": 0, "diff": []}


def test_the_json_of_status(project):
    project.declare(job("web"))
    project.apply()
    (instance,) = project.instances().values()
    promised = {"instance": "default/web/main[0]", "job": "default/web", "node": "a", "status": "running"}
    assert promised.items() <= instance.items()
    assert instance["resources"] == {"cpu": 100, "memory": 64, "gpu": 0}

    project.configure(node("a", status="down"))
    assert project.instances()["web/main[0]"]["status"] == "lost"


def test_the_python_api(project):
    project.configure(variables={"n": {}})
    project.declare(job("web", count="${var.n}"))
    events = []

    with Workspace(project.root, {"n": 2}, on_progress=events.append) as workspace:
        assert workspace.validate() == ["default/web"]
        plan = workspace.plan()
        assert plan.summary["place"] == 2
        workspace.apply(plan)
        assert [one.status for one in workspace.status().instances] == ["running", "running"]
        assert workspace.drift().exit_code == 0
        assert workspace.destroy().summary["stop"] == 2

    assert [event.text.split()[2] for event in events] == ["reserve", "start", "stop"]
