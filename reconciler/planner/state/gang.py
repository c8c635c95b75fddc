"""What moves as one."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reconciler.planner.state.model import Allocation, JobState, Replica, Stop


@dataclass(eq=False, repr=False, slots=True)
class Gang:
    """Which of a job's replicas start, stop and are evicted together. In a job that is no gang, each moves alone."""

    job_state: "JobState"
    starts_whole: bool
    """The version that is wanted is a gang."""
    was_gang: bool = False
    """That version is no gang, but the job ran as one when the plan began."""
    is_disbanding: bool = False
    """That gang still runs."""
    is_intact: bool = True
    """The version that runs now has all of its members."""
    outgoing: list["Stop"] = field(default_factory=list)
    """Running members that the wanted version has no replica for. They stop when the others do."""
    restarts: int = 0
    seconds: float = 0.0
    """What its earlier attempts have used of its `timeout`."""
    has_failed: bool = False
    """It is a batch gang that has used up its restarts."""
    roster: list["Replica"] = field(default_factory=list)
    """With a `min_count`: every replica that it may have. The job's replicas are those that it has now."""
    may_grow: bool = False
    """It runs with fewer, and its count has been raised since: it starts again if more fit."""

    @property
    def fewest(self) -> list["Replica"]:
        """The replicas that it cannot start without. It evicts, and room is kept, only for these."""
        if not self.roster:
            return self.job_state.replicas
        return [one for one in self.roster if int(one.index) < (one.group.spec.min_count or one.group.spec.count)]

    @property
    def stops_whole(self) -> bool:
        return self.starts_whole or self.is_disbanding

    @property
    def is_tied(self) -> bool:
        """Whether any replicas move together, at any point of the plan."""
        return self.starts_whole or self.was_gang

    @property
    def starts_several(self) -> bool:
        """To the packer, a gang of one is like any other instance."""
        return self.starts_whole and len(self.job_state.replicas) > 1

    @property
    def members(self) -> list["Replica"]:
        """The replicas that are emptied when it stops. Once it is a gang no more, finished work stays finished."""
        replicas = self.roster or self.job_state.replicas
        return [replica for replica in replicas if not replica.finished] if self.was_gang else replicas

    @property
    def allocs(self) -> list["Allocation"]:
        """All that the job holds."""
        held = (*(replica.alloc for replica in self.job_state.replicas), *(stop.alloc for stop in self.outgoing))
        return [alloc for alloc in held if alloc]

    @property
    def holds_room(self) -> bool:
        job_state = self.job_state
        return bool(self.outgoing or job_state.folded) or any(replica.alloc for replica in job_state.replicas)

    def starting_with(self, replicas: list["Replica"]) -> list["Replica"]:
        """All that must be placed if these are."""
        return self.job_state.replicas if self.starts_whole else replicas

    def eviction_units(self) -> list[list["Replica"]]:
        """The replicas, split into what is evicted as one."""
        replicas = self.roster or self.job_state.replicas
        return [replicas] if self.stops_whole else [[replica] for replica in replicas]
