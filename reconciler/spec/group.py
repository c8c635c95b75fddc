"""A group: tasks that run together, and the version by which its instances are known."""

from collections.abc import Hashable
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from reconciler.spec.base import HandledBy, Items, Keyword, Model, Name, Native, Table, digest
from reconciler.spec.constraints import Affinity, Constraint, Spread, Toleration
from reconciler.spec.implied import NOTHING_IMPLIED, ImpliedField
from reconciler.spec.memo import memoized
from reconciler.spec.network import AnyPort, Check, Network, Port, Service
from reconciler.spec.scaling import Scaling, Sizing
from reconciler.spec.task import Restart, Secret, Task
from reconciler.spec.units import Count, Duration, Memory
from reconciler.text.wording import suggest

_RELEASE_WORDS: dict[str, bool | str] = {"auto": "auto", "true": True, "yes": True, "false": False, "no": False}


def _release_word(value: Any) -> bool | str:
    word = str(value).lower()
    if word not in _RELEASE_WORDS:
        raise ValueError(f"{value!r} is not allowed{suggest(word, ['auto', 'true', 'false'])}")
    return _RELEASE_WORDS[word]


class Update(Model):
    """How running instances are replaced."""

    max_parallel: Count = Field(default=1, ge=1)
    """How many instances of a group may be down at once during an update. Those that are down already count."""
    max_surge: Annotated[Count, HandledBy.PLANNER] = 1
    """How many new instances of a service's group may start beside the old ones at once. With 0, the old stop first."""
    canary: Annotated[Count, HandledBy.PLANNER] = 0
    """How many new instances of a service's group must be healthy, beside the old ones, before any of those stops."""
    promote: Annotated[Keyword[Literal["auto", "manual"]], HandledBy.PLANNER] = "auto"
    """With `manual`, an update waits at its canaries until someone runs `reconciler promote`."""
    min_healthy: Duration = 2.0
    """How long a new instance must stay healthy before the apply goes on."""
    deadline: Duration = Field(default=300.0, gt=0)
    """How long a new instance has to become healthy before the apply is rolled back."""
    auto_revert: bool = False
    """Have the cluster itself go back to the last good version when an update fails, even if no apply is watching."""


class Volume(Model):
    """A host volume or a claim that a group's tasks can mount."""

    source: Name | None = None
    """The name of a host volume. Only nodes that have it are used."""
    claim: Name | None = None
    """In place of `source`: a PersistentVolumeClaim in the job's namespace. Only nodes that can mount it are used."""
    read_only: bool = False
    """Keep the tasks from writing to it."""


class Group(Model):
    """Tasks that run together on one node, and how many instances of them to run."""

    # A group is also dumped by itself. Built before the job's, its schema is worked out only once.
    model_config = ConfigDict(defer_build=False)

    count: Count = 1
    """How many instances to run. Not for system and sysbatch jobs, which get one on every matching node."""
    min_count: Annotated[Count | None, HandledBy.CORE] = None
    """In a gang: start with as many instances as fit, up to `count`, and with at least these."""
    full_count: Annotated[SkipJsonSchema[int | None], HandledBy.CORE] = Field(default=None, repr=False)
    """In no file. The declared count of a group that starts with fewer; `count` is then the number that it has."""
    max_concurrent: Annotated[Count | None, HandledBy.PLANNER] = Field(default=None, ge=1)
    """For batch work outside a gang: how many instances may run at once. The rest wait their turn."""
    timeout: Annotated[Duration | None, HandledBy.PLANNER] = Field(default=None, gt=0)
    """For batch work: how long an instance may take over all of its attempts. It has then failed for good."""
    scaling: Scaling | None = None
    """Lets metrics, or an autoscaler outside, set the count. `count` is then only the starting value."""
    sizing: Sizing | None = None
    """How `recommend` sizes the tasks. Each field takes the place of the workspace's."""
    release: Annotated[Literal["auto", True, False], BeforeValidator(_release_word)] = "auto"
    """Whether to give back what only the prestart tasks need, once they have succeeded."""
    sticky: bool | None = None
    """Never move or evict an instance. The default is true for a group with a host volume."""
    constraints: Items[Constraint] = ()
    """Rules that a node must meet, added to the job's."""
    affinities: Items[Affinity] = ()
    """Rules that a node should rather meet, added to the job's."""
    spread: Items[Spread] = ()
    """How to share the instances out, added to the job's."""
    tolerations: Items[Toleration] = ()
    """Node taints to put up with, added to the job's."""
    update: Update | None = None
    """Takes the place of the job's `update`."""
    restart: Table[Restart] = Restart.model_construct()
    """What happens when a task exits."""
    network: Table[Network] = Network.model_construct()
    """The network that the tasks share."""
    ports: Table[dict[Name, AnyPort]] = Field(default_factory=dict)
    """By label: `dynamic`, a number, or {static: N, to: N}."""
    checks: Items[Check] = ()
    """An instance is healthy while all of these pass."""
    services: Items[Service] = ()
    """Registrations for service discovery."""
    volumes: Table[dict[Name, Volume]] = Field(default_factory=dict)
    """Host volumes and claims, by the name that a task's `mounts` uses."""
    disk: Memory | None = None
    """The size of the folder that the tasks share."""
    meta: Table[dict[str, str]] = Field(default_factory=dict)
    """Text for the tasks to read, added to the job's."""
    tasks: dict[Name, Task] = Field(min_length=1)
    """What each instance runs, by name. At least one is a main task."""
    native: Native = Field(default_factory=dict)
    implied: ImpliedField = Field(default_factory=lambda: NOTHING_IMPLIED, repr=False)

    @property
    def first_count(self) -> int:
        return self.scaling.clamp(self.count) if self.scaling else self.count

    @property
    def is_sticky(self) -> bool:
        return any(one.source for one in self.volumes.values()) if self.sticky is None else self.sticky

    @cached_property
    def claims(self) -> tuple[str, ...]:
        return tuple(sorted({one.claim for one in self.volumes.values() if one.claim}.union(self.implied.claims)))

    @property
    def all_ports(self) -> list[Port]:
        return [port for part in self._parts for port in part.ports.values()]

    @property
    def all_services(self) -> list[Service]:
        return [service for part in self._parts for service in part.services]

    @cached_property
    def all_constraints(self) -> tuple[Constraint, ...]:
        return *(rule for part in self._parts for rule in part.constraints), *self.implied.constraints

    @cached_property
    def all_affinities(self) -> tuple[Affinity, ...]:
        return *(rule for part in self._parts for rule in part.affinities), *self.implied.affinities

    @cached_property
    def all_tasks(self) -> tuple[Task, ...]:
        """With the sizes that they have on the cluster, and with those that it adds."""
        return *(self.implied.applied_to(*named) for named in self.tasks.items()), *self.implied.added_tasks

    @property
    def _parts(self) -> "tuple[Group | Task, ...]":
        return self, *self.tasks.values()

    @cached_property
    def static_ports(self) -> tuple[int, ...]:
        return tuple(sorted({port.static for port in self.all_ports if port.static}.union(self.implied.static_ports)))

    @cached_property
    def cores(self) -> int:
        return sum(task.resources.cores for task in self.all_tasks)

    @cached_property
    def networks(self) -> tuple[str, ...]:
        """Those that a node must have, as in `Node.networks`. A name that the cluster fills in is left to it."""
        names = {f"host/{port.host_network}" for port in self.all_ports if port.host_network}
        names |= {self.network.mode or "host", *self.implied.networks}
        return tuple(sorted(name for name in names - {"host", "none", "host/default"} if "${" not in name))

    @cached_property
    def secret_names(self) -> frozenset[str]:
        values = (value for task in self.tasks.values() for value in task.env.values())
        return frozenset(value.from_env for value in values if isinstance(value, Secret))

    @cached_property
    def work(self) -> dict[str, Any]:
        """The tasks without their sizes and rules. Finished work runs again only if this changes."""
        aside = {"resources", "constraints", "affinities", "services"}
        return {name: task.written(exclude=aside) for name, task in self.tasks.items()}

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """What has been worked out from it. See `per_group`."""
        return {}

    def version_in(self, job: dict[str, Any]) -> "Version":
        """`job` is the part of the job that the instances depend on."""
        if (key := ("version", repr(job))) not in self.memo:
            tasks, setting, upkeep = self._version_parts
            self.memo[key] = Version(tasks, digest([job, setting]), upkeep)
        version: Version = self.memo[key]
        return version

    @cached_property
    def _version_parts(self) -> tuple[str, dict[str, Any], str]:
        group = self.written()
        setting = _only(group, "network", "ports", "volumes", "disk", "meta", "native")
        upkeep = _only(group, "checks", "services", "restart")
        for name, task in group["tasks"].items():  # a task's rules and services cost what the group's do
            task.pop("constraints", None)
            task.pop("affinities", None)
            if "services" in task:
                upkeep[f"services of {name}"] = task.pop("services")
        return digest(group["tasks"]), setting, digest(upkeep)


class Version(NamedTuple):
    """Digests of a group's definition, split by what a change to each part costs."""

    tasks: str
    """A change replaces running instances, and runs finished ones again."""
    setting: str
    """A change replaces running instances."""
    upkeep: str
    """A change is made in place if the provider `updates_in_place`."""

    def runs_like(self, other: "Version") -> bool:
        return self.tasks == other.tasks and self.setting == other.setting


def _only(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: data[key] for key in keys if key in data}


per_group = memoized
"""For a function of a group. Jobs that are written alike share their groups, and so the result."""
