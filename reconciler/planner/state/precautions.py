"""What a second try at a plan does differently. retries.py decides on it."""

from collections.abc import Mapping
from dataclasses import field
from enum import IntEnum

from reconciler.frozen import frozen


class Caution(IntEnum):
    """How readily a job's healthy instances are stopped ahead of their successors."""

    NONE = 0
    """The instances that have no place yet are taken to get none."""
    AT_FIRST = 1
    """They count as down, until all else has been placed."""
    COUNT_UNPLACED = 2
    """They count as down."""
    NEVER = 3
    WITHOUT_EVICTING = 4
    """Nor does it evict, as a victim that is reprieved afterwards takes the room that its instances overlapped in."""


@frozen()
class Precautions:
    """Limits on one try, each for some jobs. The first try has none."""

    cautions: Mapping[str, Caution] = field(default_factory=dict)
    exempt: frozenset[str] = frozenset()
    """Jobs that are not evicted."""
    head_start: frozenset[str] = frozenset()
    """Services whose new instances start beside the old ones before work of a higher priority takes room."""
    held: frozenset[str] = frozenset()
    """Steered services of which nothing starts, as the cluster cannot replace only some of their instances."""
    unlent: frozenset[str] = frozenset()
    """Namespaces that get no new loan, as it was taken back at the cost of work that is within their quota."""

    def caution_of(self, job: str) -> Caution:
        return self.cautions.get(job, Caution.NONE)
