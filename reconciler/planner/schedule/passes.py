"""What is tried for each tier of jobs, from the gentlest to the harshest."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from reconciler.plan.model import Cause
from reconciler.planner.rules.eviction import max_victim_priority
from reconciler.planner.schedule.context import Context, Tier
from reconciler.planner.schedule.grow import share_with_peers
from reconciler.planner.schedule.pass_result import ENDS_TIER, FREED_CAPACITY, NO_EFFECT, PassResult, freed_if
from reconciler.planner.schedule.replace import Replacer
from reconciler.planner.state.model import JobState
from reconciler.planner.state.operations import stop_gang

if TYPE_CHECKING:
    from reconciler.planner.schedule.take_back import TakingBack


def replace(context: Context, tier: Tier) -> PassResult:
    """Replace running instances, in free room and in the room that they leave."""
    result = NO_EFFECT
    for job_state in tier.job_states:  # before any other replacement can take the room that these need for a moment
        result |= context.replacer.start_beside(job_state)
    for job_state in tier.job_states:
        result |= context.replacer.replace(job_state)
    return result | ENDS_TIER if result.freed_capacity and tier.is_behind_waiting else result


def allocate(context: Context, tier: Tier) -> PassResult:
    """Place replicas that hold nothing in free room. From here on, the victims of earlier tiers go first."""
    tier.job_states.sort(key=_is_no_victim)
    first = len(context.state.steps)
    result = context.placer.place_all(tier.job_states)
    tier.placed += context.state.steps[first:]
    return result


def repack(context: Context, tier: Tier) -> PassResult:
    """Move planned starts, if more fits then."""
    if not (context.preempt_and_queue and tier.pending):
        return NO_EFFECT
    first, room = len(context.state.steps), context.reservations.unreserved_room()
    if not context.repacker.fit_more(tier.job_states, tier.movable + tier.placed, room):
        return NO_EFFECT
    result = context.placer.place_all(tier.job_states)
    tier.placed += context.state.steps[first:]
    return result


def shrink_gangs(context: Context, tier: Tier) -> PassResult:
    """Nobody of the tier waits, or evicts, for the sake of members beyond a gang's `min_count`."""
    first = len(context.state.steps)
    share_with_peers(context.placer, tier.job_states)
    tier.placed += context.state.steps[first:]
    return NO_EFFECT


def start_peaks_early(context: Context, tier: Tier) -> PassResult:
    """Start an instance ahead of planned work, where its steady size fits beside that work but its peak does not."""
    result = NO_EFFECT
    for job_state in tier.pending:
        if not job_state.gang.stops_whole:
            context.placer.start_early(job_state, context.peaks)
            result |= context.replacer.start_early(job_state)
    return result


def reclaim(context: Context, tier: Tier) -> PassResult:
    """Before the plan's first move or eviction, take the room that services of any tier give up anyway."""
    is_freed = context.preempt_and_queue and context.reclaimer.before_first_eviction(
        tier.pending, or_move=context.consolidates
    )
    return FREED_CAPACITY | ENDS_TIER if is_freed else NO_EFFECT


def consolidate(context: Context, tier: Tier) -> PassResult:
    """Move running instances, if that is asked for and more fits then."""
    return context.consolidator.consolidate(tier.pending) if context.consolidates else NO_EFFECT


def take_back(context: Context, tier: Tier) -> PassResult:
    """Evict what other namespaces have borrowed, for jobs that are within their quota."""
    return _take_back(context.taking_back[:1], tier)


def _take_back(ways: Sequence[tuple["TakingBack", Replacer]], tier: Tier) -> PassResult:
    result = NO_EFFECT
    for placer, replacer in ways:
        for job_state in filter(placer.may_serve, tier.pending):
            result |= replacer.replace(job_state)
            result |= placer.place(job_state)
    return result


def preempt(context: Context, tier: Tier) -> PassResult:
    """Evict work of a lower priority. A broken gang that still does not fit is stopped before the next job's turn."""
    result = NO_EFFECT
    for job_state in tier.pending:
        job, gang = job_state.job, job_state.gang
        assert job
        if context.preempt_and_queue and max_victim_priority(context.state, job) > 0:
            result |= context.evicting_replacer.replace(job_state)
            result |= context.evicting_placer.place(job_state)
        if gang.stops_whole and job_state.pending and not gang.is_intact:
            result |= freed_if(gang.holds_room)
            stop_gang(context.state, gang, Cause.GANG_BROKEN)
    return result


def claim_quota(context: Context, tier: Tier) -> PassResult:
    """Evict borrowed and lower work together. What other workspaces have borrowed can only be claimed."""
    result = _take_back(context.taking_back[1:], tier)
    if context.shares_quota and context.state.foreign:
        from reconciler.planner.schedule.take_back import claim

        for job_state in tier.pending:
            claim(context.placer, job_state)
    return result


PASSES: tuple[Callable[[Context, Tier], PassResult], ...] = (
    replace,
    allocate,
    repack,
    shrink_gangs,
    start_peaks_early,
    reclaim,
    consolidate,
    take_back,
    preempt,
    claim_quota,
)


def run_passes(context: Context, tier: Tier) -> PassResult:
    result = NO_EFFECT
    for one in PASSES:
        result |= one(context, tier)
        if result.ends_tier:
            break
    return result


def _is_no_victim(job_state: JobState) -> bool:
    return all(replica.pending_reason != Cause.EVICTED for replica in job_state.pending)
