"""Time and memory, each of a whole process."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.fleets import FLEETS, with_winners
from benchmarks.process import (
    COST_HEADINGS,
    RECONCILER,
    Cost,
    cost_of,
    least_in_turns,
    measure,
    measure_apply,
    measure_plan,
)
from benchmarks.section import Options, Row, verdict
from benchmarks.workload import Workload, job, node
from reconciler.cluster.resources import Resources

_STEPS = ("first", "no change", "evicting")
_LEAST_EVICTED = 9000
_BARE_LOAD = """
import pathlib, sys, yaml
for path in pathlib.Path(sys.argv[1]).rglob("*.yaml"):
    list(yaml.load_all(path.read_bytes(), yaml.CSafeLoader))
"""


def trace(options: Options) -> Iterator[Row]:
    """The trace on `sim`, against a process that only loads the same files with PyYAML's CSafeLoader."""
    assert options.trace
    yield "command", *COST_HEADINGS, "target", ""
    with TemporaryDirectory() as scratch:
        options.trace.workload().write(folder := Path(scratch))
        load = [sys.executable, "-c", _BARE_LOAD, scratch]
        bare, cost = least_in_turns(options.runs, lambda: cost_of(load), lambda: measure_plan(folder, 1)[0])
        yield "bare load", *bare.cells, "", ""
        ratio = cost.wall_seconds / bare.wall_seconds
        yield "plan", *cost.cells, "3× the bare load", f"{verdict(ratio <= 3)}: {ratio:.1f}×"
        yield "apply", *measure_apply(folder).cells, "", ""
        yield "next plan", *measure_plan(folder, options.runs)[0].cells, "", ""


def scale(options: Options) -> Iterator[Row]:
    """Fleets on `sim`. Growth is the CPU time and the memory against a fleet a tenth the size."""
    yield "fleet", "plan", "placed", "evicted", "blocked", *COST_HEADINGS, "5 s, 1 GiB", "growth", "12×"
    sizes = (max(options.sized(size), 10) for size in (100, 1000))
    small, large = (_plans([fleet(size) for fleet in FLEETS.values()], options.runs) for size in sizes)
    for name, tenths, wholes in zip(FLEETS, small, large, strict=True):
        for step, (tenth, _), (cost, summary) in zip(_STEPS, tenths, wholes, strict=True):
            acts = summary["place"] > 0, summary["evict"] >= options.sized(_LEAST_EVICTED)
            assert acts == (step != "no change", step == "evicting"), f"the plan '{step}' of {name} has {summary}"
            counts = (f"{summary[key]:,}" for key in ("place", "evict", "blocked"))
            time, memory = cost.cpu_seconds / tenth.cpu_seconds, cost.peak_mebibytes / tenth.peak_mebibytes
            is_quick = verdict(cost.wall_seconds <= 5 and cost.peak_mebibytes < 1024)
            is_linear = verdict(max(time, memory) <= 12)
            yield name, step, *counts, *cost.cells, is_quick, f"{time:.1f}×, {memory:.1f}×", is_linear


def startup(options: Options) -> Iterator[Row]:
    """The small workspace has five jobs on three nodes."""
    yield "command", *COST_HEADINGS, "target", ""
    cost = measure([*RECONCILER, "--help"], options.runs)[0]
    yield "--help", *cost.cells, "0.15 s", verdict(cost.wall_seconds < 0.15)
    jobs = [job(f"job-{number}", Resources(500, 512), 2) for number in range(5)]
    with TemporaryDirectory() as scratch:
        Workload([node("node", Resources(4000, 8192), count=3)], jobs).write(Path(scratch))
        cost = measure_plan(Path(scratch), options.runs)[0]
    yield "plan of a small workspace", *cost.cells, "0.5 s", verdict(cost.wall_seconds <= 0.5)


def _plans(fleets: list[Workload], runs: int) -> list[tuple[tuple[Cost, dict[str, int]], ...]]:
    """For each fleet, the cost and the summary of each step."""
    with TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        folders = {Path(scratch, str(number)): fleet for number, fleet in enumerate(fleets)}
        for folder, fleet in folders.items():
            fleet.write(folder)
        first = [measure_plan(folder, runs) for folder in folders]
        list(pool.map(measure_apply, folders))  # not reported, so they may share the machine
        unchanged = [measure_plan(folder, runs) for folder in folders]
        for folder, fleet in folders.items():
            with_winners(fleet).write(folder)
        return list(zip(first, unchanged, [measure_plan(folder, runs) for folder in folders], strict=True))
