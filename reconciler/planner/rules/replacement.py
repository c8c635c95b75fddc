"""What a replacement may use of the room that the old instance holds."""

from collections.abc import Sequence

from reconciler.planner.state.capacity import Domain, FreeCapacity, Requests, ResourceRequest
from reconciler.planner.state.model import Allocation, GroupInfo, JobState, Replica, by_group


def room_to_replace(replicas: Sequence[Replica], room: FreeCapacity) -> FreeCapacity:
    """Add what replacements may use of the room that they leave: all of it for a gang, else one instance's."""
    allocs = [replica.alloc for replica in replicas if replica.alloc]
    if replicas and (gang := replicas[0].group.gang).starts_whole:
        return without([*allocs, *(stop.alloc for stop in gang.outgoing if stop.alloc)], room)
    least: dict[Domain, tuple[ResourceRequest, int]] = {}
    for request, node in ((request, alloc.node) for alloc in allocs for request in alloc.requests):
        domain = request.capacity, request.capacity.domain(node)
        if domain not in least or request.steady < least[domain][0].steady:
            least[domain] = request, node
    for request, node in least.values():
        room.give((request,), node)
    return room


def canaries_of(job_state: JobState) -> dict[GroupInfo, list[Replica]]:
    """With `promote: auto`: the outdated replicas whose successors start first, all beside them."""
    outdated = [one for one in job_state.pending if one in job_state.behind_canaries and one.alloc]
    if not job_state.is_delegated:  # a cluster takes the lowest indexes
        outdated.sort(key=lambda one: bool(one.alloc and one.alloc.is_up))
    return {group: own[: group.job.update_of(group.name).canary] for group, own in by_group(outdated).items()}


def without(allocs: Sequence[Allocation], room: FreeCapacity) -> FreeCapacity:
    """Add what these hold to the room."""
    for alloc in allocs:
        room.give(alloc.requests, alloc.node)
    return room


def exceeds(requests: Requests, others: Requests) -> bool:
    """Whether the first keep more of anything."""
    kept = {capacity: steady for capacity, _, steady in others}
    return requests is not others and any(steady > kept.get(capacity, 0) for capacity, _, steady in requests)


def gave_up_room(old: Allocation, replica: Replica) -> bool:
    assert replica.alloc
    return old.node != replica.alloc.node or exceeds(old.requests, replica.alloc.requests)
