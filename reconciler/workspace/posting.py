"""What a workspace tells the others once it has applied a plan: its policy, what it runs, and what waits."""

import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

from reconciler.cluster.resources import added_up
from reconciler.cluster.shared import Holding, Wait
from reconciler.cluster.shares import binding_policy, holdings_of, to_publish
from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import ProviderError
from reconciler.plan.model import Plan
from reconciler.plugins import Announcer, Provider
from reconciler.spec.job import namespace_of
from reconciler.store.holdings import post_holdings
from reconciler.store.shared import WAIT_SECONDS, Board, Stake
from reconciler.text.events import Event, Listener

# In each namespace. The rest count only toward its total, as a ledger has to stay small.
_MOST_WAITS = 100
_MOST_NODE_NAMES = 5000


def publish(provider: Provider, plan: Plan, snapshot: Snapshot, listener: Listener) -> None:
    """The signs come last and go first, so that a crash leaves none that points at nothing."""
    policy = to_publish(plan.policy) if plan.policy.scheduling.publish else None
    if plan.policy_diff and (board := Board.of(provider)):
        if not policy and isinstance(provider, Announcer):
            provider.announce_policy(None)
        board.publish(plan.workspace, policy, snapshot.cluster.shared)
    if policy and not plan.is_targeted and isinstance(provider, Announcer):
        try:
            provider.announce_policy(policy.namespaces)
        except ProviderError as error:  # it binds all who can see it
            listener(Event(f"warning: some workspaces may not notice the policy: {error}"))


def post_waits(
    provider: Provider, plan: Plan, snapshot: Snapshot, listener: Listener, failed: Collection[str] = ()
) -> None:
    """What was posted for a job that the plan leaves out, or that has `failed`, stays until it lapses."""
    shared, now = snapshot.cluster.shared, time.time()
    if not (plan.sharing and (board := Board.of(provider))):
        return
    planned = {job.job for job in plan.jobs}.difference(failed)
    posted = shared.own_waits if shared else ()
    waits = [replace(one, workspace=plan.workspace, renewed=now) for one in plan.sharing.waits if one.job in planned]
    waits += (one for one in posted if one.job not in planned and one.job in snapshot.records)
    is_withdrawn = plan.policy_diff and not plan.policy.scheduling.publish
    for name in () if is_withdrawn else sorted({namespace_of(one.job) for one in (*waits, *posted)}):
        old, new = ([one for one in each if namespace_of(one.job) == name] for each in (posted, waits))
        is_ageing = any(one.job in planned and now - one.renewed > WAIT_SECONDS / 4 for one in old)
        if (new := _shortened(new)) != old or is_ageing:
            try:
                board.change(name, partial(_with_waits, tuple(new)))
            except ProviderError as error:  # the jobs are applied all the same
                listener(Event(f"warning: other workspaces were not told what waits in {name}: {error}"))
    try:
        _post_holdings(provider, board, plan, snapshot)
    except ProviderError as error:
        listener(Event(f"warning: other workspaces were not told what this one could give back: {error}"))


def _post_holdings(provider: Provider, board: Board, plan: Plan, snapshot: Snapshot) -> None:
    """It takes another look at the cluster, but only if there may be news."""
    shared, policy = snapshot.cluster.shared, binding_policy(plan.policy, snapshot.cluster)
    if not (policy and (shared or plan.policy_diff)):
        return
    posted, changed = shared.own_holdings if shared else {}, set(map(namespace_of, plan.records))
    held = holdings_of(snapshot.cluster.instances, {name: record.spec for name, record in snapshot.records.items()})
    limited = (name for name, one in policy.namespaces.items() if one.quota.limits)
    if names := [name for name in limited if name in changed or held[name] != posted.get(name, Holding())]:
        post_holdings(provider, board, names)


def _with_waits(waits: tuple[Wait, ...], stake: Stake) -> Stake:
    return replace(stake, waits=waits)


def _shortened(waits: list[Wait]) -> list[Wait]:
    waits = sorted(waits, key=lambda one: not one.claim)
    lists = [[part.nodes for part in wait.claim] for wait in waits[:_MOST_WAITS]]
    names = accumulate(sum(map(len, own)) * (own != before) for before, own in pairwise([[], *lists]))
    if rest := waits[(kept := max(sum(count <= _MOST_NODE_NAMES for count in names), 1)) :]:
        waits[kept:] = [replace(rest[0], total=added_up(one.total for one in rest), claim=(), wants=(), since=0)]
    return waits
