"""What a cluster says of a job that it schedules itself, beyond its instances."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Literal

from reconciler.cluster.instance import Instance
from reconciler.frozen import frozen
from reconciler.spec.job import Job


@frozen()
class Edit:
    """A field that was changed in the cluster since our last write, in the cluster's own terms and not yet masked."""

    within: str
    """The part of the job that has the field, such as a group or a task. Empty for the job itself."""
    name: str
    old: Any = field(repr=False)
    new: Any = field(repr=False)
    is_old_known: bool = True


@frozen()
class Unowned:
    """A job that runs already, and that an apply would adopt."""

    revision: str
    """It changes whenever the job is edited."""
    definition: Job | None = field(repr=False)
    """As `import` would write it, but with its secrets. A snapshot leaves it out."""


@frozen(kw_only=True)
class Launch:
    """One run of a periodic job."""

    name: str
    """Empty once the cluster has collected it."""
    due_at: float
    instances: tuple[Instance, ...]
    """The latest attempt of each that has had a node."""
    has_ended: bool

    @property
    def status(self) -> Literal["waiting", "running", "complete", "failed"]:
        if not self.has_ended:
            return "running" if self.instances else "waiting"
        return "complete" if self.instances and all(one.status == "complete" for one in self.instances) else "failed"


@frozen(kw_only=True)
class Launches:
    """What a cluster says of a job with `periodic`. Its runs are in no plan, and take up room as foreign work does."""

    runs: tuple[Launch, ...] = ()
    """Those that the cluster still has, oldest first."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each `from_env` value that the next run gets."""
    is_paused: bool = False
    surplus: tuple[str, ...] = ()
    """The names of the runs that are no longer needed, and that stay until a `Pruner` is told to remove them."""


@frozen(kw_only=True)
class JobStatus:
    """The state of a job as a whole."""

    promoted_by: str = ""
    """Set if an update of the declared job would stop at its canaries: the command with which a person goes on."""
    awaits_promotion: str = ""
    """Set while an update waits at its canaries for a person: the command that promotes it."""
    launches_runs: bool = False
    """The cluster starts its runs. Each instance stands for the latest that has ended, and has no node if none has."""
    launches: Launches | None = None
    """Set for a job with `periodic`, which has no instances of its own, unlike one that `launches_runs`."""
    may_retry: bool = False
    """The cluster is not done with this batch job, and may yet run an instance again that has failed."""
    is_stopped: bool = False
    """This batch job was stopped as a whole, and the cluster would run all of it again to start any of it."""
    unowned: Unowned | None = None
    edits: tuple[Edit, ...] = ()
    """Only for showing. They may hold secrets, so they are never stored."""
    damage: tuple[str, ...] = ()
    """What has changed in the cluster, and is mended by submitting the job again, whatever its instances look like."""
    effects: tuple[str, ...] = ()
    """What an apply of the declared job would do to the cluster's objects other than its instances."""

    @property
    def promotion(self) -> str:
        return f"its update waits at its canaries for promotion; once they are healthy, run: {self.awaits_promotion}"


def promote_command(job: str) -> str:
    return f"reconciler promote {job}"
