"""What the workspaces of one cluster know of each other: the published policy, and who waits for what."""

from collections.abc import Mapping
from dataclasses import field
from typing import NamedTuple

from reconciler.cluster.resources import NOTHING, Resources
from reconciler.frozen import frozen
from reconciler.spec.config import Policy
from reconciler.spec.constraints import Topology


class Want(NamedTuple):
    """Starts that wait, of which each takes this much quota. A gang is one start."""

    size: Resources
    starts: int


@frozen(kw_only=True)
class ClaimedRoom:
    """Room for some like instances, on any of these nodes."""

    peak: Resources
    steady: Resources
    count: int
    nodes: tuple[str, ...]
    apart: bool = False
    """Each needs a node that no other such instance of the job is on."""


@frozen(kw_only=True)
class Wait:
    """A job that waits, as its workspace tells the others."""

    job: str
    workspace: str
    since: float
    total: Resources
    """The steady size of all that waits."""
    wants: tuple[Want, ...] = ()
    """What could start if it were given quota and room."""
    claim: tuple[ClaimedRoom, ...] = ()
    """What is within its quota, and is blocked by borrowed work."""
    is_gang: bool = False
    topology: Topology | None = None
    used: Resources = NOTHING
    """What its namespace used when it claimed. What that has grown by since is taken to be the claim, served."""
    renewed: float = field(default=0, compare=False)
    """When it was last posted."""


class Holding(NamedTuple):
    """What a workspace runs in one namespace, as it tells the others."""

    firm: Resources = NOTHING
    """The steady size of its work that is never evicted."""
    loose: Resources = NOTHING
    """What the work reserves that it could give back."""


@frozen(kw_only=True)
class Shared:
    """A published policy, with the waiting jobs that have not lapsed."""

    policy: Policy
    publisher: str
    revision: int
    is_ours: bool
    waits: tuple[Wait, ...] = ()
    """Those of other workspaces."""
    own_waits: tuple[Wait, ...] = ()
    holdings: Mapping[str, Holding] = field(default_factory=dict)
    """Those of all other workspaces together, by namespace."""
    own_holdings: Mapping[str, Holding] = field(default_factory=dict)

    @property
    def own_claims(self) -> dict[str, float]:
        """Since when each job of this workspace has had a claim."""
        return {wait.job: wait.since for wait in self.own_waits if wait.claim}
