"""Rules that span several fields of a job, or a job and the workspace's policy."""

from collections.abc import Collection, Iterator

from reconciler.spec.base import FieldPath
from reconciler.spec.config import Namespace, Policy
from reconciler.spec.group import Group, per_group
from reconciler.spec.job import Job
from reconciler.spec.network import Check
from reconciler.spec.rules.periodic import periodic_mistakes
from reconciler.spec.task import Task, TaskResources
from reconciler.text.wording import suggest

Mistakes = Iterator[tuple[FieldPath, str]]

_UNRESTRICTED = Namespace.model_construct()


def job_mistakes(job: Job) -> Mistakes:
    for derived in sorted({"generation", "version_aliases", "secret_params", "implied"} & job.model_fields_set):
        yield (derived,), "unknown field"
    if job.gang and job.on_every_node:
        yield ("gang",), f"a {job.type} job cannot be a gang; use the type service or batch"
    if job.periodic:
        yield from periodic_mistakes(job)
    if job.topology and not job.gang:
        yield ("topology",), "needs 'gang: true'; 'constraints' and 'affinities' place the instances of other jobs"
    if job.adopt and job.gang:
        yield ("adopt",), "a gang cannot be adopted as it runs; make it one once the job is ours"
    elif job.adopt and job.placement != "cluster" and job.type != "service":
        yield ("adopt",), "needs 'placement: cluster'; once the job is ours, remove both to place it exactly"
    for name, group in job.groups.items():
        yield from _group_mistakes(job, name, group)


def _group_mistakes(job: Job, name: str, group: Group) -> Mistakes:
    at = ("groups", name)
    for derived in sorted({"implied", "full_count"} & group.model_fields_set):
        yield (*at, derived), "unknown field"
    if group.min_count is not None:
        yield from _min_count_mistakes(job, group, group.min_count, (*at, "min_count"))
    if job.on_every_node and "count" in group.model_fields_set:
        yield (*at, "count"), f"a {job.type} job has one instance on every matching node, and takes no count"
    if job.placement == "cluster" and group.release is True and job.type != "service":
        yield (*at, "release"), f"a {job.type} job's release needs 'placement: exact'"
    if group.timeout and not job.runs_to_completion:
        yield (*at, "timeout"), f"is for batch work; a {job.type} job runs until it is stopped"
    if group.max_concurrent and (job.type != "batch" or job.gang):
        yield (*at, "max_concurrent"), "is for a batch job that is no gang"
    update = job.update_of(name)
    if update.min_healthy >= update.deadline:
        yield (*(at if group.update else ()), "update", "deadline"), "must be longer than min_healthy"
    if update.auto_revert and job.runs_to_completion:
        yield (*(at if group.update else ()), "update", "auto_revert"), f"a {job.type} job has no update to revert"
    yield from _canary_mistakes(job, name, (*(at if group.update else ()), "update"))
    yield from _own_mistakes(group, at)


@per_group
def _own_mistakes(group: Group, at: FieldPath) -> list[tuple[FieldPath, str]]:
    return list(_mistakes_within(group, at))


def _mistakes_within(group: Group, at: FieldPath) -> Mistakes:
    """Those that it would have in any job."""
    if all(task.lifecycle for task in group.tasks.values()):
        yield (*at, "tasks"), "needs a main task: one without 'lifecycle'"
    if len({task.resources.gpu_model for task in group.tasks.values()} - {None}) > 1:
        yield (*at, "tasks"), "the tasks of a group share a node, so they cannot ask for different GPU models"
    yield from _network_mistakes(group, at)
    yield from _volume_mistakes(group, at)
    for task_name, task in group.tasks.items():
        yield from _task_mistakes(task, group, (*at, "tasks", task_name))


def _canary_mistakes(job: Job, name: str, at: FieldPath) -> Mistakes:
    update = job.update_of(name)
    if not update.canary:
        if update.promote == "manual":
            yield (*at, "promote"), "needs 'canary' to be 1 or more"
    elif job.type != "service":
        yield (*at, "canary"), f"only a service has canaries, and this is a {job.type} job"
    elif job.gang:
        yield (*at, "canary"), "a gang is replaced whole, so none of its members can go first"
    elif job.groups[name].is_sticky:
        yield (*at, "canary"), f"the group '{name}' is sticky, so no new instance may run beside an old one"
    elif update.promote != next(one.promote for one in map(job.update_of, job.groups) if one.canary):
        yield (*at, "promote"), "a job's canaries are promoted together, so all of its groups must say the same"


def _min_count_mistakes(job: Job, group: Group, least: int, at: FieldPath) -> Mistakes:
    if not job.gang:
        yield at, "needs 'gang: true'; any other job starts as many instances as fit without it"
    elif group.scaling:
        yield at, "cannot go with 'scaling', which sets the size too"
    elif not 1 <= least <= group.count:
        yield at, f"must be at least 1, and at most the group's count, which is {group.count}"


def _network_mistakes(group: Group, at: FieldPath) -> Mistakes:
    if group.network.hostname and group.network.mode in (None, "host"):
        yield (*at, "network", "hostname"), "needs a network of the group's own, such as 'mode: bridge'"
    parts: dict[FieldPath, Group | Task] = {at: group}
    parts |= {(*at, "tasks", name): task for name, task in group.tasks.items()}
    users: dict[tuple[str, int], FieldPath] = {}
    for path, part in parts.items():
        for label, port in part.ports.items():
            here = (*path, "ports", label)
            if part is not group and label in group.ports:
                yield here, "the group has a port with this label too"
            if port.static and (first := users.setdefault((port.host_network or "default", port.static), here)) != here:
                yield here, f"port {port.static} is also used by '{first[-1]}'"
        yield from _port_use_mistakes(part, group.ports | part.ports, path)


def _volume_mistakes(group: Group, at: FieldPath) -> Mistakes:
    for name, volume in group.volumes.items():
        if (volume.source is None) == (volume.claim is None):
            yield (*at, "volumes", name), "needs either a 'source' or a 'claim'"


def _port_use_mistakes(part: Group | Task, labels: Collection[str], at: FieldPath) -> Mistakes:
    own = part.checks if isinstance(part, Group) else ()
    checks: list[tuple[FieldPath, Check]] = [((*at, "checks", i), check) for i, check in enumerate(own)]
    uses: list[tuple[FieldPath, str | None]] = []
    for index, service in enumerate(part.services):
        uses.append(((*at, "services", index), service.port))
        checks += [((*at, "services", index, "checks", i), check) for i, check in enumerate(service.checks)]
    for path, check in checks:
        uses.append((path, check.port))
        if check.type == "tcp" and check.path != "/":
            yield (*path, "path"), "only an http check has a path"
    for path, used in uses:
        if used is not None and used not in labels:
            yield (*path, "port"), f"the group has no port labelled '{used}'{suggest(used, labels)}"


def _task_mistakes(task: Task, group: Group, at: FieldPath) -> Mistakes:
    if not (task.command or task.image or task.driver):
        yield at, "needs a command, an image or a driver"
    if task.sidecar and task.lifecycle not in ("prestart", "poststart"):
        yield (*at, "sidecar"), "a sidecar needs 'lifecycle: prestart' or 'lifecycle: poststart'"
    yield from _resource_mistakes(task.resources, (*at, "resources"))
    for index, rule in enumerate(task.constraints):
        if rule.is_distinct:
            yield (*at, "constraints", index), f"{rule.operator} is about instances; give it to the group or the job"
    for index, template in enumerate(task.templates):
        if template.change_mode == "signal" and not template.change_signal:
            yield (*at, "templates", index, "change_mode"), "'signal' needs a 'change_signal'"
        if template.change_mode == "signal" and template.env:
            yield (*at, "templates", index, "change_mode"), "a signal cannot change a task's environment"
    for volume in task.mounts:
        if volume not in group.volumes:
            yield (*at, "mounts", volume), f"the group has no volume '{volume}'{suggest(volume, group.volumes)}"


def _resource_mistakes(resources: TaskResources, at: FieldPath) -> Mistakes:
    if resources.gpu_model and not resources.gpu:
        yield (*at, "gpu_model"), "needs 'gpu' to be 1 or more"
    if resources.cores and "cpu" in resources.model_fields_set:
        yield (*at, "cores"), "takes the place of 'cpu'; give only one of them"
    if resources.memory_max is not None and resources.memory_max < resources.memory:
        yield (*at, "memory_max"), "must be at least 'memory'"


def policy_mistakes(job: Job, policy: Policy, source: str = "reconciler.yaml") -> Mistakes:
    known = sorted({"default", *policy.namespaces})
    if job.namespace == "default" and "default" not in policy.namespaces and policy.has_quotas:
        advice = f"give the job its namespace, or declare 'default' under 'namespaces' in {source}"
        yield ("namespace",), f"{job.id} would escape the quotas of the other namespaces; {advice}"
    if policy.namespaces and job.namespace not in known:
        yield ("namespace",), f"'{job.namespace}' is not declared in {source}{suggest(job.namespace, known)}"
        return
    namespace = policy.namespaces.get(job.namespace, _UNRESTRICTED)
    limit = namespace.max_priority or policy.scheduling.max_priority
    if job.priority > limit:
        yield ("priority",), f"{job.id} asks for {job.priority}, but its namespace allows at most {limit}"
    if namespace.pools and job.pool not in namespace.pools:
        yield ("pool",), f"{job.id} may not use the pool '{job.pool}'{suggest(job.pool, namespace.pools)}"
