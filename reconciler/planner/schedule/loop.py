"""Give each tier of jobs to the passes, round after round, until nothing changes."""

from typing import Self

from reconciler.planner.desired import Desired
from reconciler.planner.schedule.context import Context, Tier
from reconciler.planner.schedule.grow import grow_gangs, settle_size
from reconciler.planner.schedule.order import rank
from reconciler.planner.schedule.passes import run_passes
from reconciler.planner.state.model import JobState, Step
from reconciler.planner.state.operations import cancel_starts
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.precautions import Caution


class Scheduler:
    """The main loop. Without `preempt_and_queue`, nobody is evicted and nobody waits for the queue."""

    def __init__(self, state: PlanState, desired: Desired | None = None, *, preempt_and_queue: bool = True) -> None:
        self.state, self.context = state, Context(state, desired, preempt_and_queue=preempt_and_queue)
        self._backfilled: list[Step] = []
        """The placements that were made while a job ahead of them waited."""

    def run(self) -> Self:
        context, reclaimer = self.context, self.context.reclaimer
        for job_state in self.state.job_states:
            if job_state.id in self.state.precautions.head_start - self.state.precautions.held:
                context.replacer.start_beside(job_state)
        if context.preempt_and_queue:
            reclaimer.leave_drained_nodes()
        reclaimer.shrink_outside_rollouts()
        while True:
            context.lender.run(self._converge)
            if reclaimer.stop_without_successors() or (context.preempt_and_queue and reclaimer.leave_drained_nodes()):
                self._cancel_backfill()
            elif grow_gangs(context.placer, context.tiers) or (
                context.preempt_and_queue and context.separator.separate(context.reservations.unreserved_room())
            ):
                context.step_order.forget()
            elif context.rebalances and context.rebalancer.rebalance(context.reservations.unreserved_room):
                continue
            elif cautious := [job_state for job_state in context.ranked if job_state.caution == Caution.AT_FIRST]:
                for job_state in cautious:
                    job_state.caution = Caution.NONE
            else:
                break
        context.lender.finish()
        for job_state in context.ranked:
            if job_state.gang.roster:
                settle_size(job_state)
        return self

    def look_for_moves(self, only: JobState | None = None) -> None:
        """After `run`: note for which waiting jobs --consolidate would find room."""
        context = self.context
        if context.consolidates or not any(job_state.pending for job_state in context.ranked):
            return
        if not any(alloc.instance for held in self.state.allocs for alloc in held):
            return
        context.reservations.clear()
        for peers in context.tiers:
            waiting = [job_state for job_state in peers if job_state.pending]
            if not context.consolidator.look([one for one in waiting if only in (None, one)]):
                return
            context.reservations.join_queue(waiting, may_reserve=True)

    def _converge(self) -> None:
        # The last round changes nothing, and is the very round that the next plan would make: so that plan is empty.
        while True:
            steps = len(self.state.steps)
            if self._round() and len(self.state.steps) == steps and not self.context.reprieve.try_all():
                return

    def _round(self) -> bool:
        """Go through the tiers. Break off, and return False, when room comes free that an earlier job may want."""
        context = self.context
        context.reservations.clear()
        if context.consolidates:
            context.consolidator.begin_round()
        first_waiting: JobState | None = None
        movable: list[Step] = []
        for peers in context.tiers:
            job_states = [job_state for job_state in peers if job_state.pending]
            tier = Tier(list(job_states), is_behind_waiting=first_waiting is not None, movable=movable)
            result = run_passes(context, tier)
            if first_waiting:
                self._note_backfill(tier.placed, first_waiting)
            waiting = [job_state for job_state in job_states if job_state.pending]
            first_waiting = first_waiting or next(iter(waiting), None)
            movable += tier.placed
            if movable and waiting and any(map(context.repacker.could_help, waiting)):
                movable = []  # to move these later could make room that a job which waits has first call on
            if result.freed_capacity and first_waiting:
                self._cancel_backfill()
                return False
            if result.evicted and (context.reprieve.try_all() or first_waiting):
                return False
            context.reservations.join_queue(waiting, may_reserve=context.preempt_and_queue)
        return True

    def _note_backfill(self, placed: list[Step], waiting: JobState) -> None:
        """Repacking may also have started anew what is ahead of the job that waits."""
        own = rank(waiting)
        self._backfilled += (step for step in placed if step.starts and rank(step.starts[0].replica.job_state) > own)

    def _cancel_backfill(self) -> None:
        while self._backfilled:
            step = self._backfilled.pop()
            if not step.stops:
                cancel_starts(self.state, step)
