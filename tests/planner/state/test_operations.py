"""One module changes the planner's state, and a checkpoint takes back all that it does."""

import ast
from dataclasses import replace
from random import Random

import pytest

from planner.guarantees import Guarantees, copy_of
from planner.stories import story
from reconciler.planner.diff.jobs import diff_jobs
from reconciler.planner.rules.limits.nodes import resources
from reconciler.planner.schedule import passes
from reconciler.planner.schedule.loop import Scheduler
from reconciler.planner.schedule.pass_result import NO_EFFECT
from reconciler.planner.state.operations import trial
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.state.precautions import Precautions
from support import REPOSITORY

PLANNER = REPOSITORY / "reconciler" / "planner"
OF_A_REPLICA = {"alloc", "pending_reason", "finished", "terminal", "outgoing", "reclaimability"}
OF_THE_STATE = {"steps", "allocs", "releases", "updates"}
MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update", "setdefault"}


def writes(source):
    """The guarded attributes that the code assigns, deletes from or calls a mutating method on."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in MUTATORS:
            node = node.func.value
        elif not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            continue
        while isinstance(node, ast.Subscript):
            node = node.value
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).rpartition(".")[2]
            guarded = {"state": OF_THE_STATE, "step": {"starts", "stops", "starts_first"}}.get(owner, OF_A_REPLICA)
            if node.attr in guarded:
                yield f"{node.lineno}: {ast.unparse(node)}"


def test_only_operations_change_the_steps_and_the_allocations():
    found = {str(path.relative_to(PLANNER)): list(writes(path.read_text())) for path in PLANNER.rglob("*.py")}
    assert len(found.pop("state/operations.py")) > 20
    assert {path: lines for path, lines in found.items() if lines} == {}


def picture(state, replicas):
    return (
        [(list(step.stops), list(step.starts), step.starts_first) for step in state.steps],
        [{(alloc, alloc.node, alloc.reclaimability) for alloc in held} for held in state.allocs],
        [(one.alloc, one.pending_reason, one.finished, one.terminal) for one in replicas],
        [(list(one.gang.outgoing), one.gang.is_intact, one.gang.is_disbanding) for one in state.job_states],
        [resource.free.tolist() for resource in resources(state)],
    )


@pytest.mark.parametrize("first_without_evicting", [False, True])
def test_a_checkpoint_takes_back_a_whole_scheduling(first_without_evicting):
    evictions = 0
    for seed in range(60):
        for world in story(Random(seed)):
            state = PlanState(world.snapshot.cluster, world.policy, Precautions())
            diff_jobs(state, world.desired, world.snapshot)
            if first_without_evicting:  # so that planned starts, too, are evicted, moved and reordered
                Scheduler(state, preempt_and_queue=False).run()
            replicas = [replica for job_state in state.job_states for replica in job_state.replicas]
            before = picture(state, replicas)
            with trial(state):
                Scheduler(state).run()
                evictions += sum(bool(stop.preemptor) for step in state.steps for stop in step.stops)
            assert picture(state, replicas) == before, f"seed {seed}"
            world.apply()
    assert evictions > 10


def test_planning_goes_on_soundly_after_an_undo(monkeypatch):
    def gives_up(context, tier):
        with trial(context.state):
            for one in (passes.allocate, passes.start_peaks_early, passes.preempt):
                one(context, replace(tier, job_states=list(tier.job_states), placed=[]))
        return NO_EFFECT

    monkeypatch.setattr(passes, "PASSES", (passes.replace, gives_up, *passes.PASSES[1:]))
    for seed in (181, 195, 232, *range(20)):
        for world in story(Random(seed)):
            before = copy_of(world)
            Guarantees(before, world.apply(), world).check()
