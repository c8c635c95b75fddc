"""One run of one instance of a group, on one node."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import GetPydanticSchema
from pydantic_core.core_schema import no_info_after_validator_function as after

from reconciler.cluster.quotas import Charge
from reconciler.cluster.resources import NOTHING, Resources
from reconciler.spec.group import Version

Status = Literal["reserved", "starting", "running", "complete", "failed", "unknown", "lost"]


def _shared(kind: Any, fields: Any) -> GetPydanticSchema:
    """When instances are read from JSON, those of one group get the very same tuples, which saves time and memory."""
    return GetPydanticSchema(lambda _, schema_of: after(lru_cache(1024)(kind._make), schema_of(fields)))


_Version = Annotated[Version, _shared(Version, tuple[str, str, str])]


def instance_name(job: str, group: str, index: str) -> str:
    return f"{job}/{group}[{index}]"


@lru_cache(256)
def first_indexes(count: int) -> Sequence[str]:
    return tuple(map(str, range(count)))


def index_order(index: str) -> tuple[int, str]:
    """Sorts 2 before 10, and n-2 before n-10."""
    return len(index), index


# Not frozen, so that a provider can fill it in step by step. Once it is handed over, nobody changes it.
@dataclass(slots=True)
class Instance:
    """One run of an instance of a group, as a provider observes it."""

    id: str
    """Names this run. A replacement has the same `name` and another `id`."""
    job: str
    group: str
    index: str
    node: str
    version: _Version
    status: Status
    """`unknown` is for batch work that is gone, when nobody saw how it ended."""
    resources: Resources
    """What is reserved now: the peak, the steady size after a release, and nothing after the end."""
    peak: Resources
    steady: Resources
    static_ports: tuple[int, ...] = ()
    secrets: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each `from_env` value that it was started with."""
    releasable: bool = False
    """Its prestart tasks have succeeded, and a release would return something."""
    healthy: bool = False
    """A service: its tasks run and its checks pass. Batch work: its main tasks have started, whatever came after."""
    restarts: int = 0
    started_at: float | None = None
    """When its first task started, in seconds since 1970. For batch work, that is in its first attempt."""
    ended_at: float | None = None
    """When it completed or failed. Both times are None where the provider does not know them."""
    last_failure: str = ""
    """Why a task of it last failed, even if that runs again by now."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """host:port for each port label."""
    detail: str = ""
    """Why it failed, or is not healthy."""
    timed_out: bool = False
    """It has failed, as it ran for longer than its group's `timeout`."""
    hopeless: bool = False
    """The cluster keeps trying to start it, but has failed so often that an apply need not wait for its deadline."""
    edits: tuple[str, ...] = ()
    """How its live definition differs from the one that it was given."""
    budgets: tuple[str, ...] = ()
    """The disruption budgets that its eviction draws on."""
    charges: tuple[Charge, ...] = ()
    """What it takes of the cluster's quotas."""
    claims: tuple[str, ...] = ()
    """The claims that it mounts."""
    canary: bool = False
    """It is of an update that is yet to be promoted. A provider says so only for a job that was submitted whole."""
    of_run: bool = False
    """Only in a stored outcome: it is that of a run which the cluster has started for a periodic job."""
    exact: bool = True
    """False if it belongs to a job that was submitted whole, and so cannot be started or stopped by itself."""

    @property
    def name(self) -> str:
        return instance_name(self.job, self.group, self.index)

    @property
    def is_live(self) -> bool:
        return self.status in ("reserved", "starting", "running")

    @property
    def is_running(self) -> bool:
        return self.status in ("starting", "running")

    @property
    def is_up(self) -> bool:
        return self.healthy and self.status == "running"

    @property
    def has_outcome(self) -> bool:
        """It has ended by itself, and was not lost."""
        return self.status in ("complete", "failed", "unknown")

    @property
    def may_have_succeeded(self) -> bool:
        """Batch work for which this holds is not run again unless its tasks change."""
        return self.status in ("complete", "unknown")

    def also_holding(self, size: Resources) -> "Instance":
        """With any cores and named resources that the cluster has given it, though it was planned without them."""
        if not (
            size.others and (added := {name: n for name, n in size.others.items() if name not in self.peak.others})
        ):
            return self
        more = Resources.of(added)
        resources = self.resources.at_least(more)
        return replace(self, resources=resources, peak=self.peak.plus(more), steady=self.steady.plus(more))

    def ended(self, status: Status, detail: str = "") -> "Instance":
        healthy = self.healthy and status != "lost"
        return replace(self, status=status, resources=NOTHING, releasable=False, healthy=healthy, detail=detail)

    def out_of_time(self) -> "Instance":
        return replace(self.ended("failed", "it ran for longer than its timeout"), timed_out=True)


def by_job(instances: Iterable[Instance]) -> dict[str, list[Instance]]:
    found = defaultdict(list)
    for instance in instances:
        found[instance.job].append(instance)
    return found
