"""All that is needed to finish or undo an apply, written before the apply acts. It holds no secret."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import field
from itertools import count
from typing import NamedTuple

from reconciler.cluster.instance import Instance
from reconciler.cluster.snapshot import JobRecord
from reconciler.errors import ConflictError
from reconciler.formats.envelope import DamagedError, Format
from reconciler.frozen import frozen
from reconciler.plugins import Store
from reconciler.spec.config import Policy
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job
from reconciler.store.keys import Key
from reconciler.store.lock import Lock, LockLostError
from reconciler.store.origin import Commit, encodable

# Recovery goes by these two stored steps, so they cannot be reworded. Any other step is only shown.
SUCCEEDED = "succeeded"
ROLLED_BACK = "rolled back"

_INTENT_KEY = "journal"
_BESIDE_PREFIX = "beside/"
# Apart from the intent, which is large and written once. It is never deleted, so that it never looks untouched.
_PROGRESS_KEY = "progress"


@frozen(kw_only=True)
class Intent:
    """What an apply is about to do, and what was there before."""

    id: str
    holder: str
    started: float
    commit: Commit | None = None
    command: str = "apply"
    changes: Mapping[str, str] = field(default_factory=dict)
    """How each touched job changes. With `command` and `summary`, it is for the history."""
    summary: Mapping[str, int] = field(default_factory=dict)
    policy: Policy
    before: tuple[Instance, ...]
    """The instances of the touched jobs."""
    records: Mapping[str, JobRecord | None]
    """The touched jobs, and what to record for each on success."""
    inputs: Inputs
    placeholders: tuple[str, ...] = ()
    """Those of the touched jobs, before and after. The provider keeps a value only while a record needs it."""
    ended: tuple[str, ...]
    """Instances to clear away on success, which have ended or may end. Until then they prove that work was done."""
    unpromoted: tuple[str, ...] = ()
    """The touched jobs whose last updates had come no further than their canaries."""
    forgotten: tuple[str, ...] = ()
    """The jobs to give up on success."""
    submits: bool = False
    """Whether it submits or withdraws whole jobs."""

    @property
    def specs(self) -> list[Job]:
        """Of the touched jobs that remain."""
        return [record.spec for record in self.records.values() if record]


@frozen()
class Progress:
    """How far an apply has come."""

    id: str
    """The intent that counts. Any other was written by a holder who had been taken over."""
    step: str
    nonce: str
    findings: tuple[str, ...] = ()
    beside: Mapping[int, tuple[str, str, tuple[str, ...]]] = field(default_factory=dict)
    """By slot, the id, step and findings of each further apply that a watch has under way."""


class Unsettled(NamedTuple):
    """An apply that is under way, or was interrupted."""

    intent: Intent
    step: str
    findings: tuple[str, ...] = ()
    """Why it is rolled back, and then what could not be restored: whoever finishes the rollback must tell them."""


_INTENT = Format("journal", Intent, version=3)
_PROGRESS = Format("journal's progress", Progress)


class Journal:
    """The stored intent and progress of the present apply.

    Opening it takes it over. Every write is conditional, so from then on no earlier holder gets past a `note`.
    """

    def __init__(self, store: Store, lock: Lock) -> None:
        self._store, self._lock, self._progress_key = store, lock, Key(store, _PROGRESS_KEY)
        self._slot: int | None = 0
        while True:
            self._intent_keys: dict[int, Key] = {}
            self._open = _read(store, self._intent_keys, self._progress_key)
            lock.confirm()  # after the read, so that a holder who pauses here finds the progress changed
            with suppress(ConflictError):  # the earlier holder is still at work
                self._write_progress(self._open)
                return

    @staticmethod
    def find(store: Store) -> Unsettled | None:
        """Look without taking over."""
        return next(iter(Journal.find_all(store)), None)

    @staticmethod
    def find_all(store: Store) -> list[Unsettled]:
        return list(_read(store, {}, Key(store, _PROGRESS_KEY)).values())

    @property
    def unsettled(self) -> Unsettled | None:
        return None if self._slot is None else self._open.get(self._slot)

    def all_unsettled(self) -> list["Journal"]:
        return [self.beside(slot) for slot in self._open]

    def beside(self, slot: int | None = None) -> "Journal":
        """For an apply of other jobs under the same lock. All share one progress, so they are taken over at once."""
        other = copy(self)
        other._slot = slot
        return other

    @property
    def token(self) -> str:
        """For `Provider.claim`. It sorts after that of every earlier note, whoever made it."""
        return f"{self._progress_key.revision:020d}"

    def begin(self, intent: Intent) -> None:
        self._slot = slot = next(one for one in count() if one not in self._open)
        self._open[slot], key = Unsettled(intent, "begin"), _intent_key(self._store, self._intent_keys, slot)
        while True:
            key.read()
            self.note("begin")
            with suppress(ConflictError):  # an earlier holder has woken up with an intent that does not count
                return key.write(_INTENT.dump(intent))

    def note(self, step: str, findings: Sequence[str] = ()) -> None:
        """Without `findings`, the earlier ones stay."""
        assert self.unsettled and self._slot is not None
        self.require_lock()
        reached = self.unsettled._replace(
            step=step, findings=tuple(map(encodable, findings)) or self.unsettled.findings
        )
        try:
            self._write_progress(self._open | {self._slot: reached})
        except ConflictError:
            raise LockLostError from None
        self._open[self._slot] = reached

    def require_lock(self) -> None:
        if self._lock.is_lost:
            raise LockLostError

    def close(self) -> None:
        assert self._slot is not None
        with suppress(ConflictError):  # a successor has settled it, and begun its own
            self._intent_keys[self._slot].write(None)
        self._open.pop(self._slot, None)

    def abandon(self) -> None:
        """Close an apply that has not acted, whether or not its intent was written."""
        assert self._slot is not None
        begun = self._open.pop(self._slot, None)
        if begun and self._intent_keys[self._slot].read() == _INTENT.dump(begun.intent):
            self.close()

    def _write_progress(self, reached: Mapping[int, Unsettled]) -> None:
        beside = {slot: (at.intent.id, at.step, at.findings) for slot, at in reached.items()}
        intent_id, step, findings = beside.pop(0, ("", "idle", ()))
        self._progress_key.write(_PROGRESS.dump(Progress(intent_id, step, uuid.uuid4().hex, findings, beside)))


def _intent_key(store: Store, known: dict[int, Key], slot: int) -> Key:
    return known.setdefault(slot, Key(store, f"{_BESIDE_PREFIX}{slot}" if slot else _INTENT_KEY))


def _read(store: Store, intent_keys: dict[int, Key], progress_key: Key) -> dict[int, Unsettled]:
    # The progress first: it is what a take-over is conditional on.
    stored_progress, stored = progress_key.read(), {0: _intent_key(store, intent_keys, 0).read()}
    if stored_progress is None and stored[0] is None:
        return {}
    if stored_progress is None and (stored_progress := progress_key.read()) is None:
        raise DamagedError("the journal is damaged: it does not say how far its apply came")
    try:
        progress = _PROGRESS.load(stored_progress, "the journal")
    except DamagedError:
        if stored[0] is None and not store.read(_BESIDE_PREFIX):  # it speaks of no apply
            return {}
        raise
    stored |= {slot: _intent_key(store, intent_keys, slot).read() for slot in progress.beside}
    reached = {0: (progress.id, progress.step, progress.findings), **progress.beside}
    intents = {slot: _INTENT.load(text, "the journal") for slot, text in stored.items() if text is not None}
    return {slot: Unsettled(one, *reached[slot][1:]) for slot, one in intents.items() if one.id == reached[slot][0]}
