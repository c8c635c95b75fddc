"""The provider protocol, on Nomad."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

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
    Resource,
    Resources,
    Rollout,
    SharedStore,
    Submission,
    Verdict,
)
from reconciler_nomad import logs, usage
from reconciler_nomad.adoption import adoptions, orphans
from reconciler_nomad.api.allocations import allocations_on, list_allocations
from reconciler_nomad.api.client import in_parallel
from reconciler_nomad.api.jobs import JobKey, owner_of
from reconciler_nomad.api.variables import text_of
from reconciler_nomad.apply import forget, settle
from reconciler_nomad.apply.claim import take_over
from reconciler_nomad.apply.delegated import ballast, canaries, remove, rollouts, submit, undo, waiting
from reconciler_nomad.apply.delegated.runs import prune
from reconciler_nomad.apply.pinned import commit, prepare, release, stop
from reconciler_nomad.apply.pinned.groups import SMALLEST_MEMORY
from reconciler_nomad.context import Context, entries_with
from reconciler_nomad.importer.job import from_nomad
from reconciler_nomad.importer.job_file import read_job_file
from reconciler_nomad.importer.listing import jobs_to_import
from reconciler_nomad.importer.needs import interpreted
from reconciler_nomad.observe.kill_timeouts import cut_kill_timeouts
from reconciler_nomad.observe.nodes import describe_nodes, foreign_use
from reconciler_nomad.observe.observation import Observation
from reconciler_nomad.observe.statuses import job_statuses
from reconciler_nomad.state.owners import Owner
from reconciler_nomad.state.shared import SharedVariables, put_up_signs, sees_every_namespace
from reconciler_nomad.state.store import ROOT
from reconciler_nomad.translate.limits import limits
from reconciler_nomad.translate.review import refusals
from reconciler_nomad.translate.supported import SUPPORTED_FIELDS
from reconciler_nomad.validation import validate
from reconciler_nomad.values import KeptValues

T = TypeVar("T")

CAPABILITIES = Capabilities(
    elastic=frozenset({"cpu"}),
    elastic_hard_limits=False,
    elastic_overhead=Resources(memory=SMALLEST_MEMORY),
    hand_over=True,
    updates_in_place=False,
    gang_addresses="by_node",
    keeps_logs=False,
    interleaves=True,
    schedules=True,
    native_types=frozenset({"system", "sysbatch"}),
    steers=True,
    steered_names=r"[^.]{1,117}",  # they must fit into the path of a variable
    forgets="submitted",
    image_driver="docker",
    command_driver="raw_exec",
)


class NomadProvider:
    """The provider `nomad`."""

    options_schema: ClassVar[Mapping[str, Any]] = {
        "properties": {
            "address": {"type": "string", "description": "Takes the place of NOMAD_ADDR."},
            "region": {"type": "string", "description": "Takes the place of NOMAD_REGION."},
            "namespace": {
                "type": "string",
                "description": "Where the state is kept; takes the place of NOMAD_NAMESPACE.",
            },
        },
        "additionalProperties": False,
    }
    driver_schemas: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    expands: ClassVar[str] = r"\$\{[^${}]+\}"
    supported_fields: ClassVar[frozenset[str]] = SUPPORTED_FIELDS

    def __init__(self, context: ProviderContext) -> None:
        self._nomad = Context(context)
        self._was_interrupted = False
        self._values = KeptValues(self._nomad.variables(self._nomad.client.namespace), context.workspace)
        self.store = self._nomad.state

    def review(self, job: Job) -> Iterable[Refusal]:
        return [*refusals(job), *limits(job, is_delegated=CAPABILITIES.submits_whole(job))]

    def validate(self, jobs: Sequence[Job]) -> Sequence[Verdict]:
        client = self._nomad.client
        return in_parallel(lambda job: validate(client, job, is_delegated=CAPABILITIES.submits_whole(job)), jobs)

    def interpret(self, job: Job) -> Job:
        return interpreted(job)

    def observe(self, declared: Sequence[Job] = ()) -> Cluster:
        nomad = self._nomad
        # Read by its path, which fails for a token that may not see the state. A list would just be empty.
        cluster_id = nomad.identity.read()
        # The records come first, so that what they name is in the lists. They are parsed while Nomad makes those.
        stored = nomad.records.store.read("")
        with ThreadPoolExecutor() as pool:
            allocations = pool.submit(list_allocations, nomad.client)
            nodes = pool.submit(lambda: nomad.nodes(fresh=True).allocation_limits)  # both are kept
            listed, blind_spots = pool.submit(nomad.jobs.listed), pool.submit(self._blind_spots)
            records = nomad.records.parse(stored)
        nodes.result()
        observed = Observation.of(nomad, allocations.result())
        observed.listed = listed.result()
        instances = observed.exact_instances(
            (record, entry) for record in records.values() for entry in record.instances.values()
        )
        found = adoptions(nomad, declared, records, observed.listed)
        adopted, unowned = {record.job: record for record, _ in found}, {record.job: job for record, job in found}
        instances += observed.delegated_instances((records | adopted).values())
        statuses, doubts = job_statuses(nomad, observed, (records | adopted).values(), instances, declared, unowned)
        return Cluster(
            id=cluster_id,
            nodes=describe_nodes(observed.nodes, allocations.result(), instances),
            foreign_use=OnDemand(lambda: foreign_use(observed.nodes, allocations.result(), instances)),
            instances=tuple(instances),
            capabilities=replace(CAPABILITIES, restarts_for_preferences=nomad.client.version < (1, 10)),
            counts=observed.counts((records | adopted).values()),
            warnings=(
                *blind_spots.result(),
                *orphans(nomad, declared, records, observed.listed),
                *cut_kill_timeouts(observed.nodes, declared),
                *doubts,
            ),
            jobs=statuses,
        )

    def inspect(self, nodes: Collection[str], ids: Collection[str]) -> tuple[Sequence[Node], Sequence[Instance]]:
        entries, listed = entries_with(self._nomad.records.load(), ids), self._nomad.nodes(fresh=True)
        allocations = allocations_on(self._nomad.client, [listed.ids[name] for name in nodes if name in listed.ids])
        observed = Observation.of(self._nomad, allocations)
        instances = observed.exact_instances(entries, with_edits=False)
        return [one for one in describe_nodes(observed.nodes, allocations, instances) if one.name in nodes], instances

    def poll(self, ids: Collection[str]) -> Sequence[Instance]:
        entries = entries_with(self._nomad.records.load(), ids)
        return Observation.of_shards(self._nomad, entries).exact_instances(entries, with_edits=False)

    def logs(self, instance: str, task: str | None) -> Mapping[str, str]:
        return logs.logs(self._nomad, instance, task)

    def read_logs(self, instance: str, task: str | None, *, previous: bool) -> Mapping[tuple[str, str], str]:
        return logs.read_logs(self._nomad, instance, task, previous=previous)

    def tail(self, instance_id: str) -> Mapping[str, str]:
        return logs.tail(self._nomad, instance_id)

    def claim(self, transaction: str, jobs: Collection[str]) -> None:
        self._nomad.fence.claims.take(jobs)
        self._was_interrupted |= self._nomad.fence.take(transaction)
        self._nomad.identity.keep()
        if self._was_interrupted:
            take_over(self._nomad, jobs)
            self._was_interrupted = False

    def rehearse(self, placements: Sequence[Placement]) -> None:
        prepare.rehearse(self._nomad, placements)

    def prepare(self, placements: Sequence[Placement]) -> None:
        self._change(prepare.prepare, placements)

    def commit(self, placements: Sequence[Placement]) -> None:
        self._change(commit.commit, placements)

    def update(self, placements: Sequence[Placement]) -> None:
        raise ProviderError("on Nomad, an instance is replaced and never updated in place")

    def release(self, ids: Collection[str]) -> None:
        self._change(release.release, ids)

    def stop(self, ids: Collection[str]) -> None:
        self._change(stop.stop, ids)

    def settle(self, jobs: Sequence[Job] = ()) -> None:
        settle.settle(self._nomad, self._nomad.fence.claims.jobs, jobs)

    def forget(self, jobs: Collection[str]) -> None:
        forget.forget(self._nomad, jobs)

    def prune(self, runs: Mapping[str, Sequence[str]]) -> None:
        prune(self._nomad, runs)

    def vet(self, submissions: Sequence[Submission]) -> None:
        submit.vet(self._nomad, submissions)

    def submit(self, submissions: Sequence[Submission]) -> None:
        self._change(submit.submit, submissions)

    def rollouts(self, jobs: Collection[str]) -> Mapping[str, Rollout]:
        return rollouts.rollouts(self._nomad, jobs)

    def withdraw(self, jobs: Collection[str]) -> None:
        self._change(undo.withdraw, jobs)

    def revert(self) -> Sequence[str]:
        remove.remove_additions(self._nomad)
        return undo.revert(self._nomad)

    def hold_back(self) -> None:
        waiting.hold_back(self._nomad)

    def remove(self, ids: Collection[str]) -> None:
        self._change(remove.remove, ids)

    def promote(self, jobs: Collection[str]) -> None:
        self._change(canaries.promote, jobs)

    def release_peaks(self, jobs: Collection[str]) -> None:
        self._change(ballast.release_peaks, jobs)

    def keep_values(self, values: Mapping[str, str]) -> None:
        self._values.write(values)

    def kept_values(self, keys: Collection[str]) -> Mapping[str, str]:
        return self._values.read(keys)

    def drop_values(self, keys: Collection[str]) -> None:
        self._values.remove(keys)

    def shared_store(self) -> SharedStore:
        return SharedVariables(self._nomad.client, self._nomad.workspace)

    def announce_policy(self, namespaces: Collection[str] | None) -> None:
        put_up_signs(self._nomad.client, namespaces)

    def workspaces(self) -> Collection[str]:
        paths = self._nomad.variables(self._nomad.client.namespace).revisions(f"{ROOT}/")
        return {text_of(path.split("/")[1]) for path in paths if path.count("/") > 1}

    def import_job(self, source: str) -> Mapping[str, Any]:
        if Path(source).is_file():
            return from_nomad(read_job_file(Path(source)), adopt=False)
        namespace, _, name = source.rpartition("/")
        live = self._nomad.jobs.read(JobKey(namespace or self._nomad.client.namespace, name))
        if live is None:
            raise ProviderError(f"'{source}' is neither a file nor a job in Nomad")
        ours = f"{live['Namespace']}/{name}" in self._nomad.records.load() or owner_of(live) == self._nomad.workspace
        if owner := self._nomad.owners().other(live) or (ours and Owner(self._nomad.workspace)):
            raise ProviderError(f"the job {source} already belongs to {owner}")
        if live["Stop"]:
            raise ProviderError(f"the job {source} is stopped, and an apply would start it; import its file instead")
        return from_nomad(live, adopt=True)

    def jobs_to_import(self, namespace: str | None) -> Mapping[str, str | None]:
        return jobs_to_import(self._nomad.jobs.listed(), namespace or self._nomad.client.namespace)

    def usage_query(self, source_type: str, resource: Resource, job: Job, group: str, task: str) -> str | None:
        return usage.usage_query(source_type, resource, job, group, task)

    def close(self) -> None:
        self._nomad.client.close()

    def _change(self, call: Callable[[Context, T], None], subjects: T) -> None:
        """A call that fails may be half done, and have a write on its way. The next claim mends that."""
        try:
            call(self._nomad, subjects)
        except BaseException:
            self._was_interrupted = True
            raise

    def _blind_spots(self) -> tuple[str, ...]:
        if not sees_every_namespace(self._nomad.client):
            return (
                "the token cannot read jobs in every namespace, so nodes may have less room than is shown, "
                "and a published policy may be missed",
            )
        return ()
