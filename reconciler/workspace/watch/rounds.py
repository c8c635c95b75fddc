"""One round of a watch. It looks first, so that the lock is taken only when there is something to do."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from reconciler.cluster.launches import with_last_runs
from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import LockedError, ReconcilerError, UnsettledError
from reconciler.frozen import frozen
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.planner.guards import JobRefusedError
from reconciler.processors.base import PlanInput
from reconciler.processors.sensitive import with_clean_records
from reconciler.spec.inputs import Inputs
from reconciler.store.journal import Journal
from reconciler.store.outcomes import Outcomes
from reconciler.store.records import applied_inputs, take_snapshot
from reconciler.workspace.load import Loaded
from reconciler.workspace.locked import ApplyOptions, LockedWorkspace
from reconciler.workspace.lookup import known_jobs
from reconciler.workspace.planning import before_apply, before_plan, plan_from
from reconciler.workspace.posting import post_waits
from reconciler.workspace.pruning import prune_runs
from reconciler.workspace.watch.giving_back import plan_give_back
from reconciler.workspace.watch.lanes import Lanes
from reconciler.workspace.watch.loop import Backoff
from reconciler.workspace.watch.schedules import due_runs, plan_due_run


@frozen()
class Round:
    """What a round works with."""

    locked: LockedWorkspace
    options: ApplyOptions
    targets: Sequence[str]
    backoff: Backoff

    def reconcile(self, load: Callable[[], Loaded], interval: float) -> None:
        """For as long as any of its transactions waits, more rounds are made beside it."""
        locked = self.locked

        def look() -> None:
            loaded = load()
            snapshot = take_snapshot(locked.provider, loaded.desired.jobs)
            has_lanes = snapshot.cluster.capabilities.interleaves and locked.home.name == locked.workspace
            replace(self, locked=replace(locked, lanes=lanes if has_lanes else None))._act(loaded, snapshot)

        lanes = Lanes(self.backoff, locked.listener, interval, look)
        look()

    def give_back(self, files: Desired) -> None:
        """Serve the claims of other workspaces, and do nothing else."""
        locked = self.locked
        if locked.home.name != locked.workspace or not plan_give_back(locked.provider, files, self.targets):
            return
        with locked.settled(self.options.lock_timeout, files.values) as transaction:
            if (found := plan_give_back(locked.provider, files, self.targets)) and self.options.approve(found[0]):
                locked.apply_whole(transaction, *found)

    def _act(self, loaded: Loaded, snapshot: Snapshot) -> None:
        locked, backoff, provider = self.locked, self.backoff, self.locked.provider
        prune_runs(provider, snapshot.cluster, locked.listener)
        if locked.lanes:
            loaded = replace(loaded, desired=locked.lanes.around(loaded.desired, snapshot.cluster))
        given = before_plan(loaded.desired, snapshot, locked.metrics, self.targets)
        # The targets are in `desired` by now. A watch does not warn that it leaves the other jobs out.
        given, plan = _around_refused(replace(given, targets=()))
        desired = replace(loaded.desired, targets=given.desired.targets)
        missed = self._start_due_runs(desired) if due_runs(desired, snapshot) else ()
        backoff.note_warnings(loaded.with_warnings(replace(plan, warnings=(*plan.warnings, *missed))))
        if backed_off := backoff.backed_off(plan, desired.busy):
            plan = plan_from(replace(given, desired=replace(given.desired, backed_off=backed_off)))
        has_changes = before_apply(plan, snapshot).records or plan.policy_diff or locked.home.name != locked.workspace
        if not has_changes:
            post_waits(provider, plan, snapshot, locked.listener)
        if has_changes or (not desired.busy and Journal.find(provider.store)):
            done = locked.carry_out(replace(loaded, desired=replace(desired, backed_off=backed_off)), self.options)
            if not locked.lanes:
                backoff.note_restarts(done)
        elif Outcomes(provider.store).news_in(with_last_runs(snapshot.cluster), snapshot.records):
            with locked.settled(self.options.lock_timeout) as transaction:
                snapshot = take_snapshot(provider)
                transaction.record_outcomes(with_last_runs(snapshot.cluster), snapshot.records)

    def _start_due_runs(self, desired: Desired) -> list[str]:
        """Return what prevents any. No run is waited for, so one that cannot start has simply failed."""
        obstacles, provider = [], self.locked.provider
        with self.locked.settled(0, desired.values) as transaction:
            desired = replace(desired, inputs=applied_inputs(provider.store) or Inputs())
            for job, due_at in due_runs(desired, take_snapshot(provider)).items():
                snapshot = with_clean_records(take_snapshot(provider), desired)
                try:
                    transaction.apply(plan_due_run(job, due_at, desired, snapshot), snapshot, wait=False)
                except ReconcilerError as error:
                    is_signal = isinstance(error.__cause__, KeyboardInterrupt)
                    if is_signal or isinstance(error, UnsettledError | LockedError):
                        raise
                    obstacles.append(f"the run of {job} that is due cannot start: {error}")
        return obstacles


def _around_refused(given: PlanInput) -> tuple[PlanInput, Plan]:
    """A job whose change is refused is left alone, so that the others are still mended."""
    refusals: list[str] = []
    while True:
        try:
            plan = plan_from(given)
            return given, replace(plan, warnings=(*plan.warnings, *refusals))
        except JobRefusedError as error:
            if not given.desired.covers(error.job):
                raise
            targets = frozenset(filter(given.desired.covers, known_jobs(given.desired, given.snapshot))) - {error.job}
            given = replace(given, desired=replace(given.desired, targets=targets))
            refusals.append(str(error))
