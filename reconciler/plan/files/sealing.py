"""A snapshot without the values that look secret. Each leaves a slow, salted digest, so that a change still shows."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial, reduce
from itertools import chain
from operator import getitem
from typing import Any

from reconciler.cluster.instance import Instance
from reconciler.cluster.job_status import Launches
from reconciler.cluster.node import Node
from reconciler.cluster.snapshot import JobRecord, Snapshot
from reconciler.spec.base import FieldPath, leaves
from reconciler.spec.dispatch import PAYLOAD_FILE
from reconciler.spec.group import Version
from reconciler.spec.job import Job
from reconciler.spec.masked_job import FREE_TEXT, field_among, masked_job
from reconciler.text.masking import MASK, SEAL, masked, without

# Any other field has a form that a seal would break, and is no place for a secret.
_FREE_TEXT = FREE_TEXT | {"query", "value"}
# scrypt's cost, as a power of two. Beyond so many values it falls, so that a plan does not take minutes.
_FULL_COST, _LEAST_COST, _MOST_AT_FULL_COST = 14, 10, 128

_Edits = Mapping[FieldPath, Any]


def sealed(snapshot: Snapshot, sensitive: Collection[str] = ()) -> Snapshot:
    """`sensitive` are texts to seal under whatever name they stand."""
    secrets = {id(job): _secrets_of(job, sensitive) for one in snapshot.records.values() for job in one.specs}
    declared = (job for record in snapshot.records.values() if not record.dispatch for job in record.specs)
    values = {json.dumps(value) for job in declared for value in secrets[id(job)].values()}
    traits = {value for node in snapshot.cluster.nodes for _, value in _secret_traits(node)}
    cost = max(_LEAST_COST, _FULL_COST - (max(0, len(values) + len(traits) - 1) // _MOST_AT_FULL_COST).bit_length())
    salt, seal = os.urandom(8).hex(), cache(_seal)

    def edits(record: JobRecord, job: Job) -> _Edits:
        # A dispatched run is compared with no file, and so needs no digest. A check's path must stay a valid one.
        return {
            path: "/" * (path[-1] == "path") + (MASK if record.dispatch else seal(cost, salt, json.dumps(value)))
            for path, value in secrets[id(job)].items()
        }

    nodes = (
        _with_traits(node, {key: seal(cost, salt, json.dumps(value)) for key, value in _secret_traits(node)})
        for node in snapshot.cluster.nodes
    )
    result = _edited(snapshot, edits, nodes)
    runs = {
        name: record.model_copy(update={"dispatch": record.dispatch.model_copy(update={"inputs": ""})})
        for name, record in result.records.items()
        if record.dispatch
    }
    jobs = {
        name: replace(
            status,
            edits=(),
            unowned=status.unowned and replace(status.unowned, definition=None),
            launches=status.launches and _without_words(status.launches),
        )
        for name, status in result.cluster.jobs.items()
    }
    return replace(result, cluster=replace(result.cluster, jobs=jobs), records={**result.records, **runs})


def _without_words(launches: Launches) -> Launches:
    """A task's last words may quote anything, and a sealed value could be guessed from a version."""

    def bare(one: Instance) -> Instance:
        return replace(one, addresses={}, detail="", last_failure="", version=Version("", "", ""))

    return replace(
        launches, runs=tuple(replace(run, instances=tuple(map(bare, run.instances))) for run in launches.runs)
    )


def unsealed(snapshot: Snapshot, jobs: Iterable[Job]) -> Snapshot:
    """Put back each sealed value that the files still hold, so that only a changed one shows as a change."""
    declared, seal = {job.id: job for job in jobs}, cache(_seal)
    compared: dict[str, set[str]] = {}
    for job in declared.values():
        rules = ((*job.all_constraints, *one.all_constraints, *job.affinities_of(one)) for one in job.groups.values())
        for rule in chain.from_iterable(rules):
            if rule.attribute and rule.value:
                compared.setdefault(rule.attribute, set()).add(rule.value)

    def fits(text: str, value: Any) -> bool:
        found = SEAL.search(text)
        return bool(found and found[0] == seal(int(found["cost"]), found["salt"], json.dumps(value)))

    def edits(record: JobRecord, job: Job) -> _Edits:
        if job.id not in declared or "(sensitive:" not in job.model_dump_json():
            return {}
        now = dict(leaves(declared[job.id].written()))
        texts = ((path, text) for path, text in leaves(job.written()) if isinstance(text, str) and path in now)
        return {path: now[path] for path, text in texts if fits(text, now[path])}

    def known_traits(node: Node) -> dict[str, str]:
        texts = ((key, node.attribute(key)) for key in compared if not key.startswith("node."))
        seals = ((key, text) for key, text in texts if text and SEAL.fullmatch(text))
        return {key: value for key, text in seals for value in compared[key] if fits(text, value)}

    return _edited(snapshot, edits, (_with_traits(node, known_traits(node)) for node in snapshot.cluster.nodes))


def _seal(cost: int, salt: str, text: str) -> str:
    digest = hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**cost, r=8, p=1, dklen=8)
    return f"(sensitive:{cost}:{salt}:{digest.hex()})"


def _parent(data: Any, path: FieldPath) -> Any:
    return reduce(getitem, path[:-1], data)


def _secrets_of(job: Job, sensitive: Collection[str]) -> _Edits:
    written = job.written()
    shown = dict(leaves(masked_job(written, job.secret_params)))

    def is_secret(path: FieldPath, value: Any) -> bool:
        text, parent = str(value), _parent(written, path)
        if SEAL.search(text) or (path[-3:-2] == ("env",) and path[-1] == "from_env") or not _is_free_text(path, parent):
            return False
        is_payload = path[-1] == "data" and parent.get("destination") == PAYLOAD_FILE
        return is_payload or shown.get(path) != value or bool(sensitive and without(text, sensitive) != text)

    return {path: value for path, value in leaves(written) if is_secret(path, value)}


def _is_free_text(path: FieldPath, parent: Any) -> bool:
    field = field_among(_FREE_TEXT, path)
    return field is not None and (
        field != "value" or ("attribute" in parent and parent.get("operator", "=") in ("=", "==", "!="))
    )


def _secret_traits(node: Node) -> Iterator[tuple[str, str]]:
    for kind, traits in (("meta", node.meta), ("attr", node.attributes)):
        for key, value in traits.items():
            if _is_secret_trait(key, value):
                yield f"{kind}.{key}", value


@lru_cache(maxsize=4096)  # nodes have most of their traits in common
def _is_secret_trait(key: str, value: str) -> bool:
    return masked({key: value})[key] != value and not SEAL.search(value)


def _with_traits(node: Node, changed: Mapping[str, str]) -> Node:
    if not changed:
        return node
    meta = {key: changed.get(f"meta.{key}", value) for key, value in node.meta.items()}
    attributes = {key: changed.get(f"attr.{key}", value) for key, value in node.attributes.items()}
    return replace(node, meta=meta, attributes=attributes)


def _edited(snapshot: Snapshot, edits: Callable[[JobRecord, Job], _Edits], nodes: Iterable[Node]) -> Snapshot:
    """Versions follow their jobs: they are quick digests, from which a sealed value could be guessed too."""
    renamed: dict[tuple[str, str, int, str], str] = {}

    def edited(record: JobRecord, job: Job) -> Job:
        if not ((changes := edits(record, job)) or job.secret_params):
            return job
        data = job.written(exclude={"version_aliases", "secret_params"})
        for path, value in changes.items():
            _parent(data, path)[path[-1]] = value
        result = Job.model_validate(data)
        for group, version in job.versions.items():
            for at, part in enumerate(version):
                renamed[job.id, group, at, part] = result.versions[group][at]
        return result

    def following(one: Instance) -> Instance:
        version = Version(*(renamed.get((one.job, one.group, at, part), part) for at, part in enumerate(one.version)))
        return one if version == one.version else replace(one, version=version)

    records = {name: record.with_specs(partial(edited, record)) for name, record in snapshot.records.items()}
    resealed = {job for job, *_ in renamed}
    instances = tuple(following(one) if one.job in resealed else one for one in snapshot.cluster.instances)
    cluster = replace(snapshot.cluster, nodes=tuple(nodes), instances=instances)
    return replace(snapshot, cluster=cluster, records=records)
