"""Who applied what, when, from which commit, and how it ended. Only the latest applies are kept."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field, replace
from itertools import islice
from typing import Literal

from reconciler.formats.envelope import DamagedError, Format
from reconciler.frozen import frozen
from reconciler.plugins import Store
from reconciler.store.journal import Intent, Journal
from reconciler.store.keys import Key
from reconciler.store.origin import Commit, encodable

MOST_ENTRIES = 100

_KEY = "history"
_MOST_JOBS = 20
_LONGEST_DETAIL = 500

Outcome = Literal["applied", "rolled_back", "unsettled"]


@frozen(kw_only=True)
class HistoryEntry:
    """One apply, as `history` tells of it."""

    id: str
    by: str
    started: float
    ended: float | None = None
    commit: Commit | None = None
    command: str = "apply"
    outcome: Outcome = "unsettled"
    detail: str = ""
    """Why it was rolled back, and what was not restored; or the step that an unsettled apply has reached."""
    recovered_by: str | None = None
    jobs: Mapping[str, str] = field(default_factory=dict)
    """How each of the first few touched jobs changes."""
    more_jobs: int = 0
    summary: Mapping[str, int] = field(default_factory=dict)


_HISTORY = Format("history", list[HistoryEntry])


def read_history(store: Store) -> list[HistoryEntry]:
    """Newest first. An apply that is under way, or was interrupted, is shown from its journal."""
    unsettled, stored = Journal.find(store), Key(store, _KEY).read()
    entries = [] if stored is None else _HISTORY.load(stored, "the history")
    if unsettled:
        entries = _with(
            replace(_entry(unsettled.intent), detail=f"under way, or interrupted, at '{unsettled.step}'"), entries
        )
    return entries


def record_outcome(store: Store, intent: Intent, outcome: Outcome, detail: str, recovered_by: str | None) -> None:
    key, entries = Key(store, _KEY), []
    if (stored := key.read()) is not None:
        with suppress(DamagedError):  # then it starts anew
            entries = _HISTORY.load(stored, "the history")
    earlier = next((one for one in entries if one.id == intent.id), None)
    if earlier and not recovered_by:
        return  # a successor has settled it for us
    detail = earlier.detail if earlier else encodable(detail[:_LONGEST_DETAIL])
    entry = replace(_entry(intent), ended=time.time(), outcome=outcome, detail=detail, recovered_by=recovered_by)
    key.write(_HISTORY.dump(_with(entry, entries)))


def _entry(intent: Intent) -> HistoryEntry:
    return HistoryEntry(
        id=intent.id,
        by=intent.holder,
        started=intent.started,
        commit=intent.commit,
        command=intent.command,
        jobs=dict(islice(intent.changes.items(), _MOST_JOBS)),
        more_jobs=max(0, len(intent.changes) - _MOST_JOBS),
        summary=intent.summary,
    )


def _with(entry: HistoryEntry, entries: list[HistoryEntry]) -> list[HistoryEntry]:
    return [entry, *(one for one in entries if one.id != entry.id)][:MOST_ENTRIES]
