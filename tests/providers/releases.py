"""Canaries, `promote`, `restart` and `rollback`, as they must go on every provider."""

from collections import Counter

from e2e.harness import eventually
from reconciler import Workspace


def unless_bad(script):
    return f'[ "$V" != bad ] || exit 1; {script}'


class Releases:
    """`make(env, count, update)` gives the service `web`, which serves the page $V unless that is "bad".

    The caller polls it from outside through all that follows `start`.
    """

    def __init__(self, project, make, count=2):
        self.project, self._make, self.count = project, make, count

    def declare(self, version, env=None, **update):
        self.project.declare(self._make({"V": version, **(env or {})}, self.count, update))

    def start(self):
        self.declare("1", canary=1, promote="manual")
        self.do("apply")

    def running(self):
        with Workspace(self.project.root) as workspace:
            return {one.id: one for one in workspace.status().instances if one.is_live}

    def do(self, command, *arguments, code=0):
        """Also see that the plan has told how many start and stop."""
        before = self.running().keys()
        result = self.project.expect(code, command, *arguments, "--auto-approve", "--format", "json")
        if code == 0:
            after, summary = self.running().keys(), result.json["summary"]
            assert (len(after - before), len(before - after)) == (summary["place"], summary["stop"]), result
        return result

    def canaries(self):
        return {key for key, one in self.running().items() if one.canary}

    def check_manual(self):
        project, manual = self.project, {"canary": 1, "promote": "manual"}
        old = self.running().keys()

        self.declare("bad", **manual | {"min_healthy": "3s"})
        self.do("apply", code=5)
        eventually(lambda: self.running().keys() == old)

        self.declare("2", **manual)
        (planned,) = self.do("apply").json["jobs"]
        waiting, words = self.running().keys(), "run: reconciler promote default/web"
        assert old < waiting and self.canaries() == waiting - old and len(waiting) == self.count + 1
        assert words in planned["promotion"] and words in project.expect(0, "status").out
        assert words in project.expect(0, "plan", "--detailed-exitcode").out
        assert project.expect(0, "drift", "--format", "json").json["unpromoted"] == ["default/web"]
        self.do("apply")
        assert "promote it or roll it back first" in self.do("restart", "web", code=1).err
        assert self.running().keys() == waiting

        assert "the files now differ" in self.do("rollback", "web").json["warnings"][-1]
        assert self.running().keys() == old

        self.do("apply")
        canaries = self.canaries()
        self.do("promote", "web")
        assert canaries <= self.running().keys() and old.isdisjoint(self.running()) and not self.canaries()
        assert project.is_in_sync()

    def check_restart_and_rollback(self):
        """After `check_manual`. Neither waits at a canary."""
        project, before = self.project, self.running()
        self.do("restart", "web")
        restarted = self.running().keys()
        assert restarted.isdisjoint(before) and len(restarted) == self.count
        assert project.is_in_sync() and project.run("drift").code == 0

        self.do("rollback", "web")
        assert restarted.isdisjoint(self.running())
        self.declare("1", canary=1, promote="manual")
        assert project.is_in_sync()
        applies = project.expect(0, "history", "--format", "json").json["applies"]
        assert [one["command"] for one in applies[:4]] == ["rollback", "restart", "promote", "apply"]

    def check_auto(self):
        old = self.running().keys()
        self.declare("bad", canary=self.count, min_healthy="3s")
        self.do("apply", code=5)
        eventually(lambda: self.running().keys() == old)
        self.declare("3", canary=self.count)
        actions = self.do("apply").json["actions"]
        assert Counter((one["wave"], one["action"], "canary" in one) for one in actions) == {
            (0, "place", True): self.count,
            (1, "stop", False): self.count,
        }
        assert self.project.is_in_sync()
