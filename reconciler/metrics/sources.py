"""A workspace's metric sources, queried side by side and never for longer than they are allowed."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from threading import Thread
from typing import NamedTuple, Self, TypeVar

from reconciler.loader.files import WorkspaceFiles
from reconciler.plugins.discovery import find_metric_source, schema_refusals
from reconciler.plugins.metrics import MetricError, MetricSource, Query, Sample
from reconciler.spec.base import typed
from reconciler.spec.rules.scaling import source_mistakes
from reconciler.spec.scaling import SourceChoice
from reconciler.spec.units import format_duration
from reconciler.text.masking import redacted

T = TypeVar("T")
Series = Sequence[Sample]


# A week at one a minute. Prometheus gives no more than 11,000.
_MOST_SAMPLES = 10_080
_QUERIES_AT_ONCE = 16
_LONGEST_PROBLEM = 300


def step_of(window: float) -> int:
    return math.ceil(window / _MOST_SAMPLES)


class Question(NamedTuple):
    """A query to one source, over a window that ends now."""

    source: str
    query: str
    window: float


class Metrics(NamedTuple):
    """The metric sources that a workspace declares, by name."""

    choices: Mapping[str, SourceChoice]
    sources: Mapping[str, MetricSource]

    @classmethod
    def declared_in(cls, files: WorkspaceFiles) -> Self:
        """Mistakes are added to `files.problems`."""
        if files.config is None:
            return cls({}, {})
        choices, document, sources = files.config.metrics, files.config_document, {}
        files.problems += [
            document.problem(*one) for one in source_mistakes(files.config.sizing.source, choices, ("sizing",))
        ]
        for name, choice in choices.items():
            try:
                kind = find_metric_source(choice.type)
            except LookupError as error:
                files.problems.append(document.problem(("metrics", name, "type"), str(error)))
                continue
            options = typed(choice.model_extra or {})
            if refusals := list(schema_refusals(options, kind.options_schema)):
                files.problems += [document.problem(("metrics", name, *at), why, at_key=True) for at, why in refusals]
            else:
                sources[name] = kind(options)
        return cls(choices, sources)

    def ask(
        self,
        questions: Sequence[Question],
        digest: Callable[[Question, Query, Sequence[Series]], T],
        least_timeout: float = 0,
    ) -> dict[Question, T | MetricError]:
        """`digest` reduces each answer as it comes, and may raise MetricError too."""
        answers: dict[Question, T | MetricError] = {}
        by_source = defaultdict(list)
        for question in dict.fromkeys(questions):
            by_source[question.source].append(question)

        def ask_one(question: Question, timeout: float) -> None:
            now = time.time()
            query = Query(question.query, now - question.window, now, step_of(question.window), timeout)
            try:
                answers[question] = digest(question, query, self.sources[question.source].read(query))
            except TimeoutError:
                return
            except Exception as error:  # not even a plugin's own fault may fail a plan
                text = str(error) if isinstance(error, MetricError) else f"{type(error).__name__}: {error}"
                answers[question] = MetricError(" ".join(redacted(text).split())[:_LONGEST_PROBLEM])

        def ask_source(name: str) -> None:
            waiting = by_source[name]
            for start in range(0, len(waiting), _QUERIES_AT_ONCE):
                batch = waiting[start : start + _QUERIES_AT_ONCE]
                _side_by_side([partial(ask_one, question, timeouts[name]) for question in batch], timeouts[name])
                if not any(question in answers for question in batch):
                    return  # the source is down, and the rest would only wait as long again

        timeouts = {name: max(self.choices[name].timeout, least_timeout) for name in by_source}
        _side_by_side([partial(ask_source, name) for name in by_source], None)
        late = {name: MetricError(f"no answer within {format_duration(timeout)}") for name, timeout in timeouts.items()}
        return {question: answers.get(question, late[question.source]) for question in questions}

    def close(self) -> None:
        for source in self.sources.values():
            source.close()


def _side_by_side(calls: Sequence[Callable[[], None]], timeout: float | None) -> None:
    """A pool's threads would keep the program from ending while a source hangs."""
    threads = [Thread(target=call, daemon=True) for call in calls]
    started = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(None if timeout is None else started + timeout - time.monotonic())
