"""What the passes work with."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from reconciler.planner.desired import Desired
from reconciler.planner.fit.greedy import Packer
from reconciler.planner.preemption.reprieve import Reprieve
from reconciler.planner.schedule.allocate import Placer
from reconciler.planner.schedule.order import tiers_of
from reconciler.planner.schedule.peaks import Peaks
from reconciler.planner.schedule.reclaim import Reclaimer
from reconciler.planner.schedule.replace import Replacer
from reconciler.planner.schedule.reservations import Reservations
from reconciler.planner.schedule.separate import Separator
from reconciler.planner.shares.lending import Lender
from reconciler.planner.state.capacity import FreeCapacity
from reconciler.planner.state.model import JobState, Step
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.step_order import StepOrder

if TYPE_CHECKING:
    from reconciler.planner.moving.movable import Movables
    from reconciler.planner.moving.rebalance import Rebalancer
    from reconciler.planner.repack.repack import Repacker
    from reconciler.planner.schedule.consolidate import Consolidator
    from reconciler.planner.schedule.preempt import EvictingPlacer
    from reconciler.planner.schedule.take_back import TakingBack


class Context:
    """One of each tool, for the whole plan. Each keeps its own caches and its own search limit."""

    def __init__(self, state: PlanState, desired: Desired | None, *, preempt_and_queue: bool) -> None:
        """Without `desired`, nothing that runs is moved."""
        self.state, self._desired, self.preempt_and_queue = state, desired, preempt_and_queue
        self.packer = Packer(state)
        self.tiers = tiers_of(self.packer)
        self.ranked = [job_state for tier in self.tiers for job_state in tier]
        self.step_order = StepOrder(state)
        self.reservations = Reservations(self.packer)
        self.reprieve = Reprieve(state, self.step_order)
        self.peaks = Peaks(state, self.step_order)
        self.separator = Separator(self.packer, self.ranked)
        self.placer = Placer(self.packer, self.reservations)
        self._vacated = FreeCapacity(lambda capacity: capacity.free * 0)
        self.replacer = Replacer(self.placer, self.peaks, self._vacated)
        self.reclaimer = Reclaimer(self.replacer, self.ranked)
        self.consolidates, self.rebalances = (desired.consolidate, desired.rebalance) if desired else (False, False)
        self.shares_quota = preempt_and_queue and state.has_loans
        self.lender = Lender(state, self.ranked, lends=self.shares_quota)

    # A plan in which everything fits needs none of these, and so does not import them.

    @cached_property
    def repacker(self) -> "Repacker":
        from reconciler.planner.repack.repack import Repacker

        return Repacker(self.state)

    @cached_property
    def evicting_placer(self) -> "EvictingPlacer":
        from reconciler.planner.schedule.preempt import EvictingPlacer

        return EvictingPlacer(self.packer, self.reservations, self.reprieve)

    @cached_property
    def evicting_replacer(self) -> Replacer:
        return Replacer(self.evicting_placer, self.peaks, self._vacated)

    @cached_property
    def taking_back(self) -> "list[tuple[TakingBack, Replacer]]":
        if not self.shares_quota:
            return []
        from reconciler.planner.schedule.take_back import TakingBack, TakingBackFirst

        placers = (taker(self.packer, self.reservations, self.reprieve) for taker in (TakingBack, TakingBackFirst))
        return [(placer, Replacer(placer, self.peaks, self._vacated)) for placer in placers]

    @cached_property
    def consolidator(self) -> "Consolidator":
        from reconciler.planner.schedule.consolidate import Consolidator

        return Consolidator(self.placer, self.replacer, self.reprieve, self._movables)

    @cached_property
    def rebalancer(self) -> "Rebalancer":
        from reconciler.planner.moving.rebalance import Rebalancer

        return Rebalancer(self.packer, self._movables, self.step_order, self.ranked)

    @cached_property
    def _movables(self) -> "Movables":
        from reconciler.planner.moving.movable import Movables

        return Movables(self.state, self._desired)


@dataclass
class Tier:
    """The jobs of one rank that have something pending, as one round finds them."""

    job_states: list[JobState]
    is_behind_waiting: bool
    """A job of an earlier tier waits."""
    movable: list[Step]
    """What earlier tiers have placed in free room, and repacking may move."""
    placed: list[Step] = field(default_factory=list)
    """What this tier has placed in free room."""

    @property
    def pending(self) -> list[JobState]:
        return [job_state for job_state in self.job_states if job_state.pending]
