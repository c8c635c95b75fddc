"""reconciler.yaml, and the list of nodes that a provider may take from it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field

from reconciler.spec.base import Items, Keyword, Model, Name, Table, is_name
from reconciler.spec.scaling import Sizing, SourceChoice
from reconciler.spec.units import Count, Cpu, Memory, Named, Priority

Algorithm = Keyword[Literal["binpack", "spread"]]
NodeStatus = Literal["ready", "ineligible", "draining", "down"]

DEFAULT_INCLUDE = ("jobs/**/*.yaml", "jobs/**/*.yml")


class ProviderChoice(Model):
    """The provider to use. Keys other than `type` belong to it."""

    model_config = ConfigDict(extra="allow")

    type: Keyword[Name]
    """The name of an installed provider."""


class Scheduling(Model):
    """How nodes are chosen, and who may evict or go ahead of whom."""

    algorithm: Algorithm = "binpack"
    """`binpack` fills nodes one after another; `spread` keeps them evenly used."""
    preemption_gap: Priority = 10
    """A victim's priority is at least this much lower than the winner's."""
    max_priority: Priority = 100
    """Lower it to keep a band of priorities for namespaces that raise it again."""
    queue: Keyword[Literal["fair", "backfill"]] = "fair"
    """Whether later batch work may take the room that an earlier job waits for."""
    publish: bool = False
    """Store `namespaces` and `max_priority` in the cluster, where they bind every workspace."""


class Quota(Model):
    """The most that a namespace's instances may hold together, at their steady size."""

    cpu: Cpu | None = None
    """In the cluster's own unit: MHz on Nomad, millicores elsewhere."""
    memory: Memory | None = None
    """A number of MiB, or a size such as 256Gi."""
    gpu: Count | None = None
    """A number of whole GPUs."""
    named: Named = Field(default_factory=dict)
    """Amounts of named resources, as in {rdma/hca: 4}."""

    @property
    def limits(self) -> dict[str, int]:
        """By the name of each resource that is limited."""
        basic = {"cpu": self.cpu, "memory": self.memory, "gpu": self.gpu}
        return {name: most for name, most in basic.items() if most is not None} | dict(sorted(self.named.items()))


class Namespace(Model):
    """The limits on the jobs of one namespace."""

    quota: Table[Quota] = Field(default_factory=Quota.model_construct)
    """Limits on the sum of the steady sizes of the namespace's instances."""
    borrow: Table[Quota] = Field(default_factory=Quota.model_construct)
    """How far it may exceed its quota, while other namespaces leave theirs idle."""
    pools: Items[Name] = ()
    """The pools that its jobs may use. The default is any."""
    max_priority: Priority | None = None
    """Takes the place of `scheduling.max_priority`."""

    @property
    def most(self) -> dict[str, int]:
        """The quota of each resource, with all that may be borrowed."""
        return {name: own + self.borrow.limits.get(name, 0) for name, own in self.quota.limits.items()}


class Pool(Model):
    """The settings of one pool of nodes."""

    algorithm: Algorithm | None = None
    """Takes the place of `scheduling.algorithm`."""


class Variable(Model):
    """A value that the files refer to by name, and that a command can give."""

    default: Any = None
    """The value when none is given. Without it, one must be."""
    description: str = ""
    """What the variable is for."""
    sensitive: bool | None = None
    """Store and show only a fingerprint of its value. The default is true for a name that looks secret."""


class Policy(Model):
    """The part of the configuration that the planner reads."""

    scheduling: Table[Scheduling] = Field(default_factory=Scheduling.model_construct)
    """How instances are placed, queued and evicted."""
    namespaces: Table[dict[Name, Table[Namespace]]] = Field(default_factory=dict)
    """Once any is declared, jobs may use only these, and `default` for as long as none has a quota."""
    pools: Table[dict[Name, Table[Pool]]] = Field(default_factory=dict)
    """Settings of node pools, by name."""

    @property
    def has_quotas(self) -> bool:
        return any(one.quota.limits for one in self.namespaces.values())


def _checked_job_id(text: str) -> str:
    namespace, _, name = text.partition("/")
    if not (is_name(namespace) and is_name(name)):
        raise ValueError(f"{text!r} is not a job's full name; write NAMESPACE/NAME, as in default/api")
    return text


class Config(Policy):
    """A workspace's settings, as reconciler.yaml holds them."""

    name: Name
    """The ownership mark on everything that this workspace creates."""
    previous_name: Name | None = None
    """Take over what the workspace created under that name, and restart nothing. `null` says that it had none."""
    forget: Items[Annotated[str, AfterValidator(_checked_job_id)]] = ()
    """Jobs to give up and leave running, as NAMESPACE/NAME. Their files must go."""
    provider: ProviderChoice
    """The cluster that the jobs run on."""
    include: Items[str] = DEFAULT_INCLUDE
    """Globs of job files, relative to this file and inside its repository."""
    variables: Table[dict[Name, Table[Variable]]] = Field(default_factory=dict)
    """Used as ${var.NAME}; set by RECONCILER_VAR_NAME, then --var-file, then --var."""
    metrics: Table[dict[Name, SourceChoice]] = Field(default_factory=dict)
    """Metric sources, by the name that scaling checks and `sizing` use."""
    sizing: Table[Sizing] = Field(default_factory=Sizing.model_construct)
    """How `recommend` sizes tasks."""

    @property
    def policy(self) -> Policy:
        return Policy(scheduling=self.scheduling, namespaces=self.namespaces, pools=self.pools)


class ForeignUse(Model):
    """What is taken on a node by work that the workspace does not own."""

    cpu: Cpu = 0
    """In the same unit as the node's."""
    memory: Memory = 0
    """A number of MiB, or a size such as 4Gi."""
    gpu: Count = 0
    """A number of whole GPUs."""
    cores: Count = 0
    """A number of reserved cores. Count their share under `cpu` too."""
    named: Named = Field(default_factory=dict)
    """Amounts of the node's named resources."""
    ports: Items[int] = ()
    """The static ports that are taken."""


class DeclaredNode(Model):
    """A node, or several alike, for a provider that takes its nodes from the files."""

    name: Name
    """Unique among the nodes."""
    count: Count | None = None
    """Stamps out NAME-0, NAME-1 and so on."""
    node_class: str = Field(default="", alias="class")
    """Constraints read it as node.class."""
    pool: Name = "default"
    """The node pool that it belongs to."""
    datacenter: str = "dc1"
    """Matched against a job's `datacenters`."""
    status: Keyword[NodeStatus] = "ready"
    """`ineligible` takes no new work, `draining` also has its work moved, and `down` has lost it."""
    cpu: Cpu
    """In millicores."""
    cores: Count | None = None
    """How many whole cores tasks may reserve. The default is one for each 1000 of `cpu`."""
    memory: Memory
    """A number of MiB, or a size such as 8Gi."""
    gpu: Count = 0
    """A number of whole GPUs."""
    gpu_model: str = ""
    """Matched against a task's `gpu_model`."""
    named: Named = Field(default_factory=dict)
    """The other resources that it offers, as in {rdma/hca: 2}."""
    meta: Table[dict[str, str]] = Field(default_factory=dict)
    """Text that constraints read as meta.*"""
    attributes: Table[dict[str, str]] = Field(default_factory=dict)
    """Text that constraints read as attr.*"""
    volumes: Items[Name] = ()
    """The host volumes that the node has."""
    foreign: Table[ForeignUse] = Field(default_factory=ForeignUse.model_construct)
    """What is used by work that is not ours."""

    @property
    def names(self) -> list[str]:
        return [self.name] if self.count is None else [f"{self.name}-{index}" for index in range(self.count)]
