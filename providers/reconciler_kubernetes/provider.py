"""The provider protocol, on Kubernetes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

from reconciler.plugins import (
    PERIODIC_FIELDS,
    Capabilities,
    Cluster,
    Imports,
    Instance,
    Job,
    Node,
    Placement,
    ProviderContext,
    ProviderError,
    Refusal,
    Resource,
    Rollout,
    Room,
    SharedStore,
    Submission,
    Verdict,
)
from reconciler_kubernetes import adoption, logs, usage, validation
from reconciler_kubernetes.api.names import DNS_LABEL
from reconciler_kubernetes.apply import claim, commit, hold, prepare, release, services, settle, stop
from reconciler_kubernetes.apply.workloads import ending, forget, remove, standby, submit
from reconciler_kubernetes.context import Context
from reconciler_kubernetes.importer.implied import with_workload_needs
from reconciler_kubernetes.observe import observation
from reconciler_kubernetes.observe.claims import claim_warnings
from reconciler_kubernetes.observe.priorities import priority_warnings
from reconciler_kubernetes.observe.rollouts import Rollouts
from reconciler_kubernetes.observe.services import with_services
from reconciler_kubernetes.state.shared import SharedConfigMaps
from reconciler_kubernetes.state.store import ClusterStore
from reconciler_kubernetes.translate.implied import interpreted
from reconciler_kubernetes.translate.workload_review import job_refusals
from reconciler_kubernetes.values import drop, keep, kept


class KubernetesProvider:
    """The provider `kubernetes`."""

    options_schema: ClassVar[Mapping[str, Any]] = {
        "properties": {
            "context": {
                "type": "string",
                "minLength": 1,  # an empty variable must not choose whichever cluster is current
                "description": "The kubeconfig's context; the default is the current one.",
            },
            "namespace": {
                "type": "string",
                "pattern": f"^{DNS_LABEL.pattern}$",
                "description": "Where the state is kept; the default is `default`, whatever the context says.",
            },
        },
        "additionalProperties": False,
    }
    driver_schemas: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    supported_fields = PERIODIC_FIELDS | frozenset(
        {
            "groups.timeout",
            "groups.max_concurrent",
            "groups.volumes.claim",
            "generation",
            "update.canary",
            "update.promote",
            "groups.update.canary",
            "groups.update.promote",
            "update.max_surge",
            "groups.update.max_surge",
            "groups.tasks.resources.memory_max",
            "groups.tasks.resources.named",
        }
    )

    def __init__(self, context: ProviderContext) -> None:
        self._kube = Context(context)
        self._was_interrupted = False
        self._namespaces: set[str] = set()
        self._capabilities = Capabilities()
        self._rollouts = Rollouts()
        self.store = ClusterStore(self._kube.client, context.workspace, self._kube.namespace)

    def review(self, job: Job) -> Iterable[Refusal]:
        return job_refusals(job)

    def interpret(self, job: Job) -> Job:
        return with_workload_needs(interpreted(job))

    def import_job(self, source: str) -> Mapping[str, Any]:
        return adoption.import_job(self._kube, source)

    def jobs_to_import(self, namespace: str | None) -> Mapping[str, str | None]:
        return adoption.jobs_to_import(self._kube, namespace or "default")

    def import_source(self, source: str) -> Imports:
        return adoption.import_source(self._kube, source)

    def observe(self, declared: Sequence[Job] = ()) -> Cluster:
        observation.refuse_namesakes(self._kube, {job.namespace for job in declared})
        self._namespaces.update(job.namespace for job in declared)  # an apply observes again, and declares nothing
        cluster = observation.observe(self._kube, declared, self._namespaces)
        self._capabilities = cluster.capabilities
        warnings = (*cluster.warnings, *priority_warnings(cluster, declared), *claim_warnings(cluster, declared))
        return replace(cluster, warnings=warnings, jobs=with_services(self._kube, declared, cluster.jobs))

    def validate(self, jobs: Sequence[Job]) -> Sequence[Verdict]:
        return validation.validate(self._kube, jobs, self._capabilities)

    def inspect(self, nodes: Collection[str], ids: Collection[str]) -> tuple[Sequence[Node], Sequence[Instance]]:
        return observation.inspect(self._kube, nodes, ids)

    def survey(self, nodes: Collection[str]) -> Cluster:
        return observation.observe(self._kube, (), self._namespaces, around=nodes)

    def poll(self, ids: Collection[str]) -> Sequence[Instance]:
        return observation.poll(self._kube, ids)

    def logs(self, instance: str, task: str | None) -> Mapping[str, str]:
        return logs.logs(self._kube, instance, task)

    def read_logs(self, instance: str, task: str | None, *, previous: bool) -> Mapping[tuple[str, str], str]:
        return logs.read_logs(self._kube, instance, task, previous=previous)

    def tail(self, instance_id: str) -> Mapping[str, str]:
        return logs.tail(self._kube, instance_id)

    def claim(self, transaction: str, jobs: Collection[str]) -> None:
        self._was_interrupted |= self._kube.fence.take(transaction, jobs)
        if self._was_interrupted:
            claim.take_over(self._kube)
            self._was_interrupted = False

    def rehearse(self, placements: Sequence[Placement]) -> None:
        prepare.rehearse(self._kube, placements)

    def prepare(self, placements: Sequence[Placement]) -> None:
        with self._changing() as kube:
            standby.make_way(kube, placements)
            hold.past_holders(kube, lambda: prepare.prepare(kube, placements))

    def hold(self, rooms: Sequence[Room]) -> Sequence[str]:
        return hold.hold(self._kube, rooms)

    def commit(self, placements: Sequence[Placement]) -> None:
        with self._changing() as kube:
            commit.commit(kube, placements)

    def update(self, placements: Sequence[Placement]) -> None:
        raise ProviderError("on Kubernetes, an instance is replaced and never updated in place")

    def release(self, ids: Collection[str]) -> None:
        release.release(self._kube, ids)

    def stop(self, ids: Collection[str]) -> None:
        with self._changing() as kube:
            stop.end(kube, ids, "stop")
            standby.stop(kube, ids)

    def evict(self, ids: Collection[str]) -> None:
        with self._changing() as kube:
            stop.end(kube, ids, "evict")

    def vet(self, submissions: Sequence[Submission]) -> None:
        submit.vet(self._kube, submissions)

    def submit(self, submissions: Sequence[Submission]) -> None:
        self._rollouts.expect(submissions)
        submit.submit(self._kube, submissions)

    def rollouts(self, jobs: Collection[str]) -> Mapping[str, Rollout]:
        return self._rollouts.of(self._kube, jobs)

    def remove(self, ids: Collection[str]) -> None:
        remove.remove(self._kube, ids)

    def withdraw(self, jobs: Collection[str]) -> None:
        remove.withdraw(self._kube, jobs)

    def revert(self) -> Sequence[str]:
        self._rollouts.keep_only(self._kube.fence.claims.others)
        return ending.revert(self._kube)

    def settle(self, jobs: Sequence[Job] = ()) -> None:
        settle.settle(self._kube, jobs)

    def forget(self, jobs: Collection[str]) -> None:
        forget.forget(self._kube, jobs)

    def rehearse_services(self, jobs: Sequence[Job]) -> None:
        services.rehearse_services(self._kube, jobs)

    def add_services(self, jobs: Sequence[Job]) -> None:
        services.add_services(self._kube, jobs)

    def keep_values(self, values: Mapping[str, str]) -> None:
        keep(self._kube, values)

    def kept_values(self, keys: Collection[str]) -> Mapping[str, str]:
        return kept(self._kube, keys)

    def drop_values(self, keys: Collection[str]) -> None:
        drop(self._kube, keys)

    def shared_store(self) -> SharedStore:
        return SharedConfigMaps(self._kube.client, self._kube.workspace, self._kube.namespace)

    def workspaces(self) -> Collection[str]:
        return self.store.workspaces()

    def usage_query(self, source_type: str, resource: Resource, job: Job, group: str, task: str) -> str | None:
        return usage.usage_query(source_type, resource, job, group, task)

    def close(self) -> None:
        self._kube.client.close()

    @contextmanager
    def _changing(self) -> Iterator[Context]:
        """A call that fails may be half done, and have a write on its way. The next claim mends that."""
        try:
            yield self._kube
        except BaseException:
            self._was_interrupted = True
            raise
