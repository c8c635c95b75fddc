"""The trace, on each scheduler in turn."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.mixes import while_total_fits
from benchmarks.native_nomad import native_job, nomad_server
from benchmarks.process import RECONCILER, measure
from benchmarks.rigs import kubernetes_obstacle, nomad_obstacle
from benchmarks.section import Options, Row, verdict
from benchmarks.workload import one_job_each
from reconciler.cluster.resources import Resources

_TIMES_FASTER = 10


class _Outcome(NamedTuple):
    scheduler: str
    timed: str
    seconds: float
    placed: Sequence[Resources] | None = None
    is_scheduling_alone: bool = False


def peers(options: Options) -> Iterator[Row]:
    """The trace on real schedulers. The target for `plan` is all pods, 10× as fast as any peer's scheduling alone."""
    from benchmarks.bound import most_placed  # scipy is slow to import

    assert options.trace
    nodes = options.trace.nodes[:: max(round(1 / options.scale), 1)]
    pods = list(while_total_fits(options.trace.pods, nodes))
    gpus = sum(node.gpu for node in nodes)

    def leftovers(placed: Sequence[Resources] | None) -> Row:
        return ("", "") if placed is None else (f"{len(pods) - len(placed):,}", f"{gpus - _gpus(placed):,}")

    yield "scheduler", "pods left out", "GPUs idle", "what is timed", "time", "against `plan`", ""
    most_pods, most_gpus = most_placed(pods, nodes, lambda pod: 1), most_placed(pods, nodes, lambda pod: pod.gpu)
    yield "the linear program's bound", f"{len(pods) - most_pods:,}", f"{gpus - most_gpus:,}", "", "", "", ""
    ours = _reconciler(pods, nodes, options.runs)
    is_whole = len(ours.placed or ()) == len(pods)
    yield ours.scheduler, *leftovers(ours.placed), ours.timed, f"{ours.seconds:.2f} s", "", verdict(is_whole)
    for name, obstacle, run in (("Nomad", nomad_obstacle, _nomad), ("kube-scheduler", kubernetes_obstacle, _kube)):
        if why := obstacle():
            yield name, "", "", why, "", "", "**not measured**"
            continue
        for peer in run(pods, nodes):
            ratio = peer.seconds / ours.seconds
            judged = verdict(ratio >= _TIMES_FASTER) if peer.is_scheduling_alone else ""
            yield peer.scheduler, *leftovers(peer.placed), peer.timed, f"{peer.seconds:.1f} s", f"{ratio:.1f}×", judged


def _reconciler(pods: Sequence[Resources], nodes: Sequence[Resources], runs: int) -> _Outcome:
    with TemporaryDirectory() as scratch:
        one_job_each(pods, nodes).write(Path(scratch))
        cost, output = measure([*RECONCILER, "-C", scratch, "plan", "--format", "json"], runs)
    placed = [Resources(**one["resources"]) for one in json.loads(output)["actions"] if one["action"] == "place"]
    return _Outcome("reconciler", "`plan`, as a whole process", cost.wall_seconds, placed)


def _nomad(pods: Sequence[Resources], nodes: Sequence[Resources]) -> Iterator[_Outcome]:
    sizes = {f"pod-{number}": size for number, size in enumerate(pods)}
    jobs = [native_job(name, {size: 1}) for name, size in sizes.items()]
    with nomad_server(nodes) as server:
        name = f"Nomad {server.version}"
        seconds, counts = server.dry_run(jobs)
        fits = {pod: any(not pod.lacking_from(node) for node in set(nodes)) for pod in set(pods)}
        assert counts == [[int(fits[pod])] for pod in pods], "a dry run did not place a pod that an empty node can hold"
        yield _Outcome(name, "a dry run of each job", seconds, is_scheduling_alone=True)
        groups = Counter(pods)
        seconds, (placed,) = server.dry_run([native_job("trace", groups)])
        found = [size for size, count in zip(groups, placed, strict=True) for _ in range(count)]
        assert found, "the dry run of all pods placed none"
        yield _Outcome(name, "one dry run of all pods as one job", seconds, found, is_scheduling_alone=True)
        seconds = server.submit(jobs, connections=1)
        yield _Outcome(name, "placing, with its writes", seconds, [sizes[one["JobID"]] for one in server.allocations()])


def _kube(pods: Sequence[Resources], nodes: Sequence[Resources]) -> Iterator[_Outcome]:
    from benchmarks.native_kubernetes import schedule

    done = schedule(pods, nodes)
    name = f"kube-scheduler {done.version}"
    yield _Outcome(name, "its algorithm timer", done.algorithm_seconds, is_scheduling_alone=True)
    yield _Outcome(name, "placing, with its start and its writes", done.wall_seconds, done.placed)


def _gpus(pods: Sequence[Resources]) -> int:
    return sum(pod.gpu for pod in pods)
