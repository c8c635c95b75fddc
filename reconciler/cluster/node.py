"""A machine that can run instances."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import partial
from itertools import chain

from reconciler.cluster.resources import NOTHING, Resources
from reconciler.frozen import frozen
from reconciler.spec.config import DeclaredNode, NodeStatus


@frozen(slots=True, kw_only=True)
class Node:
    """A machine, with what it offers and what other work takes of that."""

    name: str
    capacity: Resources
    status: NodeStatus = "ready"
    pool: str = "default"
    datacenter: str = "dc1"
    node_class: str = ""
    gpu_model: str = ""
    meta: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    drivers: frozenset[str] | None = None
    """None if the node runs anything."""
    volumes: frozenset[str] = frozenset()
    networks: frozenset[str] | None = None
    """The modes that it offers, and host/NAME for each host network. None if that is not known."""
    cores: int | None = None
    """How many cores tasks may reserve. None for as many as its cpu comes to."""
    core_cpu: int = 1000
    """The cpu of the fastest of them. The default is in millicores."""
    runs_sidecars: bool = True
    """Whether it can keep a prestart task running beside the main tasks."""
    inelastic: frozenset[str] = frozenset()
    """Those of the cluster's `elastic` resources that it cannot release."""
    foreign: Resources = NOTHING
    """What is used by work that the workspace does not own."""
    foreign_ports: frozenset[int] = frozenset()
    slots: int | None = None
    """How many of the workspace's instances it can hold at once. None if there is no limit."""
    taints: Mapping[str, str] = field(default_factory=dict)
    """It takes only new instances that tolerate all of these, and keeps what it runs."""

    @property
    def usable(self) -> Resources:
        return self.capacity if self.foreign == NOTHING else self.capacity.minus(self.foreign)

    def with_cores(self, room: Resources) -> Resources:
        """Its `capacity`, or what is left of that, and its cores. Those are kept apart, as few jobs ask for them."""
        cores = self.capacity.cpu // max(self.core_cpu, 1) if self.cores is None else self.cores
        return room.plus(Resources(cores=cores))

    def lacks(self, size: Resources, room: Resources) -> list[str]:
        """The resources of which `size` asks for more than there is, where `room` is left of its `capacity`."""
        return size.lacking_from(self.with_cores(room) if size.cores else room)

    def as_new(self) -> "Node":
        """As a machine of this kind would join the cluster: ready, empty, and without what only this one has."""
        meta, attributes = (
            {key: value for key, value in traits.items() if not key.startswith("unique.")}
            for traits in (self.meta, self.attributes)
        )
        return replace(
            self, status="ready", foreign=NOTHING, foreign_ports=frozenset(), meta=meta, attributes=attributes
        )

    def copies(self, numbers: Iterable[int]) -> Iterator["Node"]:
        """New nodes of this kind, named as in node+1."""
        new = self.as_new()
        return (replace(new, name=f"{self.name}+{number}") for number in numbers)

    def untolerated(self, tolerations: Collection[str]) -> list[str]:
        return [
            f"{key}={value}" if value else key
            for key, value in sorted(self.taints.items())
            if {"*", key, f"{key}={value}"}.isdisjoint(tolerations)
        ]

    def attribute(self, name: str) -> str | None:
        kind, _, key = name.partition(".")
        if kind == "node":
            return {"name": self.name, "class": self.node_class, "pool": self.pool, "datacenter": self.datacenter}[key]
        return (self.meta if kind == "meta" else self.attributes).get(key)


def stamp_out(declared: Iterable[DeclaredNode]) -> tuple[Node, ...]:
    return tuple(chain.from_iterable(map(_stamped_out, declared)))


def _stamped_out(node: DeclaredNode) -> Iterator[Node]:
    foreign = node.foreign
    named = partial(
        Node,
        capacity=Resources(node.cpu, node.memory, node.gpu, named=node.named),
        cores=node.cores,
        status=node.status,
        pool=node.pool,
        datacenter=node.datacenter,
        node_class=node.node_class,
        gpu_model=node.gpu_model,
        meta=node.meta,
        attributes=node.attributes,
        volumes=frozenset(node.volumes),
        foreign=Resources(foreign.cpu, foreign.memory, foreign.gpu, cores=foreign.cores, named=foreign.named),
        foreign_ports=frozenset(foreign.ports),
    )
    return (named(name=name) for name in node.names)
