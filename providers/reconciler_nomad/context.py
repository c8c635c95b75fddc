"""What every part of the provider needs to reach one workspace in one Nomad cluster."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from reconciler.plugins import ConflictError, ProviderContext, wait_until
from reconciler_nomad.api.allocations import Allocation, list_allocations
from reconciler_nomad.api.client import Client, Json, in_parallel
from reconciler_nomad.api.jobs import Change, JobKey, Jobs
from reconciler_nomad.api.nodes import Nodes
from reconciler_nomad.api.variables import Variables
from reconciler_nomad.state.fence import Fence
from reconciler_nomad.state.gates import Gate
from reconciler_nomad.state.identity import Identity
from reconciler_nomad.state.owners import Owners
from reconciler_nomad.state.records import SECTION, InstanceEntry, JobEntry, Records
from reconciler_nomad.state.store import VariableStore

# A task's kill timeout and its poststop tasks both fall within this.
_STOP_SECONDS = 900


class Context:
    """One workspace's client, stores, fence and records."""

    def __init__(self, context: ProviderContext) -> None:
        self.workspace = context.workspace
        self.client = Client(context.options)
        self.state, own = self._store("state"), self._store("provider")
        self.held_back_for: dict[str, set[str]] = {}
        """For each claimed job, the waiting jobs that its apply has kept off its room."""
        self.fence = Fence(own)
        self.identity = Identity(self.client, own)
        self.records = Records(self._store(SECTION), self.fence.check)
        self.jobs = Jobs(self.client, self.workspace, self.fence.check)
        self._nodes: Nodes | None = None

    def variables(self, namespace: str) -> Variables:
        return Variables(self.client, namespace)

    def nodes(self, *, fresh: bool = False) -> Nodes:
        if fresh or self._nodes is None:
            self._nodes = Nodes(self.client)
        return self._nodes

    def owners(self) -> Owners:
        """It lists the records once, so make one for each operation."""
        return Owners(self.client, self.workspace, self.records.store)

    def allocations_of(self, key: JobKey) -> list[Allocation]:
        return [one for one in list_allocations(self.client, [key.id]) if one.job == key]

    def brief_allocations(self, key: JobKey) -> list[Allocation]:
        """Without their sizes, ports and tasks, which lets Nomad find them by an index."""
        return self.client.get_as(list[Allocation], key.path("/allocations"), namespace=key.namespace, all="true")

    def edit_delegated(self, record: JobEntry, change: Change) -> Json | None:
        """For a change that is no new definition, such as a count."""
        live = self.jobs.edit(record.key, change)
        if live and record.delegated:
            record.delegated.last_version = live["Version"]
        return live

    def await_room(self, jobs: Collection[str], is_leaving: Callable[[Allocation], bool]) -> None:
        def holder() -> str | None:
            left = (one for one in list_allocations(self.client, jobs) if one.holds_room and is_leaving(one))
            return next((f"{one.name} to stop" for one in left), None)

        wait_until(holder, _STOP_SECONDS)

    @contextmanager
    def writing_gates(self, gates: Collection[Gate]) -> Iterator[None]:
        """A gate that is written after a successor has cleared its work away starts nothing, but is litter."""
        try:
            yield
            self.fence.check()
        except ConflictError:
            known = {gate for record in self.records.load().values() for gate in record.all_gates}
            self.delete_gates([gate for gate in gates if gate not in known])
            raise

    def delete_gates(self, gates: Collection[Gate]) -> None:
        in_parallel(lambda gate: self.variables(gate.namespace).delete(gate.path), gates)

    def _store(self, section: str) -> VariableStore:
        return VariableStore(self.variables(self.client.namespace), self.workspace, section)


def entries_with(records: Mapping[str, JobEntry], ids: Collection[str]) -> list[tuple[JobEntry, InstanceEntry]]:
    wanted = set(ids)
    return [(record, entry) for record in records.values() for key, entry in record.instances.items() if key in wanted]
