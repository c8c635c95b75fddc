"""A fingerprint is slow on purpose, so hundreds of them would hold up every plan.

An apply therefore stores them with a tree of digests, each of which is the fingerprint of several values together.
One such digest confirms all that it covers. Guessing a value from it takes as much work for each guess as before,
and the other values must be right too.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cached_property

from reconciler.formats.envelope import DamagedError, Format
from reconciler.frozen import frozen
from reconciler.plugins import Store
from reconciler.spec.base import fingerprint
from reconciler.store.keys import Key

_KEY = "fingerprints"
_BRANCHES = 4


@frozen()
class _Tree:
    """The fingerprints of the last apply, and a digest for each branch of their names."""

    fingerprints: Mapping[str, str] = field(default_factory=dict)
    digests: Mapping[str, str] = field(default_factory=dict)


_FORMAT = Format("list of fingerprints", _Tree)


class Fingerprints(Mapping[str, str]):
    """The fingerprint of each `from_env` value, worked out when it is first asked for."""

    def __init__(self, salt: str, values: Mapping[str, str], store: Store | None = None) -> None:
        self._salt, self._values = salt, values
        self._stored = _read(Key(store, _KEY)) if store and len(values) > _BRANCHES else _Tree()
        self._confirmed: dict[str, bool] = {}
        self._known: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name not in self._known:
            value, path = self._values[name], self._paths[name]
            is_stored = any(self._is_confirmed(path[:end]) for end in range(len(path)))
            self._known[name] = (
                self._stored.fingerprints[name] if is_stored else fingerprint(f"{self._salt}/{name}", value)
            )
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy or a pickle holds no value."""
        return dict, (dict(self),)

    def save(self, store: Store) -> None:
        tree = _Tree(dict(self), dict(self._digests(""))) if len(self) > _BRANCHES else _Tree()
        if _read(key := Key(store, _KEY)) != tree:
            key.write(_FORMAT.dump(tree) if tree.digests else None)

    @cached_property
    def _paths(self) -> dict[str, str]:
        """A name's place does not depend on the other names, so a new one changes few digests."""
        return {
            name: "".join(str(byte % _BRANCHES) for byte in hashlib.sha256(name.encode()).digest()) for name in self
        }

    def _names_under(self, branch: str) -> list[str]:
        return sorted(name for name, path in self._paths.items() if path.startswith(branch))

    def _digest(self, branch: str, fingerprints: Mapping[str, str]) -> str:
        covered = [(name, self._values[name], fingerprints.get(name)) for name in self._names_under(branch)]
        return fingerprint(f"{self._salt}#{branch}", json.dumps(covered))

    def _is_confirmed(self, branch: str) -> bool:
        if branch not in self._confirmed:
            stored = self._stored.digests.get(branch)
            self._confirmed[branch] = bool(stored) and stored == self._digest(branch, self._stored.fingerprints)
        return self._confirmed[branch]

    def _digests(self, branch: str) -> Iterator[tuple[str, str]]:
        if self._is_confirmed(branch):
            yield from ((below, one) for below, one in self._stored.digests.items() if below.startswith(branch))
        elif (count := len(self._names_under(branch))) > 1:
            yield branch, self._digest(branch, self)
            for digit in range(_BRANCHES if count > _BRANCHES else 0):
                yield from self._digests(f"{branch}{digit}")


def _read(key: Key) -> _Tree:
    text = key.read()
    try:
        return _FORMAT.load(text, "the list of fingerprints") if text else _Tree()
    except DamagedError:  # it only saves time, and the next apply writes it again
        return _Tree()
