"""The cost of a command as a process of its own."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

RECONCILER = (sys.executable, "-m", "reconciler")
# 3 and 4 say that some jobs found no room, which the tables report.
_SUCCESSFUL = (0, 3, 4)
# A child's peak memory starts at its parent's, so a small process starts the one that is measured.
_LAUNCHER = """
import os, sys, time
started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mebibytes: float

    @property
    def cells(self) -> tuple[str, str, str]:
        return f"{self.wall_seconds:.2f} s", f"{self.cpu_seconds:.2f} s", f"{self.peak_mebibytes:.0f} MiB"


COST_HEADINGS = ("wall time", "CPU time", "peak memory")


def measure(command: Sequence[str], runs: int, environment: Mapping[str, str] | None = None) -> tuple[Cost, str]:
    """The median cost, and what the last run printed."""
    costs, variables = [], {**os.environ, **(environment or {})}
    with tempfile.TemporaryDirectory() as scratch:
        report, printed = Path(scratch, "cost"), Path(scratch, "output")
        for _ in range(runs):
            with printed.open("w") as stream:
                launch = [sys.executable, "-S", "-c", _LAUNCHER, str(report), *command]
                done = subprocess.run(launch, stdout=stream, stderr=subprocess.PIPE, text=True, env=variables)
            if done.returncode not in _SUCCESSFUL:
                sys.exit(f"{' '.join(command)} exited with {done.returncode}: {done.stderr}")
            costs.append([*map(float, report.read_text().split())])
        output = printed.read_text()
    return Cost(*map(statistics.median, zip(*costs, strict=True))), output


def cost_of(command: Sequence[str]) -> Cost:
    return measure(command, 1)[0]


def least_in_turns(runs: int, *works: Callable[[], Cost]) -> list[Cost]:
    """The least that each work has cost. They take turns, so that all meet the same load on the machine."""
    turns = [[work() for work in works] for _ in range(runs)]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*turns, strict=True)]


def measure_plan(folder: Path, runs: int) -> tuple[Cost, dict[str, int]]:
    """The cost of `plan --format json`, and the plan's summary."""
    cost, output = measure([*RECONCILER, "-C", str(folder), "plan", "--format", "json"], runs)
    return cost, json.loads(output)["summary"]


def measure_apply(folder: Path) -> Cost:
    return measure([*RECONCILER, "-C", str(folder), "apply", "--auto-approve", "--format", "json"], 1)[0]
