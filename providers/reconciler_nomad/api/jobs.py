"""Reading and writing Nomad jobs. Every write is checked against the modify index that it was made from.

Nomad can neither create nor delete a job on a condition that a successor could void. So a job begins, and one whose
name may be used again ends, as a *tombstone*: a stopped job with a mark, which reads as no job. Nomad collects it.
"""

import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from reconciler.plugins import ConflictError, ProviderError, wait_until
from reconciler_nomad.api.client import Client, Json, copied, in_parallel

WORKSPACE_MARK = "reconciler.workspace"

_TOMBSTONE_MARK = "reconciler.vacated-by"
_TAG = "kept-by-reconciler"
_MOST_TRIES = 6
_SCHEDULING_SECONDS = 300


class JobKey(NamedTuple):
    """What identifies a Nomad job."""

    namespace: str
    id: str

    def path(self, tail: str = "") -> str:
        return f"job/{quote(self.id, safe='')}{tail}"


Change = Callable[[Json | None], Json | None]
"""From a copy of the live job, or None, to the job to write, or None to write nothing."""


class Jobs:
    """Reads Nomad jobs, and writes them for one workspace while its fence holds."""

    def __init__(self, client: Client, workspace: str, check_fence: Callable[[], object]) -> None:
        self._client, self._workspace, self._check_fence = client, workspace, check_fence

    def listed(self) -> dict[JobKey, Json]:
        return {key: job for key, job in self._list().items() if not _tombstone_owner(job)}

    def stopped(self) -> dict[JobKey, Json]:
        """The workspace's stopped shards, and its tombstones."""
        listed = self._list().items()
        return {
            key: job for key, job in listed if job["Stop"] and self._workspace in (owner_of(job), _tombstone_owner(job))
        }

    def read(self, key: JobKey) -> Json | None:
        return _unless_tombstone(self._read(key))

    def edit(self, key: JobKey, change: Change) -> Json | None:
        """Return the job as Nomad has it afterwards."""
        for _ in range(_MOST_TRIES):
            found = self._read(key)
            live = _unless_tombstone(found)
            wanted = change(copied(live))
            if wanted is None or wanted == live:
                return live
            # On a conflict, either our own write went through unanswered, or someone else's did: start again.
            if found is None:
                self._write(self._tombstone(wanted), 0)
            elif found["Stop"] and kind_of(found) != kind_of(wanted):
                self.purge([key])  # Nomad leaves no other way
            else:
                self._hasten_reschedules(key, wanted)
                if self._write(wanted, found["JobModifyIndex"]):
                    return self.read(key)
        raise _contested(key)

    def bump(self, key: JobKey, may: Callable[[Json], bool]) -> None:
        """Give a new modify index to a job that is stopped, or for which `may` holds. No task is restarted."""
        for _ in range(_MOST_TRIES):
            found = self._read(key)
            if found is None or not (found["Stop"] or may(found)):
                return
            shown = (found.get("UI") or {}) | {"Description": f"Recovered by reconciler ({uuid.uuid4().hex[:8]})"}
            if self._write(found | {"UI": shown}, found["JobModifyIndex"]):
                return
        raise _contested(key)

    def leave_tombstone(self, key: JobKey) -> None:
        """Give up the name of a job that has been stopped."""
        live = self.edit(key, lambda live: self._tombstone(live) if live and live["Stop"] else None)
        if live is None:
            self.allow_gc(key)

    def protect_from_gc(self, live: Json) -> None:
        """Nomad never collects a job that has a tagged version. A tag on the latest would count as a change."""
        self._tag(JobKey(live["Namespace"], live["ID"]), "POST", {"Version": max(0, live["Version"] - 1)})

    def keep_runs(self, key: JobKey) -> None:
        """A periodic job's runs are copies of it, tag and all. The tag must come in a write for them to get it."""
        self.allow_gc(key)
        self._rewrite(key, {"Name": _TAG})

    def stop_keeping_runs(self, key: JobKey) -> None:
        self._rewrite(key, None)
        self.allow_gc(key)

    def allow_gc(self, key: JobKey) -> None:
        self._tag(key, "DELETE", None)

    def purge(self, keys: Collection[JobKey]) -> None:
        """For stopped jobs whose names are never used again: a delete takes no index check."""
        in_parallel(self.await_scheduling, keys)  # a server can crash if a job vanishes while it is being scheduled
        if keys:
            self._check_fence()
        in_parallel(lambda key: self._client.call("DELETE", key.path(), None, namespace=key.namespace, purge=1), keys)

    def evaluate(self, key: JobKey) -> None:
        """Have Nomad place what is missing or has failed. Submitting an unchanged job does not."""
        body = {"JobID": key.id, "EvalOptions": {"ForceReschedule": True}}
        self._client.call("POST", key.path("/evaluate"), body, namespace=key.namespace)

    def evaluations(self, key: JobKey) -> list[Json]:
        found: list[Json] = self._client.get(key.path("/evaluations"), namespace=key.namespace)
        return found

    def is_being_scheduled(self, key: JobKey) -> bool:
        return any(one["Status"] == "pending" and not one.get("WaitUntil") for one in self.evaluations(key))

    def await_scheduling(self, key: JobKey) -> None:
        wait_until(lambda: f"Nomad to schedule {key.id}" if self.is_being_scheduled(key) else None, _SCHEDULING_SECONDS)

    def unplaced(self, key: JobKey) -> dict[str, Json]:
        """For each group, why the latest evaluation that failed to place it did."""
        in_order = sorted(self.evaluations(key), key=lambda one: one["ModifyIndex"])
        return {name: why for one in in_order for name, why in (one.get("FailedTGAllocs") or {}).items()}

    def dry_run(self, job: Json) -> "DryRun":
        key, body = JobKey(job["Namespace"], job["ID"]), {"Job": _submittable(job), "Diff": False}
        return DryRun(self._client.call("POST", key.path("/plan"), body, namespace=key.namespace))

    def preempting_types(self) -> set[str]:
        """The types of shard for which Nomad may take victims of its own: all, if it does not tell this token."""
        try:
            settings = self._client.get("operator/scheduler/configuration")["SchedulerConfig"]["PreemptionConfig"]
        except ProviderError:  # a gateway may refuse this path in any way
            settings = {}
        return {kind for kind in ("service", "batch") if settings.get(f"{kind.title()}SchedulerEnabled", True)}

    def _hasten_reschedules(self, key: JobKey, wanted: Json) -> None:
        """Before a write that ends a deployment, mark its failed allocations to be replaced at once by the new version.

        An older Nomad would otherwise both replace one and put it off, count it twice, and stop a healthy one.
        """
        if self._client.version < (1, 11) and not wanted.get("Stop"):
            deployment = self._client.get(key.path("/deployment"), namespace=key.namespace)
            if deployment and deployment["Status"] == "running":  # while it runs, the mark starts nothing
                self._check_fence()
                self.evaluate(key)

    def _rewrite(self, key: JobKey, tag: Json | None) -> None:
        for _ in range(_MOST_TRIES):
            live = self.read(key)
            if live is None or self._write(live | {"VersionTag": tag}, live["JobModifyIndex"]):
                return
        raise _contested(key)

    def _tag(self, key: JobKey, method: str, body: Json | None) -> None:
        with suppress(ProviderError):  # it is as it should be already
            self._client.call(method, key.path(f"/versions/{_TAG}/tag"), body, namespace=key.namespace)

    def _list(self) -> dict[JobKey, Json]:
        listed = self._client.every("jobs", namespace="*", meta="true")
        return {JobKey(one["Namespace"], one["ID"]): one for one in listed}

    def _read(self, key: JobKey) -> Json | None:
        job: Json | None = self._client.find(key.path(), namespace=key.namespace)
        return job and job | {"VersionTag": None}

    def _write(self, job: Json, index: int) -> bool:
        key = JobKey(job["Namespace"], job["ID"])
        body = {"Job": _submittable(job), "EnforceIndex": True, "JobModifyIndex": index}
        self._check_fence()
        try:
            self._client.call("POST", key.path(), body, namespace=key.namespace)
        except ConflictError:
            return False
        return True

    def _tombstone(self, job: Json) -> Json:
        return job | {"Stop": True, "Meta": {_TOMBSTONE_MARK: self._workspace}, "TaskGroups": job["TaskGroups"][:1]}


def _contested(key: JobKey) -> ConflictError:
    return ConflictError(f"the Nomad job {key.id} keeps being changed by someone else")


def _tombstone_owner(job: Json) -> str | None:
    workspace: str | None = (job.get("Meta") or {}).get(_TOMBSTONE_MARK)
    return workspace if job["Stop"] else None


def _unless_tombstone(job: Json | None) -> Json | None:
    return None if job is None or _tombstone_owner(job) else job


def kind_of(job: Json) -> tuple[str, bool, bool]:
    """What Nomad lets no update change."""
    return job.get("Type") or "service", job.get("Periodic") is not None, job.get("ParameterizedJob") is not None


def _submittable(job: Json) -> Json:
    """Nomad gives a job's `Update` back mostly zeroed, and would merge those zeros into any group that is added."""
    update = job.get("Update") or {}
    if update.get("HealthCheck") != "":
        return job
    return job | {"Update": {key: update[key] for key in ("Stagger", "MaxParallel")} if update["MaxParallel"] else None}


class DryRun:
    """What Nomad's scheduler says that it would do with a job."""

    def __init__(self, answer: Json) -> None:
        self.unplaced: dict[str, Json] = answer.get("FailedTGAllocs") or {}
        self._annotations: Json = answer.get("Annotations") or {}

    @property
    def restarts_something(self) -> bool:
        updates = (self._annotations.get("DesiredTGUpdates") or {}).values()
        return any(update.get("DestructiveUpdate") or update.get("Stop") for update in updates)

    def touches(self, group: str) -> int:
        """How many allocations it would start or change. For a new version of a batch job, that is all of them."""
        update = (self._annotations.get("DesiredTGUpdates") or {}).get(group) or {}
        return sum(update.get(kind, 0) for kind in ("Place", "DestructiveUpdate", "InPlaceUpdate", "Migrate"))

    def refuse_preemption(self, subject: str) -> None:
        if victims := sorted({one["JobID"] for one in self._annotations.get("PreemptedAllocs") or ()}):
            raise ProviderError(f"Nomad would preempt {', '.join(victims)} for {subject}, which the plan does not say")


def lacks_only_room(metrics: Json) -> bool:
    """Room is the planner's business, and may be yet to be freed. Disk is not modelled, so its lack is final."""
    return bool(metrics.get("NodesExhausted")) and set(metrics.get("DimensionExhausted") or ()) != {"disk"}


def why_unplaced(metrics: Json) -> str:
    causes = [f"{dimension} is exhausted" for dimension in metrics.get("DimensionExhausted") or ()]
    causes += [f"the quota {quota} is exhausted" for quota in metrics.get("QuotaExhausted") or ()]
    filters = [rule for rule in metrics.get("ConstraintFiltered") or () if not rule.startswith("${node.unique.id}")]
    return "; ".join(causes or [f"filtered by '{rule}'" for rule in filters]) or "no such node is ready"


def groups_of(job: Json | None) -> dict[str, Json]:
    return {group["Name"]: group for group in job["TaskGroups"]} if job else {}


def owner_of(job: Json) -> str | None:
    """The workspace that a shard belongs to."""
    owner: str | None = (job.get("Meta") or {}).get(WORKSPACE_MARK)
    return owner
