"""Right-sizing: the cpu and memory of each task, from what its instances have used."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reconciler.frozen import frozen
from reconciler.metrics.sources import Metrics, Question, Series, step_of
from reconciler.plugins.metrics import Metered, MetricError, Query, Resource
from reconciler.spec.job import Job
from reconciler.spec.scaling import Sizing, SizingRule
from reconciler.spec.units import LARGEST, format_duration

RESOURCES: tuple[Resource, ...] = ("cpu", "memory")

_PER_UNIT = {"cpu": 1, "memory": 2**20}
_SMALLEST = 10
# A size that covers the measure, and is this close to the recommendation, is not worth a restart.
_CLOSE_ENOUGH = 0.1
_LEAST_TIMEOUT = 120
_PLACEHOLDER = re.compile(r"\$\{(namespace|job|group|task|step)\}")


class Usage(NamedTuple):
    """What a task has used of one resource."""

    average: float
    percentile: float
    maximum: float
    history: float
    """In seconds."""


@frozen(kw_only=True)
class Size:
    """One resource of one task. Memory is in MiB."""

    job: str
    group: str
    task: str
    lifecycle: str | None
    resource: Resource
    current: int
    recommended: int
    strategy: str
    percentile: float
    usage: Usage | None = None
    problem: str | None = None
    """Why it is left as it is."""


class _History(NamedTuple):
    """The samples of one resource of a task, over all its instances."""

    values: "np.typing.NDArray[np.float64]"
    span: float
    age: float


class _Subject(NamedTuple):
    """One resource of a task that is to be sized, and the query for it."""

    size: Size
    sizing: Sizing
    question: Question | None
    is_brief: bool
    most: int


def size_tasks(jobs: Sequence[Job], defaults: Sizing, metrics: Metrics, provider: object) -> list[Size]:
    subjects = [subject for job in jobs for subject in _subjects(job, defaults, metrics, provider)]
    answers = metrics.ask([one.question for one in subjects if one.question], _history, _LEAST_TIMEOUT)
    return [_sized(one, answers[one.question]) if one.question else one.size for one in subjects]


def _subjects(job: Job, defaults: Sizing, metrics: Metrics, provider: object) -> Iterator[_Subject]:
    for name, group in job.groups.items():
        sizing = _overlaid(defaults, group.sizing)
        source = sizing.source or (next(iter(metrics.sources)) if len(metrics.sources) == 1 else None)
        for label, task, resource in ((*task, resource) for task in group.tasks.items() for resource in RESOURCES):
            if resource == "cpu" and group.implied.applied_to(label, task).resources.cores:
                continue  # whole cores take the place of `cpu`
            rule: SizingRule = getattr(sizing, resource)
            query, question, problem = rule.query, None, None
            if source and not query and isinstance(provider, Metered):
                query = provider.usage_query(metrics.choices[source].type, resource, job, name, label)
            if source and query:
                step = f"{step_of(sizing.window)}s"
                names = {"namespace": job.namespace, "job": job.name, "group": name, "task": label, "step": step}
                question = Question(source, _filled(query, names), sizing.window)
            elif source:
                problem = f"this provider has no query of its own; set sizing.{resource}.query"
            else:
                problem = "set sizing.source" if metrics.sources else "reconciler.yaml declares no 'metrics'"
            size = Size(
                job=job.id,
                group=name,
                task=label,
                lifecycle=task.lifecycle,
                resource=resource,
                current=getattr(task.resources, resource),
                recommended=getattr(task.resources, resource),
                strategy=rule.strategy or ("app-sizing-percentile" if resource == "cpu" else "app-sizing-max"),
                percentile=rule.percentile,
                problem=problem,
            )
            is_brief = job.runs_to_completion or bool(task.lifecycle and not task.sidecar)
            most = task.resources.memory_max if resource == "memory" else None
            yield _Subject(size, sizing, question, is_brief, most or LARGEST)


def _overlaid(defaults: Sizing, own: Sizing | None) -> Sizing:
    if own is None:
        return defaults
    rules = {
        resource: getattr(defaults, resource).model_copy(update=getattr(own, resource).model_dump(exclude_unset=True))
        for resource in RESOURCES
    }
    return defaults.model_copy(update={field: getattr(own, field) for field in own.model_fields_set} | rules)


def _filled(query: str, names: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: names[match[1]], query)


def _history(question: Question, query: Query, found: Sequence[Series]) -> _History:
    """The samples of all instances together."""
    samples = np.array([sample for series in found for sample in series], dtype=float).reshape(-1, 2)
    moments, values = samples[np.isfinite(samples[:, 1])].T
    if not len(values):
        raise MetricError("it has no history")
    return _History(values.copy(), float(np.ptp(moments)) + query.step, query.end - float(moments.min()))


def _sized(subject: _Subject, answer: _History | MetricError) -> Size:
    size, sizing = subject.size, subject.sizing
    if isinstance(answer, MetricError):
        return replace(size, problem=str(answer))
    values = answer.values / _PER_UNIT[size.resource]
    # The nearest rank: a value that was really seen.
    rank = math.ceil(len(values) * Fraction(repr(size.percentile)) / 100) - 1
    # A task that only runs for moments can never have a day of samples, but it can have been watched for a day.
    history = min(answer.age if subject.is_brief else answer.span, sizing.window)
    usage = Usage(float(values.mean()), float(np.partition(values, rank)[rank]), float(values.max()), history)
    if history < min(sizing.min_history, sizing.window - 2 * step_of(sizing.window)):
        lacks = f"it has {format_duration(round(history))} of history, and needs {format_duration(sizing.min_history)}"
        return replace(size, usage=usage, problem=lacks)
    measure = {"app-sizing-avg": usage.average, "app-sizing-max": usage.maximum}.get(size.strategy, usage.percentile)
    if (wanted := measure * (1 + sizing.headroom / 100)) > LARGEST:
        return replace(size, usage=usage, problem="no task can be that large; check the query's unit")
    recommended = min(max(math.ceil(round(wanted, 6)), min(_SMALLEST, size.current)), subject.most)
    is_close = measure <= size.current and abs(recommended - size.current) < _CLOSE_ENOUGH * size.current
    return replace(size, usage=usage, recommended=size.current if is_close else recommended)
