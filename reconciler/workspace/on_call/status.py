"""Gather what `status` shows."""

import time
from collections.abc import Callable
from dataclasses import replace

from reconciler.cluster.canaries import with_canaries
from reconciler.cluster.failures import failure_warnings, size_warnings
from reconciler.cluster.shares import borrowed_instances
from reconciler.cluster.snapshot import Cluster
from reconciler.cluster.status import Status
from reconciler.errors import ReconcilerError
from reconciler.plugins import Provider
from reconciler.spec.config import Policy
from reconciler.store.outcomes import Outcomes
from reconciler.store.records import read_records
from reconciler.store.shared import with_shared
from reconciler.text.masking import conceal_variables
from reconciler.workspace.lookup import find_job


def read_status(
    provider: Provider, policy: Policy, job: str | None, with_warning: Callable[[Cluster], Cluster]
) -> Status:
    cluster, records = provider.observe(), {}
    try:
        records = read_records(provider.store)
        cluster = with_canaries(cluster, records)
        cluster = with_warning(Outcomes(provider.store).added_to(cluster, records))
        shortfalls = *failure_warnings(cluster, records), *size_warnings(cluster, records)
        cluster = replace(cluster, warnings=(*cluster.warnings, *shortfalls))
        cluster = with_shared(provider, cluster)
        cluster = replace(cluster, borrowed=borrowed_instances(policy, cluster, records))
    except ReconcilerError as error:  # what runs is worth seeing most when the state cannot be read
        cluster = replace(cluster, warnings=(*cluster.warnings, str(error)))
    conceal_variables(name for one in cluster.instances for name in one.secrets)
    conceal_variables(name for one in cluster.jobs.values() if one.launches for name in one.launches.secrets)
    status = Status.of(cluster, records, time.time())
    return status.only(find_job(job, {*records, *(one.job for one in status.instances)})) if job else status
