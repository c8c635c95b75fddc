"""The definitions that each job has had before its present one. They have keys of their own, which no plan reads."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from os.path import commonprefix

from reconciler.formats.envelope import DamagedError, Format
from reconciler.frozen import frozen
from reconciler.plugins import Entry, Store, Write
from reconciler.spec.job import Job
from reconciler.text.masking import PLACEHOLDER

MOST_KEPT = 10

_PREFIX = "definitions/"


@frozen(kw_only=True)
class Superseded:
    """A job as it was defined until one apply, with placeholders for its sensitive values."""

    spec: Job | None
    """None if it is not kept, as it is too old or may hold a secret."""
    until: str
    """The id of that apply."""
    was_unpromoted: bool = False
    """It never got past its canaries, or never had room to start."""


_DEFINITIONS = Format("earlier definitions", list[Superseded], version=2)


class Definitions:
    """One reading of the earlier definitions of some jobs."""

    def __init__(self, store: Store, jobs: Collection[str]) -> None:
        found = store.read(_PREFIX + commonprefix(list(jobs))) if jobs else {}  # noqa: RUF071 (keys are no paths)
        self._entries = {key.removeprefix(_PREFIX): entry for key, entry in found.items()}

    def of(self, job: str) -> list[Superseded]:
        """Newest first."""
        entry = self._entries.get(job)
        return _DEFINITIONS.load(entry.value, f"the list of earlier definitions of {job}") if entry else []

    def readable(self, job: str) -> list[Superseded]:
        with suppress(DamagedError):  # then it starts anew
            return self.of(job)
        return []

    def writes(self, lists: Mapping[str, list[Superseded]]) -> list[Write]:
        stored = {job: self._entries.get(job, Entry("", 0)) for job in lists}
        texts = {job: _DEFINITIONS.dump(kept) if kept else "" for job, kept in lists.items()}
        return [
            Write(_PREFIX + job, text or None, stored[job].revision)
            for job, text in texts.items()
            if text != stored[job].value
        ]


def kept_placeholders(store: Store) -> set[str]:
    return {found[0] for entry in store.read(_PREFIX).values() for found in PLACEHOLDER.finditer(entry.value)}
