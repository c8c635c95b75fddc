"""Keep the definitions that an apply replaces, for `rollback`."""

from collections.abc import Collection
from dataclasses import replace

from reconciler.cluster.snapshot import JobRecord
from reconciler.plugins import Store, Write
from reconciler.processors.scaling.autoscaling import unscaled
from reconciler.processors.sensitive import cleaned
from reconciler.spec.base import FieldPath, leaves
from reconciler.spec.job import Job
from reconciler.spec.masked_job import masked_job
from reconciler.spec.placeholders import Values, without_aliases
from reconciler.spec.secret_params import with_secret_params_of
from reconciler.store.definitions import MOST_KEPT, Definitions, Superseded
from reconciler.store.journal import Intent
from reconciler.store.records import records_of
from reconciler.text.masking import PLACEHOLDER


def is_same_definition(one: Job, other: Job) -> bool:
    """Neither a restart nor a count that scaling has set makes a new one."""
    return unscaled(_bare(with_secret_params_of(other, one))) == unscaled(_bare(other))


def superseded_writes(store: Store, intent: Intent, values: Values) -> list[Write]:
    """They go before the records, from which they are made. To make them twice does no harm."""
    touched = {
        name: record
        for name, record in intent.records.items()
        if record is None or record.spec.placeholders or intent.changes.get(name) in ("update", "adopt")
    }
    if not touched:
        return []
    stored, definitions = records_of(store, [name for name in touched if touched[name]]), Definitions(store, touched)
    lists = {
        name: _kept(definitions.readable(name), stored.get(name), record.spec, intent, values) if record else []
        for name, record in touched.items()
    }
    return definitions.writes(lists)


def kept_placeholders_of(store: Store, jobs: Collection[str]) -> set[str]:
    """Those that an apply of these jobs may leave without a use."""
    definitions = Definitions(store, jobs)
    specs = (one.spec for name in jobs for one in definitions.readable(name))
    return {placeholder for spec in specs if spec for placeholder in spec.placeholders}


def _kept(
    kept: list[Superseded], before: JobRecord | None, job: Job, intent: Intent, values: Values
) -> list[Superseded]:
    if before and not (kept and kept[0].until == intent.id):
        old = _without_secrets(before.spec, job, values)
        if not (old and is_same_definition(old, job)):
            kept = [Superseded(spec=old, until=intent.id, was_unpromoted=job.id in intent.unpromoted), *kept]
    if before and (job.placeholders - before.spec.placeholders or _secret_paths(job) - _secret_paths(before.spec)):
        kept = [replace(one, spec=one.spec and _without_secrets(one.spec, job, values)) for one in kept]
    # One more entry says how far back the others reach.
    return kept[:MOST_KEPT] + [replace(one, spec=None) for one in kept[MOST_KEPT : MOST_KEPT + 1]]


def _without_secrets(old: Job, job: Job, values: Values) -> Job | None:
    """None if it has what may be an earlier value, in the clear, where the job now has a secret."""
    if not (secret := _secret_paths(job)):
        return _bare(with_secret_params_of(job, old))
    old = _bare(cleaned(old, job, values))
    written = old.written()
    # A record of an earlier release has the values of variables in the clear, and perhaps in other places.
    shown, now = dict(leaves(masked_job(written))), dict(leaves(job.written()))
    for path, text in leaves(written):
        is_stray = job.placeholders and text not in (shown.get(path), now.get(path)) and path[-1] != "from_env"
        if (path in secret or is_stray) and not PLACEHOLDER.search(str(text)):
            return None
    return old


def _secret_paths(job: Job) -> set[FieldPath]:
    if not (job.placeholders or any(group.secret_names for group in job.groups.values())):
        return set()
    texts = dict(leaves(job.written()))
    from_env = {path[:-1] for path in texts if path[-3:-2] == ("env",) and path[-1] == "from_env"}
    return from_env | {path for path, text in texts.items() if PLACEHOLDER.search(str(text))}


def _bare(job: Job) -> Job:
    return without_aliases(job.as_declared().at_full_size())
