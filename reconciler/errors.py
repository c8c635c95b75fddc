"""Every error that a user is meant to read, and the exit codes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from reconciler.text.wording import counted, plural, some_of

_LONGEST_MESSAGE = 1000


class ExitCode(IntEnum):
    """What a command exits with."""

    OK = 0
    ERROR = 1
    CHANGES = 2
    PARTLY_PLACED = 3
    NOT_PLACED = 4
    ROLLED_BACK = 5
    STALE_OR_LOCKED = 6
    UNSETTLED = 7
    FAILED = 8


class ReconcilerError(Exception):
    """Something is wrong, and nothing was changed, unless a subclass says otherwise."""

    exit_code = ExitCode.ERROR


@dataclass(frozen=True, order=True)
class Problem:
    """One mistake in one place of a file."""

    file: str
    line: int
    column: int
    field: str
    message: str
    job: str = ""
    """The job that the value reached, if that was put together from bases or parameters."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        message = f"{self.message} (in the job {self.job})" if self.job else self.message
        return ": ".join(part for part in (place, self.field, message) if part)


class WorkspaceError(ReconcilerError):
    """The workspace's files have mistakes. `problems` lists them in file order."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        reached: dict[Problem, list[str]] = {}
        for problem in sorted(set(problems)):  # a mistake in a base is one mistake, however many jobs it reaches
            shown = replace(problem, message=_shortened(problem.message), job="")
            reached.setdefault(shown, []).extend(filter(None, [problem.job]))
        self.problems = [
            replace(one, message=f"{one.message} (in the {plural('job', len(jobs))} {some_of(jobs)})") if jobs else one
            for one, jobs in reached.items()
        ]
        heading = f"the workspace has {counted(len(self.problems), 'mistake')}"
        super().__init__("\n".join([heading, *map(str, self.problems)]))


def _shortened(message: str) -> str:
    """Only once its secrets are masked, as half of one is not recognised."""
    if len(message) <= _LONGEST_MESSAGE:
        return message
    return f"{message[: _LONGEST_MESSAGE // 4]}…{message[-_LONGEST_MESSAGE // 2 :]}"


class ProviderError(ReconcilerError):
    """The cluster could not be read, or refused a change. Its words may echo a request, so they are redacted."""

    def __init__(self, message: str = "") -> None:
        from reconciler.text.masking import redacted  # it compiles long patterns, which --help need not wait for

        super().__init__(redacted(message))


class ConflictError(ProviderError):
    """A conditional write found that someone else had written first."""


class StalePlanError(ReconcilerError):
    """What the plan touches has changed since it was made."""

    exit_code = ExitCode.STALE_OR_LOCKED


class LockedError(ReconcilerError):
    """Another apply holds the workspace's lock."""

    exit_code = ExitCode.STALE_OR_LOCKED


class RolledBackError(ReconcilerError):
    """The apply failed, and the jobs are back at their earlier versions."""

    exit_code = ExitCode.ROLLED_BACK


class FailedError(ReconcilerError):
    """The job that `wait` waits for has failed, or the time is up."""

    exit_code = ExitCode.FAILED


class UnsettledError(ReconcilerError):
    """The apply neither finished nor was rolled back. `recover` settles it."""

    exit_code = ExitCode.UNSETTLED
