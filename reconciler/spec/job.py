"""A job, which is made of groups."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from reconciler.spec.base import HandledBy, Items, Keyword, Model, Name, Native, Table
from reconciler.spec.constraints import Affinity, Constraint, Spread, Toleration, Topology
from reconciler.spec.dispatch import Parameterized
from reconciler.spec.group import Group, Update, Version
from reconciler.spec.implied import NOTHING_IMPLIED, Implied, ImpliedField
from reconciler.spec.periodic import Periodic
from reconciler.spec.units import Priority
from reconciler.text.masking import PLACEHOLDER

JobType = Literal["service", "batch", "system", "sysbatch"]

DERIVED: dict[str, Any] = {
    "generation": True,
    "version_aliases": True,
    "secret_params": True,
    "implied": True,
    "groups": {"__all__": {"implied", "full_count"}},
}
"""To `exclude` the fields that are in no file."""


_DEFAULT_UPDATE = Update.model_construct()


class Job(Model):
    """A named piece of work, made of groups of tasks."""

    model_config = ConfigDict(defer_build=False)  # as for a group

    name: Name
    """Unique in its namespace."""
    type: Keyword[JobType] = "service"
    """`batch` runs to completion. `system` and `sysbatch` have one instance on every matching node."""
    namespace: Name = "default"
    """The namespace whose quota and limits apply."""
    priority: Priority = 50
    """Higher goes first, and may evict lower."""
    pool: Name = "default"
    """The node pool to run in. `all` matches every pool."""
    datacenters: Items[str] = ()
    """Names, in which * matches anything. The default is any datacenter."""
    gang: bool = False
    """Start every instance of every group together, or none."""
    topology: Annotated[Topology | None, HandledBy.PLANNER] = None
    """Keeps a gang's members in one rack, zone or the like."""
    placement: Keyword[Literal["exact", "cluster"]] = "exact"
    """`cluster` lets the cluster choose the nodes. Such a job evicts nobody, and is not evicted."""
    allow_waiting: bool = False
    """Lacking room is reported, but gives no exit code 3 or 4."""
    protect: bool = False
    """A plan that would delete this job, or leave a service with nothing running, is an error."""
    adopt: bool = False
    """Take over the running job of this name. So that nothing restarts, its tasks get no RECONCILER_* variables."""
    after: Annotated[Items[str], HandledBy.CORE] = ()
    """Jobs that must have succeeded, or be healthy, before this one starts or changes: NAME or NAMESPACE/NAME."""
    parameterized: Parameterized | None = None
    """Run nothing until `dispatch` asks for a run. For batch jobs."""
    periodic: Periodic | None = None
    """Run at the times of a schedule, and not when the job is applied. For batch jobs."""
    constraints: Items[Constraint] = ()
    """Rules that a node must meet."""
    affinities: Items[Affinity] = ()
    """Rules that a node should rather meet."""
    spread: Items[Spread] = ()
    """How to share the instances out over datacenters, racks and the like."""
    tolerations: Items[Toleration] = ()
    """Node taints to put up with: KEY, KEY=VALUE, or * for all. Other tainted nodes take no new instance."""
    update: Update | None = None
    """How running instances are replaced."""
    meta: Table[dict[str, str]] = Field(default_factory=dict)
    """Text for the tasks to read."""
    groups: dict[Name, Group] = Field(min_length=1)
    """By name. An instance of a group runs its tasks together on one node."""
    native: Native = Field(default_factory=dict)
    generation: Annotated[SkipJsonSchema[int], HandledBy.PLANNER] = Field(default=0, repr=False)
    """In no file. How often `restart` has been run for it, which is part of its instances' versions."""
    version_aliases: Annotated[SkipJsonSchema[dict[str, str]], HandledBy.CORE] = Field(default_factory=dict, repr=False)
    """In no file. For a digest of a part with placeholders: that of the same part with values, which instances bear."""
    secret_params: Annotated[SkipJsonSchema[tuple[str, ...]], HandledBy.CORE] = Field(default=(), repr=False)
    """In no file. The texts in it that parameters with secret-looking names have given, and that no view shows."""
    implied: ImpliedField = Field(default_factory=lambda: NOTHING_IMPLIED, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _placed_by_the_cluster_if_periodic(cls, data: Any) -> Any:
        return {"placement": "cluster"} | data if isinstance(data, dict) and data.get("periodic") else data

    @cached_property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def prerequisites(self) -> tuple[str, ...]:
        """The ids of the jobs in `after`, in its order."""
        return tuple(name if "/" in name else f"{self.namespace}/{name}" for name in self.after)

    @cached_property
    def on_every_node(self) -> bool:
        return self.type in ("system", "sysbatch")

    @cached_property
    def runs_to_completion(self) -> bool:
        return self.type in ("batch", "sysbatch")

    @property
    def only_has_runs(self) -> bool:
        """It has no instances of its own: runs are made from it, by `dispatch` or by a schedule."""
        return bool(self.parameterized or self.periodic)

    @cached_property
    def rolls(self) -> bool:
        """Whether its instances are replaced in turns, so that it stays up."""
        return not (self.gang or self.runs_to_completion)

    @property
    def all_constraints(self) -> tuple[Constraint, ...]:
        """Those of the job as a whole. Each group has more."""
        return self.constraints + self.implied.constraints

    def affinities_of(self, group: Group) -> tuple[Affinity, ...]:
        return self.affinities + self.implied.affinities + group.all_affinities

    def spread_of(self, group: Group) -> tuple[Spread, ...]:
        return self.spread + self.implied.spread + group.spread + group.implied.spread

    def implying(self, own: Implied, by_group: Mapping[str, Implied]) -> Self:
        """A copy with these in place of what it and the named groups implied."""
        changed = {
            name: self.groups[name].model_copy(update={"implied": implied})
            for name, implied in by_group.items()
            if implied is not self.groups[name].implied and implied != self.groups[name].implied
        }
        if not changed and (own is self.implied or own == self.implied):
            return self
        return self.model_copy(update={"implied": own, "groups": self.groups | changed})

    def as_declared(self) -> Self:
        return self.implying(NOTHING_IMPLIED, dict.fromkeys(self.groups, NOTHING_IMPLIED)).in_generation(0)

    def in_generation(self, generation: int) -> Self:
        return self if generation == self.generation else self.model_copy(update={"generation": generation})

    @property
    def has_canaries(self) -> bool:
        return any(update and update.canary for update in (one.update or self.update for one in self.groups.values()))

    def sized(self, counts: Mapping[str, int]) -> Self:
        """With so many instances of each group that has a `min_count`, as far as its bounds allow, or else with all."""
        changed = {}
        for name, group in self.groups.items():
            if group.min_count:
                full = group.full_count or group.count
                count = min(max(counts.get(name, full), group.min_count), full)
                if count != group.count:
                    declared = full if count < full else None
                    changed[name] = group.model_copy(update={"count": count, "full_count": declared})
        return self.model_copy(update={"groups": self.groups | changed}) if changed else self

    def sized_like(self, other: "Job") -> Self:
        return self.sized({name: group.count for name, group in other.groups.items()})

    def at_full_size(self) -> Self:
        return self.sized({})

    def update_of(self, group: str) -> Update:
        own, pace = self.groups[group].update or self.update or _DEFAULT_UPDATE, self.groups[group].implied.pace
        return own.model_copy(update=pace) if pace else own

    def rules_of(self, group: str) -> list[dict[str, Any]]:
        """As plain data: what is in no version, and yet is part of an instance on a cluster that places it."""
        shared = {"constraints", "affinities", "spread", "tolerations"}
        own = self.written(include={"pool", "datacenters", "adopt", *shared})
        return [own, self.groups[group].written(include=shared)]

    @cached_property
    def members(self) -> tuple[tuple[str, str], ...]:
        """A gang's groups and indexes in rank order: by group name, so that the order of keys changes nothing."""
        return tuple((name, str(index)) for name in sorted(self.groups) for index in range(self.groups[name].count))

    @cached_property
    def placeholders(self) -> frozenset[str]:
        """Of the sensitive variables that it uses."""
        return frozenset(found[0] for found in PLACEHOLDER.finditer(self.model_dump_json(exclude_defaults=True)))

    @cached_property
    def versions(self) -> dict[str, Version]:
        if not (aliases := self.version_aliases):
            return self.own_versions
        return {name: Version(*(aliases.get(part, part) for part in own)) for name, own in self.own_versions.items()}

    @cached_property
    def own_versions(self) -> dict[str, Version]:
        shared = self.written(include={"type", "meta", "native", "placement", "generation"})
        if self.gang:  # members are told the gang's size, so a new count is a new gang
            shared["gang"] = {name: group.count for name, group in self.groups.items()}
        if self.periodic:  # how a run ended says nothing of the same job without a schedule
            shared["periodic"] = True
        return {name: group.version_in(shared) for name, group in self.groups.items()}


def namespace_of(job_id: str) -> str:
    return job_id.partition("/")[0]


def without_namespace(name: str) -> str:
    """Of a job's id, or of an instance's name."""
    return name.partition("/")[2]
