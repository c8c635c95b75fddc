"""Like functools.cache, but the results live in the first argument, and go when it does."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Protocol, TypeVar, TypeVarTuple


class HasMemo(Protocol):
    """What keeps the results."""

    @property
    def memo(self) -> dict[Hashable, Any]: ...


_Owner = TypeVar("_Owner", bound=HasMemo)
_Key = TypeVarTuple("_Key")
_Value = TypeVar("_Value")


def memoized(make: Callable[[_Owner, *_Key], _Value]) -> Callable[[_Owner, *_Key], _Value]:
    name = f"{make.__module__}.{make.__qualname__}"  # and not the function, so that the owner can be pickled

    @wraps(make)
    def cached(owner: _Owner, *key: *_Key) -> _Value:
        value: _Value | None = owner.memo.get((name, key))
        if value is None:
            value = owner.memo[name, key] = make(owner, *key)
        return value

    return cached
