"""What a reviewer must see, in every format. How the page draws it is tested in test_html.py."""

import json
import re

import pytest

from reconciler.plan.files.plan import save_plan
from report.showcase import newer_features
from support import job, node

VIEWS = ("text", "markdown", "html", "json")


def views(project, *arguments):
    return {view: project.expect(0, *arguments or ["plan"], "--format", view).out for view in VIEWS}


def page_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_a_new_job_shows_what_it_runs(project):
    web = job("web", env={"MODE": "fast", "KEY": {"from_env": "WEB_KEY"}}, meta={"team": "shop"})
    web["groups"]["main"]["tasks"]["app"] |= {
        "image": "shop/web:7",
        "command": ["sh", "-c", "migrate\nserve\n"],
        "templates": [{"destination": "a.conf", "data": "x=1\ny=2\n"}],
    }
    project.declare(web)

    shown = views(project)

    assert shown["text"].splitlines()[3:-2] == [
        '      meta: {team: "shop"}',
        "      groups.main.tasks.app:",
        '        image: "shop/web:7"',
        "        command:",
        '          [0]: "sh"',
        '          [1]: "-c"',
        "          [2]: |",
        "            migrate",
        "            serve",
        "        env:",
        '          KEY: {from_env: "WEB_KEY"}',
        '          MODE: "fast"',
        '        resources: {memory: "64Mi"}',
        "        templates[0]:",
        '          destination: "a.conf"',
        "          data: |",
        "            x=1",
        "            y=2",
    ]
    for text in shown.values():
        assert all(word in text for word in ("shop/web:7", "migrate", "fast", "WEB_KEY", "y=2"))
    definition = json.loads(shown["json"])["jobs"][0]["definition"]
    declared = project.load()
    project.declare(definition)
    assert project.load() == declared

    project.declare(job("web"))
    project.apply()
    project.declare(job("web", 200))
    assert "definition" not in project.expect(0, "plan", "--format", "json").json["jobs"][0]


def test_a_changed_size_has_its_unit(project):
    web = job("web")
    project.declare(web)
    project.apply()
    web["groups"]["main"]["disk"] = "1Gi"
    web["groups"]["main"]["tasks"]["app"] |= {"resources": {"memory": 2048}, "config": {"disk": 2048}}
    project.declare(web)
    project.configure(namespaces={"default": {"quota": {"memory": "8Gi"}}}, scheduling={"publish": True})

    shown = views(project)

    for view in ("text", "markdown", "html"):
        text = shown[view].replace('\\"', '"')
        assert 'memory: "64Mi" -> "2Gi"' in text and 'main.disk: "1Gi"' in text and "config.disk: 2048" in text
        assert re.search(r"quota\.memory.{1,20}8Gi", text)
    assert {"path": "groups.main.disk", "old": None, "new": 1024} in json.loads(shown["json"])["jobs"][0]["diff"]


def test_a_definition_holds_no_secret(project, tmp_path):
    project.configure(variables={"code": {"sensitive": True}, "api_token": {}})
    web = job("web", env={"A": "${var.code}", "COPY": "is hunter2-var", "DB_PASSWORD": "hunter2-name", "B": "seen"})
    web["groups"]["main"]["tasks"]["app"] |= {
        "command": ["serve", "--token", "hunter2-flag", "postgres://me:hunter2-url@db/x"],
        "templates": [{"destination": "secrets.env", "data": "hunter2-file"}],
        "user": "${var.api_token}",  # a field that takes no placeholder
    }
    project.declare(web)
    given = ("plan", "--var", "code=hunter2-var", "--var", "api_token=hunter2-user")
    project.expect(0, *given, "--out", tmp_path / "plan")

    for text in (*views(project, *given).values(), *views(project, "show", tmp_path / "plan").values()):
        assert "seen" in text
        assert not re.search(r"hunter2|\ufdd0|\\ufdd0", text)


def test_a_dispatch_does_not_show_its_payload(project):
    project.declare(job("mail", type="batch", parameterized={"payload": "required"}))
    project.apply()
    payload = project.write("payload", "dear customer")
    assert "sleep" not in project.expect(0, "dispatch", "mail", "--payload", payload).out
    printed = project.expect(0, "dispatch", "mail", "--payload", payload, "--format", "json").out
    assert "local/payload" in printed and "customer" not in printed


def test_risk_comes_first(project):
    project.configure(node("a"), node("b", pool="other"))
    victim = job("d-evicted", 500, count=2, priority=10, pool="other", type="batch")
    project.declare(job("a-edited"), job("c-deleted"), victim, job("e-down", group={"sticky": True}))
    project.apply()
    edited = [job("a-edited", 101), job("e-down", 101, group={"sticky": True})]
    project.declare(*edited, victim, job("b-blocked", 2000), job("a-new", 500, pool="other"))

    shown = views(project)

    order = ["e-down", "d-evicted", "c-deleted", "b-blocked", "a-edited", "a-new"]
    assert re.findall(r"^. default/(\S+)", shown["text"], re.MULTILINE) == order
    assert re.findall(r"<summary><code>.*?default/(\S+)", shown["markdown"]) == order
    assert re.findall("#### (.*)", shown["markdown"])[:5] == ["Outages", "Evictions", "Deletions", "Blocked", "Jobs"]
    assert [one["name"].removeprefix("default/") for one in page_data(shown["html"])["jobs"]] == order


def test_a_held_job_is_listed_after_the_one_that_holds_it_up(project):
    project.declare(job("api", after=["db"]), job("db", 600, count=2))

    shown = views(project)

    assert re.findall(r"^\| `default/(\w+)` \| (.*?) \|", shown["markdown"], re.MULTILINE) == [
        ("db", "1 of 2"),
        ("api", "held"),
    ]
    notices = [text.partition(":")[0] for _, text in page_data(shown["html"])["notices"]]
    assert notices == ["default/db (1 of 2)", "default/api (held)"]


@pytest.mark.parametrize("gang", [False, True])
def test_a_move_is_no_stop(project, gang):
    project.configure(node("a"), node("b"))
    project.declare(job("web", 600, count=2, gang=gang))
    project.apply()
    project.configure(node("a", status="draining"), node("b"), node("c"))

    shown = views(project)

    for view in ("text", "markdown", "html"):
        assert re.search(r"move main\[.\] from [ab] to [bc]", shown[view])
        assert re.search(r"Plan: .*\d to move", shown[view])
        assert gang or "to stop" not in shown[view]
    assert "moved" in project.apply().out.splitlines()[-1]


def test_a_new_version_on_another_node_is_no_move(project):
    project.configure(node("a"), node("b"))
    project.declare(job("web", 600))
    project.apply()
    project.declare(job("web", 700))
    printed = project.expect(0, "plan").out
    assert "+/- replace main[0] from a to b" in printed and "move" not in printed


def test_an_eviction_says_where_the_victim_goes(project):
    crawl = job("crawl", 900, priority=10, pool="all")
    project.declare(crawl)
    project.apply()
    project.configure(node("a"), node("b", pool="other"))
    project.declare(crawl, job("web", 500))
    assert "| `default/web` | `1 placed again on b` |" in views(project)["markdown"]


def test_the_nodes_that_stay_undrained_or_unserved_are_named(project):
    project.configure(node("a"), node("b"), node("c", 2000))
    project.declare(job("web", 950, count=3, constraints=[{"operator": "distinct_hosts"}], priority=90))
    project.apply()
    project.write("jobs/agent.yaml", json.dumps(job("agent", type="system")))

    shown = views(project, "plan", "--drain", "a")

    for view in ("text", "markdown", "html"):
        assert "1 instance stuck on a," in shown[view] and "it misses b" in shown[view]
    agent, web = json.loads(shown["json"])["jobs"]
    assert (agent["misses"], web["stuck_on"]) == (["b"], ["a"])


def test_every_feature_shows_in_every_view(project, tmp_path):
    save_plan(newer_features(tmp_path / "features"), tmp_path / "plan")

    shown = views(project, "show", tmp_path / "plan")

    for view in ("text", "markdown", "html"):
        for words in (
            "(canary;",
            "it goes after default/seed",
            "it waits for default/web",
            "0 3 * * *",
            "move main[0] from m-0 to m-1: cpu 400, memory 64Mi, for default/big",
            "rdma/hca 2 each",
            "2 of its 3 members",
            "meta.rack r1",
            "it borrows cpu 200",
            "gives back borrowed quota to b/owner",
            "namespaces.a.borrow.cpu",
        ):
            assert words in shown[view], view
    assert shown["text"].startswith("  a/greedy")
    assert "/" not in re.sub(r"(?s)```.*?```|`[^`]*`|<code>.*?</code>|</\w+>", "", shown["markdown"])
    data = json.loads(shown["json"])
    assert {"canary", "move", "gives_back"} <= {key for one in data["actions"] for key in one}
    assert {"after", "held_for", "gang", "borrowed"} <= {key for one in data["jobs"] for key in one}
