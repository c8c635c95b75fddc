"""Store many instances compactly. Those of one group differ in a few fields, so the others are stored and read once."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from functools import cache
from itertools import chain, groupby, repeat
from operator import attrgetter
from typing import Annotated, Any

from pydantic import GetPydanticSchema, TypeAdapter
from pydantic_core import core_schema

from reconciler.cluster.instance import Instance

_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Instance)}
_VALUES = attrgetter(*_TYPES)


@cache
def _adapter(field: str | None = None) -> TypeAdapter[Any]:
    """For a column of a field's values, or for one whole instance."""
    return TypeAdapter(list[_TYPES[field]] if field else Instance)  # type: ignore[valid-type]


def _packed(instances: Iterable[Instance]) -> list[dict[str, Any]]:
    """For neighbours of one group: the first of them, and a column for each field in which they differ."""
    packs = []
    for _, neighbours in groupby(instances, attrgetter("job", "group")):
        alike = list(neighbours)
        columns = {
            field: _adapter(field).dump_python(list(values), mode="json")
            for field, values in zip(_TYPES, zip(*map(_VALUES, alike), strict=True), strict=True)
            if values.count(values[0]) < len(values)
        }
        first = _adapter().dump_python(alike[0], mode="json", exclude_defaults=True)
        packs.append({"first": first, "count": len(alike), "columns": columns})
    return packs


def _unpacked(pack: dict[str, Any]) -> Iterator[Instance]:
    first, count = _adapter().validate_python(pack["first"]), pack["count"]
    columns = {field: _adapter(field).validate_python(values) for field, values in pack["columns"].items()}
    if any(len(values) != count for values in columns.values()):
        raise ValueError("a column has the wrong length")
    shared = zip(_TYPES, _VALUES(first), strict=True)
    return map(Instance, *(columns.get(field) or repeat(value, count) for field, value in shared))


def _all_unpacked(packs: list[dict[str, Any]]) -> tuple[Instance, ...]:
    try:
        return tuple(chain.from_iterable(map(_unpacked, packs)))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError("these are not packed instances") from error


_SCHEMA = core_schema.no_info_plain_validator_function(
    _all_unpacked, serialization=core_schema.plain_serializer_function_ser_schema(_packed)
)
PackedInstances = Annotated[tuple[Instance, ...], GetPydanticSchema(lambda *_: _SCHEMA)]
"""Instances that pydantic stores in that way. It pays to sort them by job and group."""
