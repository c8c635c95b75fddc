"""A watch's transactions, side by side under one lock, so that a slow job holds up only those that need its room.

Each has a thread, but only one thread runs at any time: a transaction hands over whenever it waits for the cluster.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import replace

from reconciler.apply import signals
from reconciler.apply.keep_going import Failure, PartlyAppliedError
from reconciler.apply.pauses import PAUSE
from reconciler.apply.settling import describe
from reconciler.apply.transaction import Transaction
from reconciler.cluster.instance import Instance
from reconciler.cluster.snapshot import Cluster, Snapshot
from reconciler.errors import LockedError, ReconcilerError, UnsettledError
from reconciler.plan.check.replay import Replay
from reconciler.plan.model import Plan
from reconciler.plan.split.footprints import Footprint
from reconciler.plan.split.parts import replayed, split_plan
from reconciler.plan.split.stages import only, without
from reconciler.planner.desired import Desired
from reconciler.store.records import take_snapshot
from reconciler.text.events import Event, Listener
from reconciler.text.wording import some_of
from reconciler.workspace.watch.loop import Backoff

MOST_LANES = 32


class _Lane:
    """One part of a plan, as a transaction that can be left waiting."""

    def __init__(self, transaction: Transaction, part: Plan, snapshot: Snapshot) -> None:
        self.part, self.footprint, self.name = part, Footprint(part, snapshot.cluster), some_of(list(part.records))
        self.wake_at, self.is_over = 0.0, False
        self.error: BaseException | None = None
        self._listener, self._is_interrupted, self._must_reclaim = transaction.listener, False, False
        self._transaction = replace(transaction.beside(), listener=self._tell)
        self._go, self._back = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._run, args=(snapshot,), daemon=True).start()

    def resume(self, *, must_reclaim: bool, is_interrupted: bool) -> None:
        """Return once it waits again, or is over."""
        self._must_reclaim, self._is_interrupted = must_reclaim, is_interrupted
        self._go.release()
        self._back.acquire()

    def _run(self, snapshot: Snapshot) -> None:
        PAUSE.set(self._pause)
        self._go.acquire()
        try:
            self._transaction.apply(self.part, snapshot, wait=True)
        except BaseException as error:
            self.error = error
        self.is_over = True
        self._back.release()

    def _pause(self, seconds: float) -> None:
        self.wake_at = time.monotonic() + seconds
        self._back.release()
        self._go.acquire()
        if self._must_reclaim:
            Context().run(self._transaction.reclaim)  # in which nothing pauses
        if self._is_interrupted:
            signals.pass_on()

    def _tell(self, event: Event) -> None:
        self._listener(event._replace(text=f"{self.name}: {event.text}"))


class Lanes:
    """What is under way while a watch holds the lock. `look_again` is a further round, which may start more."""

    def __init__(self, backoff: Backoff, listener: Listener, interval: float, look_again: Callable[[], None]) -> None:
        self._backoff, self._listener, self._interval, self._look_again = backoff, listener, interval, look_again
        self.holder: Transaction | None = None
        """The one that has taken the lock."""
        self._running: list[_Lane] = []
        self._latest: _Lane | None = None
        self._fatal: BaseException | None = None
        self._cut_short: list[Failure] = []
        self._applied: list[str] = []
        self._is_interrupted, self._complaint = False, ""

    def around(self, desired: Desired, cluster: Cluster) -> Desired:
        busy = frozenset(job for lane in self._running for job in lane.part.records)
        return replace(desired, busy=busy, reserved=self._stand_ins(cluster))

    def startable(self, plan: Plan, cluster: Cluster) -> Plan:
        """Less what must wait for the lanes that run, and would otherwise be shown in every round."""
        if not self._running:
            return plan
        parts = [part for part in _parts(plan, cluster) if self._may_start(part, cluster)]
        return only(plan, {job for part in parts for job in part.records})

    def start(self, transaction: Transaction, plan: Plan, snapshot: Snapshot) -> None:
        """What cannot start yet is left to a later round."""
        for number, part in enumerate(_parts(plan, snapshot.cluster)):
            self._heed()
            if self._is_ending or len(self._running) >= MOST_LANES:
                return
            fresh = take_snapshot(transaction.provider, part.specs) if number else snapshot
            if not self._running or self._may_start(part, fresh.cluster):
                self._running.append(lane := _Lane(transaction, part, fresh))
                self._resume(lane)

    @contextmanager
    def under(self, holder: Transaction) -> Iterator[None]:
        """It is left only once no lane runs any more."""
        self.holder = holder
        try:
            yield
        finally:
            self._finish()
            self.holder = None

    def _finish(self) -> None:
        """Raise what ends the watch, or its round."""
        next_round = time.monotonic() + self._interval
        while self._running:
            try:
                self._heed()
                for lane in [lane for lane in self._running if lane.wake_at <= time.monotonic()]:
                    self._resume(lane)
                if self._running and time.monotonic() >= next_round:
                    self._round()
                    next_round = time.monotonic() + self._interval
                wake_at = min((lane.wake_at for lane in self._running), default=0)
                time.sleep(max(min(wake_at, next_round) - time.monotonic(), 0))
            except KeyboardInterrupt:
                self._note_signal()
        if self._fatal:
            raise self._fatal from (KeyboardInterrupt() if self._is_interrupted else self._fatal.__cause__)
        if self._cut_short:
            raise PartlyAppliedError(self._applied, self._cut_short, [], interrupted=True)
        if self._is_interrupted:
            raise KeyboardInterrupt

    @property
    def _is_ending(self) -> bool:
        return self._is_interrupted or self._fatal is not None

    def _heed(self) -> None:
        """A first signal must not strike this thread while another runs. Each lane is told of it in its turn."""
        try:
            signals.heed()
        except KeyboardInterrupt:
            self._note_signal()
        signals.hold()

    def _note_signal(self) -> None:
        self._is_interrupted = True
        try:
            signals.leave_if_repeated()
        except KeyboardInterrupt as error:
            self._running.clear()
            raise UnsettledError(
                "a second signal came, and the apply is not settled\nRun 'reconciler recover'."
            ) from error

    def _round(self) -> None:
        if self._is_ending:
            return
        self._latest = None
        try:
            self._look_again()
            self._complaint = ""
        except Exception as error:  # of any kind, as the lanes must not be left half way
            self._is_interrupted |= isinstance(error.__cause__, KeyboardInterrupt)
            if isinstance(error, UnsettledError | LockedError) or not isinstance(error, ReconcilerError | OSError):
                self._fatal = error
            elif str(error) != self._complaint:
                self._listener(Event(f"Error: {error}"))
            self._complaint = str(error)

    def _resume(self, lane: _Lane) -> None:
        is_other, self._latest = self._latest is not lane, lane
        lane.resume(must_reclaim=is_other, is_interrupted=self._is_interrupted)
        if not lane.is_over:
            return
        self._running.remove(lane)
        error = lane.error
        is_signal = isinstance(error, KeyboardInterrupt) or isinstance(error and error.__cause__, KeyboardInterrupt)
        self._is_interrupted |= is_signal
        if error is None:
            self._applied += lane.part.records
            self._backoff.note_restarts(lane.part)
        elif isinstance(error, UnsettledError | LockedError):
            self._fatal = error
        elif isinstance(error, Exception) and is_signal:
            self._cut_short.append(Failure(lane.part, error))
        elif isinstance(error, Exception):
            self._listener(Event(f"Error: {lane.name} was not applied: {describe(error)}"))
            self._backoff.note_failure(lane.part, Failure(lane.part, error).culprits)

    def _stand_ins(self, cluster: Cluster) -> tuple[Instance, ...]:
        return tuple(one for lane in self._running for one in lane.footprint.stand_ins(cluster))

    def _may_start(self, part: Plan, cluster: Cluster) -> bool:
        if any(lane.footprint.could_spare(part, cluster) for lane in self._running):
            return False
        crowded = replace(cluster, instances=(*cluster.instances, *self._stand_ins(cluster)))
        return replayed(Replay(part, crowded), [part]) is not None


def _parts(plan: Plan, cluster: Cluster) -> list[Plan]:
    """A job that comes after one which this plan starts is left to a round that finds that one ready."""
    starting = {action.job for action in plan.actions if action.verb == "place"}
    later = {job.job for job in plan.jobs if starting.intersection(job.after)}
    rest = without(plan, later, cluster) if later else plan
    return split_plan(rest, cluster) if rest.records else []
