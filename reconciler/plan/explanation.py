"""Why one job is placed as it is, node by node."""

from typing import Literal, NamedTuple

from reconciler.frozen import frozen
from reconciler.plan.model import JobPlan


class Location(NamedTuple):
    """Where an instance is once the plan is carried out."""

    group: str
    instance_index: str
    node: str
    state: Literal["runs", "starts", "finished"]


@frozen(kw_only=True)
class GroupExplanation:
    """What each node means for one group of the job."""

    group: str
    blocked: int
    nodes: dict[str, list[str]]
    """Every node, under its first cause."""
    nearest_miss: str | None


@frozen(kw_only=True)
class QueuePlace:
    """Where a job stands among those that wait."""

    position: int
    length: int
    ahead: list[str]
    waited: float | None
    """Seconds since an apply first left it waiting."""


@frozen(kw_only=True)
class Explanation:
    """The result of `explain`."""

    workspace: str
    job: JobPlan
    locations: list[Location]
    groups: list[GroupExplanation]
    queue: QueuePlace | None
    remedies: list[str]
    """Changes, each of which alone would let all of it fit. The smallest is first."""
