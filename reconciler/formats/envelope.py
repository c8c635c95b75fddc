"""Stored JSON that names its kind and format, so that a later format is refused and never misread."""

import hashlib
import os
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from reconciler.errors import ReconcilerError
from reconciler.formats.migrations import migrate
from reconciler.frozen import frozen

T = TypeVar("T")


class DamagedError(ReconcilerError):
    """Stored data cannot be read, and a later release could not read it either."""


@frozen()
class Format(Generic[T]):
    """One kind of stored value, which it writes in the present version and reads in any up to that."""

    kind: str
    """It is stored, and compared on reading, so it cannot be reworded."""
    content: type[T]
    version: int = 1
    sealed: bool = False
    """With a checksum, against edits and accidents. It is no signature."""

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.content)

    def dump(self, value: T) -> str:
        content = self._adapter.dump_python(value, mode="json", by_alias=True, exclude_defaults=True)
        seal = {"checksum": _checksum(content)} if self.sealed else {}
        return to_json({"kind": self.kind, "format": self.version, **seal, "content": content}).decode()

    def load(self, text: str | bytes, origin: str) -> T:
        try:
            stored: Any = from_json(text)
            if stored["kind"] != self.kind:
                raise ValueError(stored["kind"])
            if stored["format"] > self.version:
                raise ReconcilerError(
                    f"{origin} has format {stored['format']}, and this release reads {self.version}; upgrade reconciler"
                )
            if self.sealed and stored["checksum"] != _checksum(stored["content"]):
                raise DamagedError(f"{origin} is damaged, or was edited: it does not match its checksum")
            if stored["format"] < 1:
                raise ValueError(stored["format"])
            migrate(self.kind, stored["content"], stored["format"], self.version)
            return self._adapter.validate_python(stored["content"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedError(f"{origin} is damaged, or is not a {self.kind}") from error


def _checksum(content: Any) -> str:
    return f"sha256:{hashlib.sha256(to_json(content)).hexdigest()}"


def write_private(path: Path, text: str) -> None:
    """Only its owner may read the file, even one that was there before."""
    try:
        with open(path, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            if path.is_file():  # and not, say, /dev/stdout
                os.fchmod(file.fileno(), 0o600)
            file.write(text)
    except OSError as error:
        raise ReconcilerError(f"cannot write {path}: {error.strerror}") from error
