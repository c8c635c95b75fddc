"""The size of a gang with a `min_count`: what it can do without, and what it gets once all else is placed."""

from collections import Counter
from collections.abc import Sequence

from reconciler.planner.schedule.allocate import Placer
from reconciler.planner.state.model import Assignment, JobState, by_group
from reconciler.planner.state.operations import close_checkpoint, open_checkpoint, resize_gang, undo


def share_with_peers(placer: Placer, peers: Sequence[JobState]) -> None:
    """Gangs that start give up members, where that lets another job of their tier start. They keep what is left."""
    state, shrunk = placer.state, dict[JobState, None]()
    while any(one.pending for one in peers) and (smaller := {one: kept for one in peers if (kept := _smaller(one))}):
        checkpoint = open_checkpoint(state)
        for job_state, kept in smaller.items():
            placer.commit(kept, resize_gang(state, job_state.gang, [replica for replica, _ in kept]))
        steps = len(state.steps)
        placer.place_all(peers)
        if len(state.steps) == steps:
            undo(state, checkpoint)
            break
        close_checkpoint(state, checkpoint)
        shrunk |= dict.fromkeys(smaller)
    for job_state in shrunk:
        placer.start_gang(job_state.gang, more_than=len(job_state.replicas))


def _smaller(job_state: JobState) -> Assignment:
    """The places of the members that a starting gang needs, or has run with until now. Empty if those are all."""
    gang, replicas = job_state.gang, job_state.replicas
    if not (gang.roster and all(one.alloc and one.alloc.step for one in replicas)):
        return []
    needed, kept = set(gang.fewest), Assignment()
    for alike in by_group(replicas).values():
        while alike and not (alike[-1] in needed or (alike[-1].previous and alike[-1].previous.is_running)):
            alike.pop()
        kept += ((one, one.alloc.node) for one in alike if one.alloc)
    return kept if len(kept) < len(replicas) else []


def grow_gangs(placer: Placer, tiers: Sequence[Sequence[JobState]]) -> bool:
    """Give the room that evictions and repacking have left over to the gangs that start. Say whether any has grown."""
    if not any(_may_grow(job_state) for tier in tiers for job_state in tier):
        return False
    has_grown = False
    placer.reservations.clear_queue()  # only the jobs ahead of a gang keep room from it
    for tier in tiers:
        for job_state in filter(_may_grow, tier):
            has_grown |= bool(placer.start_gang(job_state.gang, more_than=len(job_state.replicas)))
        placer.reservations.join_queue([job_state for job_state in tier if job_state.pending], may_reserve=True)
    return has_grown


def _may_grow(job_state: JobState) -> bool:
    gang, replicas = job_state.gang, job_state.unfolded
    if len(replicas) >= len(gang.roster) or job_state.pending or not gang.holds_room:
        return False
    return gang.may_grow or all(replica.alloc and replica.alloc.step for replica in replicas)


def settle_size(job_state: JobState) -> None:
    """From here on, the job's counts are those that it runs with. One of which nothing is left waits with all."""
    gang = job_state.gang
    assert job_state.job
    if not gang.holds_room and all(one.pending_reason and not one.terminal for one in gang.roster):
        job_state.replicas = gang.roster
    job = job_state.job = job_state.job.sized(Counter(replica.group.name for replica in job_state.replicas))
    for group in {replica.group for replica in gang.roster}:
        group.job, group.spec, group.version = job, job.groups[group.name], job.versions[group.name]
