"""How well each node suits a group. Lower is better."""

from collections.abc import Iterator
from functools import reduce
from math import inf
from typing import NamedTuple

import numpy as np

from reconciler.cluster.resources import Resources, added_up
from reconciler.planner.rules.limits.nodes import resource, resources
from reconciler.planner.state.arrays import Floats, Ints, Mask
from reconciler.planner.state.capacity import Capacity, FreeCapacity
from reconciler.planner.state.model import GroupInfo
from reconciler.planner.state.nodes import NodeTable
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.group import Group
from reconciler.spec.job import Job

# A tight fit counts for at most 1. These weights rank the other aims above it.
_STRANDED_GPU = 10.0
# A node may offer 1000 shares of one device. All of them together weigh no more than this many GPUs.
_MOST_GPUS = 8
PREFERENCE = 1000.0
ROUNDING = 1e-6


class _Device(NamedTuple):
    """GPUs or a named resource, which are of no use without cpu and memory beside them."""

    capacity: Capacity
    per_cpu: float
    """How many one unit of CPU keeps busy in this workspace's mix of jobs."""
    per_memory: float
    weight: float
    """Of one that is stranded, in GPUs."""

    def stranded(self, cpu: Ints, memory: Ints, free: Ints) -> Floats:
        """The free ones that the free CPU and memory beside them could not keep busy."""
        fed: Floats = np.minimum(cpu * self.per_cpu, memory * self.per_memory)
        np.maximum(free - fed, 0, out=fed)
        return fed if self.weight == 1 else fed * self.weight


class Scores:
    """The packing algorithm's score, and the penalty for stranded devices and missed affinities, which outranks it."""

    def __init__(self, state: PlanState) -> None:
        self._resources, self._table = resources(state), state.table
        self._share = 1 / np.maximum(state.table.usable, 1)
        self._least_share: list[float] = self._share.min(axis=1, initial=1).tolist()
        self._devices = list(_devices(state))
        self.has_devices: Mask = state.table.usable_of("gpu") != 0
        """The nodes on which something could be stranded."""
        for device in self._devices:
            self.has_devices |= state.table.usable_of(device.capacity.name) != 0

    def of(self, group: GroupInfo, nodes: Ints, room: FreeCapacity) -> tuple[Floats, Floats]:
        """Each node's score and penalty for one more instance."""
        cpu, memory, gpu = (room.free_on(resource, nodes) for resource in self._resources)
        size = group.steady
        left = cpu - size.cpu, memory - size.memory, gpu - size.gpu
        score: Floats = (np.array(left) * self._share.take(nodes, axis=1)).sum(axis=0) / 3
        penalty: Floats = np.zeros(len(nodes))
        for device in self._devices:
            name = device.capacity.name
            free = gpu if name == "gpu" else room.free_on(device.capacity, nodes)
            after = device.stranded(*left[:2], left[2] if name == "gpu" else free - size.amount(name))
            penalty += _STRANDED_GPU * (after - device.stranded(cpu, memory, free))
        if group.affinity is not None:
            penalty -= PREFERENCE * group.affinity[nodes]
        return -score if group.algorithm == "spread" else score, penalty

    def growth(self, group: GroupInfo) -> Floats:
        """By how much each instance that a node takes changes its score."""
        growth: Floats = np.array(group.steady) @ self._share / 3 * (1 if group.algorithm == "spread" else -1)
        return growth

    def bulk(self, size: Resources) -> float:
        """The largest share of the largest node that this size takes."""
        shares = [amount * share for amount, share in zip(size, self._least_share, strict=True)]
        for name, amount in size.others.items():
            shares.append(amount / int(self._table.usable_of(name).max(initial=1)))
        return max(shares)

    def until_penalty(
        self, group: GroupInfo, node: int, room: FreeCapacity, most: int, limit: float
    ) -> tuple[int, float]:
        """How many instances the node takes before one would have a penalty above `limit`, and that penalty."""
        if not (self._devices and most > 1 and self.has_devices[node]):
            return most, inf
        stranded = self._stranded(group, np.array([node]), room, np.arange(1, most + 1))
        penalties = _STRANDED_GPU * (stranded[1:] - stranded[:-1])
        penalties -= 0 if group.affinity is None else PREFERENCE * group.affinity[node]
        worse = np.flatnonzero(penalties > limit + ROUNDING)
        return (int(worse[0]) + 1, float(penalties[worse[0]]) + ROUNDING) if len(worse) else (most, inf)

    def stranding(self, group: GroupInfo, nodes: Ints, room: FreeCapacity, count: int = 1) -> Floats:
        """How many more GPUs, or their like, each node strands with this many more instances, or fewer."""
        if not self._devices:
            return np.zeros(len(nodes))
        return self._stranded(group, nodes, room, count) - self._stranded(group, nodes, room, 0)

    def _stranded(self, group: GroupInfo, nodes: Ints, room: FreeCapacity, count: int | Ints) -> Floats:
        def left(capacity: Capacity) -> Ints:
            return room.free_on(capacity, nodes) - count * group.steady.amount(capacity.name)

        cpu, memory = map(left, self._resources[:2])
        return reduce(np.add, (device.stranded(cpu, memory, left(device.capacity)) for device in self._devices))


def _devices(state: PlanState) -> Iterator[_Device]:
    """Those that the workspace asks for."""
    counts = (pair for job_state in state.job_states for pair in job_state.counts.items())
    sizes = [size for group, count in counts if (size := group.steady).gpu or size.others for _ in range(count)]
    for name in ("gpu", *sorted({name for size in sizes if size.others for name in size.named})):
        asked = added_up(size for size in sizes if size.amount(name))
        if amount := asked.amount(name):
            weight = 1 if name == "gpu" else _MOST_GPUS / int(state.table.usable_of(name).max(initial=_MOST_GPUS))
            yield _Device(resource(state, name), amount / max(asked.cpu, 1), amount / max(asked.memory, 1), weight)


def affinity_of(table: NodeTable, job: Job, group: Group) -> Floats | None:
    """For each node, the sum of the weights of the affinities that it meets. None if there are no affinities."""
    rules = job.affinities_of(group)
    if not rules:
        return None
    weights: Floats = np.zeros(len(table))
    for rule in rules:
        weights[table.meeting(rule)] += rule.weight
    return weights
