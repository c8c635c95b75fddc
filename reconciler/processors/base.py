"""What a processor is, and what it works on."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import NamedTuple

from reconciler.cluster.snapshot import Snapshot
from reconciler.frozen import frozen
from reconciler.metrics.sources import Metrics
from reconciler.plan.model import Plan
from reconciler.plan.scaling import Scale
from reconciler.planner.desired import Desired


class Target(NamedTuple):
    """A job that --target names."""

    job: str
    as_typed: str


@frozen()
class PlanInput:
    """What a plan is made from. Each processor hands it on to the next, and the last one to the planner."""

    desired: Desired
    snapshot: Snapshot
    metrics: Metrics | None = None
    """Without them, no processor contacts anything."""
    targets: Sequence[Target] = ()
    scales: Mapping[str, Sequence[Scale]] = field(default_factory=dict)
    """Set by `Autoscaling`: how each job came to its counts."""
    cleaned: frozenset[str] = frozenset()
    """Set by `CleanRecords`: the jobs whose stored records hold a sensitive value."""
    forgotten: frozenset[str] = frozenset()
    """Set by `Forgetting`: the jobs that are given up, whose records the planner does not see."""
    rotated: frozenset[str] = frozenset()
    """Set by `Resubmissions`: the jobs that launch runs with a secret which has changed since."""


class Processor:
    """A feature that is built around the planner, and of which the planner knows nothing.

    It overrides the hooks that it needs. It keeps no state, changes no argument in place, and calls no provider.
    """

    def before_plan(self, given: PlanInput) -> PlanInput:
        """Sees the files and the snapshot as the processors before it have left them.

        May change what is wanted, and how the snapshot looks to the planner. What its `after_plan` must know goes into
        a field of `PlanInput`.
        """
        return given

    def after_plan(self, plan: Plan, given: PlanInput) -> Plan:
        """Sees the plan, and the input that the planner had.

        May add notes, warnings and records to write. It leaves the actions alone.
        """
        return plan

    def before_apply(self, plan: Plan, snapshot: Snapshot, now: float) -> Plan:
        """Sees an approved plan, and the snapshot as it was observed. For a saved plan, no other hook has run.

        May change the records to write, and their revisions. A watch also calls it to learn whether there are any.
        """
        return plan


def plan_writing(plan: Plan, jobs: Sequence[str], given: PlanInput) -> Plan:
    """The plan with these jobs among those that it touches, even if their records stay as they are."""
    names, snapshot = [name for name in jobs if name not in plan.records], given.snapshot
    return replace(
        plan,
        records={name: snapshot.records[name] for name in names} | dict(plan.records),
        revisions={name: snapshot.revisions.get(name, 0) for name in names} | dict(plan.revisions),
    )
