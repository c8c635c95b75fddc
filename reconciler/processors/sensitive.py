"""Placeholders change no task: a job that reads the same once its values are filled in restarts nothing.

That is how a running job is adopted, a value moves from a file into a variable, and the records of a release that kept
values in the clear are cleaned.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from reconciler.cluster.instance import Instance, by_job
from reconciler.cluster.snapshot import JobRecord, Snapshot
from reconciler.plan.model import Plan
from reconciler.planner.desired import Desired
from reconciler.processors.base import PlanInput, Processor, plan_writing
from reconciler.spec.base import FieldPath, leaves, typed, with_leaves
from reconciler.spec.job import Job
from reconciler.spec.placeholders import (
    Values,
    further_parts,
    may_hold_placeholder,
    revealed,
    stands_for,
    with_versions_of,
)
from reconciler.spec.secret_params import with_secret_params, with_secret_params_of
from reconciler.text.masking import PLACEHOLDER

# A shorter value would be found by chance.
_SHORTEST_SOUGHT = 4


class CleanRecords(Processor):
    """Takes sensitive values out of the stored records that hold them in the clear."""

    def before_plan(self, given: PlanInput) -> PlanInput:
        """Sees the values that are given, and puts placeholders for them into the snapshot's records."""
        stored, snapshot = given.snapshot.records, with_clean_records(given.snapshot, given.desired)
        changed = frozenset(name for name, record in snapshot.records.items() if record is not stored[name])
        return replace(given, snapshot=snapshot, cleaned=changed)

    def after_plan(self, plan: Plan, given: PlanInput) -> Plan:
        """Sees which records were cleaned, and adds them to those to write, even if their jobs do not change."""
        return plan_writing(plan, [job.job for job in plan.jobs if job.job in given.cleaned], given)


class VersionAliases(Processor):
    """Lets instances run on whose definition reads the same once its sensitive values are filled in."""

    def before_plan(self, given: PlanInput) -> PlanInput:
        """Sees the versions that instances and records bear, and sets the `version_aliases` of the wanted jobs."""
        desired, records = given.desired, given.snapshot.records
        found = by_job(given.snapshot.cluster.instances)
        jobs = tuple(as_it_runs(job, records.get(job.id), found[job.id], desired) for job in desired.jobs)
        return replace(given, desired=replace(desired, jobs=jobs))


def with_clean_records(snapshot: Snapshot, desired: Desired) -> Snapshot:
    """The records with placeholders for the sensitive values that they hold. The others stay the same objects."""
    jobs = chain(desired.jobs, (record.spec for record in snapshot.records.values()))
    if not (desired.values or any(job.secret_params for job in jobs)):
        return snapshot
    declared = {job.id: job for job in desired.jobs}
    records = {
        name: record.with_specs(partial(cleaned, declared=declared.get(name), values=desired.values))
        for name, record in snapshot.records.items()
    }
    return replace(snapshot, records=records)


def cleaned(job: Job, declared: Job | None, values: Values) -> Job:
    if job == declared:
        return job
    clean = _with_placeholders(job, declared, values) if values else job
    if declared:
        return with_secret_params_of(declared, clean, as_read=job)
    return with_secret_params(clean, clean.secret_params)


def _with_placeholders(job: Job, declared: Job | None, values: Values) -> Job:
    wanted = dict(leaves(declared.written())) if declared else {}
    filled = dict(leaves(revealed(declared, values).written())) if declared else {}
    further = further_parts(values)
    half_filled = dict(leaves(revealed(declared, further).written())) if declared and further else {}
    sought = sorted((one for one in values if len(values[one]) >= _SHORTEST_SOUGHT), key=lambda one: -len(values[one]))

    def clean(path: FieldPath, text: Any) -> Any:
        if path in wanted and text in (wanted[path], filled.get(path), half_filled.get(path, wanted[path])):
            return wanted[path]
        if isinstance(text, str) and may_hold_placeholder(path, text):
            for one in sought:
                text = text if PLACEHOLDER.search(text) else text.replace(values[one], one)
        return text

    data = job.written(exclude={"version_aliases"})
    result = typed(with_leaves(data, clean))
    return job if result == data else with_versions_of(Job.model_validate(result), job)


def as_it_runs(job: Job, record: JobRecord | None, instances: Sequence[Instance], desired: Desired) -> Job:
    """The job with an alias for each part that runs already under another digest."""
    specs, values = record.specs if record else (), desired.values
    aliases = {own: borne for spec in specs for own, borne in spec.version_aliases.items()}
    if not aliases and (not instances or job.versions.items() >= {(one.group, one.version) for one in instances}):
        return job
    if not (aliases or job.placeholders or (record and record.placeholders)):
        return job
    borne = {part: part for one in instances for part in one.version}
    for spec in specs:
        known = {**_recognised(spec, revealed(job, values), desired), **values}
        borne |= zip(_parts(revealed(spec, known)), _parts(spec), strict=True)
    sizes = (job, *map(job.sized_like, specs))  # a gang's size is part of its version
    pairs = (pair for one in sizes for pair in zip(_parts(one), _parts(revealed(one, values)), strict=True))
    found = {own: aliases.get(own) or borne.get(plain, own) for own, plain in pairs}
    aliases = {own: other for own, other in found.items() if own != other}
    return job.model_copy(update={"version_aliases": aliases}) if aliases else job


def _recognised(old: Job, new: Job, desired: Desired) -> dict[str, str]:
    """The values of placeholders that are no longer in use, where the new job has the same value in the same place."""
    if old.placeholders <= desired.values.keys():
        return {}
    texts, found = dict(leaves(new.written())), dict[str, str]()
    for path, text in leaves(old.written()):
        if isinstance(text, str) and (held := [one[0] for one in PLACEHOLDER.finditer(text)]):
            between = map(re.escape, PLACEHOLDER.split(text)[:: PLACEHOLDER.groups + 1])
            match = re.fullmatch("(.+?)".join(between), str(texts.get(path)), re.DOTALL)
            pairs = zip(held, match.groups() if match else (), strict=False)
            found |= {one: value for one, value in pairs if stands_for(one, value, desired.salt)}
    return found


def _parts(job: Job) -> list[str]:
    return [part for version in job.versions.values() for part in version]
