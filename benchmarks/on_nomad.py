"""What reconciler costs on top of Nomad."""

import json
import logging
import sys
from collections.abc import Iterator
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.native_nomad import CONNECTIONS, NomadServer, native_job, nomad_server
from benchmarks.process import RECONCILER, Cost, cost_of, least_in_turns, measure
from benchmarks.rigs import nomad_obstacle
from benchmarks.section import Options, Row, verdict
from benchmarks.workload import job
from reconciler import Workspace
from reconciler.cluster.resources import Resources

_INSTANCES_PER_JOB = 100
_NODES_PER_JOB = 10
_NODE = Resources(16_000, 65_536)
_BARE_READ = """
import gc, gzip, http.client, json, sys, threading
from concurrent.futures import ThreadPoolExecutor
gc.disable()
own = threading.local()
def connect():
    own.connection = http.client.HTTPConnection(sys.argv[1].removeprefix("http://"))
def read(url):
    own.connection.request("GET", url, headers={"Accept-Encoding": sys.argv[3]})
    answer = own.connection.getresponse()
    body = answer.read()
    assert answer.status == 200, body
    json.loads(gzip.decompress(body) if answer.headers["Content-Encoding"] == "gzip" else body)
with ThreadPoolExecutor(16, initializer=connect) as pool, open(sys.argv[2]) as urls:
    list(pool.map(read, json.load(urls)))
"""


def nomad(options: Options) -> Iterator[Row]:
    """Jobs of 100 instances on a real Nomad server, with a tenth as many simulated nodes as instances."""
    yield "command", "instances", "time", "compared with", "its time", "ratio", "target", ""
    if why := nomad_obstacle():
        yield "", "", "", f"Nomad: {why}", "", "", "", "**not measured**"
        return
    random = Random(0)
    sizes = {
        f"job-{number}": Resources(random.randrange(500, 1501, 50), random.randrange(512, 4097, 256))
        for number in range(options.sized(100))
    }
    nodes = [_NODE] * (len(sizes) * _NODES_PER_JOB)
    with nomad_server(nodes) as server:
        jobs = [native_job(name, {size: _INSTANCES_PER_JOB}) for name, size in sizes.items()]
        native = server.submit(jobs, CONNECTIONS)
        instances = _all_placed(server, len(sizes))
    for placement in ("exact", "cluster"):
        with nomad_server(nodes) as server, TemporaryDirectory() as scratch:
            jobs = [job(name, size, _INSTANCES_PER_JOB, placement=placement) for name, size in sizes.items()]
            server.write_workspace(folder := Path(scratch), jobs)
            cost = measure([*RECONCILER, "-C", scratch, "apply", "--auto-approve", "--no-wait"], 1)[0]
            seconds = cost.wall_seconds + server.await_scheduler()
            _all_placed(server, len(sizes))
            yield f"`apply`, {placement}", instances, *_compared(seconds, "native submission", native, 2)
            drift, bare = _drift_and_bare_read(server, folder, options.runs)
            for clock, ours, theirs in (
                ("CPU", drift.cpu_seconds, bare.cpu_seconds),
                ("wall", drift.wall_seconds, bare.wall_seconds),
            ):
                command = f"`drift`, {placement}, {clock} time"
                yield command, instances, *_compared(ours, "reading the same URLs", theirs, 2)


def _drift_and_bare_read(server: NomadServer, folder: Path, runs: int) -> tuple[Cost, Cost]:
    """The bare read counts with gzip or without, whichever is quicker."""
    (urls := folder / "urls.json").write_text(json.dumps(_read_by_drift(folder)))
    reader = [sys.executable, "-c", _BARE_READ, server.address, str(urls)]
    commands = [*RECONCILER, "-C", str(folder), "drift"], [*reader, "identity"], [*reader, "gzip"]
    drift, *reads = least_in_turns(runs, *(partial(cost_of, command) for command in commands))
    return drift, Cost(*map(min, *reads))


def _compared(seconds: float, other: str, other_seconds: float, target: float) -> Row:
    ratio = seconds / other_seconds
    return f"{seconds:.2f} s", other, f"{other_seconds:.2f} s", f"{ratio:.1f}×", f"{target}×", verdict(ratio <= target)


def _all_placed(server: NomadServer, jobs: int) -> str:
    placed = len(server.allocations())
    assert placed == jobs * _INSTANCES_PER_JOB, f"Nomad has {placed} allocations"
    return f"{placed:,}"


def _read_by_drift(folder: Path) -> list[str]:
    """Each URL once, as the provider logs them."""
    log, kept = logging.getLogger("reconciler_nomad.api.client"), BufferingHandler(sys.maxsize)
    log.setLevel(logging.DEBUG)
    log.addHandler(kept)
    with Workspace(folder) as workspace:
        workspace.drift()
    log.removeHandler(kept)
    requests = (record.getMessage().split() for record in kept.buffer)
    return list(dict.fromkeys(url for _, url, status in requests if status == "200"))
