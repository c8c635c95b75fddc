"""Turn steps into waves: each goes into the earliest wave in which it, and all that is there already, still fits."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from reconciler.plan.model import Action, Cause
from reconciler.planner.rules.availability import Slack
from reconciler.planner.rules.budgets import evictions_left
from reconciler.planner.state.capacity import Domain
from reconciler.planner.state.load import load_of
from reconciler.planner.state.model import JobState, Start, Step, Stop
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.waves.actions import as_actions, updated_in_place
from reconciler.planner.waves.rollout import Rollouts
from reconciler.planner.waves.timeline import Timeline

_REMOVALS = (Cause.SURPLUS, Cause.DELETED)


def order_into_waves(state: PlanState) -> tuple[Action, ...]:
    at_once, timed = _sort_steps(state.steps)
    waves = _Waves(state, Timeline(timed))
    for step in at_once:
        waves.record_starts(step, 0)
    starting = (step.starts[0].replica.job_state for step in state.steps if step.starts)
    growing = {job_state.id: job_state for job_state in starting}
    removals = []
    for step in timed:
        if step.starts:
            waves.add(step)
        else:
            removals += [one for one in step.stops if not step.starts_first and _may_go_last(one, state, growing)]
            waves.add_stops(step)
    if removals and (waves.starts or updated_in_place(state)):
        waves.postpone(_by_unit(removals, state))
    return as_actions(state, waves.starts, waves.stops, waves.timeline)


def _may_go_last(stop: Stop, state: PlanState, growing: Mapping[str, JobState]) -> bool:
    """`growing` are the jobs that start something."""
    instance, alloc, cause, _ = stop
    if alloc and state.table.nodes[alloc.node].status == "draining":  # system instances wait for the others there
        return cause == Cause.DRAINING
    if instance.job in growing and growing[instance.job].gang.was_gang:  # its members stop together
        return False
    if instance.job in growing:  # a cluster that is given the whole job stops these as it starts the others
        return instance.exact and (cause in _REMOVALS or (cause == Cause.ROLLBACK and instance.is_up))
    return cause in _REMOVALS


def _by_unit(stops: list[Stop], state: PlanState) -> Iterable[list[Stop]]:
    """The members of a gang together, and each other instance alone."""
    gangs = {one.id for one in state.job_states if one.record and any(spec.gang for spec in one.record.specs)}
    units: dict[str, list[Stop]] = {}
    for stop in stops:
        units.setdefault(stop.instance.job if stop.instance.job in gangs else stop.instance.id, []).append(stop)
    return units.values()


def _sort_steps(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """Where nothing is given back, all that fits in the end fits in the first wave. Only other steps need timing."""
    leaving = [one.alloc for step in steps for one in step.stops if one.alloc]
    bursts = [start.alloc for step in steps for start in step.starts if start.replica.group.release]
    nodes = {alloc.node for alloc in (*leaving, *bursts)}
    shared = {capacity for alloc in leaving for capacity, _, _ in alloc.requests if capacity.domains is not None}
    shared |= {one for alloc in bursts for one, peak, kept in alloc.requests if one.is_allowance and peak != kept}
    at_once, timed = list[Step](), list[Step]()
    for step in steps:
        for _, alloc, _, previous in step.starts:
            if previous or alloc.node in nodes or (shared and any(one.capacity in shared for one in alloc.requests)):
                timed.append(step)
                break
        else:
            (timed if step.stops else at_once).append(step)
    return at_once, timed


class _Waves:
    """The wave of each start and stop that has been added so far."""

    def __init__(self, state: PlanState, timeline: Timeline) -> None:
        self.timeline = timeline
        self.starts: list[tuple[int, Start]] = []
        self.stops: dict[str, tuple[int, Stop]] = {}
        """By the instance's id."""
        self._stopped_in: dict[str, int] = {}
        self._up_from: dict[str, int] = {}
        """For each job, the wave after that of its latest start so far."""
        self._canaries_in: dict[JobState, int] = {}
        """For each job, the wave of its latest canary so far."""
        self._emptied_in: dict[int, int] = {}
        """For each node, the last wave so far in which something leaves it."""
        self._rollouts = Rollouts()
        self._wanted: set[Domain] = set()
        self._slack = Slack(state)
        timeline.rows |= {name: [left] for name, left in evictions_left(state).items()}
        timeline.rows |= {scope: [slack] for scope, slack in self._slack.at_first.items()}

    def add_stops(self, step: Step) -> None:
        wave = self._up_from.get(step.stops[0].instance.job, 0) if step.starts_first and step.stops else 0
        for alloc in (one.alloc for one in step.stops if one.alloc and one.cause == Cause.DRAINING):
            wave = self._emptied_in.get(alloc.node, -1) + 1
        self._take(load_of([], step.stops, []), wave)
        self._record_stops(step.stops, wave)

    def add(self, step: Step) -> None:
        wanted = load_of(step.starts, [], [])
        self._wanted.update(wanted)
        if not (step.stops or any(start.previous for start in step.starts)):
            self._take(wanted, wave := self.timeline.earliest(wanted))
            self.record_starts(step, wave)
            return
        outlasting = self._outlasting(step, wanted)
        before = [stop for stop in step.stops if stop not in outlasting]
        load = load_of(step.starts, before, outlasting) if step.stops else wanted
        needs: dict[Hashable, list[int]] = {domain: load[domain] for domain in wanted}
        for scope, amounts in self._slack.load(step, outlasting).items():
            if 0 < amounts[0] <= self.timeline.row(scope)[-1]:
                needs[scope] = amounts
        turns = {name: [1, 0] for stop in step.stops if step.is_move and stop.alloc for name in stop.instance.budgets}
        needs.update(turns)
        after_namesakes = max(self._stopped_in.get(start.replica.name, 0) for start in step.starts)
        fitting = partial(self.timeline.earliest, needs)
        replica = step.starts[0].replica
        tried = self._canaries_in.get(replica.job_state, -1) if replica in replica.job_state.behind_canaries else -1
        if step.is_canary:
            wave = fitting(max(after_namesakes, tried))
        else:
            wave = self._rollouts.take_turn(step, max(after_namesakes, tried + 1), fitting, surges=bool(outlasting))
        self._take(load, wave)
        self._take(turns, wave)
        self.record_starts(step, wave, outlasting)
        self._record_stops(before, wave)
        self._record_stops(outlasting, wave + 1)

    def record_starts(self, step: Step, wave: int, outlasting: Sequence[Stop] = ()) -> None:
        self.starts += [(wave, start) for start in step.starts]
        if step.is_canary and step.starts:
            job_state = step.starts[0].replica.job_state
            self._canaries_in[job_state] = max(wave, self._canaries_in.get(job_state, 0))
        if step.starts and self._up_from.get(job := step.starts[0].replica.job_state.id, 0) <= wave:
            self._up_from[job] = wave + 1
        if self._slack.at_first:
            self._take(self._slack.load(step, outlasting), wave)

    def _take(self, load: Mapping[Any, list[int]], wave: int) -> None:
        for key, (during, after) in load.items():
            if during or after:
                self.timeline.take(key, wave, during, after)

    def _outlasting(self, step: Step, wanted: dict[Domain, list[int]]) -> list[Stop]:
        """A service's old instance is stopped once its successor is healthy, if both have room."""
        if not (old := step.predecessors):
            return []
        load = load_of(step.starts, [one for one in step.stops if one not in old], old)
        return old if all(self.timeline.row(domain)[-1] >= load[domain][0] for domain in wanted) else []

    def _record_stops(self, stops: list[Stop], wave: int) -> None:
        for stop in stops:
            self.stops[stop.instance.id] = wave, stop
            self._stopped_in[stop.instance.name] = wave
            if (alloc := stop.alloc) and not (alloc.replica and alloc.replica.index == stop.instance.node):
                self._emptied_in[alloc.node] = max(wave, self._emptied_in.get(alloc.node, 0))

    def postpone(self, removals: Iterable[list[Stop]]) -> None:
        """A removal whose room nobody needs goes last, so that a failure before it finds nothing to bring back."""
        last = 1 + max((wave for wave, _ in self.starts), default=0)
        for stops in removals:
            load = {domain: -freed for domain, (freed, _) in load_of([], stops, []).items() if domain in self._wanted}
            if all(min(self.timeline.row(domain)) >= amount for domain, amount in load.items()):
                for domain, amount in load.items():
                    self.timeline.take(domain, 0, amount, amount)
                for stop in stops:
                    self.stops[stop.instance.id] = max(last, self.stops[stop.instance.id][0]), stop
