"""Instances that a workspace has forgotten. They are nobody's, until a job of their name says `adopt`."""

from collections.abc import Collection, Iterable, Sequence

from reconciler.plugins import Instance, Job, JobStatus, ProviderError, Unowned
from reconciler_sqlite.state import State

NOBODY = ""
"""In the place of a workspace, whose name is never empty."""


class UnownedJobs:
    """Gives jobs up, and takes over those that have been observed for adoption."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._adopted: set[str] = set()

    def instances(self) -> list[Instance]:
        return self._state.instances_of(NOBODY)

    def to_adopt(self, declared: Sequence[Job], unowned: Iterable[Instance]) -> dict[str, JobStatus]:
        """Raises for a job that would run beside its forgotten self."""
        jobs, found = {job.id: job for job in declared}, dict[str, JobStatus]()
        for one in (one for one in unowned if one.job in jobs):
            if jobs[one.job].adopt:
                found[one.job] = JobStatus(unowned=Unowned("", None))
            elif one.is_live:
                advice = "take it over with 'adopt: true', or give yours another name"
                raise ProviderError(f"{one.job} was forgotten, and still runs; {advice}")
        self._adopted.update(found)
        return found

    def adopt(self, claimed: Collection[str]) -> None:
        if jobs := self._adopted.intersection(claimed):
            self._hand_over(jobs, NOBODY, self._state.workspace)

    def give_up(self, jobs: Collection[str]) -> None:
        self._hand_over(jobs, self._state.workspace, NOBODY)

    def _hand_over(self, jobs: Collection[str], old: str, new: str) -> None:
        self._state.hand_over([one.id for one in self._state.instances_of(old) if one.job in jobs], old, new)
