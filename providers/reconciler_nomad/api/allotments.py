"""What Nomad's scheduler has given an allocation: sizes, devices and ports."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from pydantic_core import from_json

from reconciler.plugins import Resources, added_up
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.devices import device_size, name_of


class Allotment(NamedTuple):
    """An allocation's `AllocatedResources`."""

    resources: Resources
    """What Nomad's scheduler reserves for it."""
    tasks: Sequence[str]
    main_tasks: Sequence[str]
    ports: Mapping[str, tuple[str, int]]
    addresses: Mapping[str, str]
    static_ports: tuple[int, ...]


@lru_cache(maxsize=4096)  # unless they have ports or devices, the allocations of a group are given the same
def read_allotment(text: bytes) -> Allotment:
    allocated = from_json(text) or {}
    shared, tasks = allocated.get("Shared") or {}, allocated.get("Tasks") or {}
    lifecycles, ports = allocated.get("TaskLifecycles") or {}, _ports(shared, tasks)
    networks = (network for holder in (shared, *tasks.values()) for network in holder.get("Networks") or ())
    return Allotment(
        resources=_reserved(tasks, lifecycles),
        tasks=tuple(tasks),
        main_tasks=[name for name in tasks if not lifecycles.get(name)],
        ports=ports,
        addresses={label: f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}" for label, (ip, port) in ports.items()},
        static_ports=tuple({port["Value"] for network in networks for port in network.get("ReservedPorts") or ()}),
    )


def _reserved(tasks: Json, lifecycles: Json) -> Resources:
    if not any(lifecycles.values()):
        return _total(tasks.values())
    phases, always = defaultdict(list), []
    for name, task in tasks.items():
        # Reserved cores and devices stay with their task while it does not run.
        size = _total([task])
        always.append(size._replace(cpu=size.cpu if size.cores else 0, memory=0))
        lifecycle = lifecycles.get(name) or {}
        hook = lifecycle.get("Hook", "poststart")
        for phase in {hook, "poststart"} if lifecycle.get("Sidecar") else {hook}:
            phases[phase].append(size.minus(always[-1]))
    return added_up([reduce(Resources.at_least, map(added_up, phases.values()), Resources()), *always])


def _total(tasks: Iterable[Json]) -> Resources:
    cpu = memory = cores = 0
    devices = []
    for task in tasks:
        cpu += task["Cpu"]["CpuShares"]
        memory += task["Memory"]["MemoryMB"]
        cores += len(task["Cpu"].get("ReservedCores") or ())
        for device in task.get("Devices") or ():
            devices.append(device_size(name_of(device), len(device["DeviceIDs"])))
    return reduce(Resources.plus, devices, Resources(cpu, memory, cores=cores))


def _ports(shared: Json, tasks: Json) -> dict[str, tuple[str, int]]:
    found = {port["Label"]: (port["HostIP"], port["Value"]) for port in shared.get("Ports") or ()}
    for name, task in tasks.items():
        for network in task.get("Networks") or ():
            for port in (*(network.get("ReservedPorts") or ()), *(network.get("DynamicPorts") or ())):
                label = f"{name}.{port['Label']}" if port["Label"] in found else port["Label"]
                found[label] = network["IP"], port["Value"]
    return found
