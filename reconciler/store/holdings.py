"""Tell the other workspaces of a namespace how much of our work there could be given back, and how much could not."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reconciler.cluster.shared import Holding
from reconciler.cluster.shares import holdings_of
from reconciler.errors import ConflictError
from reconciler.plugins import Provider
from reconciler.store.records import read_records
from reconciler.store.shared import Board, Stake

_TRIES = 10


def post_holdings(provider: Provider, board: Board, namespaces: Collection[str]) -> None:
    """The ledgers are read before the cluster, so that nothing is written over what a later look has found."""
    for _ in range(_TRIES):
        ledgers = board.ledgers(namespaces)
        specs = {name: record.spec for name, record in read_records(provider.store).items()}
        held = holdings_of(provider.observe().instances, specs)
        with suppress(ConflictError):
            for name, ledger in ledgers.items():
                if _holding(held[name], stake := board.stake_in(ledger)) != stake:
                    board.put(name, ledger, partial(_holding, held[name]))
            return
    raise ConflictError("other applies keep writing to the ledgers")


def _holding(seen: Holding, stake: Stake) -> Stake:
    """A transaction that is under way has posted what it may come to hold."""
    firm = seen.firm.at_least(stake.holding.firm) if stake.reserved else seen.firm
    return replace(stake, holding=seen._replace(firm=firm))
