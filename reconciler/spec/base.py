"""The model base class, and the field types that all models share."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")
FieldPath = tuple[str | int, ...]

_SORTED_JSON = json.JSONEncoder(sort_keys=True)
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(\.(?:[0-9]{0,14}[1-9]|0))?")


# A model's docstring, and the text under each of its fields, are their descriptions in the schemas.
class Model(BaseModel):
    """The base of all models: frozen, and strict about unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __eq__(self, other: object) -> bool:
        """Most comparisons are of a default with itself, for which pydantic would go through every field."""
        return self is other or super().__eq__(other)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """pydantic would copy cached properties too, such as the digests of the fields that change."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[cached]
        return copy

    def written(self, **options: Any) -> dict[str, Any]:
        """Plain data without defaults, so that a field added in a later release changes no digest."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True, **options)


class HandledBy(Enum):
    """Marks a job's field, in its `Annotated`, as one that a provider need not declare. It covers the fields within.

    A new field without a mark is refused unless the provider declares it: see plugins/supported_fields.py.
    """

    CORE = auto()
    """No provider has anything to do for it."""
    PLANNER = auto()
    """It only shapes the plan's actions. A provider must still declare it for jobs that the cluster places itself."""


class Unquoted(str):
    """A YAML scalar without quotes. The field that receives it decides whether it is text, a number or a boolean."""

    __slots__ = ()


def typed(value: Any) -> Any:
    """Give types to free-form data, which has no fields to decide. `1.10`, `010` and `no` stay text."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if number := _NUMBER.fullmatch(value):
        return float(value) if number[1] else int(value)
    return str(value)


def digest(data: object) -> str:
    return hashlib.sha256(_SORTED_JSON.encode(data).encode()).hexdigest()[:12]


@lru_cache(maxsize=4096)
def fingerprint(salt: str, value: str) -> str:
    # A slow hash, since fingerprints end up in plan files, where a password could otherwise be guessed quickly.
    return hashlib.scrypt(os.fsencode(value), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8).hex()


def leaves(data: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Each text and number in plain data."""
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(item, (*path, key))
    elif not isinstance(data, bool | None):
        yield path, data


def with_leaves(data: Any, change: Callable[[FieldPath, Any], Any], path: FieldPath = ()) -> Any:
    """A copy of plain data, in which `change` has replaced each scalar."""
    if isinstance(data, dict):
        return {key: with_leaves(item, change, (*path, key)) for key, item in data.items()}
    if isinstance(data, list):
        return [with_leaves(item, change, (*path, index)) for index, item in enumerate(data)]
    return change(path, data)


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def _checked_name(text: str) -> str:
    if not is_name(text):
        raise ValueError(
            f"{text!r} is not a name; use up to 128 letters, digits, '_', '.' and '-', the last two not first"
        )
    return text


def _checked_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


Name = Annotated[str, AfterValidator(_checked_name)]
Text = Annotated[str, AfterValidator(_checked_text)]
Keyword = Annotated[T, BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)]
# A key whose entries are all commented out is an empty collection.
Items = Annotated[tuple[T, ...], BeforeValidator(lambda value: () if value is None else value)]
Table = Annotated[T, BeforeValidator(lambda value: {} if value is None else value)]
FreeForm = Annotated[Table[dict[str, Any]], BeforeValidator(typed)]
Native = Annotated[
    Table[dict[Name, FreeForm]], Field(description="Fields passed on as they are, under a provider's name.")
]
