"""Several workspaces on one simulated cluster, under a published policy."""

import itertools
import json
import os
import re
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
import yaml

from reconciler import Workspace
from reconciler.apply import reserving
from reconciler.errors import ReconcilerError, StalePlanError
from reconciler.plugins import Write
from reconciler.store import shared
from reconciler.workspace.watch import loop as watch
from reconciler_sim.provider import SimProvider
from reconciler_sim.shared import SharedState
from support import EXAMPLES, SimProject, job, node

NAMESPACES = {name: {"quota": {"cpu": 400}, "borrow": {"cpu": 400}} for name in ("a", "b")}


class Teams:
    def __init__(self, root, capsys):
        self.root, self._capsys, self.cpu = root, capsys, 800
        self.admin = self.workspace("admin")

    def workspace(self, name, **settings):
        project = SimProject(self.root / name, self._capsys)
        provider = {"type": "sim", "nodes": [node("n", self.cpu)], "shared_with": "../admin"}
        project.write("reconciler.yaml", yaml.safe_dump({"name": name, "provider": provider, **settings}))
        return project

    def publish(self, namespaces=NAMESPACES, **scheduling):
        return self.workspace("admin", scheduling={"publish": True, **scheduling}, namespaces=namespaces)

    def running(self, name, count, namespace=None, **fields):
        project = self.workspace(name)
        project.declare(job(name, count=count, namespace=namespace or name, allow_waiting=True, **fields))
        return project

    def column(self, key):
        return [one[key] for one in self.admin.expect(0, "quotas", "--format", "json").json["quotas"]]

    def stakes(self):
        with Workspace(self.admin.root) as workspace:
            ledgers = shared.Board.of(workspace._provider).ledgers(NAMESPACES)
        return [stake for one in ledgers.values() for stake in one.stakes.values() if stake.waits or stake.reserved]


@pytest.fixture
def teams(tmp_path, capsys):
    return Teams(tmp_path, capsys)


@pytest.fixture
def claimed(teams):
    """The team a has borrowed all of b's quota, and b has claimed half of it."""
    teams.publish().apply()
    a, b = teams.running("a", 8, priority=90), teams.running("b", 2, priority=10)
    a.apply()
    b.apply()
    return a, b


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def one_round(project, monkeypatch, targets=()):
    with monkeypatch.context() as patch, project.workspace() as workspace:
        patch.setattr(watch, "keep_reconciling", lambda reconcile, _, listener: reconcile(watch.Backoff(listener)))
        workspace.watch(1, targets=targets)


def race(racers):
    """All plan before any applies. Return how many succeed."""
    all_planned = threading.Barrier(len(racers))

    def run(project):
        with project.workspace() as workspace, suppress(StalePlanError):
            return workspace.apply(approve=lambda plan: all_planned.wait(120) >= 0)

    with ThreadPoolExecutor(len(racers)) as pool:
        return sum(map(bool, pool.map(run, racers)))


def test_the_example_does_what_its_readme_says(tmp_path, capsys):
    shutil.copytree(EXAMPLES / "teams", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".reconciler"))
    lines = re.findall(
        r"^reconciler -C (\w+) (\w+) +# (?:exits with (\d))?", (tmp_path / "README.md").read_text(), re.M
    )
    outputs = [
        SimProject(tmp_path / folder, capsys)
        .expect(int(code or 0), command, *["--auto-approve"] * (command == "apply"))
        .out
        for folder, command, code in lines
    ]
    assert "it borrows gpu 24" in outputs[1]
    assert "it is within its quota, and claims gpu 16 back from vision" in outputs[2]
    assert "gives back 16 instances for speech/train" in outputs[3]
    assert "Plan: 16 to evict." in outputs[4] and "rollback" not in outputs[4]
    assert [row.split() for row in outputs[6].splitlines()[1:]] == [
        ["speech", "gpu", "24", "8", "16", "0", "8", "0", "0"],
        ["vision", "gpu", "8", "24", "16", "8", "0", "16", "0"],
    ]


def test_a_policy_binds_every_workspace_until_it_is_withdrawn(teams):
    teams.publish({"a": {"quota": {"cpu": 300}, "pools": ["default"]}}, max_priority=60).apply()
    assert teams.admin.is_in_sync()
    assert "a/a: priority: a/a asks for 70" in teams.running("a", 1, priority=70).expect(1, "plan").err
    assert "may not use the pool 'other'" in teams.running("a", 1, pool="other").expect(1, "plan").err
    assert "'c' is not declared in the published policy" in teams.running("c", 1).expect(1, "plan").err
    assert "would escape the quotas" in teams.running("c", 1, "default").expect(1, "plan").err
    rival = teams.workspace("rival", scheduling={"publish": True})
    assert "the workspace admin has published this cluster's policy" in rival.apply(code=1).err

    first, second = teams.running("a", 2), teams.running("second", 5, "a")
    first.apply()
    second.apply()
    assert (len(second.instances()), teams.column("used"), teams.column("waiting")) == (1, [300], [400])

    assert "the policy to withdraw" in teams.workspace("admin").apply().out
    second.apply()
    assert len(second.instances()) == 5


def test_a_change_of_policy_shows_who_would_be_over_and_makes_saved_plans_stale(teams, tmp_path):
    teams.publish().apply()
    teams.running("a", 6).apply()
    more = teams.running("a", 7)
    more.expect(0, "plan", "--out", tmp_path / "more.json")
    admin = teams.publish(NAMESPACES | {"a": {"quota": {"cpu": 400}}})
    text, data = admin.expect(2, "plan", "--detailed-exitcode").out, admin.expect(0, "plan", "--format", "json").json
    assert "a would be over its quota by cpu 200" in text
    assert data["policy_diff"] == [{"path": "namespaces.a.borrow.cpu", "old": 400, "new": None}]
    assert "| `namespaces.a.borrow.cpu` | `400` |" in admin.expect(0, "plan", "--format", "markdown").out
    assert "is not published yet" in admin.expect(2, "drift").out
    admin.apply()
    assert "the published policy has changed since" in more.run("apply", tmp_path / "more.json").err


def test_a_job_that_a_tighter_policy_refuses_still_gives_back_and_holds_up_no_other(teams, claimed, monkeypatch):
    a, b = claimed
    teams.publish(max_priority=60).apply()
    assert "nothing of a/a is started or repaired" in a.expect(0, "plan").out
    one_round(a, monkeypatch)
    b.apply()
    assert teams.column("used") == [600, 200]
    b.expect(0, "destroy", "--auto-approve")
    a.write("jobs/more.yaml", yaml.safe_dump(job("more", namespace="a")))
    a.apply()
    assert teams.column("used") == [700, 0]
    assert "asks for 90" in teams.running("a", 8, priority=90, env={"V": "2"}).expect(1, "plan").err
    assert "work runs in the namespace a, which" in teams.publish({"b": NAMESPACES["b"]}).expect(0, "plan").out


def test_a_claim_carries_its_rules_for_nodes_to_the_borrower(teams, claimed):
    a, _ = claimed
    rules = {"topology": {"required": "node.name"}, "constraints": [{"operator": "distinct_hosts"}]}
    teams.running("b", 1, gang=True, **rules).apply()
    ((wait,),) = (one.waits for one in teams.stakes() if one.waits)
    assert (wait.topology.required, "1 to evict" in a.expect(0, "plan").out) == ("node.name", True)


def test_every_view_shows_what_is_borrowed_and_claimed(teams, claimed, tmp_path):
    a, b = claimed
    assert [name for name, one in a.instances().items() if one.get("borrowed")] == [
        f"a/a/main[{n}]" for n in range(4, 8)
    ]
    assert "held by the namespace a" in b.expect(0, "explain", "b").out
    assert a.expect(2, "drift", "--format", "json", "--metrics", tmp_path / "a.prom").json["claimed"] == ["a/a"]
    metrics = (tmp_path / "a.prom").read_text()
    assert 'reconciler_namespace_borrowed{workspace="a",namespace="a",resource="cpu"} 400' in metrics
    assert 'reconciler_namespace_waiting{workspace="a",namespace="b",resource="cpu"} 200' in metrics
    a.expect(0, "snapshot", "--out", tmp_path / "a.json")
    live, preview = (
        a.expect(0, "plan", "--format", "json", *more).json for more in ((), ("--snapshot", tmp_path / "a.json"))
    )
    assert [(one["for"], one["gives_back"]) for one in live["actions"]] == [("b/b", True)] * 2
    assert all(preview[key] == live[key] for key in ("actions", "jobs", "quotas"))
    a.write("jobs/idle.yaml", yaml.safe_dump(job("idle", count=0, namespace="a")))
    assert "to evict" not in a.expect(0, "plan", "--target", "idle").out
    a.expect(0, "plan", "--out", tmp_path / "plan.json")
    a.expect(0, "apply", tmp_path / "plan.json")
    b.apply()
    assert teams.column("used") == [600, 200]


@pytest.mark.parametrize("how", ["deleted", "destroyed", "abandoned"])
def test_a_claim_lapses(claimed, monkeypatch, how):
    a, b = claimed
    a.apply()
    assert len(a.instances()) == 6 and "room is kept for the claim of b/b" in a.expect(0, "plan").out
    if how == "deleted":
        b.declare(job("other", count=0, namespace="b"))
        b.apply("--allow-mass-delete")
    elif how == "destroyed":
        b.expect(0, "destroy", "--auto-approve")
    else:
        later(monkeypatch, shared.WAIT_SECONDS)
    a.apply()
    assert len(a.instances()) == 8


def test_watches_renew_a_claim_and_give_back_by_themselves(teams, claimed, monkeypatch):
    a, b = claimed
    later(monkeypatch, shared.WAIT_SECONDS * 0.6)
    one_round(b, monkeypatch)
    later(monkeypatch, shared.WAIT_SECONDS * 0.6)
    one_round(a, monkeypatch)
    one_round(b, monkeypatch)
    assert teams.column("used") == [600, 200]


@pytest.mark.parametrize("text", ["name: [", yaml.safe_dump(job("a", namespace="unlisted"))])
def test_a_watch_with_broken_files_gives_back_what_is_claimed_and_changes_nothing_else(teams, monkeypatch, text):
    teams.publish().apply()
    a, b = teams.workspace("a"), teams.running("b", 2)
    jobs = job("high", count=4, namespace="a", priority=90), job("low", count=4, namespace="a", allow_waiting=True)
    a.declare(*jobs)
    a.apply()
    b.apply()
    a.declare(job("new", namespace="a"))
    broken = a.write("jobs/broken.yaml", text)
    for _ in range(2):
        with pytest.raises(ReconcilerError, match=r"broken\.yaml|unlisted") as raised:
            one_round(a, monkeypatch)
        assert "Nor can" not in str(raised.value)
        assert Counter(name.split("/")[1] for name in a.instances()) == {"high": 4, "low": 2}
        b.apply()
    assert teams.column("used") == [600, 200]
    broken.unlink()
    a.declare(*jobs)
    assert a.expect(0, "plan", "--format", "json").json["actions"] == []


def test_with_broken_files_a_target_gives_back_from_its_runs_and_keeps_the_rest(teams, monkeypatch):
    teams.publish().apply()
    a = teams.workspace("a")
    a.declare(
        job("idle", count=2, namespace="a", priority=10),
        job("task", 200, namespace="a", type="batch", parameterized={}),
    )
    a.apply()
    for _ in range(3):
        a.expect(0, "dispatch", "task")
    teams.running("b", 2).apply()
    a.write("jobs/broken.yaml", "name: [")
    with pytest.raises(ReconcilerError, match="broken"):
        one_round(a, monkeypatch, ["task"])
    assert (teams.column("used"), teams.column("waiting")) == ([600, 0], [200, 200])


def test_the_first_hundred_claims_are_posted_with_their_nodes_and_all_that_waits_is_counted(teams, claimed):
    a, b = claimed
    b.declare(*(job(f"j{number}", 2, namespace="b", allow_waiting=True) for number in range(103)))
    b.apply("--allow-mass-delete")
    (stake,) = (one for one in teams.stakes() if one.waits)
    assert [part.nodes for wait in stake.waits for part in wait.claim] == [("n",)] * 100
    assert teams.column("waiting") == [0, 206] and "2 to evict" in a.expect(0, "plan").out


def test_a_damaged_ledger_stops_nobody_and_a_damaged_policy_stops_all(claimed):
    a, b = claimed

    def damage(key):
        with a.workspace() as workspace:
            store = workspace._provider.shared_store()
            store.write(Write(key, "{", store.read([key])[key].revision))

    damage("teams/b")
    assert "the claims of the namespace b are damaged" in a.expect(0, "plan").out
    b.apply()
    assert "2 to evict" in a.expect(0, "plan").out
    damage("policy")
    assert "the published policy is damaged" in a.expect(1, "plan").err


@pytest.mark.parametrize(("namespaces", "idle"), [("aaaaaaaa", 5000), ("aaaabbbb", 0)])
def test_eight_racing_applies_stay_within_quota_and_what_may_be_borrowed(teams, namespaces, idle):
    """Each has planned to take 500 of 800: of one namespace's limit, or of what two namespaces have together."""
    teams.cpu = 10_000
    teams.publish(NAMESPACES | {"idle": {"quota": {"cpu": idle}}}).apply()
    racers = [teams.running(f"w{number}", 5, name) for number, name in enumerate(namespaces)]
    winners = race(racers)
    assert winners == 1 or (winners == 0 and not idle)  # two namespaces may each give way to the other
    assert sum(teams.column("used")) == 500 * winners
    assert not any(stake.reserved for stake in teams.stakes())


NEVER_EVICTED = {
    "protected": {"protect": True},
    "sticky": {"group": {"sticky": True}},
    "placed by the cluster": {"placement": "cluster"},
}


@pytest.mark.parametrize("kind", NEVER_EVICTED)
def test_workspaces_in_one_namespace_do_not_borrow_together_with_work_that_is_never_evicted(teams, kind):
    teams.publish().apply()
    teams.running("first", 3, "a", **NEVER_EVICTED[kind]).apply()
    second = teams.running("second", 3, "a", protect=True)
    assert "only work that can be evicted may borrow" in second.apply().out
    assert len(second.instances()) == 1
    second.write("jobs/agent.yaml", yaml.safe_dump(job("agent", namespace="a", type="system", allow_waiting=True)))
    second.run("apply", "--auto-approve")
    assert teams.column("used") == [400, 0]
    borrower, lender = teams.running("third", 4, "a"), teams.running("b", 4)
    for project in (borrower, lender, borrower, lender):
        project.apply()
    assert teams.column("used") == [400, 400]


def test_only_work_that_its_workspace_has_offered_to_give_back_leaves_the_quota_to_others(teams):
    """What ran before there was a policy, or was applied by an earlier release, is in no ledger."""
    first, second = teams.running("first", 4, "a"), teams.running("second", 2, "a", protect=True)
    first.apply()
    teams.publish().apply()
    second.apply()
    assert teams.column("used") == [400, 0]
    first.apply()
    second.apply()
    assert teams.column("used") == [600, 0]


def test_work_on_borrowed_quota_cannot_be_protected_as_it_runs(teams):
    teams.publish().apply()
    for name in ("first", "second"):
        teams.running(name, 3, "a").apply()
    teams.running("first", 3, "a", protect=True).apply()
    refusal = teams.running("second", 3, "a", protect=True).apply(code=1).err
    assert "a/second could no longer be evicted" in refusal and "namespace a by 200" in refusal
    teams.running("first", 3, "a").apply()
    teams.running("second", 3, "a", protect=True).apply()


def test_a_loan_is_not_kept_by_forgetting_its_job(teams, claimed, monkeypatch):
    a, b = claimed
    teams.workspace("a", forget=["a/a"]).declare(job("idle", count=0, namespace="a"))
    refusal = a.apply(code=1).err
    assert "a/a cannot be forgotten" in refusal and "namespace a by 400" in refusal
    with pytest.raises(ReconcilerError, match="cannot be forgotten"):
        one_round(a, monkeypatch)
    b.apply()
    assert teams.column("used") == [600, 200]


@pytest.mark.parametrize("fields", [{}, {"placement": "cluster"}])
def test_a_forgotten_job_leaves_only_the_rest_of_the_quota_to_work_that_is_never_evicted(teams, fields):
    teams.publish().apply()
    teams.running("a", 3, **fields).apply()
    a = teams.workspace("a", forget=["a/a"])
    a.declare(job("new", count=3, namespace="a", protect=True, allow_waiting=True))
    a.apply()
    assert teams.column("used") == [400, 0]
    assert a.expect(0, "plan", "--format", "json").json["actions"] == []


@pytest.mark.parametrize("runs_already", [False, True])
def test_racing_applies_do_not_borrow_together_with_work_that_is_never_evicted(teams, runs_already):
    """Each has planned to take 300 of a quota of 400, and there is enough to borrow for all."""
    teams.cpu = 10_000
    teams.publish({"a": {"quota": {"cpu": 400}, "borrow": {"cpu": 5000}}, "b": {"quota": {"cpu": 5000}}}).apply()
    names = [f"w{number}" for number in range(4)]
    for name in names if runs_already else ():
        teams.running(name, 3, "a").apply()
    assert race([teams.running(name, 3, "a", protect=True) for name in names]) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_apply_leaves_its_unevictable_work_counted_and_nothing_more(teams, monkeypatch):
    teams.publish().apply()
    teams.running("first", 3, "a").apply()
    first, second = teams.running("first", 3, "a", protect=True), teams.running("second", 4, "a", protect=True)
    state = teams.admin.root / ".reconciler" / "sim.db"
    before = state.read_bytes()
    for step in itertools.takewhile(lambda step: killed_at(step, first), itertools.count(1)):
        with monkeypatch.context() as patch:
            later(patch, reserving.LEASE_SECONDS)
            second.apply()
        assert len(second.instances()) == 1, step
        state.write_bytes(before)
    assert step > 1
    teams.running("first", 0, "a").apply()
    second.apply()
    assert len(second.instances()) == 4


def test_a_ledger_without_holdings_opens(claimed):
    a, _ = claimed
    with a.workspace() as workspace:
        store = workspace._provider.shared_store()
        for key, entry in store.read(["teams/a", "teams/b"]).items():
            stored = json.loads(entry.value)
            for stake in stored["content"]["stakes"].values():
                stake.pop("holding", None)
                stake["reserved"] = {"t": {"amount": [0, 0, 0], "until": time.time() + 60, "lock": "l"}}
            store.write(Write(key, json.dumps(stored), entry.revision))
    assert "Plan: 2 to evict" in a.apply().out


def test_a_watch_starts_jobs_side_by_side_up_to_the_limit_and_others_see_each_reservation(teams, monkeypatch):
    teams.publish().apply()
    a, poll, seen = teams.workspace("a"), SimProvider.poll, []
    a.declare(job("x", count=4, namespace="a"), job("y", count=4, namespace="a"))

    def slow_until_both_run(self, ids):
        seen.append(sum(len(stake.reserved) for stake in teams.stakes()))
        assert len(seen) < 50
        return [one if 2 in seen else replace(one, healthy=False) for one in poll(self, ids)]

    monkeypatch.setattr(SimProvider, "poll", slow_until_both_run)
    one_round(a, monkeypatch)
    assert (max(seen), teams.column("used"), teams.stakes()) == (2, [800, 0], [])


def test_an_apply_whose_reservation_has_run_out_starts_nothing(teams, monkeypatch):
    teams.publish().apply()
    prepare = SimProvider.prepare

    def slowly(self, placements):
        prepare(self, placements)
        later(monkeypatch, reserving.LEASE_SECONDS)

    monkeypatch.setattr(SimProvider, "prepare", slowly)
    assert "reservation of quota could not be renewed" in teams.running("a", 2).apply(code=5).err
    assert teams.column("used") == [0, 0]


def killed_at(step, project):
    """Apply in a process that dies just after its nth change to what others can see. False if it has fewer."""
    if not (child := os.fork()):
        steps = itertools.count(1)

        def dying(call):
            return lambda *arguments: (call(*arguments), next(steps) == step and os._exit(9))[0]

        for owner, name in [
            (SharedState, "write"),
            *((SimProvider, one) for one in ("prepare", "commit", "stop", "settle")),
        ]:
            setattr(owner, name, dying(getattr(owner, name)))
        try:
            os._exit(project.run("apply", "--auto-approve").code)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("victim", ["borrower", "claimant"])
def test_a_kill_at_each_step_leaks_no_claim_and_no_reservation(teams, claimed, tmp_path, monkeypatch, victim):
    a, b = claimed
    if victim == "claimant":
        a.apply()
    state, project = teams.admin.root / ".reconciler" / "sim.db", a if victim == "borrower" else b
    before = state.read_bytes()
    for step in itertools.count(1):
        state.write_bytes(before)
        if not killed_at(step, project):
            break
        if victim == "claimant":
            assert "to evict" not in a.expect(0, "plan").out, "a claim was served twice"
        with monkeypatch.context() as patch:
            later(patch, reserving.LEASE_SECONDS)
            assert not any(stake.reserved for stake in teams.stakes())
            later(patch, shared.WAIT_SECONDS)
            assert teams.stakes() == []
        project.run("force-unlock", re.search(r"lock id (\w+)", project.run("recover").err + "lock id none")[1])
        a.apply()
        b.apply()
        assert teams.column("used") == [600, 200]
        assert not any(wait.claim for stake in teams.stakes() for wait in stake.waits)
    assert step > 4


def test_only_a_cluster_that_workspaces_share_takes_a_policy(teams):
    teams.admin.write("reconciler.yaml", "name: admin\nprovider: {type: local}\nscheduling: {publish: true}\n")
    assert "scheduling.publish: the provider 'local' has no place" in teams.admin.mistakes()[0]
