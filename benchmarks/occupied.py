"""Small changes to a cluster that is in use. Each is timed against a baseline in the same run, in CPU time."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from compileall import compile_dir
from copy import deepcopy
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.fleets import plain
from benchmarks.process import RECONCILER, Cost, least_in_turns, measure
from benchmarks.section import Options, Row, verdict
from benchmarks.workload import Workload, job, node
from reconciler.cluster.resources import Resources

FIRST_RELEASE = "dadcee8"
_REPOSITORY = Path(__file__).resolve().parent.parent
_NODES = [node("node", Resources(64_000, 65_536), count=3)]
_SMALL = Resources(100, 64)


class _Command(NamedTuple):
    """A command in a workspace, and what it must print."""

    folder: Path
    expected: str
    arguments: tuple[str, ...] = ("plan",)
    environment: Mapping[str, str] = {}

    def cost(self) -> Cost:
        """On a copy, so that an apply has the same work each time."""
        with TemporaryDirectory() as scratch:
            shutil.copytree(self.folder, scratch, dirs_exist_ok=True)
            cost, output = measure([*RECONCILER, "-C", scratch, *self.arguments], 1, self.environment)
        assert self.expected in output, f"{self.arguments} did not print {self.expected!r}, but {output[-2000:]}"
        return cost


class _Comparison(NamedTuple):
    """The work should take at most `target` times as long as the baseline."""

    work: str
    command: _Command
    baseline: str
    other: _Command
    target: float


def occupied(options: Options) -> Iterator[Row]:
    """On `sim`, in CPU time. The work and its baseline take turns, and the least time of each counts."""
    yield "work", "CPU time", "baseline", "its CPU time", "ratio", "target", ""
    for case in CASES:
        with TemporaryDirectory() as scratch:
            for one in case(Path(scratch), options):
                costs = least_in_turns(options.runs, one.command.cost, one.other.cost)
                ours, theirs = (cost.cpu_seconds for cost in costs)
                ratio = f"{ours / theirs:.2f}×", f"{one.target:g}×", verdict(ours / theirs <= one.target)
                yield one.work, f"{ours:.2f} s", one.baseline, f"{theirs:.2f} s", *ratio


def _against_the_first_release(scratch: Path, options: Options) -> Iterator[_Comparison]:
    source = scratch / "source"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", _REPOSITORY, source], check=True)
    subprocess.run(["git", "-C", source, "checkout", "--quiet", FIRST_RELEASE], check=True)
    compile_dir(source, quiet=2)
    first = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join([str(source), str(source / "providers")])}
    fleet = plain(max(options.sized(1000), 10))
    small = Workload(_NODES, [job(f"job-{number}", _SMALL, 2) for number in range(5)])
    large = f"plan one changed job among {100 * len(fleet.jobs):,} instances"
    for number, (work, workload, target) in enumerate([(large, fleet, 0.5), ("a small plan", small, 1)]):
        ours, theirs = (
            _Command(_changed(scratch / f"{number}-{side}", workload, environment), "job-0", environment=environment)
            for side, environment in enumerate([{}, first])
        )
        yield _Comparison(work, ours, f"the same at `{FIRST_RELEASE}`", theirs, target)


def _rollout(scratch: Path, options: Options) -> Iterator[_Comparison]:
    fleet = plain(max(options.sized(100), 10) + 1)
    folder = _changed(scratch, Workload([*fleet.nodes, *_NODES], fleet.jobs))
    rolling = _Command(folder, "100 placed", ("apply", "--auto-approve"))
    work = f"roll 100 instances beside {100 * len(fleet.jobs) - 100:,} others"
    yield _Comparison(work, rolling, "its plan", _Command(folder, "job-0"), 3)


def _secrets(scratch: Path, options: Options) -> Iterator[_Comparison]:
    values = {f"VALUE_{number}": f"value-{number}" for number in range(options.sized(200))}

    def workload(value_of: Callable[[str], Any]) -> Workload:
        jobs = [job(f"job-{number}", _SMALL) for number in range(20)]
        for number, name in enumerate(values):
            _task(jobs[number % len(jobs)]).setdefault("env", {})[name] = value_of(name)
        return Workload(_NODES, jobs)

    secret, without = workload(lambda name: {"from_env": name}), workload(values.get)
    secret.write(scratch / "new")
    applied, plain_text = _changed(scratch / "secret", secret, values), _changed(scratch / "text", without)
    for work, folder, environment in [
        (f"a plan with {len(values)} `from_env` values", applied, values),
        ("the same before the first apply", scratch / "new", values),
        ("the same when one value has changed", applied, values | {"VALUE_0": "another"}),
    ]:
        command = _Command(folder, "job-0", environment=environment)
        yield _Comparison(work, command, "one without", _Command(plain_text, "job-0"), 2)


def _templates(scratch: Path, options: Options) -> Iterator[_Comparison]:
    def diff(count: int, distinct: int) -> _Command:
        """Every third line changes."""
        folder, random = scratch / f"{count}-{distinct}", Random(0)
        lines = [f"server web-{random.randrange(distinct)};" for _ in range(count)]
        workload = Workload(_NODES, [job("job-0", _SMALL)])
        template = {"destination": "local/app.conf", "data": "\n".join(lines)}
        _task(workload.jobs[0])["templates"] = [template]
        _apply(folder, workload, {})
        lines[::3] = (f"listen {random.randrange(distinct)};" for _ in lines[::3])
        template["data"] = "\n".join(lines)
        workload.write(folder)
        return _Command(folder, f"+     {lines[0]}")

    count = max(options.sized(10_000), 100)
    for kind, distinct in [("template", 10**9), ("template of repeated lines", 200)]:
        work, baseline = f"the diff of a {count:,}-line {kind}", f"that of {count // 10:,} lines"
        yield _Comparison(work, diff(count, distinct), baseline, diff(count // 10, distinct), 3)


CASES = (_against_the_first_release, _rollout, _secrets, _templates)


def _changed(folder: Path, workload: Workload, environment: Mapping[str, str] | None = None) -> Path:
    """Apply the workload, and then give its first job another command."""
    _apply(folder, workload, environment or {})
    first = deepcopy(workload.jobs[0])
    _task(first)["command"] = ["true", "again"]
    Workload(workload.nodes, [first, *workload.jobs[1:]]).write(folder)
    return folder


def _apply(folder: Path, workload: Workload, environment: Mapping[str, str]) -> None:
    workload.write(folder)
    measure([*RECONCILER, "-C", str(folder), "apply", "--auto-approve"], 1, environment)


def _task(document: dict[str, Any]) -> dict[str, Any]:
    task: dict[str, Any] = document["groups"]["main"]["tasks"]["app"]
    return task
