"""A task's output, from the client that runs it."""

from collections.abc import Mapping
from contextlib import suppress

from reconciler.plugins import ProviderError, redacted
from reconciler_nomad.api.allocations import Allocation, list_allocations
from reconciler_nomad.api.client import Client, ForbiddenError, NotFoundError
from reconciler_nomad.context import Context, entries_with
from reconciler_nomad.observe.observation import Observation
from reconciler_nomad.observe.runs import runs_by_parent
from reconciler_nomad.state.records import SECRET_PREFIX, InstanceEntry, JobEntry

_MOST_BYTES = 2**20
_STREAMS = ("stdout", "stderr")


def logs(nomad: Context, instance: str, task: str | None) -> Mapping[str, str]:
    attempts, secrets = _find(nomad, instance)
    return _outputs(nomad, instance, attempts[-1] if attempts else [], secrets, task)


def read_logs(nomad: Context, instance: str, task: str | None, *, previous: bool) -> dict[tuple[str, str], str]:
    attempts, secrets = _find(nomad, instance)
    if previous and not attempts[1:]:
        restarted = "; Nomad writes a task's restarts into one log, so leave out --previous"
        hint = restarted * any(one.restarts for attempt in attempts for one in attempt)
        raise ProviderError(f"Nomad has no earlier allocation of {instance}{hint}")
    started = _started(instance, attempts[-2 if previous else -1] if attempts else [], task)
    return {
        (name, f"{one.id}/{stream}"): redacted(_stream(nomad.client, one, name, stream), secrets)
        for name, one in started.items()
        for stream in _STREAMS
    }


def tail(nomad: Context, instance_id: str) -> Mapping[str, str]:
    records = nomad.records.load()
    for record, entry in entries_with(records, [instance_id]):
        return _outputs(nomad, entry.instance.name, *_of_entry(nomad, record, entry), None)
    for allocation in (one for one in list_allocations(nomad.client) if one.id == instance_id):
        record = records[f"{allocation.namespace}/{allocation.job_id}"]
        secrets = _secrets(nomad, record, f"nomad/jobs/{record.name}", SECRET_PREFIX)
        return _outputs(nomad, allocation.name, [allocation], secrets, None)
    raise ProviderError("Nomad no longer has its allocation")


def _outputs(
    nomad: Context, instance: str, allocations: list[Allocation], secrets: list[str], task: str | None
) -> Mapping[str, str]:
    return {
        name: redacted("".join(_stream(nomad.client, one, name, stream) for stream in _STREAMS), secrets)
        for name, one in _started(instance, allocations, task).items()
    }


def _started(instance: str, allocations: list[Allocation], task: str | None) -> dict[str, Allocation]:
    # After a hand-over, the prestart tasks are in the earlier allocation.
    started = {name: one for one in allocations for name in one.tasks if one.has_started([name])}
    if task and task not in started:
        raise ProviderError(f"{instance} has no task '{task}' that has started; it has: {', '.join(started) or 'none'}")
    if not started:
        raise ProviderError(f"no task of {instance} has started, or Nomad no longer has its allocation")
    return {name: one for name, one in started.items() if task in (None, name)}


def _find(nomad: Context, instance: str) -> tuple[list[list[Allocation]], list[str]]:
    """The allocations of each of its attempts, oldest first, and its secrets."""
    record = nomad.records.load().get(instance.rpartition("/")[0])
    if record is None:
        raise ProviderError(f"there is no instance {instance}")
    entries = [entry for entry in record.instances.values() if entry.instance.name == instance]
    if entries:
        entry = max(entries, key=lambda entry: entry.phase != "stopped")
        found, secrets = _of_entry(nomad, record, entry)
        return [found] if entry.handed_over else [[one] for one in found], secrets
    secrets = _secrets(nomad, record, f"nomad/jobs/{record.name}", SECRET_PREFIX)
    group, _, index = instance.rpartition("/")[2].removesuffix("]").partition("[")
    is_launcher = bool(record.delegated and record.delegated.is_launcher)
    keys = runs_by_parent(nomad.jobs.listed())[record.job] if is_launcher else [record.key]
    found = [one for one in list_allocations(nomad.client, [key.id for key in keys]) if one.job in keys]
    is_system = bool(record.delegated and record.delegated.type.startswith("sys"))
    own = (one for one in found if (one.group, one.node_name if is_system else str(one.index)) == (group, index))
    begun = sorted((one for one in own if one.started_at), key=lambda one: one.create_index)
    if not is_launcher:  # what is shown as the instance comes last, even if a successor has been tried and stopped
        shown = {one.id for one in Observation.of(nomad, found).delegated_instances([record]) if one.name == instance}
        latest = sorted(
            (one for one in found if one.id in shown), key=lambda one: (bool(one.started_at), one.create_index)
        )
        begun = [one for one in begun if one.id not in shown] + latest
        begun = begun if shown else []
    return [[one] for one in begun], secrets


def _of_entry(nomad: Context, record: JobEntry, entry: InstanceEntry) -> tuple[list[Allocation], list[str]]:
    return Observation.of_shards(nomad, [(record, entry)]).allocations_of(record, entry), _secrets(
        nomad, record, entry.gate, "secret"
    )


def _secrets(nomad: Context, record: JobEntry, path: str, prefix: str) -> list[str]:
    with suppress(ForbiddenError):
        if found := nomad.variables(record.namespace).read(path):
            return [value for key, value in found.items.items() if key.startswith(prefix)]
    return []


def _stream(client: Client, allocation: Allocation, task: str, stream: str) -> str:
    where = {"namespace": allocation.namespace, "task": task, "type": stream}
    how: dict[str, str | int] = {"plain": "true", "origin": "end", "offset": _MOST_BYTES}
    try:
        return client.send("GET", f"client/fs/logs/{allocation.id}", None, where | how).text
    except NotFoundError:
        return ""
