"""Carry out a plan, wave by wave: check, prepare, commit, wait."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from reconciler.apply.delegated.submissions import DelegatedJobs, as_scheduler, as_steerer, await_rollouts
from reconciler.apply.health import Trouble, await_health
from reconciler.apply.pauses import provider_may_pause
from reconciler.apply.placements import Placements
from reconciler.apply.waves.holding import Holding
from reconciler.apply.waves.readings import Readings
from reconciler.apply.waves.staying_up import StillNeededError, await_floors
from reconciler.cluster.instance import Instance
from reconciler.cluster.snapshot import Cluster
from reconciler.errors import ProviderError
from reconciler.plan.availability import Floor
from reconciler.plan.check.replay import Replay
from reconciler.plan.model import Action, Cause, Plan
from reconciler.plugins import Evictor, Holder, Placement, Provider, Submission
from reconciler.spec.job import Job
from reconciler.store.journal import Journal
from reconciler.text.events import Event, Listener
from reconciler.text.masking import redacted
from reconciler.text.wording import some_of

T = TypeVar("T")


@dataclass(kw_only=True)
class WaveRunner:
    """Carries out the waves of one plan, for an apply or for a rollback."""

    provider: Provider
    journal: Journal
    plan: Plan
    cluster: Cluster
    placements: Placements
    delegated: DelegatedJobs
    listener: Listener
    deferred_stops: Collection[str]
    """Ended instances that the plan stops, but that must stay for now."""
    batch: Collection[str] = ()
    """Running instances that may finish their work before their turn to be stopped comes."""
    floors: Sequence[Floor] = ()
    label: str = "wave"
    wait: bool = True
    before_call: Callable[[], None] = field(default=lambda: None)
    """Raises if the apply may no longer change the cluster."""
    _warned: set[str] = field(default_factory=set, init=False)

    def run(self) -> Iterator[Trouble]:
        """Yield what is wrong with each instance that does not become healthy. The caller decides whether to go on."""
        waves: dict[int, list[Action]] = defaultdict(list)
        for action in filter(self._needs_a_call, self.plan.actions):
            waves[action.wave].append(action)
        last_start = max(
            [*(a.wave for a in self.plan.actions if a.verb in ("place", "update")), *self.delegated.submissions],
            default=0,
        )
        submitting = {*self.delegated.submissions, last_start} if self.delegated.submissions else ()
        numbers = sorted({*waves, *submitting, *self.delegated.withdrawals, *self.delegated.promotions})
        # The last placements are awaited all the same if one takes over from an instance that still runs.
        last_starting = {one.job for one in self.plan.actions if one.verb == "place" and one.wave == last_start}
        is_relied_on = any(
            a.job in last_starting and a.verb == "stop" and a.wave > last_start for a in self.plan.actions
        )
        ailing: set[str | None] = set()
        verbs = {action.verb for action in self.plan.actions}
        if self.cluster.capabilities.steers and "place" in verbs and verbs & {"stop", "evict", "release"}:
            as_steerer(self.provider).hold_back()
        for position, number in enumerate(numbers):
            self._title = f"{self.label} {position + 1}/{len(numbers)}"
            waits = self.wait or number < last_start or is_relied_on
            self._refuse_stopping(waves[number], ailing)
            for trouble in self._wave(number, waves[number], is_first=position == 0, waits=waits):
                ailing.add(trouble.job)
                yield trouble
            if number == last_start and waits:  # before the deletions that go last
                yield from self._await_rollouts(self.delegated.all, strictly=True)

    def _refuse_stopping(self, actions: list[Action], ailing: Collection[str | None]) -> None:
        """Only a rollback goes on after an instance was not healthy."""
        up = {one.id for one in self.cluster.instances if one.job in ailing and one.is_up} if ailing else ()
        rolling = {job.id for job in self.plan.specs if job.rolls} if up else ()
        if jobs := {one.job for one in actions if one.verb == "stop" and one.target in up and one.job in rolling}:
            raise StillNeededError(jobs)

    def _needs_a_call(self, action: Action) -> bool:
        if action.verb == "release":
            return action.target is not None  # a new instance is released as part of the wait for it
        if action.verb in ("place", "update"):
            return not self.delegated.covers(action)
        return action.target not in self.deferred_stops

    def _wave(self, number: int, actions: list[Action], *, is_first: bool, waits: bool) -> Iterator[Trouble]:
        def having(*verbs: str) -> list[Action]:
            return [action for action in actions if action.verb in verbs]

        releases, stops, places = having("release"), having("stop", "evict"), having("place")
        if not is_first and (floors := [floor for floor in self.floors if number in floor.planned]):
            staying = self._readings.ids_of({floor.job.id for floor in floors}) - {one.target for one in stops}
            await_floors(self.provider, floors, number, staying, self._tell, self.cluster.capabilities)
        early, late = self._split(places, releases, stops, is_first=is_first)
        self._hold(releases)
        self._by_target("release", self.provider.release, releases)
        self._with_placements("reserve", self.provider.prepare, early)
        self._hold(early + stops)
        self._stop(self._unfinished(stops))
        self._by_target("stop", self._remove, self.delegated.removals.get(number, []))
        if withdrawals := self.delegated.withdrawals.get(number):
            self._call("withdraw", as_scheduler(self.provider).withdraw, withdrawals, withdrawals)
        submissions = [
            replace(one, is_awaited=waits or _holds_peaks(one) or one.job.id in self.delegated.moving)
            for one in self.delegated.submissions.get(number, [])
        ]
        first, last = self._order(submissions, stops, needs_room=bool(late))
        self._submit(first)
        yield from self._await_rollouts(first, strictly=False)
        self._with_placements("reserve", self.provider.prepare, late)
        self._hold(late)
        started = self._with_placements("update", self.provider.update, having("update"))
        started += self._with_placements("start", self.provider.commit, places)
        self._submit(last)
        yield from self._promote(self.delegated.promotions.get(number, []))
        # A hand-over holds the main tasks back until it is made, so it cannot be left for later.
        awaited = [placement for placement in started if waits or placement.release == "hand_over"]
        simulated = self.cluster.capabilities.simulated
        yield from await_health(self.provider, awaited, self._release, self._tell, simulated=simulated)
        yield from self._await_rollouts([one for one in submissions if one.is_awaited], strictly=False)
        if bursting := [one.job.id for one in submissions if _holds_peaks(one)]:
            self._call("release", as_steerer(self.provider).release_peaks, bursting, bursting)

    def _order(
        self, submissions: list[Submission], stops: list[Action], *, needs_room: bool
    ) -> tuple[list[Submission], list[Submission]]:
        """A rollout's nodes are only a forecast, so submissions go last, unless others need the room that they free."""
        adding = [one for one in submissions if not one.replaces and any(s.additions for s in one.steering.values())]
        removed = {one.target for removals in self.delegated.removals.values() for one in removals}
        if not ((needs_room or adding) and any(self.delegated.covers(a) and a.target not in removed for a in stops)):
            return [], submissions
        cluster, short = self.provider.observe() if adding else self.cluster, set[str]()
        replay, jobs = Replay(self.plan, cluster), {one.job.id for one in adding}
        for action in self.plan.actions:
            if action.verb == "place" and action.wave == stops[0].wave and action.job in jobs:
                short.update([action.job] if list(replay.faults([action])) else [])
        if not (needs_room or short):
            return [], submissions
        return [one for one in submissions if one.job.id not in short], [one for one in adding if one.job.id in short]

    @cached_property
    def _readings(self) -> Readings:
        return Readings(self.provider, self.plan, self.cluster, self.placements)

    @cached_property
    def _holding(self) -> Holding:
        # The cluster's scheduler places submitted jobs, and what is held for a rollback would keep them off too.
        exact = (one for one in self.plan.actions if not self.delegated.covers(one))
        return Holding(self.plan, self.cluster, exact, for_rollback=not self.delegated.submissions)

    def _hold(self, actions: list[Action]) -> None:
        if actions and isinstance(self.provider, Holder) and (rooms := self._holding.after(actions)) is not None:
            self.journal.require_lock()
            for warning in sorted(set(self.provider.hold(rooms)) - self._warned):
                self._warned.add(warning)
                self._tell(Event(f"warning: {warning}"))

    def _remove(self, ids: list[str]) -> None:
        as_steerer(self.provider).remove(ids)

    def _stop(self, stops: list[Action]) -> None:
        if isinstance(self.provider, Evictor):  # evictions first, as they can be refused
            self._by_target("evict", self.provider.evict, [one for one in stops if one.verb == "evict"])
            stops = [one for one in stops if one.verb != "evict"]
        self._by_target("stop", self.provider.stop, stops)

    def _unfinished(self, stops: list[Action]) -> list[Action]:
        """Stopping an instance that has finished would lose the proof, and its work would run again."""
        stops = [action for action in stops if not self.delegated.covers(action)]
        batch = [action.target for action in stops if action.target and action.target in self.batch]
        finished = {one.id for one in self.provider.poll(batch) if one.status == "complete"} if batch else set()
        succeeded = {action.target for action in self.plan.actions if action.verb == "place"} if finished else ()
        for action in stops:
            is_moved = action.cause in (Cause.DRAINING, Cause.MISPLACED) and action.target in succeeded
            is_to_run_again = action.verb == "evict" or is_moved
            if action.target in finished and is_to_run_again:
                raise ProviderError(f"the cluster has changed under the apply: {action.instance} has finished")
        return [action for action in stops if action.target not in finished]

    def _submit(self, submissions: list[Submission]) -> None:
        if submissions:
            self._call("submit", as_scheduler(self.provider).submit, submissions, [one.job.id for one in submissions])

    def _promote(self, jobs: list[Job]) -> Iterator[Trouble]:
        """The cluster promotes only canaries that it has found healthy itself."""
        awaited = {job.id: (job, 0) for job in jobs}
        yield from await_rollouts(self.provider, awaited, self._tell)
        if jobs:
            self._call("promote", as_steerer(self.provider).promote, list(awaited), list(awaited))
        yield from await_rollouts(self.provider, awaited, self._tell)

    def _await_rollouts(self, submissions: list[Submission], *, strictly: bool) -> Iterator[Trouble]:
        """Until the last placement, a job may still be waiting for room that a later wave frees."""
        jobs = {one.job.id: (one.job, one.unplaced if strictly or one.is_relied_on else None) for one in submissions}
        return await_rollouts(self.provider, jobs, self._tell)

    def _split(
        self, places: list[Action], releases: list[Action], stops: list[Action], *, is_first: bool
    ) -> tuple[list[Action], list[Action]]:
        """Check the wave against fresh state, and tell what can be reserved before anybody is disturbed."""
        if not places:
            return [], []
        replay = Replay(self.plan, self.cluster if is_first else self._readings.around(places, releases + stops))
        for action in releases:
            replay.carry_out(action)
        early, late = [], []
        for action in places:
            if replay.obstacles(action):
                late.append(action)
            else:
                early.append(action)
                replay.carry_out(action)
        if faults := list(replay.faults(stops + late)):
            raise ProviderError(f"the cluster has changed under the apply: {some_of(faults)}")
        return early, late

    def _release(self, instances: list[Instance]) -> None:
        self._call("release", self.provider.release, [one.id for one in instances], [one.name for one in instances])

    def _by_target(self, verb: str, call: Callable[[list[str]], None], actions: list[Action]) -> None:
        self._call(verb, call, [action.target or "" for action in actions], [action.instance for action in actions])

    def _with_placements(
        self, verb: str, call: Callable[[list[Placement]], None], actions: list[Action]
    ) -> list[Placement]:
        placements = [self.placements.of(action) for action in actions]
        self._call(verb, call, placements, [placement.name for placement in placements])
        return placements

    def _call(self, verb: str, call: Callable[[list[T]], None], subjects: list[T], names: Sequence[str]) -> None:
        if subjects:
            self.journal.note(f"{self._title}: {verb}")
            self._tell(Event(f"{verb} {some_of(names)}"))
            self.before_call()
            with provider_may_pause() if verb in ("reserve", "stop", "evict") else nullcontext():
                call(subjects)

    def _tell(self, event: Event) -> None:
        self.journal.require_lock()
        self.listener(event._replace(text=f"{self._title}: {redacted(event.text)}"))


def _holds_peaks(submission: Submission) -> bool:
    """Nothing but this apply would give them back, so it waits for such a job in any case."""
    return any(steering.peaks for steering in submission.steering.values())
