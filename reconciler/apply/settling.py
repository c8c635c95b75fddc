"""Bring a journalled apply to its end, forward or back, from the journal and the cluster alone."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import cast

from reconciler.apply.delegated.submissions import DelegatedJobs, as_scheduler, await_rollouts
from reconciler.apply.placements import Placements
from reconciler.apply.secrets import Secrets
from reconciler.apply.sensitive_values import SensitiveValues
from reconciler.apply.superseded import superseded_writes
from reconciler.apply.waves.runner import WaveRunner
from reconciler.apply.waves.staying_up import StillNeededError
from reconciler.cluster.instance import Instance, by_job
from reconciler.cluster.snapshot import Ban, JobRecord, Snapshot
from reconciler.errors import ProviderError, ReconcilerError
from reconciler.frozen import frozen
from reconciler.plan.model import JobPlan
from reconciler.planner.rollback.plan import plan_rollback, record_after_rollback
from reconciler.planner.rules.group_info import may_surge
from reconciler.plugins import Forgetter, Holder, Keeper, Provider, Steerer, UnplaceableError
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job
from reconciler.store.history import Outcome, record_outcome
from reconciler.store.journal import ROLLED_BACK, SUCCEEDED, Intent, Journal
from reconciler.store.outcomes import Outcomes
from reconciler.store.records import read_records, record_writes
from reconciler.text.events import Event, Listener
from reconciler.text.masking import redacted


@frozen()
class Settlement:
    """The end of one apply: finishing it, or rolling it back. Either way can be cut short anywhere, and begun again."""

    provider: Provider
    workspace: str
    journal: Journal
    intent: Intent
    listener: Listener
    values: SensitiveValues
    recovered_by: str | None = None

    def finish(self) -> None:
        self.provider.claim(self.journal.token, self.intent.records)
        _twice_if_need_be(self._keep_superseded)
        self._record(self.intent.records, self.intent.inputs, SUCCEEDED)
        self.provider.stop(self.intent.ended)
        deleted = [job for job, record in self.intent.records.items() if record is None]
        if self.intent.ended or deleted:
            Outcomes(self.provider.store).forget(set(self.intent.ended), deleted)
        if self.intent.forgotten:
            cast(Forgetter, self.provider).forget(self.intent.forgotten)
        self.provider.settle(self.intent.specs)
        self._close("applied", "")

    def roll_back(self, cause: str, bans: Mapping[str, Ban] | None = None) -> list[str]:
        """Return what could not be restored."""
        assert self.journal.unsettled
        cause, *left = self.journal.unsettled.findings or [cause]
        # Once the provider may have dropped the old secrets, nothing can be restored any more.
        is_restored = self.journal.unsettled.step == ROLLED_BACK
        if not is_restored:
            self.journal.note("rollback", [cause])
        self.provider.claim(self.journal.token, self.intent.records)
        if not is_restored:
            left = self._restore()
        # Written even if unchanged: a plan that was saved meanwhile counts on instances that have now gone.
        records = self._records_after_rollback(is_incomplete=bool(left))
        self._record(records, None, ROLLED_BACK, [cause, *left], bans or {})
        self.provider.settle([record.spec for record in records.values() if record])
        self._close("rolled_back", "\n".join([cause, *left]))
        return left

    def _records_after_rollback(self, *, is_incomplete: bool) -> dict[str, JobRecord | None]:
        stored = read_records(self.provider.store)
        records = {job: stored.get(job) for job in self.intent.records}
        if not (is_incomplete or any(record and record.spec.runs_to_completion for record in records.values())):
            return records
        then, now = by_job(self.intent.before), by_job(self.provider.observe().instances)
        return {
            job: record and record_after_rollback(record, self.intent.records[job], then[job], now[job])
            for job, record in records.items()
        }

    def _record(
        self,
        records: Mapping[str, JobRecord | None],
        inputs: Inputs | None,
        step: str,
        findings: Sequence[str] = (),
        new_bans: Mapping[str, Ban] | None = None,
    ) -> None:
        def write() -> None:
            writes = record_writes(self.provider.store, records, inputs, new_bans)
            self.journal.note(step, findings)  # proves that the revisions were read before any successor wrote
            self.provider.store.write(writes)

        _twice_if_need_be(write)

    def _keep_superseded(self) -> None:
        if writes := superseded_writes(self.provider.store, self.intent, self.values.given):
            self.journal.note(SUCCEEDED)  # as in `_record`
            self.provider.store.write(writes)

    def _close(self, outcome: Outcome, detail: str) -> None:
        beside = (one.unsettled.intent for one in self.journal.all_unsettled() if one.unsettled)
        needed = {one for intent in beside if intent.id != self.intent.id for one in intent.placeholders}
        self.values.drop_unused([one for one in self.intent.placeholders if one not in needed])
        try:
            record_outcome(self.provider.store, self.intent, outcome, detail, self.recovered_by)
        except Exception as error:
            self.listener(Event(f"this apply is missing from the history: {describe(error)}"))
        self.journal.close()

    def _restore(self) -> list[str]:
        to_instances, to_whole = self._reshaped()
        unhealthy = list[str]()
        if to_instances:  # what finds no room yet is restored below
            records = {job: self.intent.records[job] for job in to_instances}
            before = tuple(one for one in self.intent.before if one.job in records)
            with suppress(StillNeededError, UnplaceableError):
                self._return_to(replace(self.intent, records=records, before=before), (), set(), unhealthy)
        reverted = as_scheduler(self.provider).revert() if self.intent.submits else ()
        if reverted and isinstance(self.provider, Holder):  # the cluster's scheduler needs that room for them
            self.provider.hold(())
        # Any trouble shows again when all rollouts are awaited.
        returning = {job.id: (job, None) for job in to_whole if job.id in reverted}
        list(await_rollouts(self.provider, returning, self.listener))
        intent, refused, keep = self.intent, list[str](), set[str]()
        while True:
            try:
                blocked = self._return_to(intent, reverted, keep, unhealthy)
                return unhealthy + blocked + refused
            except StillNeededError as error:
                keep.update(error.jobs)
                refused += (f"Not restored: {job} keeps its new instances, as they are healthy" for job in error.jobs)
            except UnplaceableError as error:  # insisting on it would block every later apply
                others = tuple(one for one in intent.before if one.name != error.instance)
                if others == intent.before:
                    raise
                intent = replace(intent, before=others)
                refused.append(f"Not restored: {error}")

    def _reshaped(self) -> tuple[list[str], list[Job]]:
        """The services that are up in the other of a cluster's two shapes, and can serve until the old one is back.

        First those that return to single instances, and then those that return to being submitted whole.
        """
        if not (self.intent.submits and isinstance(self.provider, Steerer)):
            return [], []
        stored, now = read_records(self.provider.store), by_job(self.provider.observe().instances)
        then, to_instances, to_whole = by_job(self.intent.before), list[str](), list[Job]()
        for job, new in self.intent.records.items():
            old = stored.get(job)
            if old and new and all(may_surge(one.spec, group) for one in (old, new) for group in one.spec.groups):
                is_exact = {one.exact for one in now[job] if one.is_up}
                if then[job] and False in is_exact:
                    to_instances.append(job)
                elif not then[job] and True in is_exact:
                    to_whole.append(old.spec)
        return to_instances, to_whole

    def _return_to(self, intent: Intent, reverted: Sequence[str], keep: set[str], unhealthy: list[str]) -> list[str]:
        """Add to `unhealthy` as it goes, and return what has no place."""
        snapshot = Snapshot(records=read_records(self.provider.store), cluster=self.provider.observe())
        released = {one.name: one.id for one in intent.before if one.is_live and one.resources != one.peak}
        instances = tuple(_as_planned_with(one, released) for one in snapshot.cluster.instances)
        snapshot = replace(snapshot, cluster=replace(snapshot.cluster, instances=instances))
        plan = plan_rollback(self.workspace, intent.policy, intent.records, intent.before, snapshot, keep)
        secrets, is_keeper = Secrets(variables=self.values.for_plan(plan, snapshot)), isinstance(self.provider, Keeper)
        runner = WaveRunner(
            provider=self.provider,
            journal=self.journal,
            plan=plan,
            cluster=snapshot.cluster,
            placements=Placements(plan, new_id(), instances, secrets, earlier=intent.before, is_keeper=is_keeper),
            listener=self.listener,
            deferred_stops={instance.id for instance in instances if instance.may_have_succeeded},
            delegated=DelegatedJobs(),
            label="rollback",
        )
        # An old version that is unhealthy too is reported, not waited on for ever: that would block the fix.
        specs = (snapshot.records[job].spec for job in reverted if job in snapshot.records)
        rolling = {job.id: (job, 0 if snapshot.cluster.capabilities.is_steered(job) else None) for job in specs}
        for trouble in chain(runner.run(), await_rollouts(self.provider, rolling, self.listener)):
            unhealthy.append(f"Restored, but {redacted(trouble.text)}")
        return [_not_restored(job) for job in plan.jobs if job.blocked]


def _twice_if_need_be(write: Callable[[], None]) -> None:
    try:
        write()
    except ProviderError:  # any part of it may have been written
        write()


def _not_restored(job: JobPlan) -> str:
    kept = job.placed + job.blocked - job.desired
    instead = f"; {kept} of the new version {'keep' if kept > 1 else 'keeps'} running instead" if kept > 0 else ""
    return f"Not restored: {job.blocked} of {job.job} ({'; '.join(job.reasons)}){instead}"


def _as_planned_with(one: Instance, released: dict[str, str]) -> Instance:
    if not one.exact:  # it has been reverted with its whole job; to the planner it only takes up room
        return replace(one, job=f"{one.job}/whole")
    is_stand_in = released.get(one.name, one.id) != one.id
    if is_stand_in and one.is_live and one.resources != one.steady and not one.releasable:
        return replace(one, status="reserved")  # whoever was to release it has died, so it is started again
    return one


def new_id() -> str:
    return uuid.uuid4().hex[:10]


def describe(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "it was interrupted"
    return redacted(str(error) if isinstance(error, ReconcilerError) else f"{type(error).__name__}: {error}")
