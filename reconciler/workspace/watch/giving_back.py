"""A lender must not wait for a borrower to mend its files. So what is claimed can go back by the stored definitions."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.apply.secrets import Secrets
from reconciler.apply.sensitive_values import SensitiveValues
from reconciler.cluster.shares import others_waits
from reconciler.cluster.snapshot import Snapshot
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.plugins import Provider
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import without_namespace
from reconciler.store.records import applied_inputs, take_snapshot
from reconciler.workspace.planning import plan_for


def plan_give_back(provider: Provider, files: Desired, targets: Sequence[str]) -> tuple[Plan, Snapshot] | None:
    """None if there is nothing to give back. `files` need not have any jobs."""
    snapshot = take_snapshot(provider)
    if not any(wait.claim for wait in others_waits(snapshot.cluster)):
        return None
    owners = {name: one.dispatch.parent if one.dispatch else name for name, one in snapshot.records.items()}
    names = frozenset(
        name for name, owner in owners.items() if not targets or owner in targets or without_namespace(owner) in targets
    )
    specs = [snapshot.records[name].spec for name in names]
    kept = SensitiveValues(provider, {}).find({one for job in specs for one in job.placeholders})
    desired = replace(
        files,
        jobs=(),
        refused=frozenset(owners),  # so each may be a victim, and none is started, repaired or deleted
        forget=frozenset(),
        inputs=applied_inputs(provider.store) or Inputs(),
        secrets=dict(Secrets.from_environment(files.salt, specs, provider.store).fingerprints),
        values={**kept, **files.values},
    )
    # Nobody would repair a job that is about to be forgotten, so it gives back only where no other can.
    staying = frozenset(name for name in names if owners[name] not in files.forget)
    plans = (plan_for(replace(desired, targets=one), snapshot, None) for one in dict.fromkeys((staying, names)))
    return next(((plan, snapshot) for plan in plans if any(action.gives_back for action in plan.actions)), None)
