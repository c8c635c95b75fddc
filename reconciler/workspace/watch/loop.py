"""The loop of `apply --watch`, and its memory of which jobs to leave alone for a while."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from reconciler.apply import signals
from reconciler.apply.keep_going import PartlyAppliedError
from reconciler.errors import ExitCode, ProviderError, ReconcilerError
from reconciler.frozen import frozen
from reconciler.plan.model import Cause, Plan
from reconciler.processors.scaling.autoscaling import unscaled
from reconciler.spec.job import Job
from reconciler.spec.units import format_duration
from reconciler.text.events import Event, Listener

FIRST_BACKOFF = 30.0
LONGEST_BACKOFF = 600.0
LONGEST_PAUSE_AFTER_ERRORS = 60.0


@frozen()
class _Delay:
    """How long one definition of a job is left alone."""

    spec: Job | None
    length: float
    until: float


class Backoff:
    """Which jobs a watch leaves alone after a failure: twice as long each time, unless the definition changes."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._delays: dict[str, _Delay] = {}
        self._warnings: tuple[str, ...] = ()

    def backed_off(self, plan: Plan, busy: Collection[str] = ()) -> frozenset[str]:
        """The `busy` jobs are being tried again, and so are in no plan."""
        now, specs = time.monotonic(), _definitions(plan)
        self._delays = {
            job: delay
            for job, delay in self._delays.items()
            if job in busy or (job in specs and specs[job] == delay.spec and now < delay.until + LONGEST_BACKOFF)
        }
        return frozenset(job for job, delay in self._delays.items() if now < delay.until)

    def note_failure(self, plan: Plan, jobs: Iterable[str]) -> None:
        specs = _definitions(plan)
        for job in sorted(jobs):
            length = min(2 * self._delays[job].length, LONGEST_BACKOFF) if job in self._delays else FIRST_BACKOFF
            self._delays[job] = _Delay(specs[job], length, time.monotonic() + length)
            self._listener(Event(f"{job} has failed, and is left alone for {format_duration(length)} or until edited"))

    def note_warnings(self, plan: Plan) -> None:
        """A plan with nothing to do is not shown, though a metric that has failed may be why there is nothing."""
        holds = (f"{job.job} is held, as {job.reasons[0]}" for job in plan.jobs if job.held_for)
        for warning in (warnings := (*plan.warnings, *holds)):
            if warning not in self._warnings:
                self._listener(Event(f"Warning: {warning}"))
        self._warnings = warnings

    def note_restarts(self, plan: Plan) -> None:
        """A service that dies after each good start is a loop too. Batch work has a limit of its own."""
        restarts = (action for action in plan.actions if (action.verb, action.cause) == ("place", Cause.FAILED))
        self.note_failure(plan, {action.job for action in restarts if not plan.spec_for(action).runs_to_completion})


def _definitions(plan: Plan) -> dict[str, Job | None]:
    """A count that moves with a metric is no edit, and ends no backoff."""
    return {job.job: job.spec and unscaled(job.spec) for job in plan.jobs}


def keep_reconciling(reconcile: Callable[[Backoff], None], interval: float, listener: Listener) -> NoReturn:
    """Ends only with a signal: as KeyboardInterrupt, or as the error of the apply that it cut short."""
    backoff, pause, complaint = Backoff(listener), interval, ""
    while True:
        try:
            reconcile(backoff)
            if complaint:
                listener(Event("the error has passed"))
            pause, complaint = interval, ""
        except (ReconcilerError, OSError) as error:
            if _was_interrupted(error):
                raise
            if str(error) != complaint:
                listener(Event(f"Error: {error}"))
            if isinstance(error, PartlyAppliedError):
                pause, complaint = interval, ""
                for failure in error.failures:
                    backoff.note_failure(failure.part, failure.culprits)
            else:
                pause, complaint = max(interval, min(2 * pause, LONGEST_PAUSE_AFTER_ERRORS)), str(error)
        signals.heed()
        time.sleep(pause)


@contextmanager
def when_refused(give_back: Callable[[], None]) -> Iterator[None]:
    """If a round ends in a mistake of the workspace's own, it still gives back what others claim."""
    try:
        yield
    except ReconcilerError as error:
        if error.exit_code == ExitCode.ERROR and not (isinstance(error, ProviderError) or _was_interrupted(error)):
            try:
                give_back()
            except ReconcilerError as second:
                if _was_interrupted(second):
                    raise
                if str(second) != str(error):
                    raise ReconcilerError(f"{error}\nNor can borrowed quota be given back: {second}") from second
        raise


def _was_interrupted(error: Exception) -> bool:
    return isinstance(error.__cause__, KeyboardInterrupt) or (
        isinstance(error, PartlyAppliedError) and error.interrupted
    )
