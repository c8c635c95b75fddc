"""May this group use this node? The planner, `recommend` and delegated jobs all ask here.

plan/check/ has its own copy of these rules on purpose, and a test holds the two to the same answers.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import field
from fnmatch import fnmatchcase
from typing import Self

from reconciler.cluster.node import Node
from reconciler.cluster.snapshot import Capabilities
from reconciler.frozen import frozen
from reconciler.spec.constraints import Constraint
from reconciler.spec.group import Group
from reconciler.spec.job import Job
from reconciler.text.wording import counted


class Filter(ABC):
    """One demand on a node. Equal filters pass the same nodes, so an answer can be shared between jobs."""

    @classmethod
    @abstractmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        """The filters of this kind that the group asks for."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What a node that fails is, as in "3 nodes not in the pool gpu"."""

    @abstractmethod
    def passes(self, node: Node) -> bool: ...


@frozen()
class InPool(Filter):
    """The job's `pool`."""

    pool: str

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [] if job.pool == "all" else [cls(job.pool)]

    @property
    def label(self) -> str:
        return f"not in the pool {self.pool}"

    def passes(self, node: Node) -> bool:
        return node.pool == self.pool


@frozen()
class InDatacenter(Filter):
    """The job's `datacenters`."""

    patterns: tuple[str, ...]

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [cls(job.datacenters)] if job.datacenters else []

    @property
    def label(self) -> str:
        return f"not in the datacenter {' or '.join(self.patterns)}"

    def passes(self, node: Node) -> bool:
        return any(fnmatchcase(node.datacenter, pattern) for pattern in self.patterns)


@frozen()
class MeetsConstraint(Filter):
    """One of the `constraints`. Of `distinct_property`, it checks only that the node has the attribute."""

    attribute: str
    operator: str
    value: str | None
    rule: Constraint = field(compare=False)

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [
            cls(rule.attribute, rule.operator, None if rule.is_distinct else rule.value, rule)
            for rule in (*job.all_constraints, *group.all_constraints)
            if rule.attribute
        ]

    @property
    def label(self) -> str:
        return f"without {self.attribute}" if self.rule.is_distinct else f"not meeting '{self.rule}'"

    def passes(self, node: Node) -> bool:
        return self.rule.admits(node.attribute(self.attribute))


@frozen()
class InTopology(Filter):
    """The attribute that a gang's `topology` requires."""

    attribute: str

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [cls(job.topology.required)] if job.topology and job.topology.required else []

    @property
    def label(self) -> str:
        return f"without {self.attribute}"

    def passes(self, node: Node) -> bool:
        return bool(node.attribute(self.attribute))


@frozen()
class HasGpuModel(Filter):
    """A task's `gpu_model`."""

    model: str

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [cls(task.resources.gpu_model) for task in group.all_tasks if task.resources.gpu_model]

    @property
    def label(self) -> str:
        return f"without the GPU model {self.model}"

    def passes(self, node: Node) -> bool:
        return node.gpu_model == self.model


@frozen()
class HasDriver(Filter):
    """The driver that a task runs with."""

    driver: str

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [cls(driver) for task in group.all_tasks if (driver := capabilities.driver_of(task))]

    @property
    def label(self) -> str:
        return f"without the driver {self.driver}"

    def passes(self, node: Node) -> bool:
        return node.drivers is None or self.driver in node.drivers


@frozen()
class HasVolume(Filter):
    """The source of one of the group's `volumes`."""

    source: str

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return map(cls, (*(one.source for one in group.volumes.values() if one.source), *group.implied.volumes))

    @property
    def label(self) -> str:
        return f"without the volume {self.source}"

    def passes(self, node: Node) -> bool:
        return self.source in node.volumes


@frozen()
class HasNetwork(Filter):
    """The mode of the group's `network`, or a port's `host_network`."""

    network: str

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return map(cls, group.networks)

    @property
    def label(self) -> str:
        return f"without the network {self.network.removeprefix('host/')}"

    def passes(self, node: Node) -> bool:
        return node.networks is None or self.network in node.networks


@frozen()
class HasCores(Filter):
    """The `cores` of all tasks together."""

    cores: int

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [cls(group.cores)] if group.cores else []

    @property
    def label(self) -> str:
        return f"without {counted(self.cores, 'core')} to reserve"

    def passes(self, node: Node) -> bool:
        return node.cores is None or self.cores <= node.cores


@frozen()
class RunsSidecars(Filter):
    """A prestart task that is a `sidecar`."""

    @classmethod
    def of(cls, job: Job, group: Group, capabilities: Capabilities) -> Iterable[Self]:
        return [cls()] if any(task.sidecar and task.lifecycle == "prestart" for task in group.all_tasks) else []

    @property
    def label(self) -> str:
        return "too old to run a prestart sidecar"

    def passes(self, node: Node) -> bool:
        return node.runs_sidecars


FILTERS: tuple[type[Filter], ...] = (
    InPool, InDatacenter, MeetsConstraint, InTopology,
    HasGpuModel, HasDriver, HasVolume, HasNetwork, HasCores, RunsSidecars,
)  # fmt: skip
"""A node is counted under the first filter that it fails."""


def filters_of(job: Job, group: Group, capabilities: Capabilities) -> Iterator[Filter]:
    return (one for kind in FILTERS for one in kind.of(job, group, capabilities))


def tolerations_of(job: Job, group: Group) -> tuple[str, ...]:
    """Taints are no filters: a tainted node takes no new instance, but keeps those that it runs."""
    return *job.tolerations, *group.tolerations, *group.implied.tolerations


def matching(nodes: Iterable[Node], job: Job, group: Group, capabilities: Capabilities) -> list[Node]:
    """The nodes that would take a new instance of the group, if they were ready and had room."""
    filters, tolerations = list(filters_of(job, group, capabilities)), tolerations_of(job, group)
    return [node for node in nodes if all(one.passes(node) for one in filters) and not node.untolerated(tolerations)]
