"""Take back the room that jobs give up anyway: what shrinks, and what is no longer wanted but still runs."""

from collections.abc import Sequence

from reconciler.plan.model import Cause
from reconciler.planner.rules.borrowing import borrowers
from reconciler.planner.rules.eviction import victim_priorities
from reconciler.planner.schedule.replace import Replacer
from reconciler.planner.state.model import Allocation, JobState
from reconciler.planner.state.operations import stop_inherited, stop_replica


class Reclaimer:
    """Frees capacity without evicting. Each method that returns anything says whether it has freed some."""

    def __init__(self, replacer: Replacer, ranked: Sequence[JobState]) -> None:
        self.state, self._replacer, self._ranked = replacer.state, replacer, ranked
        self._has_run_before_evicting = False

    def shrink_outside_rollouts(self) -> None:
        """A service's smaller instances wait for their turn, as they would rather start beside the old ones."""
        for job_state in self._ranked:
            if job_state.pending and not job_state.replicas[0].group.job.rolls:
                self._replacer.shrink(job_state)

    def before_first_eviction(self, pending: Sequence[JobState], *, or_move: bool) -> bool:
        if self._has_run_before_evicting or not pending:
            return False
        is_owed = self.state.has_loans and borrowers(self.state)
        if not (or_move or is_owed or any(victim_priorities(self.state, j.job) for j in pending if j.job)):
            return False
        self._has_run_before_evicting, steps = True, len(self.state.steps)
        self.stop_without_successors()
        for job_state in self._ranked:
            self._replacer.shrink(job_state)
        return len(self.state.steps) > steps

    def stop_without_successors(self) -> bool:
        """Stop the surplus instances whose successors have found no place."""
        pending = (replica for job_state in self._ranked for replica in job_state.pending)
        replicas = [replica for replica in pending if replica.inherited and replica.alloc and not replica.kept_up]
        for replica in replicas:
            stop_inherited(self.state, replica)
        return bool(replicas)

    def leave_drained_nodes(self) -> bool:
        """Stop system instances on the draining nodes that hold no other work of ours."""
        state, steps = self.state, len(self.state.steps)
        system = {job_state.id for job_state in state.job_states if job_state.job and job_state.job.on_every_node}
        for number, node in enumerate(state.table.nodes) if system else ():
            allocs = list(state.allocs[number]) if node.status == "draining" else []
            if all(alloc.instance and alloc.instance.job in system for alloc in allocs):
                for alloc in allocs:
                    self._leave(alloc, node.name)
        return len(state.steps) > steps

    def _leave(self, alloc: Allocation, node: str) -> None:
        if (replica := alloc.replica) and replica.index == node and not replica.group.gang.is_disbanding:
            stop_replica(self.state, replica, Cause.DRAINING)
            replica.job_state.replicas.remove(replica)
            replica.job_state.drift.append(f"{replica.group.name}[{replica.index}]: {Cause.DRAINING.words}")
