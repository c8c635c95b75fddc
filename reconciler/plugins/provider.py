"""The protocol between the transaction and a cluster."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from reconciler.cluster.instance import Instance, instance_name
from reconciler.cluster.node import Node
from reconciler.cluster.resources import peak_size, steady_size
from reconciler.cluster.snapshot import Cluster, ReleaseWay
from reconciler.errors import ProviderError
from reconciler.frozen import frozen
from reconciler.plugins.store import Store
from reconciler.spec.base import FieldPath
from reconciler.spec.group import Group
from reconciler.spec.job import Job


@frozen(kw_only=True)
class ProviderContext:
    """What a provider is told of its workspace when it is made."""

    workspace: str
    """The ownership mark: the name that the workspace had when it was first applied."""
    root: Path
    options: Mapping[str, Any]
    """The provider's keys in reconciler.yaml, already checked against its `options_schema`."""
    declared_nodes: Callable[[], tuple[Node, ...] | None]
    """Reads the option `nodes` as a list of nodes or a file of them. None if the option is absent."""

    def state_folder(self, *, create: bool = False) -> Path:
        """The workspace's folder for local state, which ignores itself in git."""
        folder = self.root / ".reconciler"
        ignore = folder / ".gitignore"
        if create and not (ignore.exists() and ignore.stat().st_size):  # a full disk leaves it empty
            folder.mkdir(mode=0o700, exist_ok=True)
            ignore.write_text("*\n")
        return folder


class Refusal(NamedTuple):
    """A field that cannot be honoured, and why."""

    path: FieldPath
    """The field, as in ("groups", "api", "tasks", "server", "image")."""
    message: str


class UnplaceableError(ProviderError):
    """From `prepare`: this instance is refused, and would be again. A rollback goes on without it."""

    def __init__(self, instance: str, reason: str) -> None:
        super().__init__(f"cannot reserve {instance}: {reason}")
        self.instance = instance


@frozen()
class Gang:
    """The members of a gang, so that each can be told of the others."""

    members: tuple[str, ...]
    """The id of every member in rank order, those that already run included."""
    nodes: tuple[str, ...]
    """Their nodes, in the same order."""


@frozen(kw_only=True)
class Placement:
    """An instance to start, or the new definition of one to update."""

    id: str
    """Lower-case letters, digits and '-'. Never used again, so a repeated call can be recognised."""
    job: Job
    group: str
    index: str
    node: str
    release: ReleaseWay | None = None
    gang: Gang | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The value of each `from_env` variable. In a rollback, those that it lacks are those of `replaces`.

    A `Keeper` also gets the job's sensitive values, to mask in the tasks' output.
    """
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    """To be reported back as `Instance.secrets`."""
    replaces: str | None = None
    """The id of the instance that this takes over from. It may have been stopped in this transaction."""

    @property
    def name(self) -> str:
        return instance_name(self.job.id, self.group, self.index)

    @property
    def spec(self) -> Group:
        return self.job.groups[self.group]

    def reserved(self) -> Instance:
        """The instance as it is observed after `prepare`."""
        peak = peak_size(self.spec)
        return Instance(
            id=self.id,
            job=self.job.id,
            group=self.group,
            index=self.index,
            node=self.node,
            version=self.job.versions[self.group],
            status="reserved",
            resources=peak,
            peak=peak,
            steady=steady_size(self.spec),
            static_ports=self.spec.static_ports,
            secrets=self.fingerprints,
        )


class Provider(Protocol):
    """A cluster. Every change is idempotent, takes a whole wave, and raises ProviderError if it cannot be made."""

    options_schema: ClassVar[Mapping[str, Any]]
    """A JSON Schema of the provider's keys in reconciler.yaml."""
    driver_schemas: ClassVar[Mapping[str, Mapping[str, Any]]]
    """A JSON Schema of a task's `config` for each driver that has one. The key "" is for tasks that name none."""

    def __init__(self, context: ProviderContext) -> None:
        """Contact nothing and write nothing yet: `validate` makes a provider too."""

    @property
    def store(self) -> Store: ...

    def review(self, job: Job) -> Iterable[Refusal]:
        """Name every field that cannot be honoured, without contacting the cluster.

        That is for the fields of the first release. The core refuses a later one, unless the class lists it in an
        optional attribute, as in `supported_fields = {"update.max_surge", "groups.update.max_surge"}`. A name is the
        field's path without keys and indexes. It does not cover the fields within, and one that is unknown is ignored.
        """

    def observe(self, declared: Sequence[Job] = ()) -> Cluster:
        """Read the cluster, changing nothing. An instance on a node that is down or gone is `lost`.

        Raise if a declared job's name is taken by work that is not ours. If it says `adopt`, show that work as ours.
        """

    def poll(self, ids: Collection[str]) -> Sequence[Instance]:
        """These instances as `observe` would show them, without the cost of reading the rest."""

    def logs(self, instance: str, task: str | None) -> Mapping[str, str]:
        """The output of each task of the named instance, or of just `task`."""

    def claim(self, transaction: str, jobs: Collection[str]) -> None:
        """Take over these jobs. From now on, a change to them by an earlier claimant raises ConflictError.

        A later `transaction` sorts after an earlier one. Raise ConflictError if a later one has claimed already.
        """

    def rehearse(self, placements: Sequence[Placement]) -> None:
        """Raise if the cluster would refuse these for a reason other than room. Called before anything is stopped."""

    def prepare(self, placements: Sequence[Placement]) -> None:
        """Really reserve each placement's peak, and run none of its tasks."""

    def commit(self, placements: Sequence[Placement]) -> None:
        """Let prepared placements start, as nearly at once as can be."""

    def update(self, placements: Sequence[Placement]) -> None:
        """Give running instances new checks, services and restart policies."""

    def release(self, ids: Collection[str]) -> None:
        """Shrink releasable instances to their steady size, and return once the room is free."""

    def stop(self, ids: Collection[str]) -> None:
        """End these instances, and return once their room is free. They are not observed again.

        One that was only prepared must run nothing, not even a poststop task. Keep their secrets until `settle`.
        """

    def settle(self, jobs: Sequence[Job] = ()) -> None:
        """The claimed jobs are as they will stay: drop what was kept for a rollback, and let the cluster heal them.

        `jobs` defines those that remain, with what may have changed while no instance did, such as a priority.
        """

    def close(self) -> None: ...
