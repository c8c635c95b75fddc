"""Under a published policy, an apply first reserves the quota that it will take, so that no other takes it too."""

import random
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from reconciler.apply.course import Course
from reconciler.cluster.resources import NOTHING, Resources, added_up
from reconciler.cluster.shared import Holding
from reconciler.cluster.shares import (
    binding_policy,
    foreign_totals,
    others_firm,
    terms_of,
)
from reconciler.cluster.snapshot import Cluster, Snapshot
from reconciler.errors import ConflictError, ProviderError, ReconcilerError, RolledBackError, StalePlanError
from reconciler.plan.check.shares import loan_faults, policy_faults, quota_faults
from reconciler.plan.model import Plan
from reconciler.plugins import Provider
from reconciler.store.holdings import post_holdings
from reconciler.store.lock import Lock
from reconciler.store.shared import Board, Ledger, Reserved, Stake
from reconciler.text.wording import some_of

LEASE_SECONDS = 90.0
_RENEWAL_SECONDS = 15.0
_CLOCK_SKEW_SECONDS = 30.0
_TRIES = 30


@dataclass(eq=False)
class Reservation:
    """A lease on quota, as a context manager. It does nothing where no policy binds the plan."""

    provider: Provider
    plan: Plan
    snapshot: Snapshot
    transaction: str
    lock: Lock
    outlasts: bool
    """The cluster may start what was submitted after the apply has ended, so the lease is left to run out."""
    _held: set[str] = field(default_factory=set, init=False)
    _until: float = field(default=0, init=False)
    _released: threading.Event = field(default_factory=threading.Event, init=False)
    _renewer: threading.Thread | None = field(default=None, init=False)

    @property
    def cluster(self) -> Cluster:
        return self.snapshot.cluster

    def __enter__(self) -> Self:
        policy, board = binding_policy(self.plan.policy, self.cluster), Board.of(self.provider)
        if not (policy and board and self.cluster.shared):
            return self
        self._board, self._names = board, policy.namespaces.keys() & self.cluster.shared.policy.namespaces.keys()
        self._course = Course(self.plan, self.cluster)
        self._firm = Course.of_firm_work(self.plan, self.snapshot, [one.plan for one in self._beside])
        limited = (name for name in self._names if policy.namespaces[name].quota.limits)
        moved = (name for name in limited if {self._course.swing(name), self._firm.swing(name)} != {NOTHING})
        self._amounts = {name: self._course.swing(name) for name in sorted(moved)}
        if self._amounts:
            try:
                self._acquire()
            except BaseException:
                self._release()
                self._post_holdings()
                raise
            self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
            self._renewer.start()
            _UNDER_WAY.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._released.set()
        _UNDER_WAY.discard(self)
        with suppress(KeyboardInterrupt):
            if self._renewer:
                self._renewer.join()
            if not self.outlasts:
                self._release()
            if kind is RolledBackError:
                self._post_holdings()

    def require(self) -> None:
        if self._held and time.time() > self._until - _CLOCK_SKEW_SECONDS:
            raise ProviderError("the apply's reservation of quota could not be renewed, and another may have taken it")

    def _acquire(self) -> None:
        """The ledgers are read before the cluster, so what an apply has taken shows in the one or in the other.

        A write is conditional, which settles a race for one namespace's quota. Idle quota belongs to all of them, so
        an apply that finds another's ledger changed after its own write looks again.
        """
        ledgers = self._board.ledgers(self._names)
        for turn in range(_TRIES):
            if faults := list(self._faults(ledgers)):
                raise StalePlanError(f"the plan is stale: {some_of(faults, 10)}")
            try:
                self._until = time.time() + LEASE_SECONDS
                for name in self._amounts:
                    self._held.add(name)
                    self._board.put(name, ledgers[name], partial(self._with_lease, name, self._until))
            except ConflictError:
                time.sleep(random.uniform(0, 0.05 * turn))
                ledgers = self._board.ledgers(self._names)
                continue
            seen, ledgers = ledgers, self._board.ledgers(self._names)
            if all(name in self._amounts or seen[name].revision == one.revision for name, one in ledgers.items()):
                return
        raise StalePlanError("other applies keep reserving quota; try again")

    def _faults(self, ledgers: Mapping[str, Ledger]) -> Iterator[str]:
        plan, course = self.plan, self._course
        cluster = self._board.added_to(self.provider.observe(plan.specs))
        others = [
            (tenant, name, one)
            for name, ledger in ledgers.items()
            for tenant, stake in ledger.stakes.items()
            for one in stake.reserved.values()
            if tenant != self._board.tenant
        ]
        # Our own transactions beside this one are known exactly, so nothing that they have started counts twice.
        beside = [one._course.yet_to_take(self.cluster) for one in self._beside]
        amounts = [*((name, one.amount) for _, name, one in others), *(item for one in beside for item in one.items())]
        reserved = {name: added_up(amount for key, amount in amounts if key == name) for name in ledgers}
        yield from policy_faults(plan, cluster, course.before)
        for job in {job for _, _, one in others for job in one.serves}.intersection(self._serves):
            yield f"another apply is making room for {job}"
        busy = sorted({tenant for tenant, _, _ in others})
        why = f", with what the apply of {some_of(busy)} has reserved" if busy else ""
        yield from (one + why for one in quota_faults(plan, cluster, course.before, course.highest, reserved))
        yield from (one + why for one in loan_faults(plan, cluster, course.before, course.after, reserved))
        yield from (one + why for one in self._firm_faults(cluster, [(name, one.firm) for _, name, one in others]))

    def _firm_faults(self, cluster: Cluster, reserved: list[tuple[str, Resources]]) -> Iterator[str]:
        foreign, course = foreign_totals(self.plan.policy, cluster), self._firm
        beside = [item for one in self._beside for item in one._firm.yet_to_take(self.cluster).items()]
        for name, terms in terms_of(self.plan.policy, cluster).items():
            coming, own = (added_up(size for key, size in each if key == name) for each in (reserved, beside))
            taken = others_firm(cluster, name, foreign.get(name, NOTHING).plus(coming)).plus(own)
            for resource in terms.borrowable:
                was, used = (use[name].amount(resource) for use in (course.before, course.after))
                if used > was and used + taken.amount(resource) > terms.quota[resource]:
                    yield f"work that is never evicted would exceed the {resource} quota of the namespace {name}"

    @property
    def _beside(self) -> list["Reservation"]:
        return [one for one in _UNDER_WAY.copy() if one.lock is self.lock]

    @property
    def _serves(self) -> tuple[str, ...]:
        return tuple(sorted({one.winner for one in self.plan.actions if one.winner and one.gives_back}))

    def _with_lease(self, namespace: str, until: float, stake: Stake) -> Stake:
        """What was reserved under an earlier lock is left over from an apply that has ended."""
        lock = self.lock.lease.id
        amount, firm = self._amounts[namespace], self._firm.swing(namespace)
        own = Reserved(amount=amount, firm=firm, until=until, lock=lock, serves=self._serves)
        kept = {key: one for key, one in stake.reserved.items() if one.lock == lock}
        # This outlasts a crash. The loose part is told now, so that others do not take what starts to be firm.
        loose = self._course.after[namespace].minus(self._firm.after[namespace])
        holding = Holding(stake.holding.firm.at_least(self._firm.top(namespace)), loose)
        return replace(stake, reserved=kept | {self.transaction: own}, holding=holding)

    def _without_lease(self, stake: Stake) -> Stake:
        return replace(stake, reserved={key: one for key, one in stake.reserved.items() if key != self.transaction})

    def _keep_renewing(self) -> None:
        while not self._released.wait(_RENEWAL_SECONDS):
            with suppress(ReconcilerError):
                self.require()  # one that has run out may be another's by now
                until = time.time() + LEASE_SECONDS
                for name in self._amounts:
                    self._board.change(name, partial(self._with_lease, name, until))
                self._until = until

    def _release(self) -> None:
        for name in sorted(self._held):
            with suppress(ReconcilerError):  # it runs out by itself
                self._board.change(name, self._without_lease)

    def _post_holdings(self) -> None:
        """For when the plan has not come true."""
        with suppress(ReconcilerError):  # the next apply posts them
            if self._held:
                post_holdings(self.provider, self._board, self._held)


_UNDER_WAY: set[Reservation] = set()
