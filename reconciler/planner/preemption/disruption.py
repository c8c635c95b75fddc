"""Disruption budgets: all preemptors together evict no more instances under a budget than it allows."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from reconciler.cluster.instance import Instance
from reconciler.planner.preemption.candidates import Eviction, Victim
from reconciler.planner.state.model import JobState, Replica
from reconciler.planner.state.operations import shield, trial
from reconciler.planner.state.plan_state import PlanState


class Disruption:
    """Holds each choice of victims to the cluster's disruption budgets."""

    def __init__(self, state: PlanState) -> None:
        self.state = state

    @cached_property
    def _under(self) -> dict[str, list[list[Replica]]]:
        """The units that draw on each budget."""
        under: dict[str, list[list[Replica]]] = {name: [] for name in self.state.budgets}
        for job_state in self.state.job_states:
            for unit in job_state.gang.eviction_units():
                for name in self._draws(_running(unit)):
                    under[name].append(unit)
        return under

    def within_budgets(self, preemptor: JobState, choose: Callable[[], Eviction | None]) -> Eviction | None:
        """When a choice overdraws a budget, shield all under it but the victims that it allows, and choose again."""
        preemptor.budgets_in_the_way = []
        if not self.state.budgets:
            return choose()
        with trial(self.state) as changed:
            while found := choose():
                allowed, overdrawn = self._allowed(found.victims)
                if not overdrawn:
                    break
                preemptor.budgets_in_the_way += overdrawn
                for replica in (replica for name in overdrawn for unit in self._under[name] for replica in unit):
                    if replica.alloc and replica not in allowed and replica.alloc not in changed.allocs:
                        shield(self.state, replica.alloc)
        return found

    def _allowed(self, victims: list[Victim]) -> tuple[set[Replica], list[str]]:
        stops = (stop for step in self.state.steps for stop in step.stops)
        evicted = {one.instance.id: one.instance for one in stops if one.preemptor and one.alloc}
        drawn, allowed, overdrawn = self._draws(evicted.values()), set[Replica](), set[str]()
        # Moves take turns, and so need only one of what a budget allows.
        moved = (one.instance for step in self.state.steps if step.is_move for one in step.stops)
        drawn.update(self._draws(moved).keys())
        limits: Mapping[str, int] = self.state.budgets
        for victim in victims:
            draws = self._draws(one for one in _running(victim.replicas) if one.id not in evicted)
            if over := [name for name, count in draws.items() if drawn[name] + count > limits[name]]:
                overdrawn.update(over)
            else:
                drawn += draws
                allowed.update(victim.replicas)
        return allowed, sorted(overdrawn)

    def _draws(self, instances: Iterable[Instance]) -> Counter[str]:
        return Counter(name for one in instances for name in one.budgets if name in self.state.budgets)


def _running(unit: list[Replica]) -> list[Instance]:
    """What ran when the plan began. To evict a replacement is to evict the instance that it replaces."""
    outgoing = [stop.instance for stop in unit[0].job_state.gang.outgoing] if unit else []
    return [*(replica.previous for replica in unit if replica.previous and replica.previous.is_live), *outgoing]
