"""Remove the runs of periodic jobs that a cluster would keep for ever."""

from typing import cast

from reconciler.cluster.snapshot import Cluster
from reconciler.errors import ProviderError
from reconciler.plugins import Provider, Pruner
from reconciler.text.events import Event, Listener
from reconciler.text.wording import some_of


def prune_runs(provider: Provider, cluster: Cluster, listener: Listener) -> None:
    """Runs pile up while nothing changes, so this is no part of a transaction. Its failure stops no apply."""
    surplus = {job: one.launches.surplus for job, one in cluster.jobs.items() if one.launches and one.launches.surplus}
    try:
        if surplus:
            cast(Pruner, provider).prune(surplus)
    except ProviderError as error:
        listener(Event(f"the old runs of {some_of(sorted(surplus))} are left for the next apply: {error}"))
