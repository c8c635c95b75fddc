"""Nomad's nodes as the planner's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from reconciler.plugins import Instance, Node, OnDemand, Resources, added_up, use_by_namespace
from reconciler_nomad.api.allocations import Allocation
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.devices import GPU_DEVICE, device_size, kind_of, models, name_of
from reconciler_nomad.api.nodes import Nodes, status_of


def describe_nodes(nodes: Nodes, allocations: Iterable[Allocation], ours: Iterable[Instance]) -> tuple[Node, ...]:
    """Whatever is used beyond what our instances account for is foreign."""
    used, owned = defaultdict[str, list[Resources]](list), defaultdict[str, list[Resources]](list)
    ports: dict[str, set[int]] = defaultdict(set)
    for allocation in allocations:
        if allocation.holds_room:
            given = allocation.allotment
            used[allocation.node_id].append(given.resources)
            if given.ports:
                ports[allocation.node_id].update(port for _, port in given.ports.values())
    for instance in ours:
        if instance.is_live:
            key = nodes.ids[instance.node]
            owned[key].append(instance.resources)
            if instance.static_ports:
                ports[key].difference_update(instance.static_ports)
    slots = {key: max(0, most - len(used[key]) + len(owned[key])) for key, most in nodes.allocation_limits.items()}
    return tuple(
        _node(nodes, node, _beyond(used[key], owned[key]), ports[key], slots.get(key))
        for key, node in nodes.listed.items()
    )


def _beyond(used: list[Resources], owned: list[Resources]) -> Resources:
    if sorted(used) == sorted(owned):  # usual, and quicker than adding them up
        return Resources()
    return added_up(used).minus(added_up(owned)).at_least(Resources())


def foreign_use(
    nodes: Nodes, allocations: Iterable[Allocation], ours: Iterable[Instance]
) -> dict[str, dict[str, Resources]]:
    held = (one for one in allocations if one.holds_room and nodes.is_up(one.node_id))
    used = [(one.job.namespace, nodes.names[one.node_id], one.resources) for one in held]
    owned = ((one.job.partition("/")[0], one.node, Resources().minus(one.resources)) for one in ours if one.is_live)
    # What is left without any memory is no allocation, but the model of a device that one of ours was given.
    left = use_by_namespace([*used, *owned]).items()
    return {namespace: {node: size for node, size in sizes.items() if size.memory} for namespace, sizes in left}


def _node(nodes: Nodes, node: Json, foreign: Resources, ports: set[int], slots: int | None) -> Node:
    has, kept = node.get("NodeResources") or {}, node.get("ReservedResources") or {}
    devices, capacity = has.get("Devices") or (), _cpu_and_memory(has).minus(_cpu_and_memory(kept))
    gpu_models = set[str]()
    for device in devices:
        capacity = capacity.plus(device_size(name_of(device), sum(unit["Healthy"] for unit in device["Instances"])))
        if kind_of(name_of(device)) == GPU_DEVICE:
            gpu_models.add(device["Name"])
    drivers = (node.get("Drivers") or {}).items()
    topology = (has.get("Processors") or {}).get("Topology") or {}
    cores = [core for core in topology.get("Cores") or () if not core["Disable"]]
    return Node(
        name=nodes.names[node["ID"]],
        capacity=capacity,
        status=status_of(node),
        pool=node["NodePool"],
        datacenter=node["Datacenter"],
        node_class=node["NodeClass"],
        gpu_model=gpu_models.pop() if len(gpu_models) == 1 else "",
        meta=OnDemand(lambda: nodes.details[node["ID"]].get("Meta") or {}),
        attributes=OnDemand(lambda: nodes.details[node["ID"]].get("Attributes") or {}),
        drivers=frozenset(name for name, driver in drivers if driver["Detected"] and driver["Healthy"]),
        volumes=frozenset(node.get("HostVolumes") or ()),
        slots=slots,
        networks=frozenset(_networks(has)),
        cores=len(cores),
        core_cpu=max((core["BaseSpeed"] or core["MaxSpeed"] or core["GuessSpeed"] for core in cores), default=0),
        foreign=_without_sole_models(foreign, devices) if foreign.others else foreign,
        foreign_ports=frozenset(ports | _port_ranges((kept.get("Networks") or {}).get("ReservedHostPorts", ""))),
    )


def _without_sole_models(size: Resources, devices: Iterable[Json]) -> Resources:
    """Where a kind has one model, the count of the kind says it all. Ours that take any model would seem foreign."""
    kinds = Counter(kind_of(name) for name in set(map(name_of, devices)))
    return size.only(size.others.keys() - {name for name in models(size.others) if kinds[kind_of(name)] < 2})


def _networks(resources: Json) -> Iterator[str]:
    yield from (network["Mode"] or "host" for network in resources.get("Networks") or ())
    for network in resources.get("NodeNetworks") or ():
        yield from (f"host/{address['Alias']}" for address in network.get("Addresses") or ())


def _cpu_and_memory(resources: Json) -> Resources:
    return Resources(
        (resources.get("Cpu") or {}).get("CpuShares", 0), (resources.get("Memory") or {}).get("MemoryMB", 0)
    )


def _port_ranges(text: str) -> set[int]:
    """22,8000-8010"""
    bounds = [part.split("-") for part in text.split(",") if part.strip()]
    return {port for ends in bounds for port in range(int(ends[0]), int(ends[-1]) + 1)}
