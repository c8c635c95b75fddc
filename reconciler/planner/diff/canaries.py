"""Which replicas of a service go first to a new version, and which keep the old one meanwhile."""

from collections.abc import Mapping, Sequence

from reconciler.cluster.instance import Instance
from reconciler.cluster.members import members_of
from reconciler.plan.model import Cause
from reconciler.planner.diff.replicas import UPDATES, match_replica, why_superseded
from reconciler.planner.diff.running import ByMember, keep_running, leave_alone, retire
from reconciler.planner.rules.group_info import group_info
from reconciler.planner.state.model import GroupInfo, JobState, Replica, by_group
from reconciler.planner.state.operations import set_pending
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import Job


class ManualCanaries:
    """One group with `promote: manual`. Until it is promoted, it is wanted as it was, and has its canaries besides."""

    def __init__(self, state: PlanState, group: GroupInfo, found: list[Instance], secrets: Mapping[str, str]) -> None:
        self._state, self._group, self._job_state = state, group, group.gang.job_state
        assert self._job_state.record
        self._record = record = self._job_state.record
        self._secrets = record.canary_secrets | {
            name: secrets[name] for name in group.spec.secret_names if name in secrets
        }
        own = (one for one in found if one.group == group.name and one.exact != self._job_state.is_delegated)
        self._old = [one for one in own if one.is_running and not record.is_canary(one)]
        self._causes = [why_superseded(state, group, one, self._secrets) for one in self._old]
        self._groups: dict[int, GroupInfo] = {}

    @property
    def waits(self) -> bool:
        """An update has been promoted once an instance that is no canary runs it."""
        name, applied = self._group.name, self._record.spec
        is_same = applied.versions.get(name) == self._group.version and not self._job_state.is_delegated
        was_let_through = is_same and name not in self._record.canaries and applied.update_of(name).promote == "manual"
        if was_let_through and Cause.CHANGED in self._causes:  # even if only instances of another version are left
            return False
        if name not in self._record.canaries or self._job_state.is_delegated:
            return bool(self._causes) and all(self._causes)
        return any(self._causes) if self._old else self._stable.versions[name] != self._group.version

    def add_replicas(self, indexes: Sequence[str], unmatched: ByMember) -> None:
        job_state, group, marked = self._job_state, self._group, members_of(self._record.canaries)
        order = indexes if job_state.is_delegated else sorted(indexes, key=lambda at: (group.name, at) not in marked)
        chosen = set(order[: group.job.update_of(group.name).canary])
        job_state.stable += [self._stable, *filter(None, map(self._spec_of, self._old))]
        job_state.canary_secrets |= {name: self._secrets[name] for name in group.spec.secret_names & {*self._secrets}}
        for index in indexes:
            found = unmatched.pop((group.name, index), [])
            canaries = [one for one in found if self._record.is_canary(one)]
            others = [one for one in found if one not in canaries]
            if index in chosen:
                job_state.replicas.append(self._canary(index, canaries, others, (group.name, index) in marked))
                continue
            if not (job_state.is_delegated or any(one.is_running for one in others)):
                canaries, others = [], found
            job_state.replicas.append(self._as_it_was(index, others))
            for one in canaries:
                retire(self._state, one, Cause.SURPLUS)

    @property
    def _stable(self) -> Job:
        record, name = self._record, self._group.name
        before = (*record.earlier, record.spec) if record.canaries else record.specs
        candidates = (*filter(None, map(self._spec_of, self._old)), *before, self._group.job)
        return next(spec for spec in candidates if name in spec.groups)

    def _spec_of(self, one: Instance) -> Job | None:
        spec = self._record.spec_of(one.group, one.version)
        return spec if spec.versions.get(one.group) == one.version else None

    def _canary(self, index: str, canaries: list[Instance], others: list[Instance], was_one: bool) -> Replica:
        state, group, job_state = self._state, self._group, self._job_state
        replica = Replica(job_state, group, index, is_canary=True)
        old = [one for one in others if one.is_running]
        # A cluster starts its canaries anew whenever it is given the job. Where the canary is all that runs, it rolls.
        outdated = [
            one
            for one in canaries
            if one.is_running and (job_state.is_delegated or (old and why_superseded(state, group, one, self._secrets)))
        ]
        serving = [one for one in canaries if one not in outdated]
        leaving = [
            one for one in old if one.exact and state.table.nodes[state.table.number[one.node]].status == "draining"
        ]
        moving = [] if any(one.is_running for one in serving) else leaving[:1]
        match_replica(state, replica, serving + moving, self._secrets)
        if moving:
            set_pending(state, replica, Cause.DRAINING)
        elif not replica.previous:
            is_missing = was_one and not outdated and self._record.spec == group.job
            cause = next(filter(None, self._causes), Cause.CHANGED)
            set_pending(state, replica, Cause.MISSING if is_missing else cause)
        for one in outdated:
            retire(state, one, Cause.CHANGED)
        for one in (one for one in others if one not in moving):
            if not one.is_running:
                retire(state, one, Cause.FAILED)
            elif one in leaving and replica.alloc and replica.alloc.is_up:
                retire(state, one, Cause.DRAINING)
            else:
                leave_alone(state, one, group.job)
                job_state.beside_canaries.add(replica.member)
        return replica

    def _as_it_was(self, index: str, found: list[Instance]) -> Replica:
        state, job_state, running = self._state, self._job_state, [one for one in found if one.is_running]
        if job_state.is_delegated:  # the cluster mends these by itself, and adds none before the promotion
            replica = Replica(job_state, self._group, index)
            for one in running[:1]:
                keep_running(state, replica, one)
            for one in running[1:]:
                leave_alone(state, one, self._group.job)
            return replica
        match_replica(state, replica := Replica(job_state, self.group_as_it_was(running), index), found, {})
        return replica

    def group_as_it_was(self, running: list[Instance]) -> GroupInfo:
        """For the replica that these serve. It has the priority that the job has now."""
        spec = next((self._spec_of(one) for one in running if one in self._old), None) or self._stable
        if id(spec) not in self._groups:
            ranked = spec.model_copy(update={"priority": self._group.job.priority})
            self._groups[id(spec)] = group_info(self._state, ranked, self._group.name, self._job_state.gang)
        return self._groups[id(spec)]


def note_automatic_canaries(job_state: JobState) -> None:
    for group, replicas in by_group(job_state.pending).items():
        update = group.job.update_of(group.name)
        if update.canary and update.promote == "auto" and group.job is job_state.job:
            job_state.behind_canaries.update(
                replica
                for replica in replicas
                if replica.pending_reason in UPDATES and (old := replica.alloc and replica.alloc.instance)
                if old.group == group.name and old.exact != job_state.is_delegated
            )
    job_state.lacks_canaries = bool(job_state.behind_canaries)


def note_who_stops_first(job_state: JobState) -> None:
    """A cluster's own rollout starts only its canaries, or its first `max_surge` instances, beside the old ones."""
    if not job_state.pending:
        return
    kept = (one.previous for one in job_state.replicas if one.previous and not one.pending_reason)
    promoted = {one.group for one in kept if one.canary}
    for group, replicas in by_group(replica for replica in job_state.replicas if replica.is_in_rollout).items():
        has_canaries = group.name in promoted or not job_state.behind_canaries.isdisjoint(replicas)
        for replica in replicas[0 if has_canaries else group.job.update_of(group.name).max_surge :]:
            replica.stops_first = True
