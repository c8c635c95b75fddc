"""Apply a plan as one transaction for each job and its victims, so that a failure holds up no other job."""

from reconciler.apply.delegated.submissions import DelegatedJobs
from reconciler.apply.preflight import refuse_stale
from reconciler.apply.secrets import Secrets
from reconciler.apply.settling import describe
from reconciler.apply.transaction import Transaction
from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import LockedError, RolledBackError, UnsettledError
from reconciler.frozen import frozen
from reconciler.plan.model import Plan
from reconciler.plan.split.parts import split_plan
from reconciler.store.records import take_snapshot
from reconciler.text.events import Event
from reconciler.text.wording import some_of


@frozen()
class Failure:
    """A part of a plan that was not applied, and why."""

    part: Plan
    error: Exception

    @property
    def culprits(self) -> set[str]:
        """The part's jobs, less those that were only evicted, or moved for another."""
        victims = {action.job for action in self.part.actions if action.gainer}
        return {job.job for job in self.part.jobs if job.job not in victims or job.change != "none"}


class PartlyAppliedError(RolledBackError):
    """Some jobs are at their earlier versions, and the others at their new ones."""

    def __init__(self, applied: list[str], failures: list[Failure], untried: list[str], *, interrupted: bool) -> None:
        self.applied, self.failures, self.interrupted = applied, failures, interrupted
        lines = ["the apply was interrupted" if interrupted else "not every job was applied"]
        lines += [
            f"Failed: {some_of([job.job for job in one.part.jobs], 10)}: {describe(one.error)}" for one in failures
        ]
        lines += [f"Not tried: {some_of(untried, 10)}"] if untried else []
        super().__init__("\n".join([*lines, f"Applied: {some_of(applied, 10) if applied else 'nothing'}"]))


def apply_in_parts(transaction: Transaction, plan: Plan, snapshot: Snapshot, *, wait: bool) -> None:
    if not plan.records:
        transaction.apply(plan, snapshot, wait=wait)
        return
    secrets = Secrets.from_environment(transaction.mark, plan.specs)
    refuse_stale(plan, snapshot, secrets, DelegatedJobs.of(plan, snapshot, secrets))
    parts = split_plan(plan, snapshot.cluster)
    applied, failures, interrupted = list[str](), list[Failure](), False
    for number, part in enumerate(parts, start=1):
        try:
            transaction.listener(Event(f"part {number}/{len(parts)}: {some_of(list(part.records))}"))
            fresh = snapshot if number == 1 else take_snapshot(transaction.provider, part.specs)
            # A later part may need what this one releases, so only the last may go unawaited.
            transaction.apply(part, fresh, wait=wait or number < len(parts))
            applied += part.records
        except UnsettledError:
            raise
        except KeyboardInterrupt:
            interrupted = True
            break
        except Exception as error:  # of any kind, as exit code 1 would deny the parts before it
            failures.append(Failure(part, error))
            interrupted = isinstance(error.__cause__, KeyboardInterrupt)
            if interrupted or isinstance(error, LockedError):
                break
    if failures or interrupted:
        tried = {*applied, *(job for one in failures for job in one.part.records)}
        untried = [job for job in plan.records if job not in tried]
        raise PartlyAppliedError(applied, failures, untried, interrupted=interrupted)
