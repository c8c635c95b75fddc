"""All that one try at a plan knows. Only operations.py changes the allocations and the steps."""

from array import array
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from reconciler.cluster.shares import foreign_totals, terms_of
from reconciler.cluster.snapshot import Cluster
from reconciler.planner.state.allocations import Allocations
from reconciler.planner.state.capacity import Capacity
from reconciler.planner.state.checkpoint import Checkpoint
from reconciler.planner.state.model import Allocation, ClaimBook, JobState, Replica, Step
from reconciler.planner.state.nodes import NodeTable
from reconciler.planner.state.precautions import Precautions
from reconciler.spec.config import Policy
from reconciler.spec.memo import memoized


class PlanState:
    """The cluster as it will be once the steps planned so far are carried out."""

    def __init__(
        self, cluster: Cluster, policy: Policy, precautions: Precautions, may_not_evict: Collection[str] = ()
    ) -> None:
        self.table = NodeTable(cluster.nodes)
        self.capabilities, self.budgets = cluster.capabilities, cluster.budgets
        self.cluster_quotas, self.claims = {one.name: one for one in cluster.quotas}, cluster.claims
        self.policy, self.precautions, self.may_not_evict = policy, precautions, may_not_evict
        self.now = 0.0
        """When the snapshot was taken. A rollback leaves it at 0, and so finds nothing overdue."""
        self.cluster, self.terms = cluster, terms_of(policy, cluster)
        self.foreign = foreign_totals(policy, cluster)
        """What others use of each namespace's quota. Empty unless a policy is published."""
        self.has_loans = any(one.on_loan for one in self.terms.values())
        self.forgotten: Collection[str] = ()
        """Jobs that are given up. Under a published policy they go on counting, as work that is never evicted."""
        self.claims_on_us = ClaimBook()
        self.job_states: list[JobState] = []
        self.allocs = Allocations(len(self.table))
        self.changes = array("q", [0]) * len(self.table)
        """How often each node's allocations have changed."""
        self.steps: list[Step] = []
        self.undos = 0
        """How often steps have been taken back, which outdates any index of them."""
        self.releases: dict[str, Allocation] = {}
        """The running instances whose peak is released at once, by id."""
        self.updates: list[Replica] = []
        """The replicas that are updated without a restart."""
        self.checkpoints: list[Checkpoint] = []
        self.memo: dict[Hashable, Any] = {}

    def allocs_using(self, capacity: Capacity, nodes: Sequence[int]) -> list[tuple[Allocation, int]]:
        """Who draws on the domains of these nodes, and how much."""
        if capacity.domains is not None:
            nodes = np.flatnonzero(np.isin(capacity.domains, capacity.domains[list(nodes)])).tolist()
        return [
            (alloc, request.steady)
            for node in nodes
            for alloc in self.allocs[node]
            for request in alloc.requests
            if request.capacity is capacity and request.steady
        ]


per_plan = memoized
"""For a function of the state. All jobs then share one mask, or one capacity."""
