"""Which job goes first."""

from itertools import groupby
from math import inf

from reconciler.planner.fit.greedy import Packer
from reconciler.planner.state.model import JobState


def rank(job_state: JobState) -> tuple[int, bool, float]:
    """Higher priority first; then system jobs; then what has waited longest."""
    job, record = job_state.job, job_state.record
    assert job
    since = record.waiting_since if record else None
    return -job.priority, not job.on_every_node, inf if since is None else since


def tiers_of(packer: Packer) -> list[list[JobState]]:
    """A tier holds the jobs of one rank, in the order in which they pack best."""

    def packing_order(job_state: JobState) -> tuple[object, ...]:
        return min(packer.order(group, len(group.feasible.open)) for group in job_state.counts), job_state.id

    held = packer.state.precautions.held
    ranked = sorted(
        (one for one in packer.state.job_states if (one.folded or one.replicas) and one.id not in held), key=rank
    )
    return [sorted(tier, key=packing_order) for _, tier in groupby(ranked, key=rank)]
