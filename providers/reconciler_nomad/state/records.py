"""What the provider remembers about each of our jobs.

It cannot be kept in the Nomad jobs: changing their `meta` restarts them, and Nomad collects finished ones.
The fields' names, or their aliases where they have one, are a stored format.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from reconciler.plugins import Entry, Instance, Resources, Version, Write
from reconciler_nomad.api.allocations import Allocation
from reconciler_nomad.api.jobs import JobKey
from reconciler_nomad.state.gates import Gate, gate_path
from reconciler_nomad.state.store import VariableStore, damaged

SECTION = "books"
"""The records' part of a variable's path."""

# The variable is the job's own, and may hold its users' keys too.
SECRET_PREFIX = "reconciler_"

Baseline = dict[str, str]


class InstanceEntry(BaseModel):
    """One instance that is placed exactly: a group of its own, in one of the job's shards."""

    instance: Instance
    """As it was reserved."""
    shard: str
    group: str
    is_batch: bool
    main_tasks: list[str]
    prestart_tasks: list[str]
    has_checks: bool
    phase: Literal["reserved", "open", "stopping", "stopped"] = "reserved"
    ballast: str | None = None
    """The shard in which a group of the same name holds peak − steady."""
    successor: dict[str, Any] | None = None
    """The group that a hand-over changes it to."""
    allocation: str | None = None
    """The only one that its gate lets through, where another would lack its prestart or its gang's addresses."""
    handed_over: bool = False
    released: bool = False
    outcome: tuple[Literal["complete", "failed"], str] | None = None
    times: tuple[float | None, float | None] = (None, None)
    """When it started and ended. They are recorded with the outcome."""
    baseline: Baseline | None = None

    @property
    def gate(self) -> str:
        return gate_path(self.shard, self.group)


class DelegatedGroup(BaseModel):
    """One group of a delegated job, as it was submitted."""

    version: Version
    count: int
    peak: Resources
    steady: Resources
    static_ports: tuple[int, ...]
    secrets: dict[str, str]
    is_scaled_outside: bool = False
    is_outgoing: bool = False
    """It has left the job, and runs on until its successors are healthy."""
    has_checks: bool = False
    has_ballast: bool = False
    """Its prestart tasks are declared at the steady size. That can change only when its instances are replaced."""
    ran_on: list[str] = Field(default_factory=list)
    """The nodes that a sysbatch job has been placed on, which outlast its allocations."""


class DelegatedJob(BaseModel):
    """A job that was submitted as one Nomad job, for Nomad to place."""

    type: str
    groups: dict[str, DelegatedGroup]
    is_launcher: bool = False
    """A periodic or parameterized job, whose runs Nomad starts as jobs of their own."""
    is_periodic: bool = False
    """It has our field `periodic`, so that its runs are no instances."""
    keeps_runs: bool = False
    """Its runs are so rare that Nomad would collect one before the next, and so they are tagged."""
    nomad_version: int | None = None
    """The first to have this definition. None until Nomad is known to have taken the submission."""
    last_version: int | None = None
    """That of our latest write, which may have changed only counts and steering."""
    undone_from: int | None = None
    """Of a batch job that a rollback has left stopped: what Nomad made from this index on is no instance."""
    stable: "DelegatedJob | None" = None
    """While an update may wait at its canaries: what the old allocations run."""
    not_waiting: list[str] = Field(default_factory=list)
    """Of such an update: the groups whose canaries only stand for `max_surge`, and need no person."""
    is_gang: bool = False
    has_topology: bool = False
    required_attribute: str | None = None
    """That of its `topology`."""
    members: list[str] | None = None
    """The allocations that a gang's gates have let through. None while the gates are shut."""
    steering: dict[str, list[dict[str, Any]]] = Field(default_factory=dict)
    """For each group, the constraints that are to be taken off once its rollout is over."""
    create_index: int | None = None
    """A job of this name with another one is someone else's."""
    baselines: dict[str, Baseline] = Field(default_factory=dict)
    """For each group, and under "" for the job's own fields."""

    @property
    def is_one_run(self) -> bool:
        """Whether it is a batch job that Nomad runs when it is submitted."""
        return self.type == "batch" and not self.is_launcher

    def is_void(self, allocation: Allocation) -> bool:
        """Whether its end is not that of this batch job's instance: it was rolled back, or is to run again."""
        if self.undone_from:
            return allocation.create_index >= self.undone_from
        return self.is_one_run and allocation.job_version < (self.nomad_version or 0)

    def is_stable(self, allocation: Allocation) -> bool:
        """Whether it runs what came before an update that waits at its canaries."""
        if not (self.stable and allocation.group in self.stable.groups) or allocation.is_canary:
            return False
        return (self.stable.nomad_version or 0) <= allocation.job_version < (self.nomad_version or 0)


class SecretsVariable(BaseModel):
    """The variable with a delegated job's secrets, as it was last seen to hold them all."""

    revision: int
    is_shared: bool = False
    """It has other keys too, so an edit need not concern us."""


class Undo(BaseModel, populate_by_name=True):
    """How a job was before the transaction submitted or withdrew it."""

    delegated: DelegatedJob | None = Field(validation_alias="whole", serialization_alias="whole")
    nomad_job: dict[str, Any] | None
    hosts: dict[str, list[str]] = Field(default_factory=dict)
    """For each group of a gang with a `topology`, the node of each member that ran."""


class JobEntry(BaseModel, populate_by_name=True):
    """The record of one job: its exactly placed instances, or what was delegated to Nomad."""

    job: str
    instances: dict[str, InstanceEntry] = Field(
        default_factory=dict, validation_alias="pages", serialization_alias="pages"
    )
    delegated: DelegatedJob | None = Field(default=None, validation_alias="whole", serialization_alias="whole")
    undo: Undo | None = None
    ballast: list[str] = Field(default_factory=list)
    """The Nomad jobs that hold the peaks of a delegated service while it starts."""
    gates: list[str] = Field(default_factory=list)
    """The paths that the gates of a delegated gang have used."""
    is_held_back: bool = False
    """Its waiting allocations may have been kept from being placed, for as long as a transaction lasts."""
    has_owner_mark: bool = Field(default=False, validation_alias="has_deed", serialization_alias="has_deed")
    unedited: dict[str, int] = Field(default_factory=dict)
    """For each Nomad job, a modify index at which it matched its baselines. While that holds, it is not read."""
    secrets_variable: SecretsVariable | None = None

    @property
    def secret_marks(self) -> dict[str, str]:
        """The fingerprint of each secret of the delegated job."""
        groups = self.delegated.groups.values() if self.delegated else ()
        return {name: mark for group in groups for name, mark in group.secrets.items()}

    @property
    def is_empty(self) -> bool:
        return not (self.instances or self.delegated or self.undo)

    @property
    def key(self) -> JobKey:
        return JobKey(self.namespace, self.name)

    @property
    def shard_groups(self) -> set[str]:
        """The exactly placed instances that share the job's own id, as those of a service's first shard do."""
        return {entry.group for entry in self.instances.values() if entry.shard == self.name}

    @property
    def gang_gates(self) -> list[Gate]:
        return [Gate(self.namespace, path) for path in self.gates]

    @property
    def all_gates(self) -> list[Gate]:
        return [*self.gang_gates, *map(self.gate_of, self.instances.values())]

    def gate_of(self, entry: InstanceEntry) -> Gate:
        return Gate(self.namespace, entry.gate)

    def is_displaced_by(self, live: Mapping[str, Any] | None) -> bool:
        """Whether Nomad has dropped the job that was submitted, and this one has taken its name."""
        if live is None or self.delegated is None or self.undo:
            return False
        return self.delegated.create_index not in (None, live["CreateIndex"])

    @property
    def namespace(self) -> str:
        return self.job.partition("/")[0]

    @property
    def name(self) -> str:
        return self.job.partition("/")[2]


class Records:
    """Loads and saves the record of each job, on condition that nobody else has written it."""

    def __init__(self, store: VariableStore, check_fence: Callable[[], object]) -> None:
        self.store, self._check_fence = store, check_fence
        self._revisions: dict[str, int] = {}

    def load(self) -> dict[str, JobEntry]:
        return self.parse(self.store.read(""))

    def parse(self, stored: Mapping[str, Entry]) -> dict[str, JobEntry]:
        self._revisions = {job: one.revision for job, one in stored.items()}
        return {job: self._parse(job, one.value) for job, one in stored.items()}

    def open(self) -> dict[str, JobEntry]:
        """Load the records in order to change things, which only the latest claimant may."""
        records = self.load()
        self._check_fence()
        return records

    def save(self, records: Iterable[JobEntry]) -> None:
        """An empty record is deleted."""
        by_job = {record.job: record for record in records}
        # Creating a variable cannot be fenced, so what is created is only a blank, for a successor to bump.
        if new := [
            JobEntry(job=job) for job, record in by_job.items() if not (record.is_empty or self._revisions.get(job))
        ]:
            self.bump(new)
            self._check_fence()
        self._write({job: None if record.is_empty else record for job, record in by_job.items()})

    def bump(self, records: Iterable[JobEntry]) -> None:
        """Write them as they are, so that a write which was made from an earlier reading fails."""
        self._write({record.job: record for record in records})

    def _write(self, records: Mapping[str, JobEntry | None]) -> None:
        texts = {
            job: record.model_dump_json(exclude_defaults=True, by_alias=True) if record else None
            for job, record in records.items()
        }
        self._revisions |= self.store.write([Write(job, texts[job], self._revisions.get(job, 0)) for job in records])

    def _parse(self, job: str, text: str) -> JobEntry:
        try:
            return JobEntry.model_validate_json(text)
        except ValidationError as error:
            raise damaged(self.store.path(job)) from error
