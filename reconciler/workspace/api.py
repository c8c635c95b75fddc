"""The public `Workspace`: one method for each command."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from reconciler.cluster.shares import Share, present_shares
from reconciler.cluster.snapshot import Cluster, Snapshot
from reconciler.errors import ReconcilerError
from reconciler.loader.files import WorkspaceFiles
from reconciler.loader.overrides import Overrides
from reconciler.metrics.sources import Metrics
from reconciler.plan.model import Plan
from reconciler.plan.what_if import preview, refuse_preview
from reconciler.planner.desired import Desired
from reconciler.plugins import Provider
from reconciler.plugins.supported_fields import refuse_undeclared
from reconciler.processors.runs import without_drift_of_runs
from reconciler.processors.sensitive import with_clean_records
from reconciler.spec.inputs import Earlier, Inputs
from reconciler.spec.job import Job, without_namespace
from reconciler.spec.placeholders import further_parts, revealed
from reconciler.store.fingerprints import Fingerprints
from reconciler.store.journal import Journal
from reconciler.store.lock import force_unlock
from reconciler.store.records import applied_inputs, read_records, recorded_jobs, take_snapshot
from reconciler.text.events import Listener
from reconciler.text.masking import conceal_texts
from reconciler.workspace.load import Loaded, load, make_provider, read_jobs
from reconciler.workspace.lookup import find_job
from reconciler.workspace.planning import before_plan, plan_for, plan_from
from reconciler.workspace.renaming import Home, find_home, refuse_accidental_rename
from reconciler.workspace.validation import validated

# What `plan` does not need is imported where it is used: most of a small plan's time goes on imports.
if TYPE_CHECKING:
    from reconciler.apply.transaction import Recovery
    from reconciler.authoring.imported import Imported
    from reconciler.cluster.status import Status
    from reconciler.plan.drift import Drift
    from reconciler.plan.explanation import Explanation
    from reconciler.recommend.advice import Advice
    from reconciler.store.history import HistoryEntry
    from reconciler.workspace.dispatch import Run
    from reconciler.workspace.interventions import Command
    from reconciler.workspace.locked import LockedWorkspace
    from reconciler.workspace.watch.loop import Backoff

_Approver = Callable[[Plan], bool]


class Workspace:
    """A folder with reconciler.yaml. Job files are read anew by each call that needs them."""

    def __init__(
        self,
        folder: str | PathLike[str] = ".",
        variables: Mapping[str, Any] | None = None,
        *,
        on_progress: Listener = lambda event: None,
    ) -> None:
        self._folder, self._overrides, self._listener = Path(folder), Overrides(variables or {}), on_progress
        self._overrides.from_files = variables.from_files if isinstance(variables, Overrides) else None
        files = WorkspaceFiles(self._folder, self._overrides)
        provider = make_provider(files, files.config.name if files.config else "")
        self._metrics = Metrics.declared_in(files)
        if files.problems:
            read_jobs(files, provider)  # raises, with the mistakes in the jobs too
        assert files.config and provider
        self.name, self.previous_name = files.config.name, files.config.previous_name
        self._policy = files.config.policy
        self._files, self._providers = files, {self.name: provider}
        conceal_texts(files.variables.given_secrets)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._metrics.close()
        for provider in self._providers.values():
            provider.close()

    def validate(self) -> list[str]:
        """Check every file without contacting the cluster, and return the names of the jobs."""
        return [job.id for job in read_jobs(WorkspaceFiles(self._folder, self._overrides), self._open(self.name))]

    def show(self, job: str) -> dict[str, Any]:
        """The job as it is after expansion, as plain data with secrets masked. The cluster is not contacted."""
        from reconciler.authoring.shown import shown_job

        files = WorkspaceFiles(self._folder, self._overrides)
        jobs = {one.id: one for one in read_jobs(files, self._open(self.name))}
        disabled = files.expander.disabled - jobs.keys()
        matches = any(job in (one, without_namespace(one)) for one in jobs)
        name = find_job(job, jobs.keys() if matches else {*jobs, *disabled})
        if name in disabled:
            raise ReconcilerError(f"{name} is not enabled with these variables")
        return shown_job(files, jobs[name])

    def snapshot(self) -> Snapshot:
        """All that a plan needs to know of the cluster, with a digest for each value that looks secret."""
        from reconciler.plan.files.sealing import sealed

        loaded = self._load()
        assert loaded.files
        seen = with_clean_records(self._observed(loaded.desired.jobs), loaded.desired)
        seen = replace(seen, mark=self._home.mark, variables=loaded.files.variables.to_share())
        return sealed(seen, loaded.desired.sensitive)

    def plan(
        self,
        *,
        targets: Sequence[str] = (),
        snapshot: Snapshot | None = None,
        drain: Sequence[str] = (),
        add_nodes: Mapping[str, int] | None = None,
        consolidate: bool = False,
        rebalance: bool = False,
        with_nodes: bool = True,
    ) -> Plan:
        """With `targets`, other jobs are left as they are. `consolidate` and `rebalance` let running instances move.

        With `snapshot`, nothing is contacted. `add_nodes` says how many copies of each named node to suppose.
        A plan that is made with either, or with `drain`, cannot be applied.
        Without `with_nodes`, it does not say how full each node is, which only Markdown and HTML show.
        """
        if snapshot:
            from reconciler.plan.files.sealing import unsealed

            earlier = Earlier(Inputs(snapshot.variables, include=()), salt=snapshot.mark)
            loaded = load(WorkspaceFiles(self._folder, self._overrides, earlier), self._open(self.name))
            jobs, values = loaded.desired.jobs, loaded.desired.values
            seen = unsealed(snapshot, jobs)
            # A snapshot of an earlier release has sealed the values themselves, or some of them.
            for known in filter(None, (values, further_parts(values))):
                seen = unsealed(seen, (revealed(job, known) for job in jobs))
        else:
            loaded = self._load()
            seen = self._observed(loaded.desired.jobs)
        loaded = loaded.with_moves(consolidate=consolidate, rebalance=rebalance)
        planner = partial(plan_for, loaded.desired, metrics=None if snapshot else self._metrics, targets=targets)
        added = add_nodes or {}
        plan = preview(planner, seen, is_live=snapshot is None, drain=drain, add_nodes=added, with_nodes=with_nodes)
        refuse_undeclared(self._open(self.name), plan.specs, seen.cluster.capabilities)
        return loaded.guard(plan if snapshot else validated(plan, loaded, self._provider))

    def explain(self, job: str) -> "Explanation":
        from reconciler.workspace.explaining import explained

        desired = self._load().desired
        return explained(before_plan(desired, take_snapshot(self._provider, desired.jobs), self._metrics), job)

    def drift(self) -> "Drift":
        """A variable that is not given has the value that was last applied, unless there is a --var-file."""
        from reconciler.plan.drift import find_drift

        loaded = self._load(as_last_applied=True)
        given = before_plan(loaded.desired, self._observed(loaded.desired.jobs), None)
        plan = without_drift_of_runs(plan_from(given, guarded=False), given.snapshot)
        shares = present_shares(plan.policy, given.snapshot.cluster, given.snapshot.records)
        return replace(find_drift(loaded.with_warnings(plan)), shares=shares)

    def recommend(self, jobs: Sequence[str] = (), *, write: bool = False) -> "Advice":
        """Size the tasks of these jobs, or of all. With `write`, the sizes go into the job files."""
        from reconciler.recommend.advice import advise

        loaded = self._load()
        desired, files = loaded.desired, loaded.files
        assert files
        declared = {job.id for job in desired.jobs}
        sized = {find_job(job, declared) for job in jobs} or declared
        given = before_plan(desired, take_snapshot(self._provider, desired.jobs), self._metrics)
        return advise(files, given.desired, given.snapshot, self._metrics, self._provider, sized=sized, write=write)

    def apply(
        self,
        plan: Plan | None = None,
        *,
        targets: Sequence[str] = (),
        approve: _Approver = lambda plan: True,
        wait: bool = True,
        allow_mass_delete: bool = False,
        keep_going: bool = False,
        lock_timeout: float = 0,
        attended: bool = False,
        consolidate: bool = False,
        rebalance: bool = False,
    ) -> Plan:
        """Carry out a saved plan, or make one and carry it out if `approve` agrees. Return the plan.

        `attended` says that `approve` asks a person, who may let a variable fall back to its default.
        """
        from reconciler.workspace.locked import ApplyOptions

        if plan:
            refuse_preview(plan)
        if plan and (targets or consolidate or rebalance):
            option = "--target" if targets else "--consolidate" if consolidate else "--rebalance"
            raise ReconcilerError(f"a saved plan is applied whole; give {option} to 'plan' instead")
        if plan and plan.workspace != self.name:
            raise ReconcilerError(f"the plan is for the workspace '{plan.workspace}', and this is '{self.name}'")
        options = ApplyOptions(approve, wait, allow_mass_delete, keep_going, lock_timeout, attended)
        loaded = self._load(saved=plan).with_moves(consolidate=consolidate, rebalance=rebalance)
        return self._locked.carry_out(loaded, options, targets, plan)

    def watch(
        self,
        interval: float,
        *,
        targets: Sequence[str] = (),
        approve: _Approver = lambda plan: True,
        allow_mass_delete: bool = False,
        consolidate: bool = False,
        rebalance: bool = False,
    ) -> NoReturn:
        """Apply, job by job, whenever there is something to do, until interrupted. Errors go to `on_progress`."""
        from reconciler.workspace.locked import ApplyOptions
        from reconciler.workspace.watch.loop import keep_reconciling, when_refused
        from reconciler.workspace.watch.rounds import Round

        options = ApplyOptions(approve, allow_mass_delete=allow_mass_delete, keep_going=True, is_patient=False)

        def reconcile(backoff: "Backoff") -> None:
            with Workspace(self._folder, self._overrides, on_progress=self._listener) as reread:
                if reread.name != self.name:
                    raise ReconcilerError(f"the workspace was renamed to '{reread.name}'; start the watch again")
                provider = reread._files.provider_choice()

                def read() -> Loaded:
                    loaded = reread._load()
                    assert loaded.files
                    if (loaded.desired.workspace, loaded.files.provider_choice()) != (self.name, provider):
                        why = "reconciler.yaml has another name or provider"  # the jobs may be meant for that one
                        raise ReconcilerError(f"{why}, so nothing more is begun until all that is under way has ended")
                    return loaded.with_moves(consolidate=consolidate, rebalance=rebalance)

                this = Round(reread._locked, options, targets, backoff)
                with when_refused(lambda: this.give_back(reread._as_last_applied(with_jobs=False))):
                    this.reconcile(read, interval)

        keep_reconciling(reconcile, interval, self._listener)

    def retry(self, job: str, *, approve: _Approver = lambda plan: True, lock_timeout: float = 0) -> Plan:
        """Run a batch job's failed instances again. A variable that is not given is as it was last applied."""
        from reconciler.workspace.locked import ApplyOptions
        from reconciler.workspace.retrying import refuse_other_work

        loaded = self._load(as_last_applied=True)
        name = find_job(job, read_records(self._provider.store))

        def approve_retry(plan: Plan) -> bool:
            refuse_other_work(plan, name)
            return approve(plan)

        desired = replace(loaded.desired, targets=frozenset({name}), retried=frozenset({name}))
        options = ApplyOptions(approve_retry, lock_timeout=lock_timeout)
        return self._locked.carry_out(replace(loaded, desired=desired), options)

    def destroy(self, *, approve: _Approver = lambda plan: True, lock_timeout: float = 0) -> Plan:
        """Stop all that the workspace owns."""
        from reconciler.workspace.locked import ApplyOptions

        options = ApplyOptions(approve, allow_mass_delete=True, lock_timeout=lock_timeout)
        forget = frozenset(self._files.config.forget if self._files.config else ())
        nothing = Desired(workspace=self.name, jobs=(), secrets=Fingerprints(self.name, {}), forget=forget)
        return self._locked.carry_out(Loaded(nothing), options)

    def promote(self, job: str, *, approve: _Approver = lambda plan: True, lock_timeout: float = 0) -> Plan:
        """Finish an update that waits at its canaries."""
        return self._intervene("promote", job, approve, lock_timeout)

    def restart(self, job: str, *, approve: _Approver = lambda plan: True, lock_timeout: float = 0) -> Plan:
        """Replace the instances of a service or system job, as that was last applied."""
        return self._intervene("restart", job, approve, lock_timeout)

    def rollback(
        self, job: str, to: str | None = None, *, approve: _Approver = lambda plan: True, lock_timeout: float = 0
    ) -> Plan:
        """Apply the job's previous definition, or the one that it had after the apply with this id."""
        return self._intervene("rollback", job, approve, lock_timeout, to)

    def dispatch(
        self,
        job: str,
        meta: Mapping[str, str] | None = None,
        *,
        payload: bytes = b"",
        idempotency_key: str | None = None,
        lock_timeout: float = 60,
    ) -> "Run":
        """Start a run of a parameterized job, as that was last applied, or queue it."""
        from reconciler.workspace.dispatch import Request, plan_run

        request = Request(meta or {}, payload, idempotency_key, self._home.mark)
        planner = partial(plan_run, request=request, review=self._provider.review)
        return self._locked.change_run(job, self._as_last_applied(), planner, lock_timeout)

    def cancel(self, run: str, *, lock_timeout: float = 60) -> "Run":
        """Stop and forget a dispatched run."""
        from reconciler.workspace.dispatch import plan_cancel

        return self._locked.change_run(run, self._as_last_applied(), plan_cancel, lock_timeout)

    def recover(self, *, lock_timeout: float = 0) -> "Recovery | None":
        """Settle an interrupted apply. None if there was none."""
        with self._locked.transaction(lock_timeout) as transaction:
            return transaction.recover()

    def force_unlock(self, lock_id: str) -> None:
        force_unlock(self._provider.store, lock_id)

    def history(self) -> list["HistoryEntry"]:
        """The latest applies, newest first."""
        from reconciler.store.history import read_history

        return read_history(self._provider.store)

    def status(self, job: str | None = None) -> "Status":
        """With `job`, only what concerns that job and its runs."""
        from reconciler.workspace.on_call.status import read_status

        return read_status(self._provider, self._policy, job, self._with_warning)

    def quotas(self) -> tuple[Share, ...]:
        """For each namespace and each resource that it has a quota of: what it uses, borrows, lends and waits for."""
        snapshot = take_snapshot(self._provider)
        return present_shares(self._policy, snapshot.cluster, snapshot.records)

    def wait(self, job: str, timeout: float | None = None) -> str:
        """Return the job's full name once it has succeeded or is healthy. Raise if it fails, or the time is up."""
        from reconciler.workspace.on_call.waiting import await_job

        def being_applied() -> set[str]:
            return {name for one in Journal.find_all(self._provider.store) for name in one.intent.records}

        name = find_job(job, being_applied() | recorded_jobs(self._provider.store))
        await_job(name, self.status, lambda: name in being_applied(), timeout, self._listener)
        return name

    def logs(self, instance: str, task: str | None = None, *, previous: bool = False) -> Mapping[str, str]:
        """Each task's output. `instance` may be shortened for as long as it is unique, down to the job's name.

        With `previous`, it is that of the attempt, instance or run before the latest.
        """
        from reconciler.workspace.on_call.logs import read_output

        name, previous = self._find_output(instance, previous=previous)
        return read_output(self._provider, name, task, previous=previous)

    def follow_logs(self, instance: str, task: str | None = None) -> Iterator[Mapping[str, str]]:
        """As `logs`, and then each task's new lines as they come, until the instance has ended."""
        from reconciler.workspace.on_call.logs import follow_output

        return follow_output(self._provider, self._find_output(instance, previous=False)[0], task, self.status)

    def _find_output(self, instance: str, *, previous: bool) -> tuple[str, bool]:
        """It also learns the values to mask."""
        from reconciler.apply.sensitive_values import SensitiveValues
        from reconciler.workspace.on_call.logs import find_output

        status = self.status()
        with suppress(ReconcilerError):  # a token that may read logs need not be one that may read secrets
            records = status.records.values()
            SensitiveValues(self._provider, {}).find({one for record in records for one in record.placeholders})
        return find_output(instance, status, lambda: self._load().desired.jobs, previous=previous)

    def import_jobs(self, sources: Sequence[str]) -> list[Path]:
        """Write a job file for each running job, or file in the cluster's own format. The cluster is not changed.

        What looks secret becomes a sensitive variable, which is declared in reconciler.yaml and told to `on_progress`.
        """
        from reconciler.workspace.importing import import_sources

        files = WorkspaceFiles(self._folder, self._overrides)
        return import_sources(files, self._open(self.name), sources, self._listener).paths

    def import_all(self, namespace: str | None = None) -> "Imported":
        """Import each job of a namespace that can be. The result has the files, and why other jobs were skipped."""
        from reconciler.workspace.importing import import_namespace

        files = WorkspaceFiles(self._folder, self._overrides)
        return import_namespace(files, self._open(self.name), namespace, self._listener)

    @cached_property
    def _home(self) -> Home:
        return find_home(self.name, self.previous_name, self._open)

    @property
    def _provider(self) -> Provider:
        return self._home.provider

    @cached_property
    def _locked(self) -> "LockedWorkspace":
        from reconciler.workspace.locked import LockedWorkspace

        return LockedWorkspace(self.name, self._folder, self._home, self._open, self._metrics, self._listener)

    def _open(self, mark: str) -> Provider:
        if mark not in self._providers:
            provider = make_provider(self._files, mark)
            assert provider
            self._providers[mark] = provider
        return self._providers[mark]

    def _load(self, *, as_last_applied: bool = False, saved: Plan | None = None) -> Loaded:
        applied = applied_inputs(self._provider.store)
        reused = saved.inputs if saved else applied if as_last_applied else None
        earlier = Earlier(applied or Inputs(), reused or Inputs(), self._home.mark)
        files = WorkspaceFiles(self._folder, self._overrides, earlier)
        loaded = load(files, self._provider, self._provider.store, with_jobs=not saved or bool(files.job_paths))
        if applied is None:
            refuse_accidental_rename(files, self._home, loaded.desired.jobs, self._open)
        return loaded

    def _intervene(
        self, command: "Command", job: str, approve: _Approver, timeout: float, to: str | None = None
    ) -> Plan:
        from reconciler.workspace.interventions import Intervention
        from reconciler.workspace.locked import ApplyOptions

        try:
            files, has_jobs = self._as_last_applied(), True
        except ReconcilerError:  # a mistake in a job file must not keep anyone from mending what runs
            files, has_jobs = self._as_last_applied(with_jobs=False), False
        options = ApplyOptions(approve, lock_timeout=timeout)
        return self._locked.intervene(Intervention(command, job, to), files, options, has_jobs=has_jobs)

    def _as_last_applied(self, *, with_jobs: bool = True) -> Desired:
        """A run is of the job as it was applied, so no value is missed that a --var-file lacks."""
        applied = applied_inputs(self._provider.store) or Inputs()
        files = WorkspaceFiles(self._folder, dict(self._overrides), Earlier(applied, applied, self._home.mark))
        return load(files, self._provider, self._provider.store, with_jobs=with_jobs).desired

    def _observed(self, declared: Sequence[Job]) -> Snapshot:
        snapshot = take_snapshot(self._provider, declared)
        return replace(snapshot, cluster=self._with_warning(snapshot.cluster))

    def _with_warning(self, cluster: Cluster) -> Cluster:
        warnings = list(cluster.warnings)
        if journal := Journal.find(self._provider.store):
            holder = journal.intent.holder
            warnings.append(f"an apply by {holder} is under way, or was interrupted and needs 'reconciler recover'")
        if self._home.name != self.name:
            warnings.append(f"the next apply renames the workspace '{self._home.name}', which restarts nothing")
        return replace(cluster, warnings=tuple(warnings))
