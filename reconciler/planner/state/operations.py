"""Every change to the allocations, the steps and what a replica holds or waits for. Each keeps all of them in step."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from reconciler.cluster.instance import Instance
from reconciler.plan.model import Cause
from reconciler.planner.state.arrays import Ints
from reconciler.planner.state.capacity import Capacity, Reclaimability, Requests
from reconciler.planner.state.checkpoint import Checkpoint, SavedGang, SavedReplica
from reconciler.planner.state.gang import Gang
from reconciler.planner.state.model import Allocation, Assignment, FoldedGroup, JobState, Replica, Start, Step, Stop
from reconciler.planner.state.plan_state import PlanState

_NEVER_RECLAIMED = Reclaimability(evictable_at=None, ends=False)

# What is there when the plan begins


def add_running(state: PlanState, replica: Replica, instance: Instance, requests: Requests, *, releases: bool) -> int:
    """Let a running instance serve as the replica. Return its node."""
    node = state.table.number[instance.node]
    replica.previous = instance
    replica.alloc = alloc = Allocation(node, requests, replica.group.reclaimability, replica, instance)
    _allocate(state, alloc)
    if releases:
        state.releases[instance.id] = alloc
    return node


def add_folded(state: PlanState, job_state: JobState, groups: Sequence[FoldedGroup]) -> None:
    """`add_running` for all instances of a job at once."""
    job_state.folded = groups
    for group in groups:
        state.allocs.add_folded(group)
        for capacity, _, steady in group.requests:
            domains = group.nodes if capacity.domains is None else capacity.domains[group.nodes]
            np.subtract.at(capacity.free, domains, amount := np.int64(steady))
            np.add.at(_held(capacity, group.info.reclaimability), domains, amount)


def add_unmanaged(state: PlanState, instance: Instance, requests: Requests) -> Allocation:
    """Count an instance that is neither released nor evicted."""
    _allocate(state, alloc := _unmanaged(state, instance, requests))
    return alloc


def add_outgoing(state: PlanState, gang: Gang, instance: Instance, requests: Requests) -> None:
    gang.outgoing.append(Stop(instance, add_unmanaged(state, instance, requests), Cause.SURPLUS))


def add_finished(replica: Replica, instance: Instance) -> None:
    replica.finished, replica.pending_reason = instance, None


def add_queued(replica: Replica) -> None:
    replica.is_queued, replica.pending_reason = True, None


def add_terminal(replica: Replica, instance: Instance) -> None:
    replica.terminal += (instance,)


def set_pending(state: PlanState, replica: Replica, reason: Cause | None) -> None:
    if state.checkpoints:
        _save_replica(state, replica)
    replica.pending_reason = reason


# Starting


def start_replicas(
    state: PlanState, assignment: Assignment, evictions: Sequence[Stop] = (), *, starts_first: bool = False
) -> None:
    """Place replicas, each instead of what it holds. A gang takes one step, and other replicas one each."""
    gang = assignment[0][0].group.gang
    evicted_on = _by_host(evictions, {node for _, node in assignment} if evictions and not gang.starts_whole else ())
    step = Step(evicted_on.pop(None, []) + _empty_outgoing(state, gang), starts_first=starts_first)
    for replica, node in assignment:
        if state.checkpoints:
            _save_replica(state, replica)
        if step.starts and not gang.starts_whole:
            state.steps.append(step)
            step = Step([], [])
        cause, group = replica.pending_reason or Cause.GANG, replica.group
        if node in evicted_on:
            step.stops += evicted_on.pop(node)
        if replica.alloc or replica.finished or replica.terminal:
            step.stops += _empty(state, replica, Cause.SURPLUS if replica.inherited and replica.alloc else cause)
        replica.alloc = alloc = Allocation(node, group.requests, group.reclaimability, replica, None, step)
        replica.pending_reason = None
        _allocate(state, alloc)
        step.starts.append(Start(replica, alloc, cause, replica.previous))
    state.steps.append(step)
    gang.is_intact = True


def _by_host(evictions: Sequence[Stop], hosts: Collection[int]) -> dict[int | None, list[Stop]]:
    """Under its node, each victim that matters only there. Steps on different nodes can then be ordered apart."""
    found: dict[int | None, list[Stop]] = {}
    for stop in evictions:
        alloc, host = stop.alloc, None
        if alloc and alloc.replica and alloc.node in hosts and not alloc.replica.group.gang.is_tied:
            host = alloc.node if all(request.capacity.domains is None for request in alloc.requests) else None
        found.setdefault(host, []).append(stop)
    return found


def cancel_starts(state: PlanState, step: Step) -> None:
    """Make the replicas of a step pending again. The step must free no room."""
    _save_step(state, step)
    for replica, alloc, cause, _ in step.starts:
        _save_replica(state, replica)
        _deallocate(state, alloc)
        replica.alloc, replica.pending_reason = None, cause
        if step.stops:  # what has ended is cleared away only when its successor starts
            replica.terminal += tuple(one.instance for one in step.stops if one.instance.name == replica.name)
            step.stops = [one for one in step.stops if one.instance.name != replica.name]
    step.starts = []


def join_canaries(state: PlanState, count: int) -> None:
    """Make one step of the last few, so that no canary counts on the room that another's old instance leaves."""
    joined = Step([], starts_first=True, is_canary=True)
    for step in state.steps[-count:]:
        joined.stops += step.stops
        joined.starts += step.starts
    for start in joined.starts:
        start.alloc.step = joined
    state.steps[-count:] = [joined]


def relocate(state: PlanState, alloc: Allocation, node: int) -> None:
    """Give a planned start another node, which must have room for it at its place in the order of steps."""
    _reallocate(state, alloc, node, alloc.reclaimability)


def update_in_place(state: PlanState, replica: Replica) -> None:
    state.updates.append(replica)


# Stopping


def stop_unwanted(state: PlanState, instance: Instance, requests: Requests | None, cause: Cause) -> None:
    """Stop an instance that serves as no replica. It has `requests` unless it has ended."""
    alloc = None if requests is None else _unmanaged(state, instance, requests)
    state.steps.append(Step([Stop(instance, alloc, cause)]))


def stop_replica(state: PlanState, replica: Replica, cause: Cause) -> None:
    state.steps.append(Step(_empty(state, replica, cause)))


def stop_inherited(state: PlanState, replica: Replica) -> None:
    """Stop the surplus instance that a replica was to succeed, once the job's other starts are healthy."""
    state.steps.append(Step(_empty(state, replica, Cause.SURPLUS, keep_ended=True), starts_first=True))


def stop_outgoing(state: PlanState, gang: Gang) -> None:
    """The gang needs no other change, so its surplus members stop together."""
    if stops := _empty_outgoing(state, gang):
        state.steps.append(Step(stops))
    gang.is_disbanding = False


def trim_outgoing(state: PlanState, gang: Gang, keep: int) -> None:
    """Stop the outgoing instances one by one, but for the first few."""
    _save_gang(state, gang)
    staying, gang.outgoing = gang.outgoing[:keep], gang.outgoing[keep:]
    state.steps += (Step([stop]) for stop in _empty_outgoing(state, gang))
    gang.outgoing = staying


def stop_gang(state: PlanState, gang: Gang, cause: Cause, *, keep_ended: bool = False) -> None:
    stops = _empty_outgoing(state, gang)
    for replica in gang.members:
        stops += _empty(state, replica, cause, keep_ended=keep_ended)
        replica.pending_reason = replica.pending_reason or Cause.GANG
    gang.is_intact, gang.is_disbanding = True, False
    if stops:
        state.steps.append(Step(stops))


def resize_gang(state: PlanState, gang: Gang, members: Collection[Replica]) -> list[Stop]:
    """Make these its replicas, which must all start next. Pass the stops of the others to `start_replicas`."""
    if not gang.roster:
        return []
    _save_gang(state, gang)
    before, kept, stops = gang.job_state.replicas, set(members), []
    for replica in before:
        if replica.alloc and replica.alloc.step:  # it keeps the cause with which it was to start
            set_pending(state, replica, next(one.cause for one in replica.alloc.step.starts if one.replica is replica))
        if replica not in kept:
            stops += _empty(state, replica, replica.pending_reason or Cause.GANG)
            replica.pending_reason = replica.pending_reason or Cause.GANG
    gang.job_state.replicas = [replica for replica in gang.roster if replica in kept]
    return stops


def disband_gang(state: PlanState, gang: Gang, early: Assignment) -> None:
    """Stop a gang whose successors are no gang, once those in `early` have started."""
    stops = _empty_outgoing(state, gang)
    for replica in gang.job_state.pending:
        stops += _empty(state, replica, Cause.CHANGED, keep_ended=True)
    gang.is_intact, gang.is_disbanding = True, False
    if early:
        start_replicas(state, early)
    state.steps.append(Step(stops, starts_first=bool(early)))


def evict(state: PlanState, replicas: Sequence[Replica], preemptor: str) -> list[Stop]:
    """Empty what is evicted as one. Pass the stops to `start_replicas`, which puts them ahead of the starts."""
    gang = replicas[0].group.gang
    stops = [one._replace(cause=Cause.EVICTED, preemptor=preemptor) for one in _empty_outgoing(state, gang)]
    for replica in replicas:
        set_pending(state, replica, Cause.EVICTED if replica.previous else Cause.NEW)
        stops += _empty(state, replica, Cause.EVICTED, preemptor)
    gang.is_disbanding = False
    return stops


def stop_victims(state: PlanState, stops: list[Stop]) -> None:
    """For the stops of `evict`, when no start of this plan takes their room."""
    state.steps.append(Step(stops))


def shield(state: PlanState, alloc: Allocation) -> None:
    """Keep an allocation from being chosen as a victim."""
    rank_as_victim(state, alloc, None)


def rank_as_victim(state: PlanState, alloc: Allocation, priority: int | None) -> None:
    _reallocate(state, alloc, alloc.node, alloc.reclaimability._replace(evictable_at=priority))


def _empty(
    state: PlanState, replica: Replica, cause: Cause, preemptor: str | None = None, *, keep_ended: bool = False
) -> list[Stop]:
    """Take away what a replica holds, and return the stops that this takes."""
    _save_replica(state, replica)
    stops = []
    if alloc := replica.alloc:
        _deallocate(state, alloc)
        replica.alloc = None
        if alloc.instance:
            stops.append(Stop(alloc.instance, alloc, cause, preemptor))
        elif step := alloc.step:  # planned earlier in this very plan, so it simply never starts
            _save_step(state, step)
            step.starts = [start for start in step.starts if start.alloc is not alloc]
            if preemptor:  # whoever left for its sake now leaves for the preemptor's
                step.stops = [
                    one._replace(cause=cause, preemptor=preemptor) if one.alloc else one for one in step.stops
                ]
    if not keep_ended:
        ended = filter(None, (replica.finished, *replica.terminal))
        stops += [Stop(one, None, replica.pending_reason or cause) for one in ended]
        replica.finished, replica.terminal = None, ()
    return stops


def _empty_outgoing(state: PlanState, gang: Gang) -> list[Stop]:
    _save_gang(state, gang)
    stops, gang.outgoing = list(gang.outgoing), []  # a checkpoint may hold the old list
    for stop in stops:
        assert stop.alloc
        _deallocate(state, stop.alloc)
    return stops


# Editing the steps


def rewrite_steps(state: PlanState, edits: Mapping[Step, Step], added: Sequence[Step]) -> None:
    """Make each step like its edit. The allocations must then be brought in line, with `restore`."""
    for step, edit in edits.items():
        _save_step(state, step)
        step.stops, step.starts, step.starts_first = edit.stops, edit.starts, edit.starts_first
    state.steps += added


def move_last(state: PlanState, steps: list[Step]) -> None:
    moved = set(steps)
    state.steps[:] = [step for step in state.steps if step not in moved] + steps


def reassign_victims(state: PlanState, old: str, new: str) -> None:
    """Name another job as the one that a preemptor's victims leave for."""
    for step in state.steps:
        if any(one.preemptor == old for one in step.stops):
            _save_step(state, step)
            step.stops = [one._replace(preemptor=new) if one.preemptor == old else one for one in step.stops]


# Going back


def open_checkpoint(state: PlanState) -> Checkpoint:
    state.checkpoints.append(checkpoint := Checkpoint(order=list(state.steps)))
    return checkpoint


def close_checkpoint(state: PlanState, checkpoint: Checkpoint) -> None:
    """Keep what has been done since."""
    state.checkpoints.remove(checkpoint)


def undo(state: PlanState, checkpoint: Checkpoint) -> None:
    """Take back every operation since the checkpoint, and close it. Search steps that were spent stay spent."""
    close_checkpoint(state, checkpoint)
    for alloc, (node, reclaimability) in checkpoint.allocs.items():
        if alloc in state.allocs[alloc.node]:
            _reallocate(state, alloc, node, reclaimability)
        alloc.node, alloc.reclaimability = node, reclaimability
    restore(state, checkpoint, checkpoint.replicas, checkpoint.gangs)
    for step, saved in checkpoint.steps.items():
        step.stops, step.starts, step.starts_first = saved
    state.undos += bool(checkpoint.steps) or state.steps != checkpoint.order
    state.steps[:] = checkpoint.order


@contextmanager
def trial(state: PlanState) -> Iterator[Checkpoint]:
    """All that is done inside is undone afterwards."""
    yield (checkpoint := open_checkpoint(state))
    undo(state, checkpoint)


def restore(state: PlanState, checkpoint: Checkpoint, replicas: Collection[Replica], gangs: Collection[Gang]) -> None:
    """Give only these back what they held at the checkpoint. The steps are left as they are."""
    held = checkpoint.held_by(replicas, gangs)
    for replica in replicas:
        _save_replica(state, replica)
        if replica.alloc:
            _deallocate(state, replica.alloc)
        replica.alloc, replica.pending_reason, replica.finished, replica.terminal = checkpoint.replica(replica)
    for gang in gangs:
        saved = checkpoint.gang(gang)
        _empty_outgoing(state, gang)
        gang.outgoing, gang.is_intact, gang.is_disbanding, members = saved
        if gang.roster:
            gang.job_state.replicas = members
    for alloc in held:
        _allocate(state, alloc)


def _save_replica(state: PlanState, replica: Replica) -> None:
    for checkpoint in state.checkpoints:
        if replica not in checkpoint.replicas:
            checkpoint.replicas[replica] = SavedReplica.of(replica)


def _save_gang(state: PlanState, gang: Gang) -> None:
    for checkpoint in state.checkpoints:
        if gang not in checkpoint.gangs:
            checkpoint.gangs[gang] = SavedGang.of(gang)


def _save_step(state: PlanState, step: Step) -> None:
    for checkpoint in state.checkpoints:
        checkpoint.steps.setdefault(step, (step.stops, step.starts, step.starts_first))


# Counting


def _unmanaged(state: PlanState, instance: Instance, requests: Requests) -> Allocation:
    return Allocation(state.table.number[instance.node], requests, _NEVER_RECLAIMED, instance=instance)


def _reallocate(state: PlanState, alloc: Allocation, node: int, reclaimability: Reclaimability) -> None:
    for checkpoint in state.checkpoints:
        checkpoint.allocs.setdefault(alloc, (alloc.node, alloc.reclaimability))
    _deallocate(state, alloc)
    alloc.node, alloc.reclaimability = node, reclaimability
    _allocate(state, alloc)


def _allocate(state: PlanState, alloc: Allocation) -> None:
    state.allocs.add(alloc)
    _count(state, alloc, 1)


def _deallocate(state: PlanState, alloc: Allocation) -> None:
    state.allocs.remove(alloc)
    _count(state, alloc, -1)


def _count(state: PlanState, alloc: Allocation, sign: int) -> None:
    node, reclaimability = alloc.node, alloc.reclaimability
    state.changes[node] += 1
    for capacity, _, steady in alloc.requests:
        if (cells := capacity.cells.get(reclaimability)) is None:
            cells = capacity.cells[reclaimability] = capacity.free.data, _held(capacity, reclaimability).data
        domain = node if capacity.domains is None else capacity.domains[node]
        cells[0][domain] -= sign * steady
        cells[1][domain] += sign * steady


def _held(capacity: Capacity, reclaimability: Reclaimability) -> Ints:
    if reclaimability not in capacity.held:
        capacity.held[reclaimability] = np.zeros_like(capacity.free)
    return capacity.held[reclaimability]
