"""The workspace's lock: a lease that names its holder, and is renewed for as long as the holder lives."""

import random
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Self

from reconciler.errors import ConflictError, LockedError, ProviderError, ReconcilerError
from reconciler.formats.envelope import DamagedError, Format
from reconciler.frozen import frozen
from reconciler.plugins import Store
from reconciler.spec.units import format_duration
from reconciler.store.keys import Key
from reconciler.store.origin import whoami
from reconciler.text.events import Event, Listener

LEASE_SECONDS = 40.0
RENEWAL_SECONDS = 4.0
SILENCE_SECONDS = 10.0
"""How long a lease that has run out by our clock must be seen unrenewed, as the holder's clock may be behind."""

_KEY = "lock"
_LONGEST_PAUSE = 2.0


class LockLostError(LockedError):
    """The lock ran out, or was broken, while this process held it."""

    def __init__(self) -> None:
        super().__init__("the lock ran out or was broken, and another apply may have taken over; nothing was changed")


@frozen()
class Lease:
    """Who holds the lock, and until when."""

    id: str
    holder: str
    since: float
    until: float

    def __str__(self) -> str:
        since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(self.since))
        return f"{self.holder} since {since} (lock id {self.id})"


_LEASE = Format("lock", Lease)


class Lock:
    """The workspace's lock, as a context manager. It waits up to `timeout` seconds for a live holder."""

    def __init__(self, store: Store, timeout: float = 0.0, listener: Listener = lambda event: None) -> None:
        self._store, self._timeout, self._listener = store, timeout, listener
        self._key = Key(store, _KEY)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self.is_lost = False
        """As far as the last renewal could tell."""

    def __enter__(self) -> Self:
        deadline = time.monotonic() + self._timeout
        while True:
            self._await_vacancy(deadline)
            self.lease = Lease(uuid.uuid4().hex[:8], whoami(), time.time(), 0)
            try:
                self._renew()
                self._renewer.start()
                return self
            except ConflictError:
                continue
            except BaseException:
                self.__exit__()  # the write may have happened
                raise

    def __exit__(self, *_: object) -> None:
        self._released.set()
        # A lock that is left behind runs out by itself, so nothing here may change the outcome.
        with suppress(ProviderError, KeyboardInterrupt):
            if self._renewer.is_alive():
                self._renewer.join()
            if not self.is_lost and _is_lease(self._key.read(), self.lease.id):
                self._key.write(None)

    def confirm(self) -> None:
        if not _is_lease(Key(self._store, _KEY).read(), self.lease.id):
            raise LockLostError

    def _await_vacancy(self, deadline: float) -> None:
        """Runners' clocks differ, so only silence, timed on our own clock, proves that a holder is gone."""
        announced, revision, quiet_since, seems_live, pause = None, 0, 0.0, True, 0.1
        while held := _load(self._key.read()):
            now, left = time.monotonic(), held.until - time.time()
            if revision != self._key.revision:
                seems_live = announced is not None or 0 < left <= LEASE_SECONDS + RENEWAL_SECONDS
                revision, quiet_since = self._key.revision, now
            if now - quiet_since >= (LEASE_SECONDS if left > 0 else SILENCE_SECONDS):
                self._listener(Event(f"taking over the lock of {held.holder}, who has stopped renewing it"))
                return
            if seems_live and now >= deadline:
                raise LockedError(self._refusal(held))
            if announced != held.id:
                doing = "waiting for the lock" if seems_live else "checking whether anyone still renews the lock"
                self._listener(Event(f"{doing}, held by {held}"))
            announced, pause = held.id, min(pause * 1.3, _LONGEST_PAUSE)
            time.sleep(pause * random.uniform(0.5, 1))

    def _refusal(self, held: Lease) -> str:
        waited = f"still locked after {format_duration(self._timeout)}" if self._timeout else "locked"
        return (
            f"the workspace is {waited} by {held}\n"
            "--lock-timeout waits for it. If that process is gone, the lock ends within a minute,"
            f" or at once with 'reconciler force-unlock {held.id}'."
        )

    def _renew(self) -> None:
        self._key.write(_LEASE.dump(replace(self.lease, until=time.time() + LEASE_SECONDS)))

    def _keep_renewing(self) -> None:
        while not (self.is_lost or self._released.wait(RENEWAL_SECONDS)):
            try:
                self._renew()
            except ProviderError as error:
                self.is_lost = isinstance(error, ConflictError)


def force_unlock(store: Store, lock_id: str) -> None:
    key = Key(store, _KEY)
    while (stored := key.read()) is not None:
        with suppress(DamagedError):  # it has no id to go by
            if (held := _LEASE.load(stored, "the lock")).id != lock_id:
                raise ReconcilerError(f"the lock's id is not {lock_id}: it is held by {held}")
        with suppress(ConflictError):  # it has just been renewed
            return key.write(None)
    raise ReconcilerError("the workspace is not locked")


def _load(stored: str | None) -> Lease | None:
    try:
        return None if stored is None else _LEASE.load(stored, "the lock")
    except DamagedError as error:
        raise DamagedError("the lock is damaged; if no apply is running, use 'reconciler force-unlock any'") from error


def _is_lease(stored: str | None, lock_id: str) -> bool:
    with suppress(ReconcilerError):
        return stored is not None and _LEASE.load(stored, "the lock").id == lock_id
    return False
