"""Share idle quota between the namespaces that would borrow it, by dominant share, in proportion to their quotas."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.cluster.resources import NOTHING, Resources, added_up
from reconciler.cluster.shares import Terms, others_waits
from reconciler.planner.rules.borrowing import growth, steady_of, used_by
from reconciler.planner.rules.limits.quotas import loans, quotas
from reconciler.planner.state.model import JobState, Replica, by_group
from reconciler.planner.state.plan_state import PlanState
from reconciler.spec.job import namespace_of


class _Start(NamedTuple):
    """What one start adds to its namespace's use."""

    size: Resources
    kind: Hashable = None
    """The same for starts of which all fail if one does. None for another workspace's."""
    replica: Replica | None = None


@dataclass
class _Borrower:
    """A namespace, with the starts that it has yet to be given quota for, the next one last."""

    terms: Terms
    used: Resources
    starts: list[_Start]

    @property
    def share(self) -> float:
        """The dominant one that it would have after its next start. It is 0 within the quota."""
        owed = self.terms.borrowed(self.used.plus(size := self.starts[-1].size))
        own = self.terms.quota.items()
        return max((owed.amount(name) / max(quota, 1e-6) for name, quota in own if size.amount(name)), default=0)


class Lender:
    """Sets each `Loan` to what its namespace is due. Running work keeps what it has."""

    def __init__(self, state: PlanState, ranked: Sequence[JobState], *, lends: bool) -> None:
        self.state, self._ranked = state, ranked
        self._lends = lends and any(terms.borrowable for terms in state.terms.values())
        self._idle = NOTHING
        if self._lends:
            self._lend(())

    def run(self, converge: Callable[[], None]) -> None:
        """What a start does not use, for lack of room, is offered to the next. The last turn changes nothing."""
        if not self._lends:
            return converge()
        while True:
            steps, passed_over = len(self.state.steps), set[Hashable]()
            while True:
                granted = self._lend(passed_over)
                converge()
                if not (unused := {one.kind for one in granted if one.replica and one.replica.pending_reason}):
                    break
                passed_over |= unused
            if len(self.state.steps) == steps:
                for job_state in self._ranked if self.state.foreign else ():
                    job_state.is_passed_over = all(one.kind in passed_over for one in _starts(job_state))
                return None

    def finish(self) -> None:
        """Offer all that is still idle to each, so that no job is said to lack quota when it lacks room."""
        for namespace in self.state.terms if self._lends else ():
            self._set_loans(namespace, used_by(self.state, namespace).plus(self._idle.at_least(NOTHING)))

    def _lend(self, passed_over: Collection[Hashable]) -> list[_Start]:
        state, ours, theirs = self.state, defaultdict[str, list[_Start]](list), defaultdict[str, list[_Start]](list)
        for job_state in self._ranked:
            if (namespace := namespace_of(job_state.id)) in state.terms:
                ours[namespace] += (one for one in _starts(job_state) if one.kind not in passed_over)
        for wait in others_waits(state.cluster):
            theirs[namespace_of(wait.job)] += (_Start(size) for size, count in wait.wants for _ in range(count))
        all_of = {
            name: _Borrower(terms, used_by(state, name), (ours[name] or theirs[name])[::-1])
            for name, terms in state.terms.items()
        }
        kept = (_counted(state.terms[namespace_of(job)], size) for job, size in state.claims_on_us.kept.items())
        unused = (_counted(one.terms, Resources.of(one.terms.quota).minus(one.used)) for one in all_of.values())
        self._idle, granted = added_up(unused).minus(added_up(kept)), []
        shares = {name: one.share for name, one in all_of.items() if one.starts}
        while shares:
            borrower = all_of[name := min(shares, key=shares.__getitem__)]
            is_unlent = name in state.precautions.unlent and shares[name] > 0
            start = borrower.starts.pop()
            if not is_unlent and self._grant(borrower, start):
                granted.append(start)
            if borrower.starts:
                shares[name] = borrower.share
            else:
                del shares[name]
        for name, borrower in all_of.items():
            self._set_loans(name, borrower.used if ours[name] else used_by(state, name))
        return granted

    def _grant(self, borrower: _Borrower, start: _Start) -> bool:
        terms, after = borrower.terms, borrower.used.plus(start.size)
        if any(start.size.amount(name) and after.amount(name) > most for name, most in terms.most.items()):
            return False
        on_loan = terms.borrowed(after).combined(start.size, min)
        # What another workspace waits for within its quota is kept only if it is claimed.
        taken = _counted(terms, start.size) if start.replica else on_loan
        if any(on_loan.amount(name) for name in taken.lacking_from(self._idle)):
            return False
        borrower.used, self._idle = after, self._idle.minus(taken)
        return True

    def _set_loans(self, namespace: str, total: Resources) -> None:
        terms = self.state.terms[namespace]
        for name, loan in loans(self.state, namespace).items():
            withheld = max(terms.most[name] - max(total.amount(name), terms.quota[name]), 0)
            loan.free[0], loan.taken_back = quotas(self.state, namespace)[name].free[0] - withheld, withheld


def _counted(terms: Terms, size: Resources) -> Resources:
    """The part that a namespace has quotas of."""
    return Resources.of({name: size.amount(name) for name in terms.quota})


def _starts(job_state: JobState) -> Iterator[_Start]:
    if not (pending := job_state.pending):
        return
    if job_state.gang.starts_whole:
        gang = job_state.gang
        needed = gang.fewest
        kind = tuple((group.requests, group.feasible, len(alike)) for group, alike in by_group(needed).items())
        leaving = added_up(stop.instance.steady for stop in gang.outgoing)
        yield _Start(growth(needed).minus(leaving).at_least(NOTHING), kind, pending[0])
        optional = set(gang.roster).difference(needed)
        yield from (_Start(growth([one]).at_least(NOTHING), one.group, one) for one in gang.roster if one in optional)
        return
    for group, replicas in by_group(pending).items():
        for one in replicas:
            size = growth([one]).at_least(NOTHING) if one.alloc else group.steady
            yield _Start(size, (group.requests, group.feasible, one.pin, one.alloc and job_state), one)
        if first := next((one for one in replicas if one.alloc and one.surges), None):
            assert first.alloc
            yield _Start(steady_of(first.alloc), group, first)  # so that a successor can start beside it
