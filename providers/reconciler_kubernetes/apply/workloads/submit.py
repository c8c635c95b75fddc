"""Vet and submit: give each group its Deployment or DaemonSet, and each instance of batch work its Job."""

import base64
import json
import os
import uuid
from collections.abc import Sequence
from dataclasses import replace

from reconciler.plugins import Pace, ProviderError, Submission
from reconciler_kubernetes.api import ownership
from reconciler_kubernetes.api.client import ApiError, in_parallel, path_of, path_to
from reconciler_kubernetes.api.defaults import is_same_template, pod_holder
from reconciler_kubernetes.api.names import ID, INDEX, STAMP, WORKLOAD, WORKSPACE, dns_name, label_value
from reconciler_kubernetes.api.objects import Json, holds
from reconciler_kubernetes.apply.workloads.standby import served_nodes
from reconciler_kubernetes.apply.workloads.write import (
    await_controller,
    await_end,
    enact,
    matching,
    retire,
    save,
    undoable,
)
from reconciler_kubernetes.context import Context
from reconciler_kubernetes.observe.nodes import is_up
from reconciler_kubernetes.observe.unowned import as_adopted, blueprints
from reconciler_kubernetes.observe.workloads import ID_PREFIX, Seen, labels_of, look_at
from reconciler_kubernetes.state.workloads import FILES, Applied, Workload, record_name
from reconciler_kubernetes.translate.environment import files, secret_key
from reconciler_kubernetes.translate.placing import REQUIRED, after_exact_pods
from reconciler_kubernetes.translate.pod import merged
from reconciler_kubernetes.translate.workload import Blueprint, Stamp
from reconciler_kubernetes.translate.workload_review import lack_of_standby


def vet(kube: Context, submissions: Sequence[Submission]) -> None:
    """A controller only logs that admission refuses its pods, so a pod is tried too."""

    def try_out(wanted: Blueprint) -> None:
        body = wanted.body()
        unused = body["metadata"] | {"name": dns_name(f"{uuid.uuid4().hex[:8]}-{wanted.name}", 52)}
        template = pod_holder(body["spec"])["template"]
        try:
            live = None if wanted.job.runs_to_completion else kube.client.find(path_to(wanted.kind, body))
            if live and live["spec"]["selector"] != body["spec"]["selector"]:
                raise ProviderError(
                    f"{wanted.job.id} would change the selector of {wanted.name}, which Kubernetes does not allow; "
                    f"set native.kubernetes.workload.spec.selector to {live['spec']['selector']}"
                )
            # Under another name, as what others manage in it is not ours to remove yet.
            ownership.apply(kube.client, wanted.kind, body | {"metadata": unused}, None, dry_run=True)
            if wanted.placement.spec.secret_names:
                kube.client.create("secrets", {"metadata": unused}, dry_run=True)
            if wanted.job.id in starting:
                metadata = template.get("metadata", {}) | {key: unused[key] for key in ("name", "namespace")}
                kube.client.create("pods", template | {"metadata": metadata}, dry_run=True)
        except ApiError as error:
            if "exceeded quota" not in str(error):  # the plan's stops may cure that
                raise ProviderError(f"{wanted.job.id} would be refused. {error}") from error

    starting = {
        one.job.id for one in submissions if (one.starts or one.job.periodic) and one.job.placement == "cluster"
    }
    in_parallel(try_out, {(b.job.id, b.group): b for one in submissions for b in _wanted(kube, one)}.values())


def submit(kube: Context, submissions: Sequence[Submission]) -> None:
    kube.fence.enter({one.job.namespace for one in submissions})
    jobs = {one.job.id for one in submissions}
    seen = matching(kube, lambda workload: workload.job in jobs)
    in_parallel(lambda one: _submit(kube, one, [s for s in seen if s.workload.job == one.job.id]), submissions)


def _wanted(kube: Context, submission: Submission) -> list[Blueprint]:
    found = blueprints(kube.workspace, submission.job, dict(submission.fingerprints))
    found = [one for one in found if not (submission.queued and one.placement.name in submission.queued)]
    return [one for one in found if not (one.is_standby and lack_of_standby(one.job, one.group))]


def _submit(kube: Context, submission: Submission, seen: list[Seen]) -> None:
    def key(workload: Workload) -> tuple[object, ...]:
        return workload.kind, workload.is_standby, workload.applied.model.group, workload.applied.model.index

    present = {key(one.workload): one for one in seen}
    wanted = {(one.kind, one.is_standby, one.group, one.index): one for one in _wanted(kube, submission)}
    for other in (one for at, one in present.items() if at not in wanted and not one.workload.is_standby):
        is_batch = other.workload.kind == "jobs"
        # What still runs is removed in its turn, or has no successor yet.
        is_done = other.workload.applied.model.name not in submission.kept if is_batch else not other.running
        if is_done or other.workload.kind == "cronjobs":
            retire(kube, other)
    for at, blueprint in wanted.items():
        current = present.get(at) or _adopted(kube, blueprint)
        (_submit_job if blueprint.kind == "jobs" else _submit_rolling)(kube, submission, blueprint, current)


def _adopted(kube: Context, wanted: Blueprint) -> Seen | None:
    live = kube.client.find(path_of(wanted.kind, wanted.job.namespace, wanted.name))
    if not live or "deletionTimestamp" in live["metadata"]:
        return None
    workload = as_adopted(kube, wanted, live)[0]
    return look_at(kube, [save(kube, undoable(workload, live))])[0]


def _submit_rolling(kube: Context, submission: Submission, wanted: Blueprint, seen: Seen | None) -> None:
    pace = submission.paces.get(wanted.group, Pace())
    before = seen.workload.applied if seen else None
    is_as_adopted = bool(before and _is_as_adopted(before, wanted))
    body = wanted.body(pace, is_stamped=not is_as_adopted)
    if before and before.inherited and is_as_adopted:  # to drop it would replace the pods
        holder, stamp = pod_holder(body["spec"]), {STAMP: json.dumps(before.inherited)}
        holder["template"] = merged(holder["template"], {"metadata": {"annotations": stamp}})
    if wanted.kind == "daemonsets" and not wanted.is_standby:
        body = _after_exact_pods(kube, wanted, body, before)
        body = _past_exhausted(wanted, body, len(submission.avoid.get(wanted.group, ())))
    applied = Applied.of(wanted, body)
    if before:
        inherited = None if before.inherited == wanted.stamp and not is_as_adopted else before.inherited
        applied = replace(applied, unstamped=before.unstamped, inherited=inherited)
    if pace.count is not None and wanted.kind == "deployments":
        body["spec"]["replicas"] = pace.count
        applied = applied if pace.count == wanted.placement.spec.count else replace(applied, bounds=None)
    workload = (
        undoable(seen.workload, seen.live) if seen else undoable(Workload(kind=wanted.kind, applied=applied), None)
    )
    excluded: set[str] = set()
    if wanted.is_standby:
        applied = replace(applied, avoid=tuple(sorted(submission.avoid.get(wanted.group, ()))))
        excluded = {*applied.avoid, *workload.excluded, *served_nodes(kube, workload)}
    _provide(kube, submission, wanted)
    enact(kube, replace(workload, applied=applied, excluded=tuple(sorted(excluded))))
    if seen and not (wanted.is_standby or wanted.job.periodic):
        # Kubernetes would wait for minutes before it replaces a pod whose node is down.
        nodes = kube.nodes({pod["spec"]["nodeName"] for pod in seen.running})
        lost = [pod for pod in seen.running if not is_up(nodes.get(pod["spec"]["nodeName"]))]
        due = [pod for pod in seen.running if seen.id_of(pod) in pace.stops]
        if due:  # or the controller might make the old version again
            await_controller(kube, workload)
        in_parallel(kube.client.delete, [path_to("pods", pod) for pod in (*lost, *due)])
        await_end(kube, due)


def _past_exhausted(wanted: Blueprint, body: Json, exhausted: int) -> Json:
    """A node without room counts as unavailable, and so would hold up the rollout on all others."""
    limits = body["spec"]["updateStrategy"].get("rollingUpdate")
    if not (exhausted and limits and limits["maxSurge"] in (0, "0%")):
        return body
    down = wanted.job.update_of(wanted.group).max_parallel + exhausted
    return merged(body, {"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": down}}}})


def _after_exact_pods(kube: Context, wanted: Blueprint, body: Json, before: Applied | None) -> Json:
    """The rule stays until the pods are next replaced, as dropping it would replace them."""
    rule = after_exact_pods(kube.workspace, wanted.job, wanted.group)
    if before and before.stamp == wanted.stamp:
        affinity = before.body["spec"]["template"]["spec"].get("affinity", {})
        is_needed = rule in affinity.get("podAntiAffinity", {}).get(REQUIRED, ())
    else:
        pods = kube.client.items(
            path_of("pods", wanted.job.namespace), labels_of({"spec": {"selector": rule["labelSelector"]}})
        )
        is_needed = any(
            ID in (labels := pod["metadata"]["labels"]) and not labels.get(INDEX, "").isdecimal() for pod in pods
        )
    spec = {"affinity": {"podAntiAffinity": {REQUIRED: [rule]}}}
    return merged(body, {"spec": {"template": {"spec": spec}}}) if is_needed else body


def _is_as_adopted(before: Applied, wanted: Blueprint) -> bool:
    """Whether its pods are still those that it had before it was ours, and are to stay."""
    if (
        Stamp.on(pod_holder(before.body["spec"])["template"]) not in (None, before.inherited)
        or before.stamp != wanted.stamp
    ):
        return False
    return is_same_template(before.body, wanted.body(is_stamped=False))


def _submit_job(kube: Context, submission: Submission, wanted: Blueprint, seen: Seen | None) -> None:
    if wanted.placement.name in submission.kept:
        return
    if seen:
        is_waiting = seen.live and not (seen.running or holds(seen.live, "Complete") or holds(seen.live, "Failed"))
        is_new = seen.workload.undo and seen.workload.undo.body is None
        if seen.live and seen.workload.applied.stamp == wanted.stamp and (is_waiting or is_new):
            save(kube, undoable(seen.workload, seen.live))
            return
        retire(kube, seen)
    body, token = wanted.body(), uuid.uuid4().hex
    # A Job cannot be changed, and the one before it stays until the apply is settled.
    if kube.client.find(path_of("configmaps", wanted.job.namespace, record_name("jobs", wanted.name))):
        body["metadata"]["name"] = f"{wanted.name[:56].rstrip('.-')}-{token[:6]}"
    applied = Applied.of(wanted, body)
    applied = replace(applied, model=replace(applied.model, id=ID_PREFIX + token))
    _provide(kube, submission, wanted)
    enact(kube, undoable(Workload(kind="jobs", applied=applied), None))


def _provide(kube: Context, submission: Submission, wanted: Blueprint) -> None:
    """The files and secrets of this version. The Secret is found through the ConfigMap, as it may not be listed."""
    names, texts = wanted.placement.spec.secret_names, files(wanted.placement)
    if not (names or texts):
        return
    labels = {WORKSPACE: label_value(kube.workspace), WORKLOAD: FILES}
    metadata: Json = {"name": wanted.files, "namespace": wanted.job.namespace, "labels": labels}
    notes = {"annotations": {"reconciler/job": wanted.job.id}}
    kube.client.create("configmaps", {"metadata": metadata | notes, "data": texts})
    if names:
        data = {secret_key(name): base64.b64encode(os.fsencode(submission.secrets[name])).decode() for name in names}
        kube.client.create("secrets", {"metadata": metadata, "data": data})
