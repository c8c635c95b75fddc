"""All that a provider needs from the core. docs/how-to/write-a-provider.md says how to write one."""

from reconciler.cluster.claims import Claim, Sharing
from reconciler.cluster.instance import Instance
from reconciler.cluster.job_status import Edit, JobStatus, Launch, Launches, Unowned
from reconciler.cluster.node import Node
from reconciler.cluster.packed import PackedInstances
from reconciler.cluster.quotas import Charge, ClusterQuota, Scope
from reconciler.cluster.resources import Resources, added_up, use_by_namespace
from reconciler.cluster.snapshot import Capabilities, Cluster
from reconciler.errors import ConflictError, ProviderError
from reconciler.plugins.abilities import (
    Announcer,
    BulkImporter,
    Evictor,
    Expander,
    Forgetter,
    Holder,
    Importer,
    Imports,
    Inspector,
    Interpreter,
    Keeper,
    Lister,
    LogReader,
    NamespaceImporter,
    Pruner,
    Registrar,
    Room,
    Sharer,
    Surveyor,
    Tailer,
    Validator,
    Verdict,
)
from reconciler.plugins.calls import OnDemand, ParallelMap, Polling, wait_until
from reconciler.plugins.claims import Claims
from reconciler.plugins.environment import TaskVariable, expand_variables, referenced_variables, task_variables
from reconciler.plugins.metrics import Metered, MetricError, MetricSource, Query, Resource, Sample
from reconciler.plugins.provider import Gang, Placement, Provider, ProviderContext, Refusal, UnplaceableError
from reconciler.plugins.proxies import proxy_for
from reconciler.plugins.scheduler import Pace, Pacer, Rollout, Scheduler, Steerer, Steering, Submission
from reconciler.plugins.store import Entry, SharedStore, Store, Write
from reconciler.plugins.supported_fields import PERIODIC_FIELDS, every_field
from reconciler.spec.base import FieldPath, Name
from reconciler.spec.constraints import Affinity, Constraint, Spread
from reconciler.spec.dispatch import RUN_ID_LENGTH
from reconciler.spec.group import Group, Update, Version, Volume
from reconciler.spec.implied import Extra, Implied
from reconciler.spec.job import Job
from reconciler.spec.network import Check, CheckRestart, Network, Port, Service
from reconciler.spec.periodic import Periodic
from reconciler.spec.task import Artifact, Secret, Task, Template
from reconciler.spec.templates import TEMPLATE_ACTION, render_template
from reconciler.spec.units import format_duration, format_memory, parse_duration
from reconciler.text.masking import PLACEHOLDER, redacted
from reconciler.text.wording import suggest

__all__ = [
    "PERIODIC_FIELDS",
    "PLACEHOLDER",
    "RUN_ID_LENGTH",
    "TEMPLATE_ACTION",
    "Affinity",
    "Announcer",
    "Artifact",
    "BulkImporter",
    "Capabilities",
    "Charge",
    "Check",
    "CheckRestart",
    "Claim",
    "Claims",
    "Cluster",
    "ClusterQuota",
    "ConflictError",
    "Constraint",
    "Edit",
    "Entry",
    "Evictor",
    "Expander",
    "Extra",
    "FieldPath",
    "Forgetter",
    "Gang",
    "Group",
    "Holder",
    "Implied",
    "Importer",
    "Imports",
    "Inspector",
    "Instance",
    "Interpreter",
    "Job",
    "JobStatus",
    "Keeper",
    "Launch",
    "Launches",
    "Lister",
    "LogReader",
    "Metered",
    "MetricError",
    "MetricSource",
    "Name",
    "NamespaceImporter",
    "Network",
    "Node",
    "OnDemand",
    "Pace",
    "Pacer",
    "PackedInstances",
    "ParallelMap",
    "Periodic",
    "Placement",
    "Polling",
    "Port",
    "Provider",
    "ProviderContext",
    "ProviderError",
    "Pruner",
    "Query",
    "Refusal",
    "Registrar",
    "Resource",
    "Resources",
    "Rollout",
    "Room",
    "Sample",
    "Scheduler",
    "Scope",
    "Secret",
    "Service",
    "SharedStore",
    "Sharer",
    "Sharing",
    "Spread",
    "Steerer",
    "Steering",
    "Store",
    "Submission",
    "Surveyor",
    "Tailer",
    "Task",
    "TaskVariable",
    "Template",
    "Unowned",
    "UnplaceableError",
    "Update",
    "Validator",
    "Verdict",
    "Version",
    "Volume",
    "Write",
    "added_up",
    "every_field",
    "expand_variables",
    "format_duration",
    "format_memory",
    "parse_duration",
    "proxy_for",
    "redacted",
    "referenced_variables",
    "render_template",
    "suggest",
    "task_variables",
    "use_by_namespace",
    "wait_until",
]
