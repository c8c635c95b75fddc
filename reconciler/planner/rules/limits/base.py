"""What a limit is, and what it is told of an instance."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reconciler.cluster.quotas import Charge
from reconciler.cluster.resources import Resources
from reconciler.planner.state.arrays import Ints
from reconciler.planner.state.capacity import Capacity, ResourceRequest
from reconciler.planner.state.plan_state import PlanState, per_plan
from reconciler.spec.constraints import Constraint

DistinctRule = tuple[str, str, Constraint]
"""A job's id, the group that the rule is for or "" for all, and the rule."""


class Demand(NamedTuple):
    """All that the limits need to know of one instance."""

    namespace: str
    peak: Resources
    kept: Resources
    """The steady size if the peak is released, and otherwise the peak."""
    steady: Resources
    ports: tuple[int, ...]
    distinct: tuple[DistinctRule, ...]
    charges: tuple[Charge, ...] = ()
    claims: tuple[str, ...] = ()
    released: tuple[str, ...] = ()
    """The resources of which a new instance is to give some back while it runs."""
    may_borrow: bool = True


class Limit(Capacity, ABC):
    """A sort of capacity, and the rule for who draws on it."""

    __slots__ = ()

    @staticmethod
    @abstractmethod
    def requests(state: PlanState, demand: Demand) -> Iterable[ResourceRequest]: ...


@per_plan
def one_domain(state: PlanState) -> Ints:
    return np.zeros(len(state.table), dtype=np.int64)
