"""What to write for a field that Nomad, Kubernetes, Compose, Helm or Kustomize has, and we have not."""

from pydantic import BaseModel

from reconciler.spec.group import Group, Update
from reconciler.spec.job import Job
from reconciler.spec.periodic import Periodic
from reconciler.spec.task import Task, TaskResources, Template

_SCHEDULE = "use a batch job's 'periodic', as in periodic: {cron: '0 3 * * *', time_zone: Europe/Berlin}"
_CANARY = "use 'update: {canary: N}', with 'promote: manual' if a person is to finish the update"
# Each hint has the names that lead to it, in lower case and without '_' and '-'.
_ANYWHERE = {
    "replicas instances parallelism": "use a group's 'count'",
    "periodic schedule cron crons": _SCHEDULE,
    "canary canaries autopromote promote": _CANARY,
    "containers": "use a group's 'tasks', a mapping by name",
    "initcontainers": "use a task with 'lifecycle: prestart'",
    "taskgroups": "use the job's 'groups', a mapping by name",
    "nodeselector nodename": "use 'constraints'",
    "topologyspreadconstraints": "use 'spread'",
    "priorityclassname": "use the job's 'priority', a number from 1 to 100",
    "nodepool": "use the job's 'pool'",
    "strategy updatestrategy rollingupdate": "use 'update'",
    "restartpolicy backofflimit": "use a group's 'restart'",
    "livenessprobe readinessprobe startupprobe healthcheck": "use a group's 'checks'",
    "labels annotations": "use 'meta'",
    "environment": "use a task's 'env'",
    "args entrypoint": "put the program and its arguments in a task's 'command'",
    "volumemount volumemounts": "use a task's 'mounts', with the group's 'volumes'",
    "configmap configmaps configs configmapgenerator": "use a task's 'templates', with 'data' or 'file'",
    "terminationgraceperiodseconds stopgraceperiod": "use a task's 'kill_timeout'",
    "ephemeraldisk": "use a group's 'disk'",
    "autoscaling": "use a group's 'scaling'",
}
_IN_MODEL: dict[object, dict[str, str]] = {
    Job: {
        "base bases include inherit inherits": "use 'extends'",
        "values parameters vars variables": "use 'params', or declare variables in reconciler.yaml",
        "foreach": "use 'matrix'",
        "if when condition disabled": "use 'enabled'",
        "kind": "use 'type', which is service, batch, system or sysbatch",
        "count": "it belongs to a group, under 'groups'",
    },
    Group: {"extends params matrix enabled": "it applies to a whole job; in a job, null removes a group of its base"},
    Task: {"extends params matrix enabled": "it applies to a whole job; in a job, null removes a task of its base"},
    Update: {
        "maxunavailable": "use 'max_parallel'",
        "minhealthytime minreadyseconds": "use 'min_healthy'",
        "healthydeadline progressdeadline progressdeadlineseconds": "use 'deadline'",
    },
    Periodic: {
        "schedule spec specs crons": "use 'cron', which takes one expression",
        "prohibitoverlap concurrencypolicy": "use 'overlap', which is false unless it is given",
    },
    TaskResources: {
        "requests": "write 'cpu' and 'memory' directly under 'resources'",
        "limits": "use 'memory_max' and 'hard_cpu_limit'",
        "device devices gpus": "use 'gpu' and 'gpu_model', or 'named'",
    },
    Template: {
        "source sourcepath": "use 'file' for a file in the repository",
        "content contents embeddedtmpl": "use 'data'",
        "file": "a template that comes from a variable takes 'data', and cannot name a file",
    },
}


def our_way(model: type[BaseModel] | None, field: str) -> str | None:
    if model not in _IN_MODEL:
        return None
    name = field.lower().replace("_", "").replace("-", "")
    hints = _IN_MODEL[model] | (_ANYWHERE if model in (Job, Group, Task, Update) else {})
    return next((hint for names, hint in hints.items() if name in names.split()), None)
