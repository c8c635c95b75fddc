"""Version ranges such as `>= 1.2, < 2`, with the meaning that Nomad gives them."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_VERSION = re.compile(r"v?([0-9]{1,18}(?:\.[0-9]{1,18})*)(?:-([\w.~-]+)|([A-Za-z~][\w.~-]*))?(?:\+[\w.~-]+)?", re.ASCII)
_CLAUSE = re.compile(r"(~>|>=|<=|!=|=|>|<|)\s*(\S+)")

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Version(NamedTuple):
    """A version number, as a constraint compares it."""

    written: tuple[int, ...]
    prerelease: str

    @classmethod
    def parse(cls, text: str) -> "Version | None":
        match = _VERSION.fullmatch(text)
        return cls(tuple(map(int, match[1].split("."))), match[2] or match[3] or "") if match else None

    def numbers(self, width: int) -> tuple[int, ...]:
        return (self.written + (0,) * width)[:width]

    def rank(self, width: int) -> tuple[object, ...]:
        # Numeric parts sort by value, which for digits is by length first, and before any other part.
        parts = [(0, len(part), part) if part.isdigit() else (1, 0, part) for part in self.prerelease.split(".")]
        return self.numbers(width), not self.prerelease, parts


class VersionRange(NamedTuple):
    """Comparisons that a version must all pass."""

    clauses: tuple[tuple[str, Version], ...]
    semver: bool

    @classmethod
    def parse(cls, text: str, *, semver: bool) -> "VersionRange":
        clauses = []
        for clause in text.split(","):
            match = _CLAUSE.fullmatch(clause.strip())
            bound = Version.parse(match[2]) if match else None
            if match is None or bound is None:
                raise ValueError(f"{text!r} is not a version range; write it as in '>= 1.2, < 2'")
            if semver and match[1] == "~>":
                raise ValueError("'~>' belongs to the operator 'version', not to 'semver'")
            clauses.append((match[1] or "=", bound))
        return cls(tuple(clauses), semver)

    def admits(self, text: str) -> bool:
        version = Version.parse(text)
        return version is not None and all(self._holds(version, sign, bound) for sign, bound in self.clauses)

    def _holds(self, version: Version, sign: str, bound: Version) -> bool:
        width = max(len(version.written), len(bound.written))
        # Outside semver, a prerelease is ordered only among the prereleases of its own version.
        unordered = version.prerelease and not (bound.prerelease and version.numbers(width) == bound.numbers(width))
        if unordered and not self.semver and sign not in ("=", "!="):
            return False
        if sign != "~>":
            return COMPARISONS[sign](version.rank(width), bound.rank(width))
        fixed = len(bound.written) - 1
        return (
            bool(version.prerelease) == bool(bound.prerelease)
            and version.numbers(fixed) == bound.numbers(fixed)
            and COMPARISONS[">="](version.rank(width), bound.rank(width))
        )
