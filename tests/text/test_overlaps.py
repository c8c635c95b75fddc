"""Secrets that share a part with each other, with their own earlier value, or with the words around them."""

import pytest

from reconciler.cluster.job_status import Edit
from reconciler.plan.edits import described
from reconciler.spec.job import Job
from reconciler.text.masking import MASK, without
from reconciler_local.logs import LogWriter
from support import job, task

OVERLAPS = [
    ("<LEFT-both-RIGHT>", ["LEFT-both", "both-RIGHT"], f"<{MASK}>"),
    ("<LEFT-both-RIGHT> <LEFT-both>", ["LEFT-both", "LEFT-both-RIGHT"], f"<{MASK}> <{MASK}>"),
    ("<abcdabcdabcd>", ["abcdabcd"], f"<{MASK}>"),
    (f"<{MASK}LEFT-both>", ["sensitive", "LEFT-both"], f"<{MASK}{MASK}>"),
]
ROTATIONS = [
    ("parameter", "LEFT-both", "parameter", "LEFT-both-RIGHT"),
    ("parameter", "first-LEFT\nnext-RIGHT", "parameter", "first-LEFT"),
    ("parameter", "LEFT-both-RIGHT", "variable", "both-RIGHT"),
    ("plain", "LEFT-both", "parameter", "both-RIGHT"),
    ("plain", "LEFTRIGHT", "parameter", "LEFT"),
    ("plain", "LEFT-both", "variable", "LEFT-both-RIGHT"),
    ("plain", "first-LEFT\nnext-RIGHT", "variable", "first-LEFT"),
]


@pytest.mark.parametrize(("text", "secrets", "shown"), OVERLAPS)
def test_known_values_that_overlap_are_masked_as_one(text, secrets, shown):
    assert without(text, secrets) == shown


@pytest.mark.parametrize(("text", "secrets", "shown"), OVERLAPS[:3])
@pytest.mark.parametrize("size", [1, 3, 99])
def test_so_they_are_in_a_local_log_however_the_output_is_cut(tmp_path, text, secrets, shown, size):
    writer = LogWriter(tmp_path / "log", secrets)
    for at in range(0, len(text), size):
        writer.write(text[at : at + size].encode())
    writer.write(b"")
    assert (tmp_path / "log").read_text() == shown


def web(value, kept="public", **fields):
    app = task(
        command=["serve", f"--as={value}"],
        env={"DB": value},
        templates=[{"destination": "app.conf", "data": f"workers 4\nlogin me/{value}\nmode {kept}\n"}],
    )
    return job("web", group={"tasks": {"app": app}}, **fields)


def give(project, way, value, **fields):
    """Return the arguments that go with it."""
    project.configure(variables={"db_password": {}} if way == "variable" else {})
    if way == "parameter":
        project.declare(web("${param.db_password}", params={"db_password": value}, **fields))
    else:
        project.declare(web("${var.db_password}" if way == "variable" else value, **fields))
    return ["--var", f"db_password={value}"] * (way == "variable")


@pytest.mark.parametrize(("before", "old", "after", "new"), ROTATIONS)
def test_no_part_of_a_rotated_secret_is_shown_or_saved(project, before, after, old, new):
    project.apply(*give(project, before, old))
    given, snapshot = give(project, after, new), project.root / "snapshot.json"
    project.expect(0, "snapshot", "--out", snapshot, *given)
    shown = [project.expect(2, "plan", "--detailed-exitcode", *more, *given) for more in ([], ["--snapshot", snapshot])]
    shown += [snapshot.read_text(), project.apply(*given), project.run("rollback", "web", "--auto-approve")]
    assert [one for one in map(str, shown) if "LEFT" in one or "RIGHT" in one] == []


@pytest.mark.parametrize("way", ["parameter", "variable"])
def test_an_edit_beside_a_secret_that_stays_is_shown(project, way):
    project.apply(*give(project, way, "LEFT-both"))
    shown = project.expect(0, "plan", *give(project, way, "LEFT-both", kept="edited")).out
    assert "mode public" in shown and "mode edited" in shown and "LEFT" not in shown


def test_a_parameter_that_spells_a_telling_word_unmasks_nothing(project):
    app = task(command=["serve", "--password", "LEFT", "--password=LEFT"], env={"DB": "${param.db_password}"})
    project.declare(job("web", group={"tasks": {"app": app}}, params={"db_password": "password"}))
    assert "LEFT" not in project.apply().out + project.expect(0, "show", "web").out
    project.expect(0, "snapshot", "--out", snapshot := project.root / "snapshot.json")
    assert "LEFT" not in snapshot.read_text()


def test_a_known_value_goes_whole_where_its_start_looks_secret(project):
    line = "serve --password LEFT and RIGHT"
    project.configure(variables={"word": {"sensitive": True, "default": "LEFT and RIGHT"}})
    project.declare(job("web", env={"RUN": line}))
    assert "RIGHT" not in project.expect(0, "show", "web").out
    (edit,) = described([Edit("", "RUN", "", line)], Job.model_validate(job("web")), {"": "LEFT and RIGHT"})
    assert edit.endswith(f'"serve --password {MASK}"')
    project.declare(job("web", priority=line))
    assert "RIGHT" not in project.mistakes()[0]


def test_a_long_mistake_is_not_cut_within_a_secret(project):
    project.configure(variables={"db_password": {}})
    project.declare(job("web", priority="${var.db_password}"))
    assert "LEFT" not in project.mistakes("--var", f"db_password={'LEFT' * 300}")[0]
