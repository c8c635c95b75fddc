"""What a `Pacer` must be told, and in which waves, so that a job stays as available as its plan says."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.cluster.instance import Instance, instance_name
from reconciler.cluster.members import members_of
from reconciler.cluster.snapshot import JobRecord
from reconciler.plan.availability import up_by_wave
from reconciler.plan.model import Action, Cause
from reconciler.plugins import Pace, Submission


class PacedJob:
    """One submitted job, with its instances and actions, and its records before and after the apply."""

    def __init__(
        self, before: JobRecord | None, after: JobRecord, actions: Sequence[Action], found: Sequence[Instance]
    ) -> None:
        self._job = job = after.spec
        self._places = [one for one in actions if one.verb == "place"]
        self._stops = {one.target or "": one for one in actions if one.verb in ("stop", "evict")}
        self._found, self._held = found, {group for group, _ in members_of(after.unreplaced)}
        is_limited = {name for name, group in job.groups.items() if group.max_concurrent}
        waiting = members_of(after.unplaced) if is_limited else ()
        self._queued = frozenset(instance_name(job.id, *member) for member in waiting if member[0] in is_limited)

        def is_leaving(one: Instance) -> bool:
            was = before.spec_of(one.group, one.version) if before else job
            return one.exact or one.group not in job.groups or was.type != job.type

        self._leaving = {one.id for one in found if one.is_live and is_leaving(one)}
        self._moves = self._moves_outside_rollouts() if job.type == "service" else []
        self._surges = [(place, stop) for place, stop in self._moves if place.wave < stop.wave]
        leaving = self._leaving & self._stops.keys()
        self.removals = [self._stops[one.id] for one in found if one.id in leaving and not one.exact]
        self.removals += (stop for _, stop in self._surges)

    def _moves_outside_rollouts(self) -> list[tuple[Action, Action]]:
        """Each place with its stop. The cluster leaves an instance on an unfit node until it has a new version."""
        own = {one.id for one in self._found if one.is_live} - self._leaving
        replaced = [one for one in self._places if one.target in own and one.target in self._stops]
        rolling = {one.group for one in replaced if one.cause != Cause.MISPLACED}
        return [(one, self._stops[one.target or ""]) for one in replaced if one.group not in rolling]

    def submissions(self, whole: Submission, first: int) -> Iterator[tuple[int, Submission]]:
        """The cluster rolls out in one go, unless it takes over from others, moves some, or must leave some alone."""
        is_staged = self._job.rolls and bool(self._leaving or self._moves or (self._held and self._job.on_every_node))
        steps = [*self._places, *(stop for _, stop in self._surges)]
        waves = sorted({max(one.wave, first) for one in steps}) if is_staged else []
        for wave in waves or [first]:
            paces = {name: self._pace(name, wave) for name in self._job.groups}
            later = [one for one in self._places if one.wave > wave and paces[one.group].count is None]
            yield (
                wave,
                replace(
                    whole,
                    paces=paces,
                    kept=frozenset(one.name for one in self._found if one.id not in self._stops),
                    queued=self._queued,
                    unplaced=whole.unplaced + len(later) * is_staged,
                    is_relied_on=is_staged,
                ),
            )

    def _pace(self, group: str, wave: int) -> Pace:
        own = [one for one in self._found if one.group == group and one.is_live and one.id not in self._leaving]
        places, ids = [one for one in self._places if one.group == group], {one.id for one in own}
        replaced = {one.target: one for one in places if one.target in ids & self._stops.keys()}
        stops = [self._stops[key] for key in ids & self._stops.keys()]
        size, dip = len(own) - len(stops) + len(places), 0
        if replaced:
            up = up_by_wave({one.id for one in own if one.is_up}, [*stops, *places])
            wanted = size if self._job.on_every_node else self._job.groups[group].count
            goes_first = any(self._stops[key or ""].wave <= place.wave for key, place in replaced.items())
            dip = max(wanted - min(up.values(), default=wanted), int(goes_first))
        is_growing = self._leaving and self._job.type == "service"
        moves = [(place, stop) for place, stop in self._moves if place.group == group]
        count = size if is_growing else self._job.groups[group].count
        count -= sum(one.wave > wave and one.target not in replaced for one in places)
        count += sum(place.wave <= wave < stop.wave for place, stop in moves)
        due = [place for place, stop in moves if stop.wave <= place.wave]
        if group in self._held and self._job.on_every_node:
            due = list(replaced.values())
        return Pace(
            dip=dip,
            count=count if is_growing or moves else None,
            is_held=group in self._held,
            stops=tuple(place.target for place in due if place.target and place.wave <= wave),
        )
