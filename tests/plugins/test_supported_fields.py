"""A provider is given no field that was added after it was written, unless it declares it."""

import os
import runpy
import shutil
import subprocess
import sys
from typing import Annotated

import pytest
from pydantic import Field

from reconciler.cluster.snapshot import Capabilities
from reconciler.plugins import supported_fields
from reconciler.plugins.supported_fields import FIRST_FIELDS, undeclared_fields
from reconciler.spec.base import HandledBy, Items, Model, digest
from reconciler.spec.group import Group
from reconciler.spec.job import Job
from reconciler.spec.network import Check
from reconciler.spec.task import Secret, Task
from reconciler_nomad.provider import NomadProvider
from reconciler_sim import SimProvider
from support import REPOSITORY, Project, Result, job


class Periodic(Model):
    cron: str = "@daily"
    jitter: int = 0


class LaterSecret(Secret):
    vault: str = ""


class LaterCheck(Check):
    retries: int = 3


class LaterTask(Task):
    env: dict[str, str | LaterSecret] = Field(default_factory=dict)


class LaterGroup(Group):
    checks: Items[LaterCheck] = ()
    tasks: dict[str, LaterTask]
    timing: Periodic = Periodic.model_construct()
    min_count: Annotated[int | None, HandledBy.PLANNER] = None


class LaterJob(Job):
    groups: dict[str, LaterGroup]
    periodic: Periodic | None = None
    after: Annotated[Items[Periodic], HandledBy.CORE] = ()
    labels: dict[str, str] = Field(default_factory=dict, alias="tags")


def provider(*declared, schedules=False):
    members = {"supported_fields": declared} if declared else {}
    return type("Plugin", (), members | ({"submit": None} if schedules else {}))()


def refused(document, plugin=None, capabilities=None, model=LaterJob):
    found = undeclared_fields(plugin or provider(), model.model_validate(document), capabilities)
    return [".".join(map(str, path)) for path, _ in found]


TCP = {"type": "tcp", "port": "http"}


@pytest.mark.parametrize(
    ("fields", "place", "name"),
    [
        ({"periodic": {}}, "periodic", "periodic"),
        ({"tags": {"a": "b"}}, "tags", "tags"),
        ({"group": {"checks": [TCP, TCP | {"retries": 1}]}}, "groups.main.checks.1.retries", "groups.checks.retries"),
        (
            {"env": {"A": "text", "B": {"from_env": "B", "vault": "v"}}},
            "groups.main.tasks.app.env.B.vault",
            "groups.tasks.env.vault",
        ),
    ],
)
def test_an_added_field_is_refused_at_any_depth_until_it_is_declared(fields, place, name):
    assert refused(job("web", **fields)) == [place]
    assert refused(job("web", **fields), provider("from.a.later.release")) == [place]
    assert refused(job("web", **fields), provider(name)) == []


def test_a_field_at_its_default_is_not_refused_even_if_it_is_written_out():
    group = {"checks": [TCP | {"retries": 3}], "timing": {"jitter": 0}}
    assert refused(job("web", periodic=None, tags={}, group=group)) == []


def test_declaring_a_field_does_not_cover_one_that_is_later_added_within_it():
    document = job("web", periodic={"cron": "@hourly", "jitter": 5})
    assert refused(document, provider("periodic", "periodic.cron")) == ["periodic.jitter"]


def test_a_field_of_the_core_needs_no_declaration_nor_do_those_within_it():
    assert refused(job("web", after=[{"jitter": 5}], placement="cluster"), provider(schedules=True)) == []


def test_a_field_of_the_planner_needs_a_declaration_only_where_the_cluster_places_the_job():
    exact, scheduler, place = job("web", group={"min_count": 1}), provider(schedules=True), ["groups.main.min_count"]
    delegated = exact | {"placement": "cluster"}
    assert refused(exact, scheduler) == refused(delegated) == []
    assert refused(delegated, scheduler) == place
    assert refused(exact, scheduler, Capabilities(schedules=True, native_types=frozenset({"service"}))) == place
    assert refused(delegated, provider("groups.min_count", schedules=True)) == []


def test_max_surge_must_be_declared_by_a_cluster_that_rolls_a_job_out_itself():
    document = job("web", placement="cluster", update={"max_surge": 0}, group={"update": {"max_surge": 2}})
    assert refused(document, provider(schedules=True), model=Job) == [
        "update.max_surge",
        "groups.main.update.max_surge",
    ]
    assert refused(document, NomadProvider, model=Job) == []


def test_the_fields_of_the_first_release_are_never_added_to():
    """Mark a new field `HandledBy`, or declare it in the providers that honour it."""
    assert (len(FIRST_FIELDS), digest(sorted(FIRST_FIELDS))) == (149, "3084d99c80e9")


def test_the_manuals_plugin_declares_nothing_and_is_updated_with_any_max_surge(project, monkeypatch):
    plugin = runpy.run_path(str(REPOSITORY / "docs/example_provider/reconciler_acme.py"))["AcmeProvider"]
    monkeypatch.setattr("reconciler.workspace.load.find_provider", lambda name: plugin)
    project.configure(provider={"type": "acme", "file": "cluster.json"})
    project.declare(job("web", count=2))
    project.apply()
    for version, (update, sign) in enumerate([({}, "+/-"), ({"max_surge": 0}, "-/+"), ({"max_surge": 2}, "+/-")]):
        project.declare(job("web", count=2, env={"V": str(version)}, update=update))
        assert f"{sign} replace main[0-1]" in project.apply().out
        assert project.is_in_sync()


@pytest.fixture
def downgrade(monkeypatch):
    """Makes `priority` a later field. sim declares it until this is called."""
    monkeypatch.setattr(supported_fields, "FIRST_FIELDS", FIRST_FIELDS - {"priority"})
    monkeypatch.setattr(SimProvider, "supported_fields", {"priority"}, raising=False)
    supported_fields._fields_to_check.cache_clear()
    yield lambda: monkeypatch.setattr(SimProvider, "supported_fields", ())
    supported_fields._fields_to_check.cache_clear()


def test_a_saved_plan_without_job_files_is_refused(project, downgrade):
    project.declare(job("web", priority=60))
    project.expect(0, "plan", "--out", saved := project.root / "plan.json")
    shutil.rmtree(project.root / "jobs")
    downgrade()
    assert "default/web: priority: the provider does not declare" in project.expect(1, "apply", saved).err
    assert project.instances() == {}


def test_a_run_of_a_job_that_was_applied_with_the_field_is_refused(project, downgrade):
    project.declare(job("report", type="batch", parameterized={}, priority=60))
    project.apply()
    project.declare(job("report", type="batch", parameterized={}))
    downgrade()
    assert ": priority: the provider does not declare" in project.expect(1, "dispatch", "report").err
    assert project.instances() == {}


def test_a_plan_is_refused_that_would_start_a_victim_again_from_its_record(project, downgrade):
    project.declare(job("low", 900, priority=10))
    project.apply()
    project.declare(job("low", 900), job("web", 900))
    downgrade()
    assert "default/low: priority: the provider does not" in project.expect(1, "plan", "--target", "web").err


def test_a_job_with_a_refused_field_can_still_be_destroyed(project, downgrade):
    project.declare(job("web", priority=60))
    project.apply()
    downgrade()
    project.expect(0, "destroy", "--auto-approve")
    assert project.instances() == {}


class LaterRelease(Project):
    """Runs a copy of the source, in which a field has been added to the models and nothing else has changed."""

    provider = "sim"
    OLDER_FIELDS = "= every_field() - {'groups.tasks.resources.hugepages'}"

    def __init__(self, folder):
        super().__init__(folder / "shop")
        self.source = folder / "source"
        shutil.copytree(REPOSITORY / "reconciler", self.source / "reconciler")
        shutil.copytree(REPOSITORY / "providers/reconciler_sim", self.source / "reconciler_sim")
        self.edit("reconciler/spec/task.py", "    hard_cpu_limit: ", "    hugepages: int = 0\n    hard_cpu_limit: ")
        self.edit("reconciler_sim/provider.py", "= every_field()", self.OLDER_FIELDS)

    def edit(self, file, old, new):
        text = (self.source / file).read_text()
        assert text.count(old) == 1
        (self.source / file).write_text(text.replace(old, new))

    def run(self, *arguments):
        command = [sys.executable, "-m", "reconciler", *map(str, arguments)]
        environment = {**os.environ, "PYTHONPATH": str(self.source)}
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)


@pytest.mark.slow
def test_a_field_that_is_really_added_is_refused_with_its_line_until_the_provider_declares_it(tmp_path):
    later = LaterRelease(tmp_path)
    later.configure()
    text = (
        "name: web\ngroups:\n  main:\n    tasks:\n      app:\n        resources: {hugepages: 2}\n        image: web\n"
    )
    later.write("jobs/web.yaml", text)
    for command in ("validate", "plan"):
        assert later.expect(1, command).err.splitlines()[1:] == [
            "jobs/web.yaml:6:32: groups.main.tasks.app.resources.hugepages: the provider does not declare that it "
            "supports groups.tasks.resources.hugepages, and might ignore it; "
            "upgrade the provider, or leave the field out"
        ]

    later.write("jobs/web.yaml", text.replace("2", "0"))
    later.apply()

    later.write("jobs/web.yaml", text)
    later.edit("reconciler_sim/provider.py", later.OLDER_FIELDS, "= every_field()")
    assert "hugepages: 0 -> 2" in later.apply().out
