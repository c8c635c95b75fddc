"""Jobs that the cluster schedules itself. They are submitted whole, and their actions are only a forecast."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from reconciler.apply.delegated.pacing import PacedJob
from reconciler.apply.delegated.steering import SteeredService
from reconciler.apply.health import Trouble
from reconciler.apply.pauses import pause_for
from reconciler.apply.secrets import Secrets
from reconciler.apply.sensitive_values import for_provider, with_secret_variables
from reconciler.cluster.instance import Instance, by_job
from reconciler.cluster.matching import matching
from reconciler.cluster.members import members_of
from reconciler.cluster.snapshot import Cluster, Snapshot
from reconciler.errors import ReconcilerError
from reconciler.plan.model import Action, Cause, JobPlan, Plan
from reconciler.plugins import Provider, Scheduler, Steerer, Submission
from reconciler.spec.base import digest
from reconciler.spec.job import Job
from reconciler.spec.units import format_duration
from reconciler.text.events import Event, Listener
from reconciler.text.masking import redacted

_PAUSE = 0.3
# The cluster's own verdict says more than ours, and gets this long to come first.
_GRACE = 10
# It takes a cluster a moment to give room that has just come free to what waits for it.
_TIME_TO_PLACE = 3


@dataclass
class DelegatedJobs:
    """The jobs of a plan that the cluster places itself: which are submitted or withdrawn, and in which wave."""

    submissions: dict[int, list[Submission]] = field(default_factory=dict)
    withdrawals: dict[int, list[str]] = field(default_factory=dict)
    removals: dict[int, list[Action]] = field(default_factory=dict)
    """The stops and evictions that a `Steerer` makes one by one."""
    promotions: dict[int, list[Job]] = field(default_factory=dict)
    """The jobs whose rollouts the cluster has only to go on with."""
    moving: set[str] = field(default_factory=set)
    """The services that leave an unfit node only while they are steered, and so are awaited in any case."""
    jobs: set[str] = field(default_factory=set)
    instances: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, plan: Plan, snapshot: Snapshot, secrets: Secrets) -> "DelegatedJobs":
        cluster, found = snapshot.cluster, by_job(snapshot.cluster.instances)
        delegated = cls(instances={one.id for one in cluster.instances if not one.exact})
        own, evictions = defaultdict[str, list[Action]](list), defaultdict[str | None, list[Action]](list)
        for action in plan.actions:
            own[action.job].append(action)
            evictions[action.room_for if action.verb == "stop" else action.winner].append(action)
        for job in (job for job in plan.jobs if job.job in plan.records and job.change != "forget"):
            name, record = job.job, snapshot.records.get(job.job)
            if job.spec and _is_submitted(job.spec, found[name], cluster):
                delegated.jobs.add(name)
                if plan.command == "promote" and name in cluster.jobs and cluster.jobs[name].awaits_promotion:
                    wave = max((action.wave for action in evictions[name]), default=0)
                    delegated.promotions.setdefault(wave, []).append(job.spec)
                elif cluster.capabilities.steers and job.spec.type == "service":
                    service = SteeredService(job.spec, record, own[name], found[name], cluster.capabilities)
                    delegated._add_steered(job, service, evictions[name], plan, snapshot, secrets)
                elif cluster.capabilities.paces and (after := plan.records[name]):
                    paced = PacedJob(record, after, own[name], found[name])
                    delegated._add_paced(job, paced, own[name], evictions[name], cluster, secrets)
                else:
                    due = members_of(after.unplaced) if (after := plan.records[name]) else ()
                    present = [one for one in found[name] if (one.group, one.index) not in due]
                    delegated._add_whole(job, [*own[name], *evictions[name]], present, cluster, secrets)
            elif not all(one.exact for one in found[name]) or (record and _is_submitted(record.spec, (), cluster)):
                is_gradual = job.spec and record and cluster.capabilities.reshapes_gradually(record.spec, job.spec)
                if cluster.capabilities.paces and job.spec:
                    delegated._add_removals(name, own[name], found[name])
                else:
                    delegated._add_withdrawal(name, own[name], is_gradual=bool(is_gradual))
            if cluster.capabilities.stands_by and name not in delegated.jobs:
                delegated._add_standby(job, own[name], cluster, secrets)
        delegated._let_the_blocked_go_last(plan)
        return delegated

    def _let_the_blocked_go_last(self, plan: Plan) -> None:
        """A job that is submitted only to wait would take the room that earlier waves free for others."""
        starts = [action for action in plan.actions if action.verb == "place"]
        last, starting = max((one.wave for one in starts), default=0), {one.job for one in starts}
        for wave in [wave for wave in self.submissions if wave < last]:
            for one in [one for one in self.submissions[wave] if one.unplaced and one.job.id not in starting]:
                self.submissions[wave].remove(one)
                self.submissions.setdefault(last, []).append(one)
            if not self.submissions[wave]:
                del self.submissions[wave]

    def _add_paced(
        self,
        job: JobPlan,
        paced: PacedJob,
        actions: list[Action],
        evictions: list[Action],
        cluster: Cluster,
        secrets: Secrets,
    ) -> None:
        assert job.spec
        for action in paced.removals:
            self.removals.setdefault(action.wave, []).append(action)
        if actions or job.resubmits or job.change != "none":
            starts = [one.wave for one in actions if one.verb == "place"]
            first = min(starts or [one.wave for one in actions], default=0)
            # Batch work and a gang that it replaces are not taken over from one by one, and so must be gone first.
            before = evictions if job.spec.rolls else [*evictions, *(one for one in actions if one.verb == "stop")]
            whole = _submission(job, job.spec, actions, cluster, secrets)
            for wave, one in paced.submissions(whole, max([first, *(action.wave for action in before)])):
                self.submissions.setdefault(wave, []).append(one)

    def _add_removals(self, job: str, actions: list[Action], found: list[Instance]) -> None:
        """Of a job that is now placed exactly. What has no successor yet keeps running."""
        stops = [one for one in actions if one.verb != "place" and self.covers(one)]
        for stop in stops:
            self.removals.setdefault(stop.wave, []).append(stop)
        if {one.id for one in found if not one.exact} <= {stop.target for stop in stops}:
            self.withdrawals.setdefault(max((stop.wave for stop in stops), default=0), []).append(job)

    def _add_standby(self, job: JobPlan, actions: list[Action], cluster: Cluster, secrets: Secrets) -> None:
        places = [one for one in actions if one.verb == "place"]
        if job.spec and job.spec.type == "system" and (places or job.resubmits or job.change != "none"):
            one = _submission(job, job.spec, actions, cluster, secrets)
            avoid = {
                group: one.avoid.get(group, frozenset()) | {place.node for place in places if place.group == group}
                for group in job.spec.groups
            }
            wave = max((place.wave for place in places), default=0)
            self.submissions.setdefault(wave, []).append(replace(one, avoid=avoid))

    def _add_withdrawal(self, job: str, actions: list[Action], *, is_gradual: bool) -> None:
        wave = min((one.wave for one in actions), default=0)
        if is_gradual and (stops := [one for one in actions if one.verb != "place" and self.covers(one)]):
            wave = max(one.wave for one in stops)
            for stop in (one for one in stops if one.wave < wave):
                self.removals.setdefault(stop.wave, []).append(stop)
        self.withdrawals.setdefault(wave, []).append(job)

    def _add_whole(
        self, job: JobPlan, actions: list[Action], found: list[Instance], cluster: Cluster, secrets: Secrets
    ) -> None:
        assert job.spec
        # Any submission may run finished batch work again, so a change that starts none is only recorded.
        is_worth_it = (
            job.change in ("create", "adopt") or job.spec.periodic or job.blocked or not job.spec.runs_to_completion
        )
        if actions or job.resubmits or (job.change != "none" and is_worth_it):
            # Its victims, and the exactly placed instances that it replaces, must be gone first.
            first = min((action.wave for action in actions), default=0)
            wave = max((one.wave for one in actions if one.verb != "place" and not self.covers(one)), default=first)
            wave = max([wave, *(one.wave for one in actions if one.room_for)])  # and so must what moves for it
            stopped = {one.target for one in actions if one.verb != "place"}
            kept = frozenset(one.name for one in found if one.id not in stopped)
            whole = replace(_submission(job, job.spec, actions, cluster, secrets), kept=kept)
            self.submissions.setdefault(wave, []).append(whole)

    def _add_steered(
        self,
        job: JobPlan,
        service: SteeredService,
        evictions: list[Action],
        plan: Plan,
        snapshot: Snapshot,
        secrets: Secrets,
    ) -> None:
        spec, record, cluster = job.spec, plan.records[job.job], snapshot.cluster
        assert spec and record
        for action in service.removals:
            self.removals.setdefault(action.wave, []).append(action)
        if job.change == "none" and any(action.cause == Cause.MISPLACED for action in service.replaced):
            self.moving.add(job.job)
        waves, is_steered = service.waves(evictions), cluster.capabilities.is_steered(spec)
        # A new definition would start a rollout, for which the plan has found no room.
        is_held = is_steered and (record.unreplaced or (job.blocked and (record.canaries or not job.placed)))
        # The canaries of a waiting update must not outlive its record, or a promotion would be of another version.
        gives_way = is_held and service.ends_canaries and not waves
        if gives_way and record.unreplaced:
            raise ReconcilerError(
                f"an update of {job.job} waits at its canaries, and there is no room for the one that is to follow it\n"
                f"Run 'reconciler rollback {job.job}' first."
            )
        is_due = job.change != "none" or job.resubmits or service.updates_in_place or service.ends_canaries
        if not waves and is_due and (gives_way or not is_held):
            waves = [max((action.wave for action in service.removals), default=0)]
        whole = _submission(job, spec, [], cluster, secrets) if waves else None
        for wave in waves:
            assert whole
            self.submissions.setdefault(wave, []).append(
                replace(
                    whole,
                    unplaced=0 if is_steered and not gives_way else job.blocked,
                    starts=service.starts,
                    steering=service.steering(wave),
                    replaces=bool(service.replaced),
                )
            )

    def covers(self, action: Action) -> bool:
        """Whether a submission or a withdrawal stands in for this action."""
        return action.job in self.jobs if action.verb == "place" else action.target in self.instances

    @property
    def all(self) -> list[Submission]:
        """The last submission of each job."""
        return list({one.job.id: one for wave in sorted(self.submissions) for one in self.submissions[wave]}.values())


def _is_submitted(job: Job, found: Iterable[Instance], cluster: Cluster) -> bool:
    """A parameterized job is only recorded."""
    return not job.parameterized and cluster.capabilities.submits_whole(job, found)


def _submission(job: JobPlan, spec: Job, actions: list[Action], cluster: Cluster, secrets: Secrets) -> Submission:
    known = secrets.only(frozenset().union(*(group.secret_names for group in spec.groups.values())))
    groups = spec.groups if spec.on_every_node and job.blocked else ()
    avoid = {group: _exhausted(spec, group, actions, cluster) for group in groups}
    is_ours = spec.placement == "exact" and cluster.capabilities.is_steered(spec)
    if spec.placeholders and (is_ours or (cluster.capabilities.paces and not spec.adopt)):
        revealed, variables = with_secret_variables(spec, secrets.variables)
    else:
        revealed, variables = for_provider(spec, secrets.variables), {}
    return Submission(
        job=revealed,
        avoid=avoid,
        unplaced=job.blocked,
        starts=any(action.verb == "place" for action in actions),
        retries=any(action.cause == Cause.RETRY for action in actions),
        secrets=known.values | variables,
        fingerprints=dict(known.fingerprints)
        | {name: digest(name) for name in variables},  # a new value has a new name
    )


def _exhausted(job: Job, group: str, actions: list[Action], cluster: Cluster) -> frozenset[str]:
    served = {one.node for one in cluster.instances if (one.job, one.group) == (job.id, group)}
    served |= {one.node for one in actions if (one.group, one.verb) == (group, "place")}
    nodes = matching(cluster.nodes, job, job.groups[group], cluster.capabilities)
    return frozenset(node.name for node in nodes if node.status == "ready") - served


def as_scheduler(provider: Provider) -> Scheduler:
    """For a provider whose capabilities say `schedules`."""
    return cast(Scheduler, provider)


def as_steerer(provider: Provider) -> Steerer:
    """For a provider whose capabilities say `steers`."""
    return cast(Steerer, provider)


def await_rollouts(
    provider: Provider, jobs: Mapping[str, tuple[Job, int | None]], listener: Listener
) -> Iterator[Trouble]:
    """Yield what is wrong with each rollout that fails. With each job comes how many instances may be left unplaced."""
    waiting = dict(jobs)
    moved_at = dict.fromkeys(jobs, (0, time.monotonic()))
    began = time.monotonic()
    while waiting:
        for name, rollout in as_scheduler(provider).rollouts(list(waiting)).items():
            job, may_lack = waiting[name]
            now, deadline = time.monotonic(), max(job.update_of(group).deadline for group in job.groups)
            if moved_at[name][0] != rollout.progress:
                moved_at[name] = rollout.progress, now
            is_overdue = now - moved_at[name][1] > deadline + _GRACE
            is_short = may_lack is not None and rollout.unplaced > may_lack
            if (rollout.state == "running" and not is_overdue) or (is_short and now - began < _TIME_TO_PLACE):
                text = f"waiting for {name}: {redacted(rollout.detail)}"
                listener(Event(text, len(jobs) - len(waiting), len(jobs)))
                continue
            del waiting[name]
            if rollout.state == "running":
                yield Trouble(f"{name} made no progress for {format_duration(deadline)}: {rollout.detail}", name)
            elif rollout.state == "failed":
                yield Trouble(f"the rollout of {name} failed: {rollout.detail}", name)
            elif is_short:
                yield Trouble(f"the cluster found no place for {rollout.unplaced} of {name}: {rollout.detail}", name)
        if waiting:
            pause_for(_PAUSE)
