"""Everything that a plan is made from, apart from the files."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from operator import is_
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from reconciler.cluster.claims import Claim
from reconciler.cluster.instance import Instance, first_indexes, index_order
from reconciler.cluster.job_status import JobStatus
from reconciler.cluster.members import Runs, members_of
from reconciler.cluster.node import Node
from reconciler.cluster.packed import PackedInstances
from reconciler.cluster.quotas import ClusterQuota
from reconciler.cluster.resources import NOTHING, Resources, peak_size, steady_size
from reconciler.cluster.shared import Shared
from reconciler.frozen import frozen
from reconciler.spec.base import Model
from reconciler.spec.dispatch import Dispatch
from reconciler.spec.group import Group, Version
from reconciler.spec.job import Job, JobType
from reconciler.spec.task import Task

ReleaseWay = Literal["in_place", "hand_over"]


@frozen(kw_only=True)
class Capabilities:
    """What a provider can do. The core learns about a provider only from here."""

    elastic: frozenset[str] = frozenset({"cpu", "memory", "gpu", "cores", "named"})
    """The resources that can be released from an instance while it runs. `named` stands for all named ones."""
    elastic_hard_limits: bool = True
    """Whether that also works when a prestart task has `hard_cpu_limit`."""
    elastic_overhead: Resources = NOTHING
    """What such an instance takes beyond its peak, until it is released."""
    hand_over: bool = False
    """Whether the rest can be released by holding the main tasks back, at the cost of the cluster's self-healing."""
    updates_in_place: bool = True
    """Whether checks, services and the restart policy can change without a restart."""
    shared_ports: bool = False
    """Whether all nodes share one set of ports."""
    gang_addresses: Literal["kept", "by_node", "new"] = "new"
    """What becomes of the address of a gang member that is started again. If it changes, the whole gang restarts.

    `by_node`: it is the node's address, and dynamic ports are drawn anew.
    """
    keeps_logs: bool = True
    """Whether an instance's output can be read once it is stopped."""
    enforces_timeouts: bool = False
    """Whether the cluster itself ends an instance at its `timeout`. If not, an apply does."""
    interleaves: bool = False
    """Whether a claim may be made while that of other jobs is not settled. See `plugins.Claims`."""
    simulated: bool = False
    """Nothing really runs, so there is no point in waiting for `min_healthy`."""
    schedules: bool = False
    """Whether the provider is a `Scheduler`, to which `placement: cluster` jobs are submitted whole."""
    native_types: frozenset[JobType] = frozenset()
    """The job types that are always submitted whole."""
    steers: bool = False
    """Whether the provider is a `Steerer`: it takes a service whole, whatever its `placement`, and follows the plan."""
    steered_names: str = ".*"
    """A gang, or a service with secrets, is steered only if JOB/GROUP matches this for each of its groups."""
    paces: bool = False
    """Whether the provider is a `Pacer`: a submitted job is kept as available as the plan keeps it, in any change."""
    stands_by: bool = False
    """Whether a system job that is placed exactly is also submitted, for the nodes that come between applies."""
    restarts_for_rules: bool = False
    """Whether the cluster replaces the instances of a submitted job when any rule for its nodes changes, or `adopt`."""
    restarts_for_preferences: bool = False
    """Whether the cluster replaces the instances of a submitted job whose `affinities` or `spread` change."""
    forgets: Literal["nothing", "submitted", "all"] = "nothing"
    """Which jobs the provider can give up as a `Forgetter`. `submitted` is those submitted whole, other than gangs."""
    image_driver: str = ""
    """The driver of a task that has an image and names none."""
    command_driver: str = ""
    """The driver of any other task that names none."""

    def driver_of(self, task: Task) -> str:
        return task.driver or (self.image_driver if task.image else self.command_driver)

    def release_way(self, job: Job, group: Group) -> ReleaseWay | None:
        """How the group's peak is given back, if it has one."""
        is_asked_for = group.release is True and job.type == "service" and (self.steers or not self.schedules)
        if group.release is False or job.type in self.native_types or (job.placement == "cluster" and not is_asked_for):
            return None
        burst = peak_size(group).minus(steady_size(group))
        prestart = [task.resources for task in group.all_tasks if task.runs_once_before]
        limited = any(resources.hard_cpu_limit or resources.cores for resources in prestart)
        elastic = all(resource in self.elastic for resource, amount in burst.as_json().items() if amount)
        if elastic and (self.elastic_hard_limits or not limited):
            return "in_place"
        may_hand_over = self.hand_over and job.placement == "exact"
        return "hand_over" if may_hand_over and (group.release is True or job.runs_to_completion) else None

    def submits_whole(self, job: Job, found: Iterable[Instance] = ()) -> bool:
        """`found` are the job's instances. A service that runs instance by instance does so until it is replaced."""
        if not (self.steers and job.type == "service"):
            return self.schedules and (job.type in self.native_types or (job.placement == "cluster" and not job.gang))
        running = [one for one in found if one.is_running and one.group in job.groups]
        if running and all(one.exact and one.version == job.versions[one.group] for one in running):
            return False
        groups = job.groups.values()
        if not all(re.fullmatch(self.steered_names, f"{job.name}/{group}") for group in job.groups):
            has_secrets = job.placeholders or any(group.secret_names for group in groups)
            if job.gang or (has_secrets and job.placement == "exact"):
                return False
        bursting = (group for group in groups if group.release is True and peak_size(group) != steady_size(group))
        return all(self.release_way(job, group) != "hand_over" for group in bursting)

    def reshapes_gradually(self, before: Job, job: Job) -> bool:
        """Whether a job that is no longer submitted whole gives up its instances one by one."""
        return self.steers and before.type == job.type == "service" and not before.gang

    def is_steered(self, job: Job) -> bool:
        """Of a job that is submitted whole: whether it goes to the plan's nodes, and gets only the planned count."""
        needs_nodes = job.placement == "exact" or job.gang or any(one.release is True for one in job.groups.values())
        return self.steers and job.type == "service" and needs_nodes


@frozen(kw_only=True)
class Cluster:
    """What a provider sees: every node, and the instances that the workspace owns."""

    id: str
    """Tells one cluster from another."""
    nodes: tuple[Node, ...]
    instances: PackedInstances
    capabilities: Capabilities
    warnings: tuple[str, ...] = ()
    budgets: Mapping[str, int] = field(default_factory=dict)
    """How many more evictions each disruption budget allows."""
    quotas: tuple[ClusterQuota, ...] = ()
    claims: Mapping[str, Mapping[str, Claim]] = field(default_factory=dict)
    """By namespace and name. A namespace is left out if its claims are not known."""
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For jobs that were submitted whole: each group's count in the cluster, which an autoscaler may have changed."""
    jobs: Mapping[str, JobStatus] = field(default_factory=dict)
    """For jobs that are submitted whole, where there is something to say."""
    foreign_use: Mapping[str, Mapping[str, Resources]] = field(default_factory=dict)
    """From a `Sharer`: what work that is not ours takes, by namespace and node. It is read only under a policy."""
    shared: Shared | None = None
    """The core fills it in, if a policy is published."""
    borrowed: Mapping[str, Resources] = field(default_factory=dict)
    """Only in the result of `status`: what each instance holds on borrowed quota, by id."""

    def launches_runs(self, job: str) -> bool:
        return job in self.jobs and self.jobs[job].launches_runs


class JobRecord(Model):
    """What is stored about a job between applies."""

    model_config = ConfigDict(defer_build=False)  # as for a group

    spec: Job
    earlier: tuple[Job, ...] = ()
    """Older definitions that some instances still run."""
    indexes: Runs = Field(default_factory=dict)
    """For each group of a service whose indexes have gaps: those that it uses."""
    unplaced: Runs = Field(default_factory=dict)
    """The instances that were left waiting, with nothing running."""
    unreplaced: Runs = Field(default_factory=dict)
    """The instances that were left running, as their replacements had no place."""
    canaries: Runs = Field(default_factory=dict)
    """While an update waits for a person: the instances that have a canary. The others run the first of `earlier`."""
    canary_secrets: dict[str, str] = Field(default_factory=dict)
    """The fingerprints that those canaries bear, which may be all that tells them from the old instances."""
    waiting_since: float | None = None
    homes: dict[str, str] = Field(default_factory=dict)
    """The nodes of sticky instances that are not running."""
    gang_restarts: int = 0
    gang_failed: bool = False
    gang_seconds: float = 0.0
    """How much of its `timeout` a gang has used up in earlier attempts."""
    timed_out: Runs = Field(default_factory=dict)
    """The instances that have failed by their `timeout`. If an apply has stopped them, nothing else says so."""
    resized: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each group: the `Version.tasks` of finished instances that did the same work with other resources."""
    scaled_at: dict[str, float] = Field(default_factory=dict)
    """When the count of each scaled group last changed. The count itself is in `spec`."""
    scheduled_from: float | None = None
    """Where a watch starts a periodic job's runs: no run is due for this time or an earlier one."""
    dispatch: Dispatch | None = None
    """Set for a dispatched run, which is in no file."""

    @property
    def specs(self) -> tuple[Job, ...]:
        return self.spec, *self.earlier

    @property
    def placeholders(self) -> frozenset[str]:
        return frozenset().union(*(job.placeholders for job in self.specs))

    def with_specs(self, change: Callable[[Job], Job]) -> Self:
        spec, *earlier = changed = [change(job) for job in self.specs]
        is_same = all(map(is_, changed, self.specs))
        return self if is_same else self.model_copy(update={"spec": spec, "earlier": tuple(earlier)})

    @property
    def waiting(self) -> dict[str, int]:
        """How many instances of each group were left without a place."""
        return dict(Counter(group for group, _ in sorted(members_of(self.unplaced) | members_of(self.unreplaced))))

    def is_canary(self, one: Instance) -> bool:
        if not (one.exact and one.group in self.canaries):
            return one.canary
        if one.version != self.spec.versions[one.group] or (one.group, one.index) not in members_of(self.canaries):
            return False
        is_as_before = any(job.versions.get(one.group) == one.version for job in self.earlier)
        return not is_as_before or all(
            self.canary_secrets.get(name, mark) == mark for name, mark in one.secrets.items()
        )

    def indexes_of(self, group: str) -> Sequence[str]:
        """Those that were wanted, in order. Not for system and sysbatch jobs, which want one on each node."""
        if group not in self.indexes:
            return first_indexes(self.spec.groups[group].count)
        return sorted((index for _, index in members_of({group: self.indexes[group]})), key=index_order)

    def wants_work_of(self, one: Instance) -> bool:
        """Whether this batch instance has run the tasks that the job has now, at whatever size."""
        version = self.spec.versions.get(one.group)
        return bool(version and one.version.tasks in (version.tasks, *self.resized.get(one.group, ())))

    def spec_of(self, group: str, version: Version) -> Job:
        """The definition that an instance of this version runs."""
        return next((job for job in self.specs if job.versions.get(group) == version), self.spec)


@frozen()
class Ban:
    """Fingerprints of a job's definition and secrets, with which it may not evict."""

    definition: str
    secrets: Mapping[str, str] = field(default_factory=dict)


@frozen(kw_only=True)
class Snapshot:
    """The cluster and the stored records, as they were at one moment."""

    cluster: Cluster
    records: Mapping[str, JobRecord] = field(default_factory=dict)
    revisions: Mapping[str, int] = field(default_factory=dict)
    """The store's revision of each record."""
    bans: Mapping[str, Ban] = field(default_factory=dict)
    taken_at: float = 0.0
    mark: str = ""
    """Only in a snapshot for planning elsewhere: the workspace's first name, which salts its fingerprints."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """Likewise: what may be told of the variables last applied."""
