"""Move the batch work that a plan moves. Nomad leaves it until a drain's deadline, and for good on an unfit node."""

from collections.abc import Collection

from reconciler.plugins import Submission
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import groups_of
from reconciler_nomad.apply.delegated.remove import stop_allocations
from reconciler_nomad.context import Context
from reconciler_nomad.state.records import JobEntry
from reconciler_nomad.translate.steering import constrained, only_on


def not_kept(nomad: Context, record: JobEntry, submission: Submission) -> set[str]:
    """Before the submission: the allocations of a running batch job that the plan stops."""
    if not (record.delegated and record.delegated.is_one_run and submission.starts):
        return set()
    live = (one for one in nomad.brief_allocations(record.key) if one.is_live)
    return {one.id for one in live if f"{record.job}/{one.group}[{one.index}]" not in submission.kept}


def move_misplaced(nomad: Context, record: JobEntry, ids: Collection[str]) -> None:
    """After it: have Nomad place those anew that it has left on a node which it would no longer choose."""
    if not (ids and (live := nomad.jobs.read(record.key))):
        return
    nomad.jobs.await_scheduling(record.key)
    left = [one for one in nomad.brief_allocations(record.key) if one.is_live and one.id in ids]
    # One may have started since the plan was made, so each node is asked about.
    unfit = {place for place in {(one.group, one.node_id) for one in left} if _is_unfit(nomad, live, *place)}
    stop_allocations(nomad, record, [one.id for one in left if (one.group, one.node_id) in unfit])


def _is_unfit(nomad: Context, live: Json, name: str, node: str) -> bool:
    group = constrained(groups_of(live)[name], only_on([node])) | {"Count": 1, "Scaling": None}
    why = nomad.jobs.dry_run(live | {"ID": f"{live['ID']}--rehearsal", "TaskGroups": [group]}).unplaced.get(name)
    return why is not None and not why["NodesExhausted"]
