"""The real command on the local provider."""

import http.client
import json
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import psutil

from support import Project, Result, task

PATIENCE = 120
QUICK = {"min_healthy": "100ms", "deadline": "2m"}

_PROBE = Path(__file__).with_name("probe.py")


def probe(label: str, mode: str = "idle", cpu: int = 100, **fields: Any) -> dict[str, Any]:
    return task(cpu, command=[sys.executable, str(_PROBE), label, mode], **fields)


def service(name: str, tasks: dict[str, Any], update: dict[str, Any] | None = None, **group: Any) -> dict[str, Any]:
    return {"name": name, "update": QUICK | (update or {}), "groups": {"main": {"tasks": tasks, **group}}}


def web(version: str, count: int = 1, password: bool = False, **update: Any) -> dict[str, Any]:
    env = {"VERSION": version} | ({"PASSWORD": {"from_env": "SHOP_PASSWORD"}} if password else {})
    tasks, checks = {"app": probe("web", "serve", env=env)}, [{"type": "http", "port": "http"}]
    return service("web", tasks, update, count=count, ports={"http": "dynamic"}, checks=checks)


def eventually(look: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return seen


def fetch(port: int) -> str:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().read().decode()


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def events_in(root: Path, **wanted: str) -> list[dict[str, Any]]:
    """What the probes have recorded, oldest first."""
    file = root / "events.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [event for event in map(json.loads, lines) if wanted.items() <= event.items()]


class LocalProject(Project):
    provider = "local"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.program = Path(sys.executable).with_name("reconciler")
        inherited = {name: value for name, value in os.environ.items() if not re.match("RECONCILER_|PYTHON", name)}
        # The examples run `python3`.
        self.environment = inherited | {"PATH": f"{self.program.parent}{os.pathsep}{os.environ['PATH']}"}
        self._started: list[subprocess.Popen] = []

    def start(self, *arguments: object, **streams: Any) -> subprocess.Popen:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command = [self.program, *map(str, arguments)]
        self._started.append(subprocess.Popen(command, cwd=self.root, env=self.environment, text=True, **streams))
        return self._started[-1]

    def finish(self, process: subprocess.Popen) -> Result:
        out, err = process.communicate(timeout=PATIENCE)
        return Result(process.returncode, out, err)

    def run(self, *arguments: object) -> Result:
        return self.finish(self.start(*arguments))

    def events(self, **wanted: str) -> list[dict[str, Any]]:
        return events_in(self.root, **wanted)

    def starts(self, **wanted: str) -> list[dict[str, Any]]:
        return self.events(event="start", **wanted)

    def output(self, instance: str, expected: str) -> str:
        """The instance's log, once it holds this text."""
        return eventually(lambda: text if expected in (text := self.run("logs", instance).out) else None)

    def clean_up(self) -> None:
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.communicate()
        if (state := self.root / ".reconciler" / "local.db").exists() and self.run("destroy", "--auto-approve").code:
            state.unlink()  # the supervisors then stop their tasks, and exit


class Terminal:
    """A command whose three streams are one pseudo-terminal."""

    def __init__(self, project: LocalProject, *arguments: object) -> None:
        self._ours, theirs = os.openpty()
        project.environment |= {"TERM": "xterm", "COLUMNS": "120"}
        self._process = project.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self._seen = b""

    @property
    def screen(self) -> str:
        return self._seen.decode(errors="replace")

    def answer(self, prompt: str, text: str) -> None:
        while prompt not in self.screen:
            assert self._read(), self.screen
        os.write(self._ours, text.encode())

    def finish(self) -> int:
        while self._read():
            pass
        os.close(self._ours)
        return self._process.wait(PATIENCE)

    def _read(self) -> bool:
        assert select.select([self._ours], [], [], PATIENCE)[0], self.screen
        try:
            chunk = os.read(self._ours, 65536)
        except OSError:  # how Linux says that the other end is closed
            return False
        self._seen += chunk
        return bool(chunk)
