"""The plan and its parts."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from reconciler.cluster.instance import instance_name
from reconciler.cluster.resources import NOTHING, Resources
from reconciler.cluster.shared import Wait
from reconciler.cluster.shares import Share
from reconciler.cluster.snapshot import JobRecord, ReleaseWay
from reconciler.errors import ExitCode
from reconciler.frozen import frozen
from reconciler.plan.scaling import Scale
from reconciler.spec.base import FieldPath
from reconciler.spec.config import NodeStatus, Policy
from reconciler.spec.group import Version
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job

Verb = Literal["place", "stop", "evict", "release", "update"]
Change = Literal["create", "adopt", "update", "delete", "forget", "none"]
Outcome = Literal["full", "partial", "none"]

VERBS: tuple[Verb, ...] = ("place", "stop", "evict", "release", "update")


class Cause(StrEnum):
    """Why an instance is acted on. The value is a code that saved plans hold, so it never changes."""

    NEW = "new"
    WAITING = "waiting"
    CHANGED = "changed"
    SECRET_CHANGED = "secret_changed"
    RERUN = "rerun"
    RETRY = "retry"
    TIMED_OUT = "timed_out"
    MISSING = "missing"
    FAILED = "failed"
    LOST = "lost"
    NEVER_STARTED = "never_started"
    EDITED = "edited"
    MISPLACED = "misplaced"
    DRAINING = "draining"
    CONSOLIDATED = "consolidated"
    REBALANCED = "rebalanced"
    EVICTED = "evicted"
    GANG = "gang"
    GANG_BROKEN = "gang_broken"
    SURPLUS = "surplus"
    DELETED = "deleted"
    PRESTART_DONE = "prestart_done"
    UPKEEP = "upkeep"
    ROLLBACK = "rollback"
    PROMOTED = "promoted"
    RESTART = "restart"

    @property
    def words(self) -> str:
        """What people read."""
        return _WORDS[self]

    @property
    def is_asked_move(self) -> bool:
        """Whether the instance could have stayed, and moves for --consolidate or --rebalance."""
        return self in (Cause.CONSOLIDATED, Cause.REBALANCED)

    def __str__(self) -> str:
        return self.words


_WORDS = {
    Cause.NEW: "new instance",
    Cause.WAITING: "was waiting for room",
    Cause.CHANGED: "its definition changed",
    Cause.SECRET_CHANGED: "a secret changed",
    Cause.RERUN: "rerun, as its tasks changed",
    Cause.RETRY: "it failed, and is tried again",
    Cause.TIMED_OUT: "it ran for longer than its timeout",
    Cause.MISSING: "it is missing from the cluster",
    Cause.FAILED: "it failed",
    Cause.LOST: "it was lost",
    Cause.NEVER_STARTED: "it was reserved but never started",
    Cause.EDITED: "it was edited in the cluster",
    Cause.MISPLACED: "its node no longer meets its constraints",
    Cause.DRAINING: "its node is draining",
    Cause.CONSOLIDATED: "to make room for waiting work",
    Cause.REBALANCED: "to rebalance its group",
    Cause.EVICTED: "it was evicted",
    Cause.GANG: "its gang is replaced whole",
    Cause.GANG_BROKEN: "its gang cannot run whole",
    Cause.SURPLUS: "no longer wanted",
    Cause.DELETED: "its job is deleted",
    Cause.PRESTART_DONE: "its prestart tasks have succeeded",
    Cause.UPKEEP: "its checks, services or restart policy changed",
    Cause.ROLLBACK: "rolled back",
    Cause.PROMOTED: "its canary is promoted",
    Cause.RESTART: "a restart was asked for",
}


# Not frozen, so that the planner can fill it in step by step.
@dataclass(slots=True, unsafe_hash=True)
class Action:
    """One thing that is done to one instance, in one wave."""

    wave: int
    verb: Verb
    job: str
    group: str
    index: str
    node: str
    resources: Resources
    """What the action takes or gives back."""
    cause: Cause
    target: str | None = None
    """The id of the existing instance that is acted on, or that a placement takes over from."""
    version: Version | None = None
    """What a placement or an update runs."""
    release: ReleaseWay | None = None
    """How a placement's peak will be released, if it will."""
    winner: str | None = None
    """The job that an eviction makes room for."""
    room_for: str | None = None
    """The job that a move makes room for."""
    gives_back: bool = False
    """The eviction returns borrowed quota, so the winner may have any priority, and be another workspace's."""
    exact: bool = True
    canary: bool = False
    """It starts a canary, which is healthy before any old instance of its group gives way, or it stops one."""
    one_way: bool = False
    """A rollback could not start this instance on its node again, as its peak would not fit."""

    @property
    def gainer(self) -> str | None:
        """The job that an eviction or a move makes room for."""
        return self.winner or self.room_for

    @property
    def instance(self) -> str:
        return instance_name(self.job, self.group, self.index)


@frozen(slots=True)
class FieldChange:
    """A field of a job that changes. `old` is None for an added field, and `new` for a removed one."""

    path: str
    old: Any
    new: Any


@frozen(slots=True)
class NodeTally:
    """How many nodes were looked at for a job, how many did not match, and how many had no room."""

    evaluated: int
    filtered: int
    exhausted: int


@frozen(slots=True, kw_only=True)
class GangShape:
    """How large a gang with a `min_count` or a `topology` is once the plan is carried out, and where."""

    size: int
    count: int
    min_count: int
    domains: Mapping[str, tuple[str, ...]]
    """For each attribute of its topology, the values that its members' nodes have. Empty text is for none."""


@frozen(slots=True, kw_only=True)
class JobPlan:
    """What a plan means for one job."""

    job: str
    spec: Job | None
    """None for a job that is deleted."""
    change: Change
    desired: int
    placed: int
    blocked: int = 0
    queued: int = 0
    """How many instances wait their turn under `max_concurrent`. They are neither placed nor blocked."""
    failed: int = 0
    """How many instances have failed for good, or have ended in a way that nobody saw."""
    failures: tuple[str, ...] = ()
    """What is known of those."""
    outage: bool = False
    """The plan leaves this service or system job with nothing up, for a moment or for good."""
    diff: tuple[FieldChange, ...] = ()
    reasons: tuple[str, ...] = ()
    """Why instances are blocked."""
    notes: tuple[str, ...] = ()
    drift: tuple[str, ...] = ()
    """What has changed in the cluster since the last apply."""
    nodes: NodeTally | None = None
    gang: GangShape | None = None
    scaling: tuple[Scale, ...] = ()
    promotion: str = ""
    """Says that its update waits for a person, or will, and how to promote it."""
    borrowed: Resources = NOTHING
    """What it holds on borrowed quota once the plan is carried out."""
    claimed: Resources = NOTHING
    """What it claims back from other workspaces."""
    resubmits: bool = False
    """The job is given to the cluster again, even if no instance changes."""
    adopted_revision: str = ""
    """That of the running job which the diff of an adoption was made from."""
    after: tuple[str, ...] = ()
    """The jobs that the apply must find succeeded or healthy before it touches this one."""
    stage: int = 0
    """Each stage is a transaction of its own. A job comes in a later one than those that it waits for."""
    held_for: tuple[str, ...] = ()
    """The jobs for whose sake it is left for a later apply. `diff` is then what it has yet to get."""
    hidden: tuple[FieldPath, ...] = ()
    """The values in a new job's definition that spell out a sensitive variable's."""
    stuck_on: tuple[str, ...] = ()
    """The node of each instance that has to leave a draining node, and stays for lack of another place."""
    misses: tuple[str, ...] = ()
    """The nodes that match a system job, and have no room for it."""

    @property
    def outcome(self) -> Outcome:
        if not self.placed and (self.blocked or self.reasons):
            return "none"
        return "partial" if self.blocked or self.held_for else "full"

    @property
    def exit_code(self) -> ExitCode:
        if self.outcome == "full" or (self.spec and self.spec.allow_waiting):
            return ExitCode.OK
        return ExitCode.NOT_PLACED if self.outcome == "none" else ExitCode.PARTLY_PLACED


@frozen(slots=True, kw_only=True)
class NodeUse:
    """How full a node is. `before` and `after` are what the workspace reserves on the node, without foreign use."""

    name: str
    pool: str = "default"
    status: NodeStatus = "ready"
    """As observed, whatever the premise supposes."""
    capacity: Resources
    foreign: Resources = NOTHING
    before: Resources = NOTHING
    after: Resources = NOTHING


@frozen(kw_only=True)
class Premise:
    """How what a plan was made from differs from the live cluster. A plan with a premise cannot be applied."""

    snapshot_taken_at: float | None = None
    snapshot_age: float = 0.0
    """In seconds, when the plan was made."""
    drained: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


@frozen(kw_only=True)
class SharePlan:
    """What a plan means for the namespaces' shares, where they may borrow or a policy is published."""

    shares: tuple[Share, ...]
    """Once the plan is carried out."""
    policy_diff: tuple[FieldChange, ...] = ()
    """How the published policy changes."""
    policy_revision: int = 0
    """That of the published policy which the plan was made under; 0 if there was none."""
    waits: tuple[Wait, ...] = ()
    """What the apply tells other workspaces."""
    serves: Mapping[str, Resources] = field(default_factory=dict)
    """For each claim of another workspace that it evicts for: what others used on the claim's nodes."""


@frozen(kw_only=True)
class Plan:
    """The actions that bring a cluster in line with the files, and the records to store afterwards."""

    workspace: str
    cluster: str
    policy: Policy
    actions: tuple[Action, ...]
    jobs: tuple[JobPlan, ...]
    records: Mapping[str, JobRecord | None]
    """The record that each touched job has afterwards; None once it is deleted."""
    revisions: Mapping[str, int]
    """The revision of each touched job's record that the plan was made from; 0 if there was none."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Fingerprints of the `from_env` values that were compared."""
    inputs: Inputs = field(default_factory=Inputs)
    command: str = "apply"
    """The one that made it, if that is `promote`, `restart` or `rollback`."""
    is_targeted: bool = False
    """Only some jobs were compared with the files."""
    warnings: tuple[str, ...] = ()
    mass_deletion: str | None = None
    """Why the plan needs --allow-mass-delete, if it does."""
    nodes: tuple[NodeUse, ...] = ()
    """For Markdown and HTML. It may be empty, as in a plan that `apply` made for itself."""
    premise: Premise | None = None
    sharing: SharePlan | None = None

    @property
    def policy_diff(self) -> tuple[FieldChange, ...]:
        return self.sharing.policy_diff if self.sharing else ()

    @property
    def specs(self) -> list[Job]:
        """The touched jobs that remain."""
        return [record.spec for record in self.records.values() if record]

    @property
    def forgotten(self) -> frozenset[str]:
        """The jobs that it gives up, and leaves running."""
        return frozenset(job.job for job in self.jobs if job.change == "forget" and job.job in self.records)

    @property
    def summary(self) -> dict[str, int]:
        counts = Counter(action.verb for action in self.actions)
        return {**{verb: counts[verb] for verb in VERBS}, "blocked": sum(job.blocked for job in self.jobs)}

    @property
    def has_changes(self) -> bool:
        # A new job that can only wait changes nothing that runs: it merely joins the queue.
        return bool(self.actions or self.policy_diff) or any(
            job.resubmits or (job.change != "none" and (job.change, job.outcome) != ("create", "none"))
            for job in self.jobs
        )

    @property
    def placement_code(self) -> ExitCode:
        """0, 3 or 4: how whole the jobs are once the plan is carried out."""
        return max((job.exit_code for job in self.jobs), default=ExitCode.OK)

    @property
    def exit_code(self) -> ExitCode:
        """What `plan --detailed-exitcode` exits with."""
        return max(self.placement_code, ExitCode.CHANGES if self.has_changes else ExitCode.OK)

    def spec_for(self, action: Action) -> Job:
        """The definition that a placement or an update runs."""
        record = self.records[action.job]
        assert record and action.version
        return record.spec_of(action.group, action.version)

    def with_specs(self, change: Callable[[Job], Job]) -> "Plan":
        """`change` is for the definitions that have placeholders. The actions follow their versions."""
        changed: dict[int, Job] = {}

        def edited(job: Job) -> Job:
            if id(job) not in changed:
                changed[id(job)] = change(job) if job.placeholders or job.version_aliases else job
            return changed[id(job)]

        def following(action: Action) -> Action:
            version = action.version and edited(self.spec_for(action)).versions[action.group]
            return action if version == action.version else replace(action, version=version)

        return replace(
            self,
            actions=tuple(map(following, self.actions)),
            jobs=tuple(replace(job, spec=edited(job.spec)) if job.spec else job for job in self.jobs),
            records={name: record and record.with_specs(edited) for name, record in self.records.items()},
        )
