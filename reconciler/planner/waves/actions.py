"""Write starts and stops, once each has its wave, as the plan's actions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reconciler.cluster.instance import Instance
from reconciler.cluster.resources import NOTHING, Resources
from reconciler.plan.model import Action, Cause, Verb
from reconciler.plan.steering import forecasts, replacements
from reconciler.planner.state.model import Start, Stop
from reconciler.planner.state.plan_state import PlanState
from reconciler.planner.waves.timeline import Timeline
from reconciler.spec.group import Version

_VERB_ORDER: dict[Verb, int] = {"release": 0, "stop": 1, "evict": 2, "update": 3, "place": 4}


def as_actions(
    state: PlanState, starts: Sequence[tuple[int, Start]], stops: Mapping[str, tuple[int, Stop]], timeline: Timeline
) -> tuple[Action, ...]:
    actions = [*_on_existing(state, stops, timeline), *_starting(state, starts)]
    actions.sort(key=lambda a: (a.wave, _VERB_ORDER[a.verb], a.job, a.group, len(a.index), a.index, a.node))
    _mark_forecasts(state, actions)
    _name_who_gains(starts, actions)
    return tuple(actions)


def _name_who_gains(starts: Sequence[tuple[int, Start]], actions: list[Action]) -> None:
    moved = {one.replica.name: one.replica.moved_for for _, one in starts if one.cause == Cause.CONSOLIDATED}
    starting = {one.replica.job_state.id for _, one in starts} if moved else set()
    for action in (one for one in actions if one.cause == Cause.CONSOLIDATED) if moved else ():
        action.room_for = job if (job := moved.get(action.instance)) in starting else None


def _mark_forecasts(state: PlanState, actions: list[Action]) -> None:
    delegated = (one for one in state.job_states if one.is_delegated and not one.folded)
    steered = {one.id: one for one in delegated if one.job and state.capabilities.is_steered(one.job)}
    own, winners = defaultdict(list), set()
    for action in actions if steered else ():
        own[action.job].append(action)
        winners.add(action.winner)
    for name, job_state in steered.items():
        assert job_state.job
        found = [replica.previous for replica in job_state.replicas if replica.previous]
        replaced = [] if job_state.gang.is_tied else replacements(own[name], found)
        inexact = set(map(id, forecasts(job_state.job, own[name], replaced, evicts=name in winners)))
        for action in own[name]:
            action.exact = id(action) not in inexact


def updated_in_place(state: PlanState) -> list[tuple[Instance, Version]]:
    """Of the instances that need no restart, those that have not been stopped for another reason."""
    staying = ((one.alloc.instance, one.group.version) for one in state.updates if one.alloc and not one.pending_reason)
    return [(instance, version) for instance, version in staying if instance]


def _on_existing(state: PlanState, stops: Mapping[str, tuple[int, Stop]], timeline: Timeline) -> Iterator[Action]:
    specs = (one.job or (one.record and one.record.spec) for one in state.job_states)
    placed_by_cluster = {job.id for job in specs if job and job.placement == "cluster"}
    waiting = {one.id: one.record for one in state.job_states if one.record and one.record.canaries}

    def on(instance: Instance, wave: int, verb: Verb, cause: Cause, resources: Resources, **details: Any) -> Action:
        return Action(
            wave=wave,
            verb=verb,
            job=instance.job,
            group=instance.group,
            index=instance.index,
            node=instance.node,
            resources=resources,
            cause=cause,
            target=instance.id,
            exact=instance.job not in placed_by_cluster,
            canary=instance.canary or (instance.job in waiting and waiting[instance.job].is_canary(instance)),
            **details,
        )

    for instance, version in updated_in_place(state):
        yield on(instance, 0, "update", Cause.UPKEEP, NOTHING, version=version)
    released = {key: alloc.instance for key, alloc in state.releases.items() if key not in stops or stops[key][0] > 0}
    for instance in filter(None, released.values()):
        yield on(instance, 0, "release", Cause.PRESTART_DONE, instance.resources.minus(instance.steady))
    for wave, (instance, alloc, cause, preemptor) in stops.values():
        winner, freed = preemptor if alloc else None, instance.steady if instance.id in released else instance.resources
        cause = Cause.SURPLUS if cause.is_asked_move and not alloc else cause  # an earlier run, which has ended
        # Room that is kept for a claim looks taken from the start, though it is the victim's until then.
        is_claimed = alloc and alloc.node in state.claims_on_us.nodes and instance.peak == freed
        one_way = bool(alloc and not is_claimed and not timeline.could_restart(alloc))
        yield on(instance, wave, "evict" if winner else "stop", cause, freed, winner=winner, one_way=one_way)


def _starting(state: PlanState, starts: Sequence[tuple[int, Start]]) -> Iterator[Action]:
    nodes = state.table.nodes
    for wave, (replica, alloc, cause, previous) in starts:
        group, target = replica.group, previous.id if previous else None
        # Not by keyword, which takes twice as long.
        where = replica.job_state.id, group.name, replica.index, nodes[alloc.node].name
        place = Action(wave, "place", *where, group.peak, cause, target, group.version, group.release)
        place.exact = group.job.placement == "exact"
        place.canary = replica.is_canary or bool(alloc.step and alloc.step.is_canary)
        yield place
        if group.release:
            freed, cause = group.peak.minus(group.steady), Cause.PRESTART_DONE
            yield Action(
                wave + 1, "release", *where, freed, cause, None, group.version, group.release, exact=place.exact
            )
