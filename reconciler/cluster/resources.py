"""Amounts of CPU, memory, GPUs, cores and named resources, and the two sizes of an instance."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache, reduce
from operator import add, sub
from types import MappingProxyType
from typing import Any, NamedTuple

from pydantic_core import core_schema

from reconciler.spec.group import Group, per_group
from reconciler.spec.task import Task
from reconciler.spec.units import format_memory

_NONE: Mapping[str, int] = MappingProxyType({})


class _Basic(NamedTuple):
    """The resources that every cluster knows."""

    cpu: int = 0
    memory: int = 0
    gpu: int = 0


class Resources(_Basic):
    """An amount of cpu in the cluster's unit, of memory in MiB, of whole GPUs, and of any cores and named resources.

    As a tuple it has only the first three, which plugins unpack. Go through `amounts` and `of` to lose none.
    """

    __slots__ = ()
    others: Mapping[str, int] = _NONE
    """`cores` and the named resources, in the order of their names, without those of which there is none."""

    def __new__(
        cls, cpu: int = 0, memory: int = 0, gpu: int = 0, *, cores: int = 0, named: Mapping[str, int] = _NONE
    ) -> "Resources":
        if not (cores or named):
            return tuple.__new__(cls, (cpu, memory, gpu))
        return Resources.of({"cpu": cpu, "memory": memory, "gpu": gpu, "cores": cores, **named})

    @staticmethod
    def of(amounts: Mapping[str, int]) -> "Resources":
        """The reverse of `amounts`."""
        others = {name: amount for name, amount in sorted(amounts.items()) if amount and name not in _Basic._fields}
        made = tuple.__new__(_WithOthers if others else Resources, (amounts.get(name, 0) for name in _Basic._fields))
        if others:
            made.others = others
        return made

    @property
    def cores(self) -> int:
        return self.others.get("cores", 0)

    @property
    def named(self) -> dict[str, int]:
        return {name: amount for name, amount in self.others.items() if name != "cores"}

    def amounts(self) -> dict[str, int]:
        """By the name of each resource: cpu, memory and gpu always, and the others where there are any."""
        return {"cpu": self.cpu, "memory": self.memory, "gpu": self.gpu, **self.others}

    def amount(self, resource: str) -> int:
        return getattr(self, resource) if resource in self._fields else self.others.get(resource, 0)

    def as_json(self) -> dict[str, Any]:
        """As a task's `resources` are written."""
        optional = {"cores": self.cores, "named": self.named} if self.others else {}
        return self._asdict() | {key: value for key, value in optional.items() if value}

    def only(self, others: Container[str]) -> "Resources":
        """Without the cores and named resources that are not among these."""
        unwanted = {name: 0 for name in self.others if name not in others} if self.others else {}
        return Resources.of(self.amounts() | unwanted) if unwanted else self

    def combined(self, other: "Resources", combine: Callable[[int, int], int]) -> "Resources":
        if not (self.others or other.others):
            return tuple.__new__(Resources, map(combine, self, other))
        ours, theirs = self.amounts(), other.amounts()
        return Resources.of({name: combine(ours.get(name, 0), theirs.get(name, 0)) for name in ours | theirs})

    def plus(self, other: "Resources") -> "Resources":
        return self.combined(other, add)

    def minus(self, other: "Resources") -> "Resources":
        return self.combined(other, sub)

    def at_least(self, other: "Resources") -> "Resources":
        return self.combined(other, max)

    def lacking_from(self, room: "Resources") -> list[str]:
        """The resources of which this asks for more than `room` has."""
        lacking = [name for name, asked, free in zip(self._fields, self, room, strict=True) if asked > max(free, 0)]
        if self.others:
            lacking += [name for name, asked in self.others.items() if asked > max(room.amount(name), 0)]
        return lacking

    def __str__(self) -> str:
        return ", ".join(describe(name, amount) for name, amount in self.amounts().items() if amount) or "nothing"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        """It is stored as three numbers, and a mapping of the others if there are any."""
        number = core_schema.int_schema()
        three = core_schema.tuple_schema([number] * 3)
        four = core_schema.tuple_schema([*[number] * 3, core_schema.dict_schema(core_schema.str_schema(), number)])
        forms: list[Any] = [
            core_schema.is_instance_schema(cls),
            # Instances of one group then share the very same tuples, which saves time and memory.
            core_schema.no_info_after_validator_function(lru_cache(1024)(cls._make), three),
            core_schema.no_info_after_validator_function(lambda parts: cls(*parts[:3], named=parts[3]), four),
            core_schema.no_info_after_validator_function(cls.of, four["items_schema"][3]),
        ]
        stored = core_schema.plain_serializer_function_ser_schema(
            lambda size: (*size, size.others) if getattr(size, "others", None) else size[:]
        )
        return core_schema.json_or_python_schema(
            core_schema.union_schema(forms[1:], mode="left_to_right"),
            core_schema.union_schema(forms, mode="left_to_right"),
            serialization=stored,
        )


class _WithOthers(Resources):
    """Resources that have `others`. The rest stay bare tuples, which are compared and hashed much faster."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resources) and self.amounts() == other.amounts()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((*self, *self.others.items()))

    def __repr__(self) -> str:
        return f"Resources.of({self.amounts()})"

    def _replace(self, **changes: int) -> Resources:  # type: ignore[override]
        return Resources.of(Resources(*self)._replace(**changes).amounts() | {**self.others})


NOTHING = Resources()


def describe(resource: str, amount: int) -> str:
    return f"{resource} {format_memory(amount) if resource == 'memory' else amount}"


def added_up(amounts: Iterable[Resources]) -> Resources:
    sizes = list(amounts)
    total = tuple.__new__(Resources, map(sum, zip(NOTHING, *sizes, strict=True)))
    if _WithOthers not in map(type, sizes):
        return total
    others = Counter[str]()
    for size in sizes:
        others.update(size.others)
    return Resources.of(total.amounts() | others)


def _size_of(group: Group, phases: Iterable[Callable[[Task], bool]]) -> Resources:
    """The largest phase. What a task keeps even while it does not run adds up over all of them."""
    if len(tasks := group.all_tasks) == 1 and not tasks[0].lifecycle:  # the usual case, and there may be 100,000
        return Resources.plus(*_parts(tasks[0], group))
    shared, kept = [NOTHING], dict[int, Resources]()
    for runs in phases:
        sizes = {number: _parts(task, group) for number, task in enumerate(group.all_tasks) if runs(task)}
        shared.append(added_up(while_running for while_running, _ in sizes.values()))
        kept |= {number: always for number, (_, always) in sizes.items()}
    return added_up([reduce(Resources.at_least, shared), *kept.values()])


def _parts(task: Task, group: Group) -> tuple[Resources, Resources]:
    """What the task takes while it runs, and what it takes for the instance's whole life."""
    asked, implied = task.resources, group.implied
    if not (asked.cores or implied.gpus_add_up):
        return Resources(asked.cpu, asked.memory, asked.gpu, named=asked.named), NOTHING
    running = Resources(0 if asked.cores else asked.cpu, asked.memory)
    cores = Resources(cpu=asked.cores * implied.core_cpu, cores=asked.cores)
    devices = Resources(gpu=asked.gpu, named=asked.named)
    return (running, cores.plus(devices)) if implied.gpus_add_up else (running.plus(devices), cores)


_STEADY_PHASES: tuple[Callable[[Task], bool], ...] = (
    lambda task: task.lifecycle != "poststop" and not task.runs_once_before,
    lambda task: task.lifecycle == "poststop",
)


@per_group
def steady_size(group: Group) -> Resources:
    return _size_of(group, _STEADY_PHASES)


@per_group
def peak_size(group: Group) -> Resources:
    return _size_of(group, (*_STEADY_PHASES, lambda task: task.lifecycle == "prestart"))


def use_by_namespace(uses: Iterable[tuple[str, str, Resources]]) -> dict[str, dict[str, Resources]]:
    """Add up sizes, each with its namespace and its node, as `Cluster.foreign_use` has them."""
    sizes: dict[str, dict[str, list[Resources]]] = {}
    for namespace, node, size in uses:
        sizes.setdefault(namespace, {}).setdefault(node, []).append(size)
    return {
        namespace: {
            node: total for node, each in nodes.items() if (total := added_up(each).at_least(NOTHING)) != NOTHING
        }
        for namespace, nodes in sizes.items()
    }
