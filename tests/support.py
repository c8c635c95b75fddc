"""A workspace folder to test with, and short ways to write its jobs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from reconciler import Workspace
from reconciler.cli import run
from reconciler.loader.files import WorkspaceFiles
from reconciler.plugins import Instance
from reconciler.spec.job import Job

REPOSITORY = Path(__file__).parent.parent
EXAMPLES = REPOSITORY / "examples"


def node(name: str, cpu: int = 1000, **fields: Any) -> dict[str, Any]:
    return {"name": name, "cpu": cpu, "memory": "64Gi", **fields}


def task(cpu: int = 100, **fields: Any) -> dict[str, Any]:
    return {"command": ["sleep", "600"], "resources": {"cpu": cpu, "memory": 64}, **fields}


def job(name: str, cpu: int = 100, *, count=None, env=None, prestart=None, group=None, **fields: Any) -> dict[str, Any]:
    """A job with the group `main`, which has the task `app`, and `init` if there is a prestart size."""
    tasks = {"app": task(cpu, env=env or {})}
    if prestart:
        tasks["init"] = task(prestart, lifecycle="prestart")
    counted = {} if count is None else {"count": count}
    return {"name": name, "groups": {"main": {"tasks": tasks, **counted, **(group or {})}}, **fields}


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)


class Project:
    """A workspace's files, and the commands that tests run on them. A subclass says how a command is run."""

    provider: str

    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def run(self, *arguments: object) -> Result:
        raise NotImplementedError

    def expect(self, code: int, *arguments: object) -> Result:
        result = self.run(*arguments)
        assert result.code == code, result
        return result

    def apply(self, *arguments: object, code: int = 0) -> Result:
        return self.expect(code, "apply", "--auto-approve", *arguments)

    def write(self, path: str, content: str | bytes) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def configure(self, *nodes: dict[str, Any], **fields: Any) -> None:
        provider = {"type": self.provider, "nodes": "nodes.yaml"}
        self.write("reconciler.yaml", yaml.safe_dump({"name": "shop", "provider": provider, **fields}))
        self.write("nodes.yaml", yaml.safe_dump(list(nodes or [node("a")])))

    def declare(self, *jobs: dict[str, Any]) -> None:
        self.write("jobs/all.yaml", yaml.safe_dump_all(jobs))

    def instances(self, *arguments: object) -> dict[str, dict[str, Any]]:
        listed = self.expect(0, "status", "--format", "json", *arguments).json["instances"]
        return {one["instance"].removeprefix("default/"): one for one in listed}

    def is_in_sync(self) -> bool:
        return self.run("plan", "--detailed-exitcode") == Result(0, "No changes. The cluster matches the files.\n", "")

    def contents(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}


class SimProject(Project):
    """Runs commands in this process."""

    provider = "sim"

    def __init__(self, root: Path, capsys: Any) -> None:
        super().__init__(root)
        self._capsys = capsys

    def run(self, *arguments: object) -> Result:
        self._capsys.readouterr()
        code = run(["-C", str(self.root), *map(str, arguments)])
        return Result(code, *self._capsys.readouterr())

    def workspace(self) -> Workspace:
        return Workspace(self.root)

    def alter(self, change: Callable[[Instance], Instance | None]) -> None:
        """Change each instance behind reconciler's back. One for which `change` gives None vanishes."""
        with self.workspace() as workspace:
            state = workspace._provider.store
            state._claimant = next((name for (name,) in state.query("SELECT claimant FROM claims")), None)
            changed = {one.id: change(one) for one in state.instances_of(state.workspace)}
            state.remove([key for key, one in changed.items() if one is None])
            state.edit(changed, lambda one: changed[one.id])

    def load(self, **variables: Any) -> list[Job]:
        files = WorkspaceFiles(self.root, variables)
        jobs = files.read_jobs()
        files.raise_problems()
        return jobs

    def mistakes(self, *arguments: object) -> list[str]:
        """What `validate` lists under its heading."""
        return self.expect(1, "validate", *arguments).err.splitlines()[1:]
