"""The planner's working objects. They are mutable, and none outlives a call to the planner."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.cluster.instance import Instance, instance_name
from reconciler.cluster.members import Member
from reconciler.cluster.resources import Resources
from reconciler.cluster.snapshot import JobRecord, ReleaseWay
from reconciler.plan.model import Cause
from reconciler.planner.feasibility import Feasible, Floats, Ints
from reconciler.planner.meters import Bucket, Claim, Claims, Room, Tenure
from reconciler.spec.job import Group, Job, Version


@dataclass(eq=False, kw_only=True, slots=True)
class Shape:
    """What all instances of one version of one group have in common."""

    job: Job
    group: str
    spec: Group
    version: Version
    peak: Resources
    steady: Resources
    release: ReleaseWay | None
    feasible: Feasible
    claims: Claims
    asks: Claims
    """The claims to try a placement with. A gang's members start at once, so their peaks count together."""
    tenure: Tenure
    affinity: Floats | None
    algorithm: str
    is_sticky: bool

    @property
    def has_preferences(self) -> bool:
        return self.affinity is not None or bool(self.job.spread or self.spec.spread)


@dataclass(eq=False, slots=True)
class Holder:
    """Room on a node, held by a running instance or by one that the plan starts."""

    node: int
    claims: Claims
    tenure: Tenure
    slot: "Slot | None" = None
    instance: Instance | None = None
    step: "Step | None" = None


@dataclass(eq=False, slots=True)
class Slot:
    """An instance that is wanted."""

    work: "Work"
    shape: Shape
    index: str
    holder: Holder | None = None
    need: Cause | None = None
    """Why it has yet to be placed, or replaced."""
    pin: str | None = None
    """The only node that it may use."""
    former: Instance | None = None
    """The instance that a placement would take over from."""
    finished: Instance | None = None
    remains: tuple[Instance, ...] = ()
    """Ended instances, cleared away when it is placed again."""

    @property
    def member(self) -> Member:
        return self.shape.group, self.index

    @property
    def name(self) -> str:
        return instance_name(self.work.id, self.shape.group, self.index)


@dataclass(eq=False, kw_only=True)
class Work:
    """One job: what is wanted of it, and how far planning has come."""

    id: str
    job: Job | None
    record: JobRecord | None
    is_bystander: bool = False
    """It is not among the plan's targets."""
    is_halted: bool = False
    """It is a broken gang that rests: the plan stops it whole, and does not start it again."""
    slots: list[Slot] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    outgoing: list["Exit"] = field(default_factory=list)
    """Members of a running gang that its next version has no slot for."""
    intact: bool = True
    """For a gang: whether the version that runs now is whole."""
    gang_restarts: int = 0
    gang_failed: bool = False
    search_cut_short: bool = False
    budgets_in_the_way: list[str] = field(default_factory=list)
    held_back_by: list[str] = field(default_factory=list)

    @property
    def pending(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.need]


class Exit(NamedTuple):
    instance: Instance
    holder: Holder | None
    cause: Cause
    winner: str | None = None


class Start(NamedTuple):
    slot: Slot
    holder: Holder
    cause: Cause
    former: Instance | None


@dataclass(eq=False, slots=True)
class Step:
    """What must happen together. Carried out one by one in the order made, steps never overcommit."""

    exits: list[Exit]
    starts: list[Start] = field(default_factory=list)

    @property
    def frees_room(self) -> bool:
        """False if it stops nothing, or only clears away instances that have ended."""
        return bool(self.exits) and any(leaving.holder for leaving in self.exits)


class Ask(NamedTuple):
    """Slots of one shape that may use the same nodes."""

    slots: list[Slot]
    nodes: Ints

    @property
    def shape(self) -> Shape:
        return self.slots[0].shape


Assignment = list[tuple[Slot, int]]


def room_to_replace(slots: Sequence[Slot], room: Room) -> Room:
    """Add what replacements may use of the room that they leave: all of it for a gang, else one instance's."""
    holders = [slot.holder for slot in slots if slot.holder]
    if slots and slots[0].shape.job.gang:
        for holder in (*holders, *(leaving.holder for leaving in slots[0].work.outgoing if leaving.holder)):
            room.give(holder.claims, holder.node)
        return room
    least: dict[Bucket, tuple[Claim, int]] = {}
    for claim, node in ((claim, holder.node) for holder in holders for claim in holder.claims):
        bucket = claim.meter, claim.meter.bucket(node)
        if bucket not in least or claim.steady < least[bucket][0].steady:
            least[bucket] = claim, node
    for claim, node in least.values():
        room.give((claim,), node)
    return room


def by_shape(slots: Iterable[Slot]) -> dict[Shape, list[Slot]]:
    alike: dict[Shape, list[Slot]] = defaultdict(list)
    for slot in slots:
        alike[slot.shape].append(slot)
    return alike
