"""The planner's working objects. None outlives a call to the planner."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from reconciler.cluster.instance import Instance, instance_name
from reconciler.cluster.members import Member
from reconciler.cluster.resources import Resources
from reconciler.cluster.shared import ClaimedRoom
from reconciler.cluster.snapshot import JobRecord, ReleaseWay
from reconciler.plan.model import Cause
from reconciler.planner.state.arrays import Floats, Ints
from reconciler.planner.state.capacity import Reclaimability, Requests
from reconciler.planner.state.gang import Gang
from reconciler.planner.state.nodes import Feasible
from reconciler.planner.state.precautions import Caution
from reconciler.spec.group import Group, Version
from reconciler.spec.job import Job, namespace_of

_GROUP = attrgetter("group")


@dataclass(eq=False, repr=False, kw_only=True, slots=True)
class GroupInfo:
    """What all instances of one version of one group have in common, with every rule applied."""

    job: Job
    name: str
    spec: Group
    gang: Gang
    version: Version
    peak: Resources
    steady: Resources
    release: ReleaseWay | None
    feasible: Feasible
    requests: Requests
    start_requests: Requests
    """The requests to try a placement with. A gang's members start at once, so their peaks count together."""
    reclaimability: Reclaimability
    affinity: Floats | None
    algorithm: str
    is_sticky: bool
    surges: bool
    """Whether a new instance may run beside the one that it replaces."""

    @property
    def has_preferences(self) -> bool:
        return self.affinity is not None or bool(self.job.spread_of(self.spec))


@dataclass(eq=False, repr=False, slots=True)
class Allocation:
    """Capacity on a node, held by a running `instance` or by one that a `step` of the plan starts."""

    node: int
    requests: Requests
    reclaimability: Reclaimability
    replica: "Replica | None" = None
    instance: Instance | None = None
    step: "Step | None" = None

    @property
    def namespace(self) -> str:
        return namespace_of(self.instance.job if self.instance else self.replica.job_state.id if self.replica else "")

    @property
    def is_up(self) -> bool:
        """One that the plan starts will be, or the apply fails."""
        return self.instance is None or self.instance.is_up


@dataclass(eq=False, repr=False, slots=True)
class Replica:
    """An instance that is wanted, such as web/api[2], whether or not anything runs under that name."""

    job_state: "JobState"
    group: GroupInfo
    index: str
    alloc: Allocation | None = None
    pending_reason: Cause | None = None
    """Why it has yet to be placed, or replaced."""
    pin: str | None = None
    """The only node that it may use."""
    previous: Instance | None = None
    """The instance that a placement would take over from. After a rename, it has another group."""
    inherited: bool = False
    """Its allocation is no longer wanted, and stops even if this replica finds no place."""
    kept_up: bool = False
    """Its replacement has room only if the old instance stops first, and the group cannot do without that one."""
    stops_first: bool = False
    """The cluster will replace it old first, whatever room there is."""
    is_canary: bool = False
    """It waits for a person at the new version, and its old instance is left alone."""
    is_queued: bool = False
    """It waits its turn under `max_concurrent`, and so is not pending."""
    finished: Instance | None = None
    """The run that has done its work, so that no other is needed."""
    terminal: tuple[Instance, ...] = ()
    """Other runs that have ended. They are cleared away when it is placed again."""
    moved_for: str | None = None
    """The job that a move of it makes room for."""

    @property
    def is_moved(self) -> bool:
        """Whether it is started on another node only because moves were asked for."""
        step = self.alloc.step if self.alloc else None
        return step is not None and step.is_move

    @property
    def surges(self) -> bool:
        """A system instance, too, may start before one that it succeeds on another node."""
        group, previous = self.group, self.previous
        if group.surges or not (previous and group.job.type == "system"):
            return group.surges and not self.stops_first
        may_overlap = group.job.update_of(group.name).max_surge > 0 and not group.is_sticky
        return may_overlap and previous.exact and previous.node != self.index

    @property
    def is_in_rollout(self) -> bool:
        """Whether the cluster's own rollout is to replace what it holds."""
        held = self.alloc.instance if self.alloc and self.pending_reason else None
        return held is not None and not held.exact and held.group == self.group.name and not self.group.gang.is_tied

    @property
    def member(self) -> Member:
        return self.group.name, self.index

    @property
    def name(self) -> str:
        return instance_name(self.job_state.id, self.group.name, self.index)


class FoldedGroup:
    """A group whose instances are alike, and all stay as they are. It stands for their replicas and allocations."""

    def __init__(self, info: GroupInfo, requests: Requests, instances: list[Instance], nodes: Ints) -> None:
        self.info, self.requests, self.instances, self.nodes = info, requests, instances, nodes
        self._allocs: list[Allocation] = []

    @property
    def allocs(self) -> list[Allocation]:
        """As they were when the plan began."""
        self.info.gang.job_state.unfold()
        return self._allocs

    def make_replicas(self) -> Iterator[Replica]:
        info, job_state = self.info, self.info.gang.job_state
        for instance, node in zip(self.instances, self.nodes.tolist(), strict=True):
            self._allocs.append(alloc := Allocation(node, self.requests, info.reclaimability, None, instance))
            alloc.replica = Replica(job_state, info, instance.index, alloc, None, None, instance)
            yield alloc.replica


@dataclass(eq=False, repr=False, kw_only=True, slots=True)
class JobState:
    """One job: what is wanted of it, and how far planning has come."""

    id: str
    job: Job | None
    """None if it is deleted."""
    record: JobRecord | None
    gang: Gang = field(init=False)
    folded: Sequence[FoldedGroup] = ()
    """All groups of a job that runs unchanged, until someone asks for its `replicas`. In most plans nobody does."""
    unfolded: list[Replica] = field(default_factory=list)
    """Its replicas, or none while it is folded. That will do to look for one that has changed, or is not healthy."""
    is_delegated: bool = False
    """It is submitted whole, so the cluster numbers its instances and carries out its rollouts."""
    is_untargeted: bool = False
    is_halted: bool = False
    """It is a broken gang that is backed off: the plan stops it whole, and does not start it again."""
    retried: Collection[str] = ()
    """The groups whose failed instances are to run again."""
    resized: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """As in the record that it is to get."""

    # What diff/canaries.py has found.
    behind_canaries: set[Replica] = field(default_factory=set)
    """With `promote: auto`: the outdated replicas. The first few are replaced as canaries, and the others after."""
    lacks_canaries: bool = False
    """Those canaries have no place yet."""
    stable: list[Job] = field(default_factory=list)
    """With `promote: manual`: the definitions that run on beside the canaries."""
    beside_canaries: set[Member] = field(default_factory=set)
    """The canaries whose old instances run."""
    canary_secrets: dict[str, str] = field(default_factory=dict)

    # What rules/availability.py goes by.
    up_at_first: list[Allocation] = field(default_factory=list)
    """The allocations of its replicas that were healthy when the plan began."""
    is_degraded: bool = False
    """It has instances both up and down, so the order of its steps decides how many are up."""
    caution: Caution = Caution.NONE
    availability_cap: int | None = None
    """No more than this many must stay up. A rollback that has no other way takes it from the update that it undoes."""

    # Notes for the result. They steer nothing.
    drift: list[str] = field(default_factory=list)
    search_cut_short: bool = False
    budgets_in_the_way: list[str] = field(default_factory=list)
    held_back_by: list[str] = field(default_factory=list)
    helped_by_moves: tuple[int, int] | None = None
    """How many more of its instances --consolidate would find room for, and with how many moves."""
    claim: tuple[ClaimedRoom, ...] = ()
    """The room that it claims back from other workspaces."""
    is_passed_over: bool = False
    """It was given quota, and found no room."""

    def __post_init__(self) -> None:
        self.gang = Gang(self, starts_whole=bool(self.job and self.job.gang))

    def unfold(self) -> None:
        for group in self.folded:
            self.unfolded += group.make_replicas()
        self.folded = ()

    @property
    def replicas(self) -> list[Replica]:
        if self.folded:
            self.unfold()
        return self.unfolded

    @replicas.setter
    def replicas(self, replicas: list[Replica]) -> None:
        self.unfold()
        self.unfolded = replicas

    @property
    def pending(self) -> list[Replica]:
        return [replica for replica in self.unfolded if replica.pending_reason]

    @property
    def counts(self) -> Mapping[GroupInfo, int]:
        """How many replicas each group has. It leaves a folded job folded."""
        return {one.info: len(one.instances) for one in self.folded} or Counter(map(_GROUP, self.unfolded))


@dataclass
class ClaimBook:
    """The claims of other workspaces that the plan keeps room for, and who has had borrowed quota given back."""

    kept: dict[str, Resources] = field(default_factory=dict)
    """The steady size of each claim, by its job."""
    nodes: dict[int, list[str]] = field(default_factory=dict)
    """The jobs that each node has room kept for."""
    repaid: set[tuple[str, str]] = field(default_factory=set)
    """A victim's job, and the job that it leaves for."""


class Stop(NamedTuple):
    """A planned stop. With a `preemptor`, it is an eviction. Without an `alloc`, the instance has ended already."""

    instance: Instance
    alloc: Allocation | None
    cause: Cause
    preemptor: str | None = None


class Start(NamedTuple):
    """A planned start."""

    replica: Replica
    alloc: Allocation
    cause: Cause
    previous: Instance | None


@dataclass(eq=False, repr=False, slots=True)
class Step:
    """Stops and starts that must happen together. Carried out one by one in their order, steps never overcommit."""

    stops: list[Stop]
    starts: list[Start] = field(default_factory=list)
    starts_first: bool = False
    """Its start has room beside the instance that it replaces. Stops alone then follow the job's earlier starts."""
    is_canary: bool = False
    """What it starts is healthy before any of the job's `behind_canaries` stops."""

    @property
    def predecessors(self) -> list[Stop]:
        """The instance that a service's replacement could start beside, if there is one."""
        replica = self.starts[0].replica if self.starts and self.stops else None
        if not (replica and (replica.surges or self.is_canary)):
            return []
        own = [start.replica for start in self.starts] if self.is_canary else (replica,)
        return [one for one in self.stops if one.alloc and one.alloc.replica in own and not one.preemptor]

    @property
    def is_move(self) -> bool:
        return bool(self.starts) and self.starts[0].cause.is_asked_move

    @property
    def frees_room(self) -> bool:
        """False if it stops nothing, or only clears away instances that have ended."""
        return bool(self.stops) and any(stop.alloc for stop in self.stops)


class PlacementRequest(NamedTuple):
    """Replicas of one group that are to be placed, and the nodes that they may use."""

    replicas: list[Replica]
    nodes: Ints

    @property
    def group(self) -> GroupInfo:
        return self.replicas[0].group


Assignment = list[tuple[Replica, int]]
"""Replicas, each with the node that was chosen for it."""


def by_group(replicas: Iterable[Replica]) -> dict[GroupInfo, list[Replica]]:
    alike: dict[GroupInfo, list[Replica]] = defaultdict(list)
    for replica in replicas:
        alike[replica.group].append(replica)
    return alike
