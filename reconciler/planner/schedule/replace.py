"""Replace a job's running instances. One whose replacement has no place keeps running."""

from collections.abc import Callable, Iterator

from reconciler.plan.model import Cause
from reconciler.planner.fit.siblings import Siblings
from reconciler.planner.rules.availability import may_stop_first
from reconciler.planner.rules.replacement import exceeds, gave_up_room, room_to_replace
from reconciler.planner.schedule.allocate import Placer
from reconciler.planner.schedule.canaries import start_canaries
from reconciler.planner.schedule.pass_result import NO_EFFECT, PassResult, freed_if
from reconciler.planner.schedule.peaks import Peaks
from reconciler.planner.state.capacity import FreeCapacity
from reconciler.planner.state.model import Allocation, JobState, Replica, by_group
from reconciler.planner.state.operations import set_pending


class Replacer:
    """Decides in which order, and whether old or new first. Its placer finds the room."""

    def __init__(self, placer: Placer, peaks: Peaks, vacated: FreeCapacity) -> None:
        """`vacated` adds up what instances that start first on another node leave behind."""
        self.state, self._packer = placer.state, placer.packer
        self._placer, self._peaks, self._vacated = placer, peaks, vacated

    def start_beside(self, job_state: JobState) -> PassResult:
        """Make the replacements that take nothing down."""
        rolls = not job_state.gang.stops_whole and job_state.replicas[0].group.job.rolls
        return self._one_by_one(job_state, stopping=False) if rolls else NO_EFFECT

    def replace(self, job_state: JobState) -> PassResult:
        if job_state.gang.is_disbanding:
            from reconciler.planner.schedule.disband import disband  # rare, and it imports all of preemption

            return disband(self._placer, job_state)
        if job_state.gang.starts_whole:
            return self._whole_gang(job_state) or NO_EFFECT
        return self._one_by_one(job_state, stopping=True)

    def replace_one(self, replica: Replica) -> PassResult:
        return self._one_by_one(replica.job_state, stopping=True, only=lambda one: one is replica)

    def shrink(self, job_state: JobState) -> None:
        """Make the replacements that only give room back. Outside a rollout, each is made on its own node."""
        if job_state.gang.is_disbanding or not job_state.pending:
            return
        if job_state.replicas[0].group.job.rolls:
            self._one_by_one(job_state, stopping=True, only=lambda replica: _shrinks([replica]))
        elif job_state.gang.starts_whole:
            if _shrinks(job_state.gang.members):
                self._placer.try_previous_node(job_state.replicas)
        else:
            for replica, siblings, _ in self._turns(job_state, only=lambda replica: _shrinks([replica])):
                self._placer.try_previous_node([replica], siblings)

    def start_early(self, job_state: JobState) -> PassResult:
        """Make replacements ahead of planned work, where only that leaves room for their peaks."""
        result = NO_EFFECT
        for replica, _, may_stop in self._turns(job_state, only=lambda replica: bool(replica.group.release)):
            if may_stop and (old := replica.alloc) and replica not in job_state.behind_canaries:
                self._peaks.start_early(self._packer.placements([replica])[0], self._placer.room_for([replica]))
                result |= freed_if(gave_up_room(old, replica))
        return result

    def _one_by_one(
        self, job_state: JobState, *, stopping: bool, only: Callable[[Replica], bool] | None = None
    ) -> PassResult:
        """Without `stopping`, no old instance stops ahead of its successor."""
        if not job_state.gang.holds_room:
            return NO_EFFECT
        rolling = (one for one in job_state.pending if one.group.job.rolls and one.pending_reason != Cause.EVICTED)
        is_partly_down = len({bool(replica.alloc) for replica in rolling}) > 1
        result = self._placer.place(job_state) if is_partly_down and not only else NO_EFFECT  # repairs go first
        if job_state.behind_canaries:
            result |= start_canaries(self._placer, job_state)
        for replica, siblings, may_stop in self._turns(job_state, only):
            group, replica.kept_up = replica.group, False
            if self._is_crowded_no_more(replica):
                set_pending(self.state, replica, None)
                continue
            # Clients find a static port by its node, so it stays there if it can.
            stays = may_stop and bool(group.spec.static_ports) and not group.job.on_every_node
            if replica.surges and not stays and (started := self._start_first(replica, siblings, is_last_try=stopping)):
                result |= started
            elif stopping and may_stop:
                result |= self._placer.replace(replica, siblings)
            elif stopping:
                room = room_to_replace([replica], FreeCapacity())
                replica.kept_up = bool(len(room.with_room_for(group.start_requests, self._packer.nodes_for(replica))))
        return result

    def _is_crowded_no_more(self, replica: Replica) -> bool:
        """It was to move for a distinct_* rule, but the plan has taken enough of its siblings away."""
        old = replica.alloc
        if not (old and replica.pending_reason == Cause.MISPLACED and self._placer.previous_node(replica) == old.node):
            return False
        return all(capacity.free[capacity.domain(old.node)] >= 0 for capacity, _, _ in old.requests if capacity.most)

    def _turns(
        self, job_state: JobState, only: Callable[[Replica], bool] | None
    ) -> Iterator[tuple[Replica, Siblings, bool]]:
        """Each instance to replace, and whether it may stop first. That is the same for all of one turn."""
        held = (replica for replica in job_state.pending if replica.alloc and (only is None or only(replica)))
        if job_state.lacks_canaries:
            held = (replica for replica in held if replica not in job_state.behind_canaries)
        for group, replicas in by_group(held).items():
            siblings = Siblings(self._packer, job_state, group)
            turns: list[list[Replica]] = [[], [], []]
            for replica in replicas:  # the unhealthy, then those of another group, then the rest
                assert replica.alloc
                is_own = replica.alloc.instance is None or replica.alloc.instance.group == group.name
                turns[replica.alloc.is_up * (1 + is_own)].append(replica)
            for turn in filter(None, turns):
                may_stop = may_stop_first(self.state, turn[0])
                for replica in turn:
                    if replica.pending_reason and (old := replica.alloc):
                        yield replica, siblings, may_stop
                        siblings.moved(old.node, replica.alloc.node)

    def _start_first(self, replica: Replica, siblings: Siblings, *, is_last_try: bool) -> PassResult | None:
        """Start the successor beside the old instance: on its node if that suits it, or wherever there is room."""
        old, home = replica.alloc, self._placer.previous_node(replica)
        assert old
        if (node := self._node_beside(replica, old, home, siblings)) is not None:
            result = self._placer.commit([(replica, node)], starts_first=True)
            if node != old.node:
                self._vacated.give(old.requests, old.node)
                self._vacated.take(replica.group.requests, node)
            return result
        may_go_early = is_last_try and replica not in replica.job_state.behind_canaries
        if may_go_early and home is not None and self._peaks.surge_early(replica, home):
            return freed_if(gave_up_room(old, replica))
        return None

    def _node_beside(self, replica: Replica, old: Allocation, home: int | None, siblings: Siblings) -> int | None:
        """Room that another job's rollout vacates comes last, as the one rollout would have to wait for the other."""
        room = FreeCapacity()
        fits_at_home = home is not None and room.fit_count(replica.group.start_requests, home)
        would_move = not (replica.pin or (fits_at_home and siblings.is_alone(old.node)))
        if would_move and (node := siblings.vacated_node(old.node, room)) is not None:
            return node
        if home is not None and fits_at_home and (replica.pin or siblings.suits(home, room, leaving=old.node)):
            return home
        unused = FreeCapacity(lambda capacity: capacity.free - self._vacated.free(capacity).clip(0))
        return siblings.best_node(replica, self._packer.nodes_for(replica), room, at_once=unused)

    def _whole_gang(self, job_state: JobState) -> PassResult | None:
        pending, gang = job_state.pending, job_state.gang
        if not (pending and gang.holds_room):
            return None
        only_lacks_members = not (gang.outgoing or any(replica.alloc for replica in pending))
        regained = self._regain(pending) if only_lacks_members else None
        return regained or self._placer.start_gang(gang)

    def _regain(self, lost: list[Replica]) -> PassResult | None:
        """Start a service gang's lost members alone, if the addresses that the others were told still hold."""
        job, addresses = lost[0].group.job, self.state.capabilities.gang_addresses
        if job.runs_to_completion or addresses == "new" or lost[0].job_state.is_delegated:
            return None
        if addresses == "kept":
            return self._placer.mend_gang(lost)
        is_leader = lost[0].member == job.members[0]
        has_new_ports = is_leader and any(not port.static for port in lost[0].group.spec.ports.values())
        return None if has_new_ports else self._placer.try_previous_node(lost, is_bound=True)


def _shrinks(replicas: list[Replica]) -> bool:
    changes = [(replica.alloc.requests, replica.group.requests) for replica in replicas if replica.alloc]
    none_grows = len(changes) == len(replicas) and not any(exceeds(new, old) for old, new in changes)
    return none_grows and any(exceeds(old, new) for old, new in changes)
