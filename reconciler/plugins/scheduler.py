"""For a provider whose cluster has a scheduler of its own, to which jobs are submitted whole."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from reconciler.frozen import frozen
from reconciler.plugins.provider import Provider
from reconciler.spec.job import Job


@frozen(kw_only=True)
class Steering:
    """What the plan wants of one group of a submitted service."""

    surge: int = 0
    """How many new instances of a rollout are to be healthy before any old one stops."""
    is_manual: bool = False
    """Whether the rollout is then to wait for `promote`."""
    count: int | None = None
    """How many instances it is to have for now. If None, the cluster places it freely, and the rest is empty."""
    additions: tuple[str, ...] = ()
    """The node of each instance that is added to those that it has, in the order of their indexes."""
    is_exact: bool = False
    """Whether each of those must get its own node. Otherwise only the number on each node matters."""
    replaces: bool = False
    """Whether the plan replaces any of its instances. A new version must then not be brought in place."""
    nodes: Mapping[str, int] = field(default_factory=dict)
    """The nodes that it may use, and the most that each is planned to hold at once."""
    peaks: Mapping[str, int] | None = None
    """If its peak is released: for how many starts each node is to hold one, until `release_peaks`."""


@frozen(kw_only=True)
class Pace:
    """How the plan brings one group of a submitted job to its new version."""

    dip: int = 0
    """How many fewer than its count may be up. With 0, no old instance stops before its successor is healthy."""
    count: int | None = None
    """How many instances it is to have for now, while it takes over from others or moves some."""
    is_held: bool = False
    """Whether some old instances must keep running, as their replacements have no place."""
    stops: tuple[str, ...] = ()
    """The instances to replace now, as no rollout does: a system job is held, or they leave their nodes."""


@frozen(kw_only=True)
class Submission:
    """A job for the cluster's own scheduler."""

    job: Job
    avoid: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each group of a system job, the nodes without room, on which the cluster must not make room by itself."""
    unplaced: int = 0
    """How many instances the plan expects to be left without a place."""
    starts: bool = True
    """Whether the plan starts any instance of it. If not, it needs no node now, as when it is only adopted."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    steering: Mapping[str, Steering] = field(default_factory=dict)
    """For a `Steerer`, and each group of a service."""
    replaces: bool = False
    """Whether the plan expects it to start a rollout."""
    is_awaited: bool = True
    """If not, `settle` may come while the rollout goes on."""
    paces: Mapping[str, Pace] = field(default_factory=dict)
    """For a `Pacer`, and each group."""
    kept: frozenset[str] = frozenset()
    """The names of the instances that the plan leaves as they are, finished ones included."""
    queued: frozenset[str] = frozenset()
    """For a `Pacer`: the names of the instances that must not start yet, under `max_concurrent`."""
    retries: bool = False
    """Whether failed instances are to run again, though the definition may be the same."""
    is_relied_on: bool = False
    """Whether the next wave stops what it takes over from, so that no more than `unplaced` may be left waiting."""


class Rollout(NamedTuple):
    """How far the cluster has come with a submitted job."""

    state: Literal["running", "successful", "failed"]
    detail: str = ""
    unplaced: int = 0
    """How many instances a successful rollout has left waiting for a place."""
    progress: int = 0
    """Any count that grows as it goes on. A rollout fails when this stands still for the job's `deadline`."""


class Scheduler(Provider, Protocol):
    """A provider whose capabilities say `schedules`: it takes some jobs whole, and chooses their nodes itself."""

    def vet(self, submissions: Sequence[Submission]) -> None:
        """As `rehearse`, for whole jobs."""

    def submit(self, submissions: Sequence[Submission]) -> None:
        """A group with `scaling` and no checks keeps its live count, within its bounds. `Cluster.counts` reports it."""

    def rollouts(self, jobs: Collection[str]) -> Mapping[str, Rollout]:
        """How the latest submission of each job is getting on."""

    def withdraw(self, jobs: Collection[str]) -> None:
        """Stop submitted jobs, and return once their room is free."""

    def revert(self) -> Sequence[str]:
        """Undo every submission and withdrawal since the last `settle`. Return the jobs that roll out again."""


@runtime_checkable
class Steerer(Scheduler, Protocol):
    """A scheduler whose capabilities say `steers`: it follows each service's `Submission.steering`.

    A service may be submitted in several waves, with growing counts. A group that has left it runs on until `remove`
    or `stop` has emptied it. `settle` takes the steering off.
    """

    def hold_back(self) -> None:
        """Keep the workspace's waiting jobs from taking room, each until it is submitted or `settle` is called."""

    def remove(self, ids: Collection[str]) -> None:
        """Stop just these instances of submitted services, lower the counts to match, and wait for their room."""

    def promote(self, jobs: Collection[str]) -> None:
        """Let the rollouts go on that wait at their canaries. `revert` then returns to what ran before those."""

    def release_peaks(self, jobs: Collection[str]) -> None:
        """Give back the room that is held for these jobs' peaks, and return once it is free."""


class Pacer(Scheduler, Protocol):
    """A scheduler whose capabilities say `paces`: it follows `Submission.paces`, in as many waves as it is given."""

    def remove(self, ids: Collection[str]) -> None:
        """Stop just these instances, which have moved or have left their job, and wait for their room."""
