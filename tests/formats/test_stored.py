"""What earlier releases stored still opens, and what a later one stores is refused."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from faults.scenario import break_lock
from reconciler.formats.envelope import Format
from reconciler.plan.files import plan as file
from reconciler.plan.files import snapshot
from reconciler.store import history, journal, lock, outcomes, records
from reconciler_sqlite.database import FORMAT

RECORDINGS = sorted(path.parent for path in Path(__file__).parent.glob("*/settled.sql"))


@pytest.fixture(params=RECORDINGS, ids=lambda folder: folder.name)
def recording(request):
    return request.param


def restore(project, recording, state, jobs):
    project.configure(variables={"tag": {"default": "0"}})
    project.write("jobs/all.yaml", (recording / jobs).read_text())
    execute(project, (recording / state).read_text())


def execute(project, script):
    (project.root / ".reconciler").mkdir(exist_ok=True)
    with closing(sqlite3.connect(project.root / ".reconciler" / f"{project.provider}.db")) as state:
        state.executescript(script)


def test_a_recorded_state_is_in_sync_with_its_files(project, recording):
    restore(project, recording, "settled.sql", "old.yaml")
    assert project.is_in_sync()
    project.expect(0, "drift")
    (entry,) = project.expect(0, "history", "--format", "json").json["applies"]
    assert (entry["by"], entry["outcome"]) == ("ci@runner (pid 1)", "applied")


def test_a_recorded_plan_is_applied(project, recording):
    restore(project, recording, "settled.sql", "new.yaml")
    assert project.expect(0, "show", recording / "plan.json", "--format", "json").json["outages"] == ["default/crawl"]
    project.expect(0, "apply", recording / "plan.json")
    assert "burst/main[0]" in project.instances()
    project.expect(0, "plan", "--detailed-exitcode")


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*/snapshot.json")), ids=lambda one: one.parent.name)
def test_a_recorded_snapshot_is_in_sync_with_its_files(project, path):
    project.configure(variables={"tag": {"default": "1"}})
    project.write("jobs/all.yaml", (path.parent / "old.yaml").read_text())
    plan = project.expect(0, "plan", "--detailed-exitcode", "--snapshot", path, "--format", "json").json
    assert sum(job["placed"] for job in plan["jobs"]) > 2


def test_a_damaged_page_of_instances_is_refused(project):
    restore(project, RECORDINGS[-1], "settled.sql", "old.yaml")
    execute(project, "UPDATE pages SET instances = substr(instances, 1, 40) WHERE rowid = 1")
    assert "is damaged: the page default/" in project.expect(1, "plan").err


def test_a_recorded_journal_is_rolled_back(project, recording):
    restore(project, recording, "interrupted.sql", "old.yaml")
    assert "held by ci@runner" in project.expect(1, "force-unlock", "wrong").err
    break_lock(project)
    assert "rolling back an apply by ci@runner" in project.expect(0, "recover").err
    assert project.is_in_sync()


def test_a_recorded_local_state_still_shows_finished_work(project, recording):
    project.provider = "local"
    restore(project, recording, "local.sql", "batch.yaml")
    assert project.instances()["report/main[0]"]["status"] == "complete"
    project.expect(0, "plan", "--detailed-exitcode")


@pytest.mark.parametrize(
    ("key", "command"),
    [
        ("jobs/default/web", "plan"),
        ("workspace", "plan"),
        ("journal", "recover"),
        ("progress", "recover"),
        ("lock", "recover"),
        ("history", "history"),
    ],
)
@pytest.mark.parametrize("later", [True, False], ids=["later", "damaged"])
def test_a_stored_value_that_cannot_be_read_is_refused(project, key, command, later):
    restore(project, RECORDINGS[-1], "interrupted.sql", "old.yaml")
    if key != "lock":
        break_lock(project)
    before = project.instances()
    value = "json_set(value, '$.format', 99)" if later else "substr(value, 1, 40)"
    execute(project, f"UPDATE entries SET value = {value} WHERE key = '{key}'")

    assert ("has format 99, and this release reads" if later else "is damaged") in project.expect(1, command).err
    assert project.instances() == before


def test_a_later_state_file_is_refused(project):
    restore(project, RECORDINGS[-1], "settled.sql", "old.yaml")
    execute(project, "PRAGMA user_version = 99")
    for command in (["status"], ["plan"], ["apply", "--auto-approve"]):
        assert "sim.db has format 99" in project.expect(1, *command).err


def test_the_current_formats_are_recorded():
    """Whoever raises a version must record a fixture of it."""

    def formats(values):
        return {(one["kind"], one["format"]) for one in map(json.loads, values)}

    modules = (history, journal, lock, outcomes, records, file, snapshot)
    current = {(one.kind, one.version) for m in modules for one in vars(m).values() if isinstance(one, Format)}
    values, file_formats = [], set()
    for name in ("interrupted.sql", "local.sql"):
        with closing(sqlite3.connect(":memory:")) as state:
            state.executescript((RECORDINGS[-1] / name).read_text())
            values += [value for (value,) in state.execute("SELECT value FROM entries")]
            file_formats.update(state.execute("PRAGMA user_version").fetchone())
    assert file_formats == {1, FORMAT}
    assert (
        formats([*values, *((RECORDINGS[-1] / f"{one}.json").read_text() for one in ("plan", "snapshot"))]) == current
    )


@pytest.mark.parametrize("given", [["--var", "db_password=SECRET"], []])
def test_a_variable_that_format_1_kept_in_the_clear_is_cleaned_away_and_nothing_restarts(project, given):
    recording = RECORDINGS[0] / "secret"
    project.configure(variables={"db_password": {}})
    project.write("jobs/all.yaml", (recording / "jobs.yaml").read_text())
    execute(project, (recording / "state.sql").read_text())
    before = project.instances()
    project.expect(0, "drift")
    project.expect(
        0, "plan", "--detailed-exitcode", "--snapshot", recording / "snapshot.json", "--var", "db_password=SECRET"
    )

    project.expect(0, "plan", "--detailed-exitcode", "--out", saved := project.root / "plan.json", *given)
    project.expect(0, "apply", saved, *given)

    assert not [path for path, content in project.contents().items() if b"SECRET" in content]
    assert project.instances() == before
    project.expect(0, "drift")
    project.expect(0, "plan", "--detailed-exitcode", "--var", "db_password=SECRET")
    project.expect(2, "plan", "--detailed-exitcode", "--var", "db_password=other")


@pytest.mark.parametrize("given", [["--var", "db_password=SECRET"], []])
def test_a_plan_of_format_1_with_a_value_in_the_clear_is_applied_and_leaves_none(project, given):
    recording = RECORDINGS[0] / "secret"
    project.configure(variables={"db_password": {}})
    project.write("jobs/all.yaml", (recording / "jobs.yaml").read_text())
    project.expect(0, "apply", recording / "plan.json", *given)
    assert not [path for path, content in project.contents().items() if b"SECRET" in content]
    project.expect(0, "drift")
    project.expect(0, "plan", "--detailed-exitcode", "--var", "db_password=SECRET")


MIXED = RECORDINGS[1] / "mixed"
MIXED_VALUE = [
    "--var",
    "conf=requirepass SECRET1\nmasterauth=SECRET1\nredis://me:SECRET2@db",
    "--var",
    "rootpw=SECRET1",
]


def restore_mixed(project):
    """Format 2 has a placeholder for SECRET2 alone. Its plan raises the count from 1 to 2."""
    project.configure(variables={"conf": {}, "rootpw": {}})
    project.write("jobs/all.yaml", (MIXED / "jobs.yaml").read_text())
    execute(project, (MIXED / "state.sql").read_text())


def test_a_variable_that_format_2_kept_partly_in_the_clear_changes_nothing(project):
    restore_mixed(project)
    assert "No changes" in project.expect(0, "plan", *MIXED_VALUE).out
    assert "No changes" in project.expect(0, "plan", "--snapshot", MIXED / "snapshot.json", *MIXED_VALUE).out
    project.expect(0, "snapshot", "--out", saved := project.root / "snapshot.json")
    assert "SECRET" not in saved.read_text()


@pytest.mark.parametrize("given", [MIXED_VALUE, []])
def test_a_plan_of_format_2_with_a_value_partly_in_the_clear_is_applied_and_leaves_none(project, given):
    restore_mixed(project)
    before = project.instances()
    project.write("jobs/all.yaml", (MIXED / "jobs.yaml").read_text().replace("count: 1", "count: 2"))
    project.expect(0, "apply", MIXED / "plan.json", *given)
    assert project.instances().items() > before.items()
    assert not [path for path, content in project.contents().items() if b"SECRET1" in content]
    assert "No changes" in project.expect(0, "plan", *MIXED_VALUE).out
