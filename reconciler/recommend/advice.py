"""All that `recommend` says."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from reconciler.cluster.resources import NOTHING, Resources, peak_size, steady_size
from reconciler.cluster.snapshot import Snapshot
from reconciler.frozen import frozen
from reconciler.loader.files import WorkspaceFiles
from reconciler.metrics.sources import Metrics
from reconciler.planner.desired import Desired
from reconciler.recommend.pools import PoolAdvice, advise_pools
from reconciler.recommend.rewrite import Rewrite, rewrite
from reconciler.recommend.sizing import Size, size_tasks
from reconciler.spec.group import Group
from reconciler.spec.job import Job


@frozen(kw_only=True)
class Advice:
    """The result of `recommend`."""

    workspace: str
    sizes: Sequence[Size]
    freed: Resources
    """What the recommended sizes would give back. Below zero, they take more."""
    pools: Sequence[PoolAdvice]
    rewrite: Rewrite | None


def advise(
    files: WorkspaceFiles,
    desired: Desired,
    snapshot: Snapshot,
    metrics: Metrics,
    provider: object,
    *,
    sized: Collection[str],
    write: bool,
) -> Advice:
    """`desired` has the live counts and the dispatched runs. Only the jobs in `sized` are sized."""
    assert files.config
    jobs = {job.id: job for job in desired.jobs if job.id in sized}
    sizes = size_tasks(list(jobs.values()), files.config.sizing, metrics, provider)
    pools = advise_pools(desired, snapshot)
    documents = {name: files.document_of(job) for name, job in jobs.items()}
    return Advice(
        workspace=desired.workspace,
        sizes=sizes,
        freed=_freed(jobs, sizes, snapshot),
        pools=pools,
        rewrite=rewrite(files.root, documents, sizes, files.linked.bases) if write else None,
    )


def _freed(jobs: dict[str, Job], sizes: Sequence[Size], snapshot: Snapshot) -> Resources:
    changes, running, freed = defaultdict(list), defaultdict(list), NOTHING
    for size in (size for size in sizes if size.recommended != size.current):
        changes[size.job, size.group].append(size)
    for one in (one for one in snapshot.cluster.instances if one.is_live):
        run = snapshot.records[one.job].dispatch if one.job in snapshot.records else None
        running[run.parent if run else one.job, one.group].append(one)
    for (name, label), changed in changes.items():
        job, group, instances = jobs[name], jobs[name].groups[label], running[name, label]
        count = len(instances) if job.on_every_node or job.only_has_runs else group.count
        keeps_peak = group.release is False or (job.placement == "cluster" and group.release is not True)
        held = peak_size if keeps_peak or any(one.resources != one.steady for one in instances) else steady_size
        freed = freed.plus(Resources(*(count * part for part in held(group).minus(held(_resized(group, changed))))))
    return freed


def _resized(group: Group, sizes: Sequence[Size]) -> Group:
    tasks = dict(group.tasks)
    for size in sizes:
        resources = tasks[size.task].resources.model_copy(update={size.resource: size.recommended})
        tasks[size.task] = tasks[size.task].model_copy(update={"resources": resources})
    return group.model_copy(update={"tasks": tasks})
