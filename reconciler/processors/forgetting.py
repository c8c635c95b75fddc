"""`forget`: a job loses its record and its marks, and keeps running."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches

from reconciler.cluster.instance import Instance, by_job
from reconciler.cluster.resources import NOTHING
from reconciler.cluster.shares import foreign_totals, holdings_of, others_firm, terms_of
from reconciler.cluster.snapshot import Capabilities
from reconciler.errors import ReconcilerError
from reconciler.plan.model import JobPlan, Plan
from reconciler.processors.base import PlanInput, Processor
from reconciler.spec.job import Job, namespace_of, without_namespace
from reconciler.text.wording import some_of

_ALIKE = 0.75


class Forgetting(Processor):
    """Gives up the jobs under `forget`, with the runs that were made from them."""

    def before_plan(self, given: PlanInput) -> PlanInput:
        """Sees the records. It hides theirs from the planner, to which their instances then only take up room."""
        desired, snapshot = given.desired, given.snapshot
        if not desired.forget:
            return given
        records, found = snapshot.records, by_job(snapshot.cluster.instances)
        owners = {name: record.dispatch.parent if record.dispatch else name for name, record in records.items()}
        named = {name for name, owner in owners.items() if desired.forget & {name, owner}}
        due = {name for name in named if desired.targets is None or desired.targets & {name, owners[name]}}
        for name in sorted(due):
            _refuse_unforgettable(records[name].spec, found[name], snapshot.cluster.capabilities)
        _refuse_keeping_loans(due, given)
        return replace(
            given,
            desired=replace(desired, forget=desired.forget | named),
            snapshot=replace(snapshot, records={name: one for name, one in records.items() if name not in due}),
            forgotten=frozenset(due),
        )

    def after_plan(self, plan: Plan, given: PlanInput) -> Plan:
        """Sees what is deleted, in case `forget` was meant to name it, and adds the forgotten jobs to the plan."""
        if not given.desired.forget:
            return plan
        _refuse_misspelt(plan, given)
        names, notes = sorted(given.forgotten - given.desired.backed_off), ("it keeps running, and is nobody's",)
        forgotten = (JobPlan(job=name, spec=None, change="forget", desired=0, placed=0, notes=notes) for name in names)
        return replace(
            plan,
            jobs=tuple(sorted((*plan.jobs, *forgotten), key=lambda job: job.job)),
            records={**plan.records, **dict.fromkeys(names)},
            revisions={**plan.revisions, **{name: given.snapshot.revisions.get(name, 0) for name in names}},
        )


def _refuse_unforgettable(job: Job, found: Sequence[Instance], capabilities: Capabilities) -> None:
    if capabilities.forgets == "nothing":
        raise ReconcilerError(f"{job.id} cannot be forgotten: the provider cannot give up a job")
    is_submitted = capabilities.submits_whole(job, found) and not (job.gang or any(one.exact for one in found))
    if capabilities.forgets == "submitted" and not (is_submitted or job.parameterized):
        raise ReconcilerError(
            f"{job.id} cannot be forgotten: its instances were placed one by one, and would keep their marks\n"
            "Apply it with 'placement: cluster' first" + ", and without 'gang'" * job.gang + "."
        )


def _refuse_keeping_loans(due: Collection[str], given: PlanInput) -> None:
    """Under a published policy, what is nobody's still counts, and nobody would give it back."""
    policy, cluster = given.desired.policy, given.snapshot.cluster
    if not (due and (foreign := foreign_totals(policy, cluster))):
        return
    specs = {name: record.spec for name, record in given.snapshot.records.items()}
    own, leaving = (holdings_of(cluster.instances, jobs) for jobs in (specs, {name: specs[name] for name in due}))
    for name, terms in terms_of(policy, cluster).items():
        firm = others_firm(cluster, name, foreign.get(name, NOTHING)).plus(own[name].firm).plus(leaving[name].loose)
        for resource in terms.borrowable:
            if leaving[name].loose.amount(resource) and (over := firm.amount(resource) - terms.quota[resource]) > 0:
                raise ReconcilerError(
                    f"{some_of(sorted(job for job in due if namespace_of(job) == name))} cannot be forgotten: work that"
                    f" is never evicted would then exceed the {resource} quota of the namespace {name} by {over}\n"
                    "Only work that can be evicted may borrow, so apply it at a smaller size first."
                )


def _refuse_misspelt(plan: Plan, given: PlanInput) -> None:
    """A job that was forgotten earlier still has a revision."""
    deleted = {without_namespace(job.job): job.job for job in plan.jobs if job.change == "delete"}
    for name in sorted(given.desired.forget - given.snapshot.revisions.keys()):
        for meant in get_close_matches(without_namespace(name), deleted, 1, _ALIKE):
            raise ReconcilerError(
                f"this would delete {deleted[meant]}, while 'forget' names {name}, which is no job of this workspace;"
                " correct that name, or remove it"
            )
