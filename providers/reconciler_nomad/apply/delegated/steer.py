"""Lead a service's allocations to the planned nodes, and leave it an ordinary Nomad job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, zip_longest

from reconciler.plugins import Job, ProviderError, Steering, Submission, UnplaceableError
from reconciler_nomad.api.allocations import Allocation
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import groups_of, why_unplaced
from reconciler_nomad.apply.pinned.groups import NOT_REPLACED, shrink_prestart
from reconciler_nomad.context import Context
from reconciler_nomad.state.records import DelegatedJob, JobEntry
from reconciler_nomad.translate.job import to_nomad, update_of
from reconciler_nomad.translate.steering import (
    adding,
    away_from,
    constrained,
    has_own_canaries,
    only_on,
    with_canaries,
    with_groups,
)

_Batch = Counter[str]
"""How many allocations one write adds to each node, by its id."""


def at_rest(nomad: Context, native: Json, submission: Submission, delegated: DelegatedJob) -> Json:
    """The job as it is left: with the planned counts, canaries for `max_surge`, and sticky groups on their nodes."""
    job, groups, is_paced = submission.job, groups_of(native), _has_native_canaries(submission.job)
    for name, steering in submission.steering.items():
        spec, sizes, group = job.groups[name], delegated.groups[name], groups[name]
        if sizes.has_ballast:
            shrink_prestart(group, spec, sizes.peak.cpu - sizes.steady.cpu)
        if job.placement == "exact" and not (job.update or spec.update):  # our defaults, and not Nomad's
            group["Update"] = update_of(job.update_of(name)) | (native.get("Update") or {}) | group.get("Update", {})
        if steering.count is not None:
            group["Count"] = steering.count
        if spec.is_sticky and steering.nodes:
            group = constrained(group, _planned_nodes(nomad, steering))
            if len(set(steering.nodes.values())) > 1:  # a node with fewer could take in those of a lost one
                group = {"Disconnect": NOT_REPLACED} | group
        groups[name] = group if is_paced else with_canaries(group, steering.surge, is_manual=steering.is_manual)
    return with_groups(native, groups)


def add_allocations(nomad: Context, record: JobEntry, submission: Submission, job: Json) -> set[str]:
    """Raise the counts step by step, each time with only the next nodes allowed. Return the groups that are done."""
    assert record.delegated
    if submission.replaces or not any(steering.additions for steering in submission.steering.values()):
        return set()
    live, held = nomad.jobs.read(record.key), defaultdict[str, Counter[str]](Counter)
    found = nomad.brief_allocations(record.key)
    counts = {name: group["Count"] for name, group in groups_of(live).items() if live and not live["Stop"]}
    failed = {one.group for one in found if one.is_counted and one.status == "failed"}
    if emptied := {name for name in failed if name in submission.steering and not counts.get(name)}:
        _dismiss_failed(nomad, record, job, counts, emptied)
    for one in (one for one in found if one.is_live):
        held[one.group][one.node_id] += 1
    # Where Nomad lacks allocations already, it would put those on our nodes too, or move others there instead.
    batches = {
        name: list(_batches(nomad, steering, held[name]))
        for name, steering in submission.steering.items()
        if steering.additions
        and name not in failed - emptied
        and counts.get(name, 0) == held[name].total() == (steering.count or 0) - len(steering.additions)
    }
    waiting = {name: groups_of(job)[name] | {"Count": counts.get(name, 0)} for name in submission.steering}
    may_preempt = bool(batches) and "service" in nomad.jobs.preempting_types()
    for turn in zip_longest(*batches.values()):
        now = {name: batch for name, batch in zip(batches, turn, strict=True) if batch}
        step = with_groups(job, waiting)
        for name, batch in now.items():
            held[name] += batch
            most = max(held[name][node] for node in batch) if len(batch) > 1 else None
            step = adding(step, name, held[name].total(), [nomad.nodes().short_ids[node] for node in batch], most)
            waiting[name] = waiting[name] | {"Count": held[name].total()}
        _write(nomad, record, step, may_preempt=may_preempt)
        _refuse_shortfall(nomad, record, submission, {name: held[name] for name in now})
    return set(batches)


def rollout_rules(nomad: Context, record: JobEntry, submission: Submission, done: set[str]) -> dict[str, list[Json]]:
    """The constraints under which Nomad makes the rest of the placements, each on whichever of the nodes it likes."""
    # To take them off is a new version, which would start a deployment that is still under way all over again.
    waits = any(steering.is_manual and steering.replaces for steering in submission.steering.values())
    if waits or not submission.is_awaited or _has_native_canaries(submission.job):
        return {}
    if submission.replaces and all(steering.count is None for steering in submission.steering.values()):
        return _moving_rules(nomad, record)
    return {
        name: _planned_nodes(nomad, steering)
        for name, steering in submission.steering.items()
        if steering.nodes and name not in done and (submission.replaces or steering.additions)
        if not submission.job.groups[name].is_sticky
    }


def take_off(nomad: Context, record: JobEntry) -> Json | None:
    """Remove the rollout's constraints, so that Nomad can heal the job on any node."""
    assert record.delegated
    rules = record.delegated.steering

    def freed(live: Json | None) -> Json | None:
        if live is None or live["Stop"]:
            return None
        for name, group in groups_of(live).items():
            group["Constraints"] = [one for one in group["Constraints"] or () if one not in rules.get(name, ())] or None
        return live

    live = nomad.edit_delegated(record, freed)
    record.delegated.steering = {}
    return live


def _has_native_canaries(job: Job) -> bool:
    return not job.has_canaries and has_own_canaries(to_nomad(job))


def _moving_rules(nomad: Context, record: JobEntry) -> dict[str, list[Json]]:
    """For a service that Nomad places. It drains at its own pace, and checks a node again only for a new version."""
    assert record.delegated and record.undo
    groups, before = record.delegated.groups, record.undo.delegated
    used = {one.node_id for one in nomad.brief_allocations(record.key) if one.is_live}
    draining = [key for key, node in nomad.nodes().listed.items() if key in used and node["Drain"]]
    is_same = before and all(
        name in groups and groups[name].version == was.version for name, was in before.groups.items()
    )
    return {name: away_from(draining) for name in groups if draining or is_same}


def _planned_nodes(nomad: Context, steering: Steering) -> list[Json]:
    nodes, most = nomad.nodes(), max(steering.nodes.values())
    is_limiting = most < sum(steering.nodes.values())
    ids = [nodes.short_ids[nodes.ids[node]] for node in steering.nodes if node in nodes.ids]
    return only_on(ids, most if is_limiting else None)


def _batches(nomad: Context, steering: Steering, held: Mapping[str, int]) -> Iterator[_Batch]:
    """One node at a time; or, in one write, all nodes that are to end up with the same number."""
    nodes = [nomad.nodes().ids[node] for node in steering.additions]
    if steering.is_exact:
        return (Counter(run) for _, run in groupby(nodes))
    levels: dict[int, _Batch] = defaultdict(Counter)
    for node, count in Counter(nodes).items():
        levels[held.get(node, 0) + count][node] = count
    return iter(levels.values())


def _dismiss_failed(nomad: Context, record: JobEntry, job: Json, counts: Mapping[str, int], names: set[str]) -> None:
    """An allocation that failed before its group was stopped still takes a place, until the group leaves the job."""
    groups = [
        group | {"Count": counts.get(group["Name"], 0)}
        if group["Name"] not in names
        else group | {"Name": f"{group['Name']}--emptied", "Count": 0, "Scaling": None}
        for group in job["TaskGroups"]
    ]
    nomad.edit_delegated(record, lambda live: job | {"TaskGroups": groups})
    nomad.jobs.await_scheduling(record.key)


def _write(nomad: Context, record: JobEntry, job: Json, *, may_preempt: bool) -> None:
    assert record.delegated
    if may_preempt:
        nomad.jobs.dry_run(job).refuse_preemption(record.job)
    live = nomad.edit_delegated(record, lambda live: job)
    if live and record.delegated.nomad_version is None:
        record.delegated.nomad_version = live["Version"]
    nomad.jobs.await_scheduling(record.key)


def _refuse_shortfall(
    nomad: Context, record: JobEntry, submission: Submission, wanted: Mapping[str, Counter[str]]
) -> None:
    def is_placed(one: Allocation) -> bool:
        return one.is_live or (one.is_counted and one.job_version >= (delegated.nomad_version or 0))

    assert record.delegated
    delegated = record.delegated
    placed = [one for one in nomad.brief_allocations(record.key) if is_placed(one)]
    for name, nodes in wanted.items():
        own = [one for one in placed if one.group == name]
        if lacking := nodes - Counter(one.node_id for one in own):
            if nomad.jobs.read(record.key) is None:
                raise ProviderError(f"the job {record.name} has vanished from Nomad")
            index = min(set(range(len(own) + 1)) - {one.index for one in own})
            why = why_unplaced(nomad.jobs.unplaced(record.key).get(name, {}))
            node = nomad.nodes().names[min(lacking)]
            raise UnplaceableError(f"{submission.job.id}/{name}[{index}]", f"Nomad finds no place on {node}: {why}")
