"""An apply ends with its jobs wholly at their new versions or wholly at their old ones."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from reconciler.apply import signals
from reconciler.apply.delegated.submissions import DelegatedJobs, as_scheduler
from reconciler.apply.health import Trouble
from reconciler.apply.log_tail import log_tail
from reconciler.apply.placements import Placements
from reconciler.apply.preflight import refuse_stale, require_secrets
from reconciler.apply.reserving import Reservation
from reconciler.apply.secrets import Secrets
from reconciler.apply.sensitive_values import SensitiveValues
from reconciler.apply.settling import Settlement, describe, new_id
from reconciler.apply.superseded import kept_placeholders_of
from reconciler.apply.waves.runner import WaveRunner
from reconciler.cluster.canaries import unpromoted_jobs
from reconciler.cluster.instance import Instance
from reconciler.cluster.launches import with_last_runs
from reconciler.cluster.snapshot import Ban, JobRecord, Snapshot
from reconciler.errors import (
    ConflictError,
    ProviderError,
    ReconcilerError,
    RolledBackError,
    UnsettledError,
)
from reconciler.frozen import frozen
from reconciler.plan.availability import floors
from reconciler.plan.model import Plan
from reconciler.plugins import Keeper, Provider, Registrar, UnplaceableError
from reconciler.spec.inputs import Inputs
from reconciler.store.bans import ban_on
from reconciler.store.journal import SUCCEEDED, Intent, Journal
from reconciler.store.lock import Lock, LockLostError
from reconciler.store.origin import Commit, current_commit
from reconciler.store.outcomes import Outcomes
from reconciler.store.records import applied_inputs
from reconciler.text.events import Event, Listener

_TAKEN_OVER = (
    "the lock ran out or was broken, so this apply has stopped; whoever takes the lock next settles it\n"
    "Run 'reconciler recover', and 'reconciler history' to see how it ended."
)


class Recovery(NamedTuple):
    """How an interrupted apply was settled."""

    outcome: Literal["applied", "rolled_back"]
    remarks: list[str]
    """What could not be restored."""


class _UnhealthyError(ProviderError):
    """Something that the apply started did not become healthy."""

    def __init__(self, trouble: Trouble) -> None:
        super().__init__(trouble.text)
        self.trouble = trouble


@frozen()
class Transaction:
    """What is done under one lock: `recover` first, and then any number of applies.

    Both return with signals held, so that a late one cannot belie the exit code: see `signals.heed`.
    """

    provider: Provider
    mark: str
    lock: Lock
    listener: Listener
    root: Path
    values: SensitiveValues
    journal: Journal | None = None
    """Given if it runs beside others under the same lock."""

    def beside(self) -> "Transaction":
        return replace(self, journal=self._journal.beside())

    def reclaim(self) -> None:
        """Have the provider act for this apply again, after it has acted for one beside it."""
        if self._journal.unsettled:
            self.provider.claim(self._journal.token, self._journal.unsettled.intent.records)

    def recover(self) -> Recovery | None:
        """Settle an interrupted apply, or all that a watch had under way. None if there was none."""
        if not (journals := self._journal.all_unsettled()):
            return None
        if journals[1:]:  # so that to settle one takes nothing away that another needs
            jobs = [job for one in journals if one.unsettled for job in one.unsettled.intent.records]
            with self._unsettled_on_error("the interrupted apply is not settled"):
                self.provider.claim(self._journal.token, jobs)
        each = [replace(self, journal=one)._recover() for one in journals]
        is_applied = all(one.outcome == "applied" for one in each)
        return Recovery("applied" if is_applied else "rolled_back", [remark for one in each for remark in one.remarks])

    def _recover(self) -> Recovery:
        assert self._journal.unsettled
        intent, step, _ = self._journal.unsettled
        settlement = self._settlement(intent, recovered_by=self.lock.lease.holder)
        with signals.handled(), self._unsettled_on_error("the interrupted apply is not settled"):
            signals.hold()
            doing = "finishing" if step == SUCCEEDED else "rolling back"
            self.listener(Event(f"{doing} an apply by {intent.holder}, interrupted at '{step}'"))
            if step != SUCCEEDED:
                return Recovery("rolled_back", settlement.roll_back(f"it was interrupted at '{step}'"))
            settlement.finish()
            return Recovery("applied", [])

    def apply(self, plan: Plan, snapshot: Snapshot, *, wait: bool) -> None:
        signals.heed()
        self.record_outcomes(with_last_runs(snapshot.cluster), snapshot.records)
        if not plan.records and plan.inputs == (applied_inputs(self.provider.store) or Inputs()):
            return
        secrets = self.secrets_for(plan, snapshot)
        delegated = DelegatedJobs.of(plan, snapshot, secrets)
        require_secrets(plan, secrets, delegated)
        refuse_stale(plan, snapshot, secrets, delegated)
        intent = self._intent(plan, snapshot, delegated)
        is_keeper = isinstance(self.provider, Keeper)
        placements = Placements(plan, intent.id, snapshot.cluster.instances, secrets, is_keeper=is_keeper)
        self.provider.rehearse(
            [placements.of(one) for one in plan.actions if one.verb == "place" and not delegated.covers(one)]
        )
        if delegated.all:
            as_scheduler(self.provider).vet(delegated.all)
        if isinstance(self.provider, Registrar):
            self.provider.rehearse_services(intent.specs)
        is_unawaited = bool(delegated.submissions) and not wait
        reservation = Reservation(self.provider, plan, snapshot, intent.id, self.lock, outlasts=is_unawaited)
        runner = WaveRunner(
            provider=self.provider,
            journal=self._journal,
            plan=plan,
            cluster=snapshot.cluster,
            placements=placements,
            delegated=delegated,
            listener=self.listener,
            deferred_stops={one.id for one in intent.before if not one.is_live} & set(intent.ended),
            batch={one.id for one in intent.before if one.is_live and _is_batch(one.job, snapshot)},
            floors=list(floors(plan, snapshot)),
            wait=wait,
            before_call=reservation.require,
        )
        with signals.handled(), reservation:
            self._begin(intent)
            with self._unsettled_on_error("the apply is not settled"):
                failure = self._go_forward(runner, intent)
                ending = self._settle(intent, failure, plan, snapshot)
            self._record_quick_outcomes(plan, placements, delegated)
            if ending:
                raise RolledBackError(ending) from failure

    def secrets_for(self, plan: Plan, snapshot: Snapshot) -> Secrets:
        specs = (spec for record in plan.records.values() if record for spec in record.specs)
        return replace(Secrets.from_environment(self.mark, specs), variables=self.values.for_plan(plan, snapshot))

    def record_outcomes(self, instances: Sequence[Instance], records: Mapping[str, JobRecord]) -> None:
        if any(one.has_outcome for one in instances):
            outcomes = Outcomes(self.provider.store)
            if outcomes.news_in(instances, records):
                self.lock.confirm()  # after the read, so that nothing which a successor has forgotten comes back
                outcomes.record(instances, records)

    def _record_quick_outcomes(self, plan: Plan, placements: Placements, delegated: DelegatedJobs) -> None:
        """Of batch work that has ended while the apply waited for it. The apply is settled whatever happens here."""
        starts = (one for one in plan.actions if one.verb == "place" and not delegated.covers(one))
        ids = [placements.of(one).id for one in starts if plan.spec_for(one).runs_to_completion]
        try:
            if any(one.job.runs_to_completion for one in delegated.all):
                seen: Sequence[Instance] = self.provider.observe().instances
            else:
                seen = self.provider.poll(ids) if ids else ()
            self.record_outcomes(seen, {job: record for job, record in plan.records.items() if record})
        except Exception as error:
            self.listener(Event(f"finished batch work is left for the next apply to record: {describe(error)}"))

    @cached_property
    def _journal(self) -> Journal:
        return self.journal or Journal(self.provider.store, self.lock)

    @cached_property
    def _commit(self) -> Commit | None:
        return current_commit(self.root)

    def _begin(self, intent: Intent) -> None:
        """If this fails, nothing has been changed."""
        if self._journal.unsettled:
            raise UnsettledError("an earlier apply is not settled\nRun 'reconciler recover'.")
        self.lock.confirm()
        try:
            self._journal.begin(intent)
            self.lock.confirm()  # a journal that arrives after the lock has gone does not count, and is taken back
            self.provider.claim(self._journal.token, intent.records)
            signals.hold()
        except (Exception, KeyboardInterrupt) as error:
            with suppress(ProviderError):  # recovery would find nothing to undo
                self._journal.abandon()
            if isinstance(error, ConflictError) and self._has_lost_lock():
                raise LockLostError from error
            raise

    def _go_forward(self, runner: WaveRunner, intent: Intent) -> BaseException | None:
        """Return what prevented its success."""
        try:
            try:
                signals.heed()
                self.values.keep(intent.placeholders)
                if isinstance(self.provider, Registrar):
                    self.provider.add_services(intent.specs)
                for trouble in runner.run():
                    raise _UnhealthyError(trouble)
            finally:
                signals.hold()
            self._journal.note(SUCCEEDED)
        except LockLostError:
            raise
        except (Exception, KeyboardInterrupt) as error:
            signals.leave_if_repeated()
            return error
        return None

    def _settle(self, intent: Intent, failure: BaseException | None, plan: Plan, snapshot: Snapshot) -> str | None:
        """Return what to say of a rollback."""
        if failure is None:
            with self._unsettled_on_error("the apply succeeded, but its records are not all written"):
                self._settlement(intent).finish()
            return None
        cause = describe(failure)
        with self._unsettled_on_error(f"{cause}; the rollback did not finish"):
            if self._has_lost_lock():
                raise LockLostError
            hint = "; another signal leaves at once" if isinstance(failure, KeyboardInterrupt) else ""
            self.listener(Event(f"rolling back, as {cause}{hint}"))
            output = self._output(failure, snapshot)
            left = self._settlement(intent).roll_back(cause, bans := _bans(failure, plan))
        left += (
            f"{job} had others evicted and did not start, so it evicts no more until it is edited." for job in bans
        )
        return "\n".join([f"the apply failed and was rolled back: {cause}", *left, *output])

    def _output(self, failure: BaseException, snapshot: Snapshot) -> list[str]:
        if not isinstance(failure, _UnhealthyError) or snapshot.cluster.capabilities.simulated:
            return []
        return log_tail(self.provider, failure.trouble, snapshot.cluster)

    def _settlement(self, intent: Intent, recovered_by: str | None = None) -> Settlement:
        return Settlement(self.provider, self.mark, self._journal, intent, self.listener, self.values, recovered_by)

    @contextmanager
    def _unsettled_on_error(self, what: str) -> Iterator[None]:
        try:
            yield
        except UnsettledError:
            raise
        except (Exception, KeyboardInterrupt) as error:
            if isinstance(error, LockLostError) or (isinstance(error, ConflictError) and self._has_lost_lock()):
                raise UnsettledError(_TAKEN_OVER) from error
            why = "a second signal came" if isinstance(error, KeyboardInterrupt) else describe(error)
            raise UnsettledError(f"{what}: {why}\nRun 'reconciler recover'.") from error

    def _has_lost_lock(self) -> bool:
        try:
            self.lock.confirm()
        except ReconcilerError as error:
            return isinstance(error, LockLostError)
        return False

    def _intent(self, plan: Plan, snapshot: Snapshot, delegated: DelegatedJobs) -> Intent:
        before = tuple(one for one in snapshot.cluster.instances if one.job in plan.records and one.exact)
        stopped = {action.target for action in plan.actions if action.verb == "stop"}
        records = (*plan.records.values(), *map(snapshot.records.get, plan.records))
        placeholders = {one for record in records if record for one in record.placeholders}
        if isinstance(self.provider, Keeper):
            edited = [job.job for job in plan.jobs if job.change not in ("create", "none")]
            placeholders |= kept_placeholders_of(self.provider.store, edited)
        return Intent(
            id=new_id(),
            holder=self.lock.lease.holder,
            started=time.time(),
            commit=self._commit,
            command=plan.command,
            changes={job.job: job.change for job in plan.jobs if job.job in plan.records},
            summary=plan.summary,
            policy=plan.policy,
            before=before,
            records=plan.records,
            inputs=plan.inputs,
            placeholders=tuple(sorted(placeholders)),
            unpromoted=tuple(sorted(unpromoted_jobs(snapshot.cluster, snapshot.records) & plan.records.keys())),
            submits=bool(delegated.submissions or delegated.withdrawals or delegated.removals or delegated.promotions),
            forgotten=tuple(sorted(plan.forgotten)),
            ended=tuple(
                one.id
                for one in before
                if one.id in stopped
                if one.has_outcome or (one.is_live and _is_batch(one.job, snapshot))
            ),
        )


def _bans(failure: BaseException, plan: Plan) -> dict[str, Ban]:
    culprit = failure.trouble.job if isinstance(failure, _UnhealthyError) else None
    if isinstance(failure, UnplaceableError):
        culprit = failure.instance.rpartition("[")[0].rpartition("/")[0]
    winners = {action.winner for action in plan.actions if action.winner}
    return {job.id: ban_on(job, plan.secrets) for job in plan.specs if job.id == culprit and job.id in winners}


def _is_batch(job: str, snapshot: Snapshot) -> bool:
    return job in snapshot.records and snapshot.records[job].spec.runs_to_completion
