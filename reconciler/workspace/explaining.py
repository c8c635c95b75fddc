"""Explain one job as the whole plan treats it."""

from dataclasses import replace

from reconciler.plan.explanation import Explanation
from reconciler.planner.explain.job import explain_job
from reconciler.processors.base import PlanInput
from reconciler.workspace.lookup import find_job
from reconciler.workspace.planning import plan_from


def explained(given: PlanInput, job: str) -> Explanation:
    """The planner knows nothing of `after`, so only a whole plan shows whether the job is held for another."""
    found = explain_job(given.desired, given.snapshot, find_job(job, [one.id for one in given.desired.jobs]))
    planned = plan_from(given, guarded=False).jobs if found.job.spec and found.job.spec.after else ()
    held = next((one for one in planned if one.job == found.job.job and one.held_for), None)
    staying = [one for one in found.locations if one.state != "starts"]
    return replace(found, job=held, locations=staying) if held else found
