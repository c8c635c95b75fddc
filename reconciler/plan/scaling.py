"""How a plan came to the count of a group that is scaled by metrics."""

from reconciler.frozen import frozen


@frozen(slots=True, kw_only=True)
class CheckResult:
    """What one scaling check has read, and the count that it asks for."""

    name: str
    strategy: str
    source: str | None = None
    query: str | None = None
    value: float | None = None
    """The latest sample."""
    count: int
    """What the check asks for, within the group's bounds."""
    problem: str | None = None
    """Why there is no value."""


@frozen(slots=True, kw_only=True)
class Scale:
    """The count that a scaled group gets, and why."""

    group: str
    before: int | None
    """None for a new group."""
    count: int
    reason: str
    checks: tuple[CheckResult, ...] = ()
