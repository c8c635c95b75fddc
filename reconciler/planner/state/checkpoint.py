"""How things stood at one moment. operations.py saves each object here just before it first changes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from reconciler.cluster.instance import Instance
from reconciler.plan.model import Cause
from reconciler.planner.state.capacity import Reclaimability
from reconciler.planner.state.gang import Gang
from reconciler.planner.state.model import Allocation, Replica, Start, Step, Stop


class SavedReplica(NamedTuple):
    """What operations change of a replica."""

    alloc: Allocation | None
    pending_reason: Cause | None
    finished: Instance | None
    terminal: tuple[Instance, ...]

    @classmethod
    def of(cls, replica: Replica) -> Self:
        return cls(replica.alloc, replica.pending_reason, replica.finished, replica.terminal)


class SavedGang(NamedTuple):
    """What operations change of a gang."""

    outgoing: list[Stop]
    is_intact: bool
    is_disbanding: bool
    replicas: list[Replica]

    @classmethod
    def of(cls, gang: Gang) -> Self:
        return cls(gang.outgoing, gang.is_intact, gang.is_disbanding, gang.job_state.replicas)


@dataclass(eq=False, repr=False)
class Checkpoint:
    """The earlier state of all that has changed since it was opened."""

    order: list[Step]
    replicas: dict[Replica, SavedReplica] = field(default_factory=dict)
    gangs: dict[Gang, SavedGang] = field(default_factory=dict)
    allocs: dict[Allocation, tuple[int, Reclaimability]] = field(default_factory=dict)
    steps: dict[Step, tuple[list[Stop], list[Start], bool]] = field(default_factory=dict)

    def replica(self, replica: Replica) -> SavedReplica:
        return self.replicas.get(replica) or SavedReplica.of(replica)

    def gang(self, gang: Gang) -> SavedGang:
        return self.gangs.get(gang) or SavedGang.of(gang)

    def held_by(self, replicas: Iterable[Replica], gangs: Iterable[Gang]) -> list[Allocation]:
        """What these replicas held, and the outgoing members of these gangs."""
        held = [self.replica(replica).alloc for replica in replicas]
        held += [stop.alloc for gang in gangs for stop in self.gang(gang).outgoing]
        return [alloc for alloc in held if alloc]
