"""A prestart task finishes as soon as it starts, and everything else runs until it is stopped."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

from reconciler.plugins import (
    Capabilities,
    Cluster,
    Instance,
    Job,
    Node,
    OnDemand,
    Placement,
    ProviderContext,
    ProviderError,
    Refusal,
    SharedStore,
    every_field,
    use_by_namespace,
)
from reconciler_sim.pages import PagedState
from reconciler_sim.shared import SharedState
from reconciler_sqlite.capacity import NODES_OPTION, mark_lost, require_capacity, with_foreign
from reconciler_sqlite.unowned import NOBODY, UnownedJobs


class SimProvider:
    """The provider `sim`, whose instances are only rows in a state file."""

    options_schema: ClassVar[Mapping[str, Any]] = {
        "properties": {
            "nodes": NODES_OPTION,
            "shared_with": {
                "type": "string",
                "description": "The folder of another workspace, whose simulated cluster this one then uses too.",
            },
        },
        "required": ["nodes"],
        "additionalProperties": False,
    }
    driver_schemas: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    supported_fields: ClassVar[frozenset[str]] = every_field()

    def __init__(self, context: ProviderContext) -> None:
        self._is_guest = "shared_with" in context.options
        home = (context.root / context.options.get("shared_with", "")).resolve()
        self.store = PagedState(replace(context, root=home) if self._is_guest else context, "sim.db")
        self._unowned = UnownedJobs(self.store)
        self._nodes = context.declared_nodes() or ()

    def review(self, job: Job) -> Iterable[Refusal]:
        return ()  # it stands in for any cluster, so it takes any job

    def observe(self, declared: Sequence[Job] = ()) -> Cluster:
        if self._is_guest and not (home := self.store.context.root).joinpath("reconciler.yaml").is_file():
            raise ProviderError(f"provider.shared_with: there is no reconciler.yaml in {home}")
        found = self.store.by_workspace()
        ours, statuses = found.pop(self.store.workspace, []), self._unowned.to_adopt(declared, found[NOBODY])
        adopted = {one.id: one for one in found[NOBODY] if one.job in statuses}
        others = [
            one for one in mark_lost(chain(*found.values()), self._nodes) if one.is_live and one.id not in adopted
        ]
        return Cluster(
            id="sim",
            nodes=with_foreign(self._nodes, others),
            foreign_use=OnDemand(
                lambda: use_by_namespace((one.job.partition("/")[0], one.node, one.resources) for one in others)
            ),
            instances=tuple(mark_lost(chain(ours, adopted.values()), self._nodes)),
            jobs=statuses,
            capabilities=Capabilities(simulated=True, interleaves=True, gang_addresses="kept", forgets="all"),
        )

    def inspect(self, nodes: Collection[str], ids: Collection[str]) -> tuple[Sequence[Node], Sequence[Instance]]:
        found = [node for node in self._nodes if node.name in nodes]
        return with_foreign(found, (one for one in self.store.instances_on(nodes) if one.id not in ids)), self.poll(ids)

    def poll(self, ids: Collection[str]) -> Sequence[Instance]:
        return mark_lost(self.store.with_ids(ids), self._nodes)

    def logs(self, instance: str, task: str | None) -> Mapping[str, str]:
        raise ProviderError("the sim provider runs nothing, so it has no logs")

    def claim(self, transaction: str, jobs: Collection[str]) -> None:
        self.store.claim(transaction)
        self._unowned.adopt(jobs)

    def rehearse(self, placements: Sequence[Placement]) -> None:
        """Room is all that this cluster could lack."""

    def prepare(self, placements: Sequence[Placement]) -> None:
        with self.store.change() as sql:
            names = {placement.node for placement in placements}
            held = {one.id: one for one in self.store.instances_on(names)}
            new = [placement for placement in placements if placement.id not in held]
            nodes = [node for node in self._nodes if node.name in names]
            self.store.insert(sql, require_capacity(nodes, held.values(), new))

    def commit(self, placements: Sequence[Placement]) -> None:
        now = time.time()

        def start(one: Instance) -> Instance:
            has_peak, since = one.resources != one.steady, one.started_at or now
            return replace(one, status="running", healthy=True, releasable=has_peak, started_at=since)

        self.store.edit([placement.id for placement in placements], start)

    def update(self, placements: Sequence[Placement]) -> None:
        versions = {placement.id: placement.job.versions[placement.group] for placement in placements}
        self.store.edit(versions, lambda one: replace(one, version=versions[one.id]))

    def release(self, ids: Collection[str]) -> None:
        self.store.edit(
            ids, lambda one: replace(one, resources=one.steady, releasable=False) if one.releasable else one
        )

    def stop(self, ids: Collection[str]) -> None:
        self.store.remove(ids)

    def settle(self, jobs: Sequence[Job] = ()) -> None:
        """Nothing was kept: no secret ever reaches this cluster."""

    def forget(self, jobs: Collection[str]) -> None:
        self._unowned.give_up(jobs)

    def workspaces(self) -> Collection[str]:
        return self.store.workspaces()

    def shared_store(self) -> SharedStore:
        return SharedState(self.store)

    def close(self) -> None:
        self.store.database.close()
