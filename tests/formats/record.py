"""Record what this release stores, for later ones to open: PYTHONPATH=tests python -m formats.record NAME

Add a folder when a format's version rises. Never record a released one again.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from e2e.harness import eventually
from faults.child import Point, kill, run
from faults.stage import JOBS
from reconciler.store import lock
from reconciler_local import provider
from support import Project, job

BATCH = job("report", type="batch")
BATCH["groups"]["main"]["tasks"]["app"]["command"] = ["true"]


class Recorder(Project):
    def __init__(self, root, provider):
        super().__init__(root)
        self.provider = provider
        self.configure(variables={"tag": {"default": "0"}})

    def run(self, *arguments, **options):
        return run(self, *arguments, **options)[0]

    def dump_state(self, target):
        with closing(sqlite3.connect(self.root / ".reconciler" / f"{self.provider}.db")) as state:
            lines = [f"PRAGMA user_version = {state.execute('PRAGMA user_version').fetchone()[0]};", *state.iterdump()]
        target.write_text("\n".join(lines).replace(str(self.root), "/workspace") + "\n")


def record(target, scratch):
    target.mkdir(exist_ok=True)
    sim = Recorder(scratch / "sim", "sim")
    sim.declare(*JOBS["old"])
    sim.apply("--var", "tag=1")
    shutil.copy(sim.root / "jobs/all.yaml", target / "old.yaml")
    sim.declare(*JOBS["new"])
    shutil.copy(sim.root / "jobs/all.yaml", target / "new.yaml")
    sim.expect(0, "plan", "--out", target / "plan.json")
    sim.expect(0, "snapshot", "--out", target / "snapshot.json")
    sim.dump_state(target / "settled.sql")
    sim.run("apply", "--auto-approve", faults={Point("after", "commit", 2): kill})
    sim.dump_state(target / "interrupted.sql")

    local = Recorder(scratch / "local", "local")
    local.declare(BATCH)
    local.apply()
    eventually(lambda: local.instances()["report/main[0]"]["status"] == "complete")
    local.apply()
    shutil.copy(local.root / "jobs/all.yaml", target / "batch.yaml")
    local.dump_state(target / "local.sql")


if __name__ == "__main__":
    # Nothing of the recording machine belongs in a fixture.
    os.environ.clear()
    os.environ["PATH"] = os.defpath
    lock.whoami = lambda: "ci@runner (pid 1)"
    provider.Translator = partial(provider.Translator, parents={})
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(__file__).with_name(sys.argv[1]), Path(scratch).resolve())
