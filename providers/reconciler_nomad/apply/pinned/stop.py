"""Stop: take instances out of their shards, and wait until their room is free."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from reconciler_nomad.api.allocations import Allocation
from reconciler_nomad.api.client import in_parallel
from reconciler_nomad.apply.pinned.shards import edit_shard, without_groups
from reconciler_nomad.context import Context, entries_with
from reconciler_nomad.state.gates import abort_gate
from reconciler_nomad.state.records import JobEntry


def stop(nomad: Context, ids: Collection[str]) -> None:
    entries = [(record, entry) for record, entry in entries_with(nomad.records.open(), ids) if entry.phase != "stopped"]
    if not entries:
        return
    for _, entry in entries:
        entry.phase = "stopping"
    nomad.records.save(record for record, _ in entries)
    with nomad.writing_gates(gates := [record.gate_of(entry) for record, entry in entries]):
        in_parallel(lambda gate: abort_gate(nomad.variables(gate.namespace), gate.path), gates)
    remove_groups(
        nomad,
        ((record, shard, entry.group) for record, entry in entries for shard in (entry.shard, entry.ballast) if shard),
    )
    for _, entry in entries:
        entry.phase = "stopped"
    nomad.records.save(record for record, _ in entries)


def remove_groups(nomad: Context, subjects: Iterable[tuple[JobEntry, str, str]]) -> None:
    """Take each group out of its shard, and wait until its room is free."""

    def write(subject: tuple[str, str]) -> None:
        edit_shard(nomad.jobs, records[subject[0]], subject[1], lambda live: without_groups(live, leaving[subject]))

    def is_leaving(allocation: Allocation) -> bool:
        return (allocation.job_id, allocation.group) in everyone

    records: dict[str, JobEntry] = {}
    leaving: dict[tuple[str, str], set[str]] = defaultdict(set)
    for record, shard, group in subjects:
        records[record.job] = record
        leaving[record.job, shard].add(group)
    everyone = {(shard, group) for (_, shard), groups in leaving.items() for group in groups}
    in_parallel(write, leaving)
    nomad.await_room({shard for _, shard in leaving}, is_leaving)
