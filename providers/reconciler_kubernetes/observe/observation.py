"""Read the workspace's instances, and the cluster around them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import httpx

from reconciler.plugins import Capabilities, Cluster, Instance, Job, Node, OnDemand, ProviderError
from reconciler_kubernetes.api.client import ApiError, in_parallel, path_of
from reconciler_kubernetes.api.names import ID, WORKSPACE, label_value
from reconciler_kubernetes.api.objects import Json, has_ended
from reconciler_kubernetes.api.permissions import Reader
from reconciler_kubernetes.context import FEW, Context
from reconciler_kubernetes.observe.budgets import Budgets
from reconciler_kubernetes.observe.claims import with_claims
from reconciler_kubernetes.observe.edits import controller_edits, pod_edits
from reconciler_kubernetes.observe.instances import bound_pod, current_pod, describe, is_live
from reconciler_kubernetes.observe.nodes import describe_nodes, foreign_use, is_up
from reconciler_kubernetes.observe.quotas import with_quotas
from reconciler_kubernetes.observe.submitted import Submitted
from reconciler_kubernetes.observe.versions import elastic, inelastic
from reconciler_kubernetes.observe.workloads import ID_PREFIX
from reconciler_kubernetes.state.records import Record
from reconciler_kubernetes.state.vacancies import vacancies
from reconciler_kubernetes.translate.implied import claims_of

_HOLDING_ROOM = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


class Observation:
    """One reading of the workspace's instances, or of those in `ids`, with their nodes and budgets."""

    def __init__(self, kube: Context, ids: Collection[str] | None = None) -> None:
        fence = kube.fence.read()
        self._is_settled, self.namespaces = fence.is_settled, fence.namespaces
        self._setbacks = kube.setbacks
        self._records = [record for record in kube.records(fence.namespaces, ids) if not record.ending]
        self._pods = kube.objects("pods", self._records)
        self._controllers: dict[str, list[Json]] = {}
        for kind in ("replicasets", "jobs"):
            self._controllers |= kube.objects(kind, [r for r in self._records if r.definition.controller == kind])
        used = {record.definition.reserved.node for record in self._records}
        used |= {pod["spec"]["nodeName"] for pods in self._pods.values() for pod in pods if "nodeName" in pod["spec"]}
        self.nodes = kube.nodes(None if ids is None else used)
        self.budgets = Budgets(
            budget
            for namespace in sorted({record.namespace for record in self._records})
            for budget in kube.client.items(path_of("poddisruptionbudgets", namespace))
        )
        for namespace in sorted({name.partition("/")[0] for name in self.budgets.allowed}) if ids is None else ():
            self.budgets.allow_for(vacancies(kube.client, kube.workspace, namespace))
        self.instances = tuple(map(self._instance, self._records))

    def counted_pods(self) -> set[str]:
        """The uid of each pod whose room an instance accounts for."""
        pods = (bound_pod(self._pods[one.id]) for one in self.instances if one.is_live)
        return {pod["metadata"]["uid"] for pod in pods if pod}

    def live(self) -> dict[str, tuple[Record, Json | None]]:
        """The record and the current pod of each instance that has not ended, by id."""
        ids = {one.id for one in self.instances if one.is_live}
        return {one.id: (one, current_pod(self._pods[one.id])) for one in self._records if one.id in ids}

    def _instance(self, record: Record) -> Instance:
        pods, controller = self._pods[record.id], next(iter(self._controllers.get(record.id, ())), None)
        one = describe(record, pods, controller, lambda node: is_up(self.nodes.get(node)))
        one = replace(one, claims=claims_of(record.definition.template["spec"]))
        if one.releasable and inelastic(self.nodes[one.node]).intersection(one.peak.lacking_from(one.steady)):
            one = replace(one, releasable=False)  # the cluster has put its replacement on an older node
        if not (one.is_live and record.is_open):
            return one
        pod = current_pod(pods)
        budgets = self.budgets.covering(pod) if pod else ()
        hopeless = pod is not None and self._setbacks.are_lasting(pod)
        return replace(one, hopeless=hopeless, budgets=budgets, edits=tuple(self._edits(record, pod, controller)))

    def _edits(self, record: Record, pod: Json | None, controller: Json | None) -> Iterator[str]:
        if controller:
            yield from controller_edits(record, controller)
        elif record.definition.controller == "replicasets" and self._is_settled:
            yield "its ReplicaSet was deleted"
        if pod and is_live(pod):
            yield from pod_edits(record, pod)


def poll(kube: Context, ids: Collection[str]) -> list[Instance]:
    found = list(Observation(kube, ids).instances)
    if any(key.startswith(ID_PREFIX) for key in ids):
        nodes = kube.nodes()
        found += (one for one in Submitted(kube, (), lambda node: is_up(nodes.get(node))).instances if one.id in ids)
    return found


def inspect(kube: Context, names: Collection[str], ids: Collection[str]) -> tuple[Sequence[Node], Sequence[Instance]]:
    observed = Observation(kube, ids)
    pods = _pods_on(kube, names)
    counted = observed.counted_pods()
    nodes = (node for name, node in kube.nodes(names).items() if name in names)
    return describe_nodes(nodes, (pod for pod in pods if pod["metadata"]["uid"] not in counted)), observed.instances


def _pods_on(kube: Context, nodes: Collection[str] | None) -> Iterator[Json]:
    """At least those that hold room on these nodes. None stands for all."""
    is_narrow = nodes is not None and len(nodes) <= FEW
    selectors = [f"{_HOLDING_ROOM},spec.nodeName={name}" for name in nodes or ()] if is_narrow else [_HOLDING_ROOM]
    return chain.from_iterable(in_parallel(lambda one: kube.client.items(path_of("pods"), fields=one), selectors))


def refuse_namesakes(kube: Context, namespaces: set[str]) -> None:
    """Instances with our mark that our state does not know of would be started again, and then taken for ours."""
    for namespace in sorted(namespaces.difference(kube.fence.read().namespaces)):
        try:
            is_in_use = any(record.is_open for record in kube.records([namespace]))
        except ApiError as error:
            if error.code != httpx.codes.FORBIDDEN:  # a preview may come before the namespace and its roles
                raise
            continue
        if is_in_use and namespace not in kube.fence.read().namespaces:  # an apply may have just entered it
            raise ProviderError(
                f"the namespace {namespace} has instances of a workspace named {kube.workspace}, whose state is not in "
                f"the namespace {kube.namespace}; correct 'name' or 'provider.namespace' in reconciler.yaml. "
                "If that state is gone, end them with: "
                f"kubectl delete configmaps -n {namespace} -l {WORKSPACE}={label_value(kube.workspace)},{ID}"
            )


def observe(
    kube: Context, declared: Sequence[Job] = (), namespaces: Collection[str] = (), around: Collection[str] | None = None
) -> Cluster:
    """With the quotas and claims of `namespaces`, and of those that have instances.

    With `around`, other nodes than those may not show their foreign work.
    """
    client = kube.client
    version = client.get("/version")["gitVersion"]
    observed = Observation(kube)
    submitted = Submitted(kube, declared, lambda node: is_up(observed.nodes.get(node)))
    counted = observed.counted_pods() | submitted.counted_pods
    foreign = [pod for pod in _pods_on(kube, around) if pod["metadata"]["uid"] not in counted]
    cluster = Cluster(
        id=client.get(path_of("namespaces", name="kube-system"))["metadata"]["uid"],
        nodes=describe_nodes(observed.nodes.values(), foreign),
        foreign_use=OnDemand(lambda: foreign_use(observed.nodes, foreign)),
        instances=(*observed.instances, *submitted.instances),
        counts=dict(submitted.counts),
        jobs=submitted.jobs,
        warnings=tuple(submitted.warnings),
        budgets=observed.budgets.allowed,
        capabilities=Capabilities(
            elastic=elastic(version, observed.nodes.values()),
            updates_in_place=False,
            keeps_logs=False,
            interleaves=True,
            enforces_timeouts=True,
            schedules=True,
            paces=True,
            stands_by=True,
            forgets="submitted",
            restarts_for_rules=True,
        ),
    )
    reader, live, namespaces = (
        Reader(client),
        observed.live() | submitted.live,
        sorted({*namespaces, *observed.namespaces}),
    )
    cluster = with_quotas(cluster, reader, namespaces, live)
    mounting = foreign if around is None else _foreign_in(reader, namespaces, counted)
    cluster = with_claims(cluster, reader, namespaces, observed.nodes, mounting)
    unknown = (
        f"the plan may not fit the cluster's quotas and claims, as the role lacks {one}" for one in reader.lacking
    )
    return replace(cluster, warnings=(*cluster.warnings, *unknown))


def _foreign_in(reader: Reader, namespaces: Collection[str], counted: Collection[str]) -> Iterator[Json]:
    """The pods that may hold a claim of these namespaces, on whatever node."""
    for namespace in namespaces:
        for pod in (reader.items("persistentvolumeclaims", namespace) and reader.items("pods", namespace)) or ():
            if pod["spec"].get("nodeName") and not has_ended(pod) and pod["metadata"]["uid"] not in counted:
                yield pod
