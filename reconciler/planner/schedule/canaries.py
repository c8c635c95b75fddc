"""With `promote: auto`: start a job's canaries, all beside the old instances, or else leave those as they are."""

from reconciler.planner.fit.siblings import Siblings
from reconciler.planner.rules.replacement import canaries_of
from reconciler.planner.schedule.allocate import Placer
from reconciler.planner.schedule.pass_result import NO_EFFECT, PassResult
from reconciler.planner.state.capacity import FreeCapacity
from reconciler.planner.state.model import Assignment, GroupInfo, JobState, Replica
from reconciler.planner.state.operations import join_canaries


def start_canaries(placer: Placer, job_state: JobState) -> PassResult:
    """Sets `lacks_canaries` if there is no room for them all."""
    if any(one.alloc and one.alloc.step and one.alloc.step.is_canary for one in job_state.behind_canaries):
        return NO_EFFECT
    room, assignment, result = FreeCapacity(), Assignment(), NO_EFFECT
    job_state.lacks_canaries = True
    for group, replicas in canaries_of(job_state).items():
        if not (placed := _beside(placer, group, replicas, room)):
            return NO_EFFECT
        assignment += placed
    job_state.lacks_canaries = False
    for replica, node in assignment:
        result |= placer.commit([(replica, node)], starts_first=True)
    if assignment:
        join_canaries(placer.state, len(assignment))
    return result


def _beside(placer: Placer, group: GroupInfo, replicas: list[Replica], room: FreeCapacity) -> Assignment | None:
    siblings, assignment = Siblings(placer.packer, replicas[0].job_state, group), Assignment()
    at_once = tuple(request._replace(steady=request.peak) for request in group.requests)
    for replica in replicas:
        assert replica.alloc
        node, old = placer.previous_node(replica), replica.alloc.node
        if node is None or not (room.fit_count(at_once, node) and siblings.suits(node, room, leaving=old)):
            node = siblings.best_node(replica, placer.packer.nodes_for(replica), room)
        if node is None:
            return None
        room.take(at_once, node)
        siblings.moved(old, node)
        assignment.append((replica, node))
    return assignment
