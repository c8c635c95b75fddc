"""The published policy, and each namespace's ledger, in which its workspaces post what they run, await and reserve."""

import random
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import field, replace
from typing import NamedTuple

from reconciler.cluster.resources import NOTHING, Resources, added_up
from reconciler.cluster.shared import Holding, Shared, Wait
from reconciler.cluster.snapshot import Cluster
from reconciler.errors import ConflictError, ReconcilerError
from reconciler.formats.envelope import DamagedError, Format
from reconciler.frozen import frozen
from reconciler.plugins import Provider, SharedStore, Sharer, Write
from reconciler.spec.config import Policy
from reconciler.spec.job import namespace_of

WAIT_SECONDS = 3600.0
"""A wait that is not posted again for so long has been abandoned."""

_MOST_STARTS = 200_000
_POLICY = "policy"
_TRIES = 30


@frozen()
class _Published:
    """The stored policy, and whose it is."""

    policy: Policy
    workspace: str
    tenant: str


@frozen(kw_only=True)
class Reserved:
    """What one transaction holds of one namespace's quota."""

    amount: Resources
    """How far it may yet raise the namespace's use above what can be observed."""
    until: float
    lock: str
    """The id of the workspace's lock that it runs under."""
    serves: tuple[str, ...] = ()
    """The claims that it evicts for."""
    firm: Resources = NOTHING
    """As `amount`, for the work that is never evicted."""


@frozen()
class Stake:
    """One workspace's part of one ledger."""

    waits: tuple[Wait, ...] = ()
    reserved: Mapping[str, Reserved] = field(default_factory=dict)
    """By transaction, as a watch has several at once."""
    holding: Holding = field(default_factory=Holding)
    """It does not lapse, as the work runs on."""


@frozen()
class _Stakes:
    """A stored ledger."""

    stakes: Mapping[str, Stake] = field(default_factory=dict)


class Ledger(NamedTuple):
    """The stakes in one namespace that have not lapsed, by tenant."""

    stakes: Mapping[str, Stake]
    revision: int
    is_damaged: bool = False


_PUBLISHED = Format("published policy", _Published)
_LEDGER = Format("ledger", _Stakes)


class Board:
    """One workspace's access to what all of them share."""

    def __init__(self, store: SharedStore) -> None:
        self._store, self.tenant = store, store.tenant

    @classmethod
    def of(cls, provider: Provider) -> "Board | None":
        return cls(provider.shared_store()) if isinstance(provider, Sharer) else None

    def added_to(self, cluster: Cluster) -> Cluster:
        if not (entry := self._store.read([_POLICY]).get(_POLICY)):
            return cluster
        published = _PUBLISHED.load(entry.value, "the published policy")
        ledgers = self.ledgers(published.policy.namespaces)
        stakes = [(tenant, stake) for ledger in ledgers.values() for tenant, stake in sorted(ledger.stakes.items())]
        shared = Shared(
            policy=published.policy,
            publisher=published.workspace,
            revision=entry.revision,
            is_ours=published.tenant == self.tenant,
            waits=tuple(wait for tenant, stake in stakes if tenant != self.tenant for wait in stake.waits),
            own_waits=tuple(wait for tenant, stake in stakes if tenant == self.tenant for wait in stake.waits),
            holdings={name: self._others_holding(one) for name, one in ledgers.items()},
            own_holdings={name: self.stake_in(one).holding for name, one in ledgers.items()},
        )
        damaged = (
            f"the claims of the namespace {name} are damaged, and are ignored until an apply there posts them again"
            for name, ledger in ledgers.items()
            if ledger.is_damaged
        )
        return replace(cluster, shared=shared, warnings=(*cluster.warnings, *damaged))

    def ledgers(self, namespaces: Iterable[str]) -> dict[str, Ledger]:
        """What one team has written must not stop the others, so a ledger that cannot be parsed is empty."""
        names = sorted(namespaces)
        entries, found = self._store.read([_key(name) for name in names]), {}
        for name in names:
            value, revision = entries.get(_key(name), (None, 0))
            try:
                stakes = _LEDGER.load(value, f"the ledger of the namespace {name}").stakes if value else {}
                found[name] = Ledger({key: _live(_unpacked(one), name) for key, one in stakes.items()}, revision)
            except DamagedError:
                found[name] = Ledger({}, revision, is_damaged=True)
        return found

    def stake_in(self, ledger: Ledger) -> Stake:
        return ledger.stakes.get(self.tenant, Stake())

    def _others_holding(self, ledger: Ledger) -> Holding:
        each = [stake.holding for tenant, stake in ledger.stakes.items() if tenant != self.tenant]
        return Holding(added_up(one.firm for one in each), added_up(one.loose for one in each))

    def put(self, namespace: str, ledger: Ledger, change: Callable[[Stake], Stake]) -> None:
        """Change our stake, if nobody has written since the ledger was read."""
        stakes = {**ledger.stakes, self.tenant: change(self.stake_in(ledger))}
        value = _LEDGER.dump(_Stakes({tenant: _packed(one) for tenant, one in stakes.items() if one != Stake()}))
        self._store.write(Write(_key(namespace), value, ledger.revision))

    def change(self, namespace: str, change: Callable[[Stake], Stake]) -> None:
        for turn in range(_TRIES):
            with suppress(ConflictError):
                return self.put(namespace, self.ledgers([namespace])[namespace], change)
            time.sleep(random.uniform(0, 0.02 * turn))
        raise ConflictError(f"other applies keep writing to the ledger of the namespace {namespace}")

    def publish(self, workspace: str, policy: Policy | None, earlier: Shared | None) -> None:
        """None withdraws it. The ledgers come first and go last, as a team may not be allowed to make its own."""
        names = policy.namespaces.keys() if policy else set[str]()
        for name, ledger in self.ledgers(names).items():
            with suppress(ConflictError):
                if not ledger.revision:
                    self._store.write(Write(_key(name), _LEDGER.dump(_Stakes()), 0))
        value = _PUBLISHED.dump(_Published(policy, workspace, self.tenant)) if policy else None
        try:
            self._store.write(Write(_POLICY, value, earlier.revision if earlier else 0))
        except ConflictError:
            found = self._store.read([_POLICY]).get(_POLICY)
            if (found.value if found else None) != value:  # or else only the answer was lost
                raise ReconcilerError("another apply has published a policy in the meantime; plan again") from None
        for name, ledger in self.ledgers(earlier.policy.namespaces.keys() - names if earlier else ()).items():
            with suppress(ConflictError):  # nobody reads it any more
                if ledger.revision:
                    self._store.write(Write(_key(name), None, ledger.revision))


def _key(namespace: str) -> str:
    return f"teams/{namespace}"


def _with_nodes(stake: Stake, stored: Callable[[tuple[str, ...], tuple[str, ...]], tuple[str, ...]]) -> Stake:
    """`stored` is given a claim's nodes, and the last that were named before."""
    waits, before = [], tuple[str, ...]()
    for wait in stake.waits:
        parts = []
        for part in wait.claim:
            parts.append(replace(part, nodes=stored(part.nodes, before)))
            before = part.nodes or before
        waits.append(replace(wait, claim=tuple(parts)))
    return replace(stake, waits=tuple(waits))


def _packed(stake: Stake) -> Stake:
    """Most claims of a team name the same nodes, which are then stored once."""
    return _with_nodes(stake, lambda nodes, before: () if nodes == before else nodes)


def _unpacked(stake: Stake) -> Stake:
    return _with_nodes(stake, lambda nodes, before: nodes or before)


def _live(stake: Stake, namespace: str) -> Stake:
    """A time far ahead counts as lapsed too, or a wrong clock could hold quota for years."""
    now = time.time()
    waits = tuple(one for one in stake.waits if abs(now - one.renewed) < WAIT_SECONDS and _is_sound(one, namespace))
    held = ((key, one) for key, one in stake.reserved.items() if 0 < one.until - now < WAIT_SECONDS)
    reserved = {
        key: replace(one, amount=one.amount.at_least(NOTHING), firm=one.firm.at_least(NOTHING)) for key, one in held
    }
    return Stake(waits, reserved, Holding(*(size.at_least(NOTHING) for size in stake.holding)))


def _is_sound(wait: Wait, namespace: str) -> bool:
    """A team can write only its own ledger, so it speaks only for that namespace."""
    counts = [*(one.starts for one in wait.wants), *(one.count for one in wait.claim)]
    sizes = [wait.total, *(one.size for one in wait.wants), *(s for one in wait.claim for s in (one.peak, one.steady))]
    is_sized = all(0 <= amount < 2**40 for size in sizes for amount in size.amounts().values())
    is_counted = all(count > 0 for count in counts) and sum(counts) <= _MOST_STARTS
    return namespace_of(wait.job) == namespace and is_sized and is_counted


def with_shared(provider: Provider, cluster: Cluster) -> Cluster:
    board = Board.of(provider)
    return board.added_to(cluster) if board else cluster
