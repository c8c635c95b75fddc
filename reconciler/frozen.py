"""A frozen dataclass that is quick to define and to make.

`dataclass(frozen=True)` compiles six methods for each class. With a hundred classes, that is a seventh of a small
plan's time, and each object takes three times as long to make. So only `__init__` is compiled here, and it is the
type checker that keeps the fields from being assigned.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(*, kw_only: bool = False, slots: bool = False) -> Callable[[_Class], _Class]:
    def define(declared: _Class) -> Any:
        cls: Any = dataclass(declared, eq=False, repr=False, kw_only=kw_only, slots=slots)
        compared = attrgetter("__class__", *(one.name for one in fields(cls) if one.compare))
        cls.__eq__ = lambda self, other: type(other) is type(self) and compared(self) == compared(other)
        cls.__hash__ = lambda self: hash(compared(self))
        cls.__repr__ = _described
        return cls

    return define


def _described(self: Any) -> str:
    shown = (f"{one.name}={getattr(self, one.name)!r}" for one in fields(self) if one.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
