"""Making many calls to a cluster: side by side, or again and again until something has happened."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import TypeVar

from reconciler.errors import ProviderError
from reconciler.frozen import frozen

T = TypeVar("T")
R = TypeVar("R")

REST: ContextVar[Callable[[float], None] | None] = ContextVar("rest", default=None)
"""What `Polling` does in place of sleeping. A watch goes on with other jobs then."""


@frozen()
class ParallelMap:
    """A `map` that makes up to `at_once` calls side by side, and returns their results in order."""

    at_once: int

    def __call__(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Every call has ended when this returns or raises, so that a rollback never races a straggler.

        Once it comes to a call that has failed, it drops those that have not begun.
        """
        subjects = list(items)
        if len(subjects) < 2:
            return [function(subject) for subject in subjects]
        from concurrent.futures import ThreadPoolExecutor  # every command imports this module, and few need it

        pool = ThreadPoolExecutor(self.at_once)
        try:
            return list(pool.map(function, subjects))
        finally:
            pool.shutdown(cancel_futures=True)


@frozen(kw_only=True)
class Polling:
    """The pace of a loop that waits. Iterating pauses between rounds, and gives the seconds since the first."""

    first_pause: float = 0.05
    growth: float = 1.5
    longest_pause: float = 0.5
    longest_rest: float = 0
    """After a slow round, the pause is as long as the round took, up to this. It spares a server that is busy."""

    def __iter__(self) -> Iterator[float]:
        started, pause = time.monotonic(), self.first_pause
        while True:
            before = time.monotonic()
            yield before - started
            (REST.get() or time.sleep)(max(pause, min(time.monotonic() - before, self.longest_rest)))
            pause = min(pause * self.growth, self.longest_pause)


class OnDemand(Mapping[str, T]):
    """A mapping that is loaded only if it is read."""

    def __init__(self, load: Callable[[], Mapping[str, T]]) -> None:
        self._load = load

    @cached_property
    def _loaded(self) -> Mapping[str, T]:
        return self._load()

    def __getitem__(self, key: str) -> T:
        return self._loaded[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded)

    def __len__(self) -> int:
        return len(self._loaded)


def wait_until(look: Callable[[], str | None], seconds: float) -> None:
    """`look` says what is still awaited, or returns None. Raises ProviderError if that takes longer than `seconds`."""
    for waited in Polling():
        if not (awaited := look()):
            return
        if waited > seconds:
            raise ProviderError(f"gave up after {seconds:.0f} s of waiting for {awaited}")
