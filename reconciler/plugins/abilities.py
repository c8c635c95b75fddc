"""What a provider may also be able to do. The core uses each ability whose methods it finds."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from reconciler.cluster.instance import Instance
from reconciler.cluster.node import Node
from reconciler.cluster.resources import Resources
from reconciler.cluster.snapshot import Cluster
from reconciler.frozen import frozen
from reconciler.plugins.provider import Refusal
from reconciler.plugins.store import SharedStore
from reconciler.spec.job import Job


class Verdict(NamedTuple):
    """What the cluster itself says of a job."""

    refusals: Sequence[Refusal] = ()
    unchecked: str = ""
    """Why it could not be asked, if it could not."""


@runtime_checkable
class Validator(Protocol):
    """A provider that can ask its cluster whether it would take a job, with no more access than a plan has."""

    def validate(self, jobs: Sequence[Job]) -> Sequence[Verdict]:
        """One for each job, in order. A sensitive value that is not known is still a placeholder."""


@runtime_checkable
class Evictor(Protocol):
    """A provider whose cluster tells an eviction from a stop, and may refuse one."""

    def evict(self, ids: Collection[str]) -> None:
        """As `stop`, for the victims of a plan. Raise if one may not be disturbed; it then keeps running."""


@frozen(kw_only=True)
class Room:
    """What an apply will need of a node, beyond what its instances take there once the next stops are done."""

    node: str
    resources: Resources
    static_ports: tuple[int, ...] = ()
    slots: int = 1
    """For how many instances. It is more than 1 only on a node that has no slot to spare."""
    job: Job
    """One that the plan places, on this node if there is any."""
    group: str


@runtime_checkable
class Holder(Protocol):
    """A provider on whose cluster another scheduler could take the room that a stop or a release frees."""

    def hold(self, rooms: Sequence[Room]) -> Sequence[str]:
        """Keep others off just these rooms, until the next call or `settle`. Return a warning for what cannot be held.

        A room may still be in use. What is held is no obstacle to `prepare`, and `observe` does not show it.
        """


@runtime_checkable
class Inspector(Protocol):
    """A provider that can read a few nodes, which spares an apply from observing the whole cluster for each wave."""

    def inspect(self, nodes: Collection[str], ids: Collection[str]) -> tuple[Sequence[Node], Sequence[Instance]]:
        """Those of the nodes that exist, and of these instances on them. All other work there counts as foreign."""


@runtime_checkable
class Surveyor(Protocol):
    """A provider that can leave out most foreign work, for a wave that needs more than an `Inspector` gives."""

    def survey(self, nodes: Collection[str]) -> Cluster:
        """As `observe`, with every instance, quota and claim. But only these nodes need show their foreign work."""


@runtime_checkable
class Registrar(Protocol):
    """A provider whose cluster keeps a job's `services` as objects of their own. `settle` makes them final."""

    def rehearse_services(self, jobs: Sequence[Job]) -> None:
        """Raise if the cluster would refuse those of these jobs. Change nothing."""

    def add_services(self, jobs: Sequence[Job]) -> None:
        """Make those that are missing, before any instance starts that may need them to become healthy."""


@runtime_checkable
class Tailer(Protocol):
    """A provider that can tell the output of one run from that of another with the same name."""

    def tail(self, instance_id: str) -> Mapping[str, str]:
        """At least the end of each task's output, for the error of an apply in which this instance has failed."""


@runtime_checkable
class LogReader(Protocol):
    """A provider that can give output in the forms that `logs --follow` and `logs --previous` need."""

    def read_logs(self, instance: str, task: str | None, *, previous: bool) -> Mapping[tuple[str, str], str]:
        """As `logs`, but by task and stream. A stream grows only at its end, though its start may drop off.

        With `previous`, it is of the attempt, instance or run before the latest. Raise if there is none.
        """


@runtime_checkable
class Keeper(Protocol):
    """A provider that keeps the values of sensitive variables, as safely as those of `from_env`.

    A key is 12 hexadecimal digits, and always has the same value.
    """

    def keep_values(self, values: Mapping[str, str]) -> None: ...

    def kept_values(self, keys: Collection[str]) -> Mapping[str, str]:
        """Those of them that it has."""

    def drop_values(self, keys: Collection[str]) -> None: ...


class Forgetter(Protocol):
    """A provider whose capabilities say that it `forgets`."""

    def forget(self, jobs: Collection[str]) -> None:
        """Take the workspace's marks off these claimed jobs, and disturb nothing. `settle` comes next."""


class Pruner(Protocol):
    """A provider that lists runs in `Launches.surplus`."""

    def prune(self, runs: Mapping[str, Sequence[str]]) -> None:
        """Remove these runs of these jobs. It is called without a claim or the lock, so some may be gone already."""


@runtime_checkable
class Lister(Protocol):
    """A provider that can tell which workspaces share its cluster, so that one is not renamed by accident."""

    def workspaces(self) -> Collection[str]:
        """The marks of those that keep their state where this one does."""


@runtime_checkable
class Sharer(Protocol):
    """A provider on whose cluster a policy can be published. Its `observe` fills in `foreign_use`."""

    def shared_store(self) -> SharedStore: ...


@runtime_checkable
class Announcer(Protocol):
    """A `Sharer` whose cluster hides the policy from some credentials, so that they need a sign of their own."""

    def announce_policy(self, namespaces: Collection[str] | None) -> None:
        """Leave a sign for the workspaces of these namespaces. None takes all signs away. It is called repeatedly."""


@runtime_checkable
class Expander(Protocol):
    """A provider whose cluster fills in more than ${RECONCILER_…} in a task's texts."""

    expands: ClassVar[str]
    """A regular expression for all that it fills in. A value from outside the files may bring none of it."""


@runtime_checkable
class Interpreter(Protocol):
    """A provider on whose cluster a job can take more than its fields say, as through `native`."""

    def interpret(self, job: Job) -> Job:
        """A job that has passed `review`, with what it is `implying`. It contacts nothing."""


@runtime_checkable
class Importer(Protocol):
    """A provider that can turn jobs of its cluster's own format into ours."""

    def import_job(self, source: str) -> Mapping[str, Any]:
        """The job document for a file, or for a running job named as [NAMESPACE/]NAME."""


@runtime_checkable
class NamespaceImporter(Importer, Protocol):
    """An importer that can list a namespace's jobs, for `import --all`."""

    def jobs_to_import(self, namespace: str | None) -> Mapping[str, str | None]:
        """Each job as NAMESPACE/NAME, with None, or with why it is to be skipped. No namespace means the default one.

        `import_job` is called for those with None. Its `ProviderError` also skips a job, and says why.
        """


class Imports(NamedTuple):
    """What one source of an import holds."""

    documents: Sequence[Mapping[str, Any]]
    passed_over: Sequence[str] = ()
    """What it holds besides jobs."""


@runtime_checkable
class BulkImporter(Protocol):
    """As `Importer`, for a cluster whose files may hold several jobs, and other things too."""

    def import_source(self, source: str) -> Imports: ...
