"""A job remembers what its secret-looking parameters gave, so that this stays masked once the files have changed."""

from collections.abc import Iterable

from reconciler.spec.job import DERIVED, Job
from reconciler.spec.masked_job import without_params


def with_secret_params(job: Job, texts: Iterable[str]) -> Job:
    """With those of the texts that it holds, and no others."""
    held = _held(job, texts)
    return job if held == job.secret_params else job.model_copy(update={"secret_params": held})


def with_secret_params_of(declared: Job, stored: Job) -> Job:
    """So that the two are equal if they differ only in which of their values came from parameters."""
    gone = set(stored.secret_params).difference(_held(declared, stored.secret_params))
    return with_secret_params(stored, {*declared.secret_params, *gone})


def _held(job: Job, texts: Iterable[str]) -> tuple[str, ...]:
    if not (texts := sorted(texts)):
        return ()
    data = job.written(exclude=DERIVED)
    return tuple(text for text in texts if without_params(data, [text]) != data)
