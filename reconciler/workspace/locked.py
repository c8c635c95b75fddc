"""All that a workspace does while it holds the lock."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reconciler.apply import signals
from reconciler.apply.in_order import OrderedApply
from reconciler.apply.keep_going import PartlyAppliedError
from reconciler.apply.sensitive_values import SensitiveValues
from reconciler.apply.transaction import Transaction
from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import ProviderError, ReconcilerError, StalePlanError
from reconciler.frozen import frozen
from reconciler.metrics.sources import Metrics
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.planner.guards import mass_deletion
from reconciler.plugins import Provider
from reconciler.plugins.supported_fields import refuse_undeclared
from reconciler.processors.promotions import as_carried_out
from reconciler.processors.sensitive import with_clean_records
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job
from reconciler.spec.placeholders import Values
from reconciler.store.fingerprints import Fingerprints
from reconciler.store.lock import Lock
from reconciler.store.records import applied_inputs, observe, take_snapshot
from reconciler.text.events import Event, Listener
from reconciler.workspace.dispatch import Run
from reconciler.workspace.interventions import Intervention
from reconciler.workspace.load import Loaded
from reconciler.workspace.lookup import find_job, known_jobs
from reconciler.workspace.planning import before_apply, plan_for
from reconciler.workspace.posting import post_waits, publish
from reconciler.workspace.pruning import prune_runs
from reconciler.workspace.renaming import Home, Opener
from reconciler.workspace.saved_plans import resume
from reconciler.workspace.validation import validated
from reconciler.workspace.watch.lanes import Lanes

RunPlanner = Callable[[str, Desired, Snapshot], Run]

_FRESH_SECONDS = 2


class ApplyOptions(NamedTuple):
    """How an apply is to go about its plan."""

    approve: Callable[[Plan], bool]
    wait: bool = True
    allow_mass_delete: bool = False
    keep_going: bool = False
    lock_timeout: float = 0
    is_attended: bool = False
    """Whether `approve` asks a person."""
    is_patient: bool = True
    """Whether to wait for the jobs that others come after. A watch leaves those others to a later round."""


@frozen()
class LockedWorkspace:
    """The operations that change a workspace's cluster. Each takes the lock."""

    workspace: str
    folder: Path
    home: Home
    open_provider: Opener
    metrics: Metrics
    listener: Listener
    lanes: Lanes | None = None
    """Set in a watch. While any of them runs, the lock is held already."""

    @property
    def provider(self) -> Provider:
        return self.home.provider

    def carry_out(
        self, loaded: Loaded, options: ApplyOptions, targets: Sequence[str] = (), saved: Plan | None = None
    ) -> Plan:
        desired = loaded.desired
        with self.settled(options.lock_timeout, desired.values) as transaction:
            declared = saved.specs if saved else desired.jobs
            snapshot = take_snapshot(self.provider, declared)
            if saved:
                plan = _resumed(saved, loaded, snapshot)
            else:
                desired = self.lanes.around(desired, snapshot.cluster) if self.lanes else desired
                plan = loaded.guard(plan_for(desired, snapshot, self.metrics, targets))
            refuse_undeclared(self.provider, plan.specs, snapshot.cluster.capabilities)
            if not (saved or options.keep_going):  # job by job, a refusal fails only its own part
                plan = validated(plan, loaded, self.provider)
            _refuse_slips(plan, loaded, snapshot, options)
            if self.lanes and self.lanes.holder is not transaction:
                plan = self.lanes.startable(plan, snapshot.cluster)
                if not before_apply(plan, snapshot).records:
                    return plan
            if not options.approve(plan):
                raise ReconcilerError("the plan was not approved")
            if self.home.name != self.workspace:
                self.home.rename(self.workspace, self.open_provider)
            prune_runs(self.provider, snapshot.cluster, self.listener)
            due = before_apply(plan, snapshot)
            try:
                if self.lanes and due.records:
                    self.lanes.start(transaction, due, self._refreshed(snapshot, declared))
                else:
                    ordered = OrderedApply(transaction, due, options.wait, options.keep_going, options.is_patient)
                    plan = ordered.run(self._refreshed(snapshot, declared))
            except PartlyAppliedError as error:
                if snapshot.cluster.shared:
                    post_waits(self.provider, due, snapshot, self.listener, due.records.keys() - set(error.applied))
                raise
            publish(self.provider, due, snapshot, self.listener)
            post_waits(self.provider, due, snapshot, self.listener)
            if isinstance(desired.secrets, Fingerprints) and (desired.jobs or not saved):
                with suppress(ProviderError):  # they only save time
                    desired.secrets.save(self.provider.store)
        return self._as_carried_out(plan, snapshot)

    def intervene(self, asked: Intervention, files: Desired, options: ApplyOptions, *, has_jobs: bool) -> Plan:
        with self.settled(options.lock_timeout, files.values) as transaction:
            files = replace(files, inputs=applied_inputs(self.provider.store) or Inputs())
            plan, snapshot = asked.plan(self.provider, files, has_jobs=has_jobs)
            refuse_undeclared(self.provider, plan.specs, snapshot.cluster.capabilities)
            if not options.approve(plan):
                raise ReconcilerError("the plan was not approved")
            self.apply_whole(transaction, plan, snapshot)
        return self._as_carried_out(plan, snapshot)

    def apply_whole(self, transaction: Transaction, plan: Plan, snapshot: Snapshot) -> None:
        """For an approved plan that has no stages."""
        transaction.apply(before_apply(plan, snapshot), self._refreshed(snapshot, plan.specs), wait=True)
        post_waits(self.provider, plan, snapshot, self.listener)

    def change_run(self, job: str, desired: Desired, planner: RunPlanner, timeout: float) -> Run:
        with self.settled(timeout, desired.values) as transaction:
            desired = replace(desired, inputs=applied_inputs(self.provider.store) or Inputs())
            parents = [job for job in desired.jobs if job.parameterized]  # their namespaces' quotas and claims count
            snapshot = with_clean_records(take_snapshot(self.provider, parents), desired)
            run = planner(find_job(job, known_jobs(desired, snapshot)), desired, snapshot)
            if run.plan:
                refuse_undeclared(self.provider, run.plan.specs, snapshot.cluster.capabilities)
                transaction.apply(run.plan, snapshot, wait=True)
                if snapshot.cluster.shared:
                    post_waits(self.provider, run.plan, snapshot, self.listener)
        return run

    @contextmanager
    def transaction(self, timeout: float, values: Values | None = None) -> Iterator[Transaction]:
        sensitive = SensitiveValues(self.provider, values or {})
        with signals.handled(), Lock(self.provider.store, timeout, self.listener) as lock:
            yield Transaction(self.provider, self.home.mark, lock, self.listener, self.folder, sensitive)

    @contextmanager
    def settled(self, timeout: float, values: Values | None = None) -> Iterator[Transaction]:
        """A transaction, once any that was interrupted has been recovered."""
        if self.lanes and self.lanes.holder:
            yield replace(self.lanes.holder.beside(), values=SensitiveValues(self.provider, values or {}))
            return
        with self.transaction(timeout, values) as transaction:
            recovery = transaction.recover()
            for remark in recovery.remarks if recovery else ():
                self.listener(Event(remark))
            signals.heed()  # one that came during the recovery
            with self.lanes.under(transaction) if self.lanes else nullcontext():
                yield transaction

    def _as_carried_out(self, plan: Plan, snapshot: Snapshot) -> Plan:
        if not any(job.promotion and job.job in plan.records for job in plan.jobs):
            return plan
        after = snapshot.cluster
        with suppress(ReconcilerError):  # the apply has succeeded all the same, and claims only what it has seen
            after = self.provider.observe()
        return as_carried_out(plan, snapshot.cluster.instances, after)

    def _refreshed(self, snapshot: Snapshot, declared: Sequence[Job]) -> Snapshot:
        """A person may have taken minutes to approve. The records cannot have changed, as the lock is held."""
        is_fresh = time.time() - snapshot.taken_at < _FRESH_SECONDS
        return snapshot if is_fresh else replace(snapshot, cluster=observe(self.provider, snapshot.records, declared))


def _resumed(plan: Plan, loaded: Loaded, snapshot: Snapshot) -> Plan:
    if plan.cluster != snapshot.cluster.id:
        raise StalePlanError(f"the plan is for the cluster '{plan.cluster}', and this is '{snapshot.cluster.id}'")
    has_job_files = bool(loaded.files and loaded.files.job_paths)
    plan = resume(plan, loaded.desired, snapshot, has_job_files=has_job_files)
    return loaded.guard(plan) if has_job_files else plan


def _refuse_slips(plan: Plan, loaded: Loaded, snapshot: Snapshot, options: ApplyOptions) -> None:
    if not options.is_attended and (names := loaded.fallbacks):
        raise ReconcilerError(
            f"the last apply was given {', '.join(names)}, which would now fall back to the default\n"
            f"Give the value again. If the default is meant, give that once, as with --var {names[0]}=…"
        )
    if not options.allow_mass_delete and (why := plan.mass_deletion or _mass_deletion_by_now(plan, snapshot)):
        raise ReconcilerError(f"the plan needs --allow-mass-delete, as {why}")


def _mass_deletion_by_now(plan: Plan, snapshot: Snapshot) -> str | None:
    """The jobs that a saved plan was to leave may have been deleted since."""
    deleted = {job for job, record in plan.records.items() if record is None}
    forgotten = plan.forgotten
    records = {name: record for name, record in snapshot.records.items() if name not in forgotten}
    return mass_deletion(records, records.keys() - deleted, ())
