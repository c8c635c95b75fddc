"""Large workloads. At a size of 1,000 they have 1,000 jobs of 100 instances, and 5,000 nodes."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from benchmarks.workload import Document, Workload, job, node
from reconciler.cluster.resources import Resources

_INSTANCES_PER_JOB = 100
_NODES_PER_JOB = 5
_NODES_PER_RACK = 25
_NODE = Resources(16_000, 65_536)
_LOW_PRIORITY, _HIGH_PRIORITY = 20, 80


def plain(size: int) -> Workload:
    """It takes about 94% of the cluster's CPU."""
    return _fleet(size, lambda number, steady: {})


def mixed(size: int) -> Workload:
    """Of every five jobs, one has constraints, one a spread, one is a gang, and one has a prestart burst."""

    def features(number: int, steady: Resources) -> dict[str, Any]:
        rules = [
            {"attribute": "meta.zone", "operator": "!=", "value": f"z{number % 4}"},
            {"operator": "distinct_hosts"},
        ]
        kinds: list[dict[str, Any]] = [
            {"constraints": rules},
            {"spread": [{"attribute": "meta.zone" if number % 2 else "meta.rack"}]},
            {"gang": True},
            {"prestart": steady._replace(cpu=4 * steady.cpu)},
            {},
        ]
        return kinds[number % len(kinds)]

    return _fleet(size, features)


def overfull(size: int) -> Workload:
    """The mixed fleet, and as many jobs again: too large, with no matching node, or of any size but too late."""
    fleet, random = mixed(size), Random(0)

    def late(name: str, **fields: Any) -> Document:
        steady = Resources(random.randrange(1000, _NODE.cpu, 50), random.randrange(1024, _NODE.memory // 2, 256))
        return job(name, steady, random.choice([5, 10, 20]), priority=random.choice([10, 15]), **fields)

    kinds: list[Callable[[str], Document]] = [
        lambda name: job(name, Resources(2 * _NODE.cpu, 1024), 10),
        lambda name: job(name, Resources(500, 1024), 10, constraints=[{"attribute": "meta.zone", "value": name}]),
        partial(late, gang=True, type="batch"),
        partial(late, type="batch"),
        late,
    ]
    extra = [kinds[number % len(kinds)](f"extra-{number}") for number in range(size)]
    return Workload(fleet.nodes, [*fleet.jobs, *extra])


def with_winners(fleet: Workload) -> Workload:
    """Urgent jobs on top, which need about a tenth of the running instances evicted."""
    count = len(fleet.nodes) * _NODES_PER_RACK // _NODES_PER_JOB // 10
    winners = [job(f"urgent-{n}", Resources(2000, 2048), 72, priority=_HIGH_PRIORITY) for n in range(count)]
    return Workload(fleet.nodes, [*fleet.jobs, *winners])


FLEETS = {"plain": plain, "mixed": mixed, "overfull": overfull}


def _fleet(size: int, features: Callable[[int, Resources], dict[str, Any]]) -> Workload:
    random = Random(0)
    nodes = [
        node(f"rack{rack}", _NODE, count=_NODES_PER_RACK, meta={"rack": f"r{rack}", "zone": f"z{rack % 4}"})
        for rack in range(size * _NODES_PER_JOB // _NODES_PER_RACK)
    ]
    jobs = []
    for number in range(size):
        steady = Resources(random.randrange(500, 1001, 50), random.randrange(512, 4097, 256))
        fields = features(number, steady)
        jobs.append(job(f"job-{number}", steady, _INSTANCES_PER_JOB, priority=_LOW_PRIORITY, **fields))
    return Workload(nodes, jobs)
