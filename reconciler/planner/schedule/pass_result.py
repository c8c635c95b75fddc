"""What a pass, or one placement within it, tells the loop."""

from reconciler.frozen import frozen


@frozen(slots=True)
class PassResult:
    """The effects on other jobs. Results add up with `|`."""

    freed_capacity: bool = False
    """Jobs that wait have first call on it, so the round starts again if there are any."""
    evicted: bool = False
    """Some victims may now be reprieved."""
    ends_tier: bool = False
    """The passes that follow are skipped for this tier."""

    def __or__(self, other: "PassResult | None") -> "PassResult":
        if other is None or other is NO_EFFECT or other is self:
            return self
        return PassResult(
            self.freed_capacity or other.freed_capacity,
            self.evicted or other.evicted,
            self.ends_tier or other.ends_tier,
        )


NO_EFFECT = PassResult()
FREED_CAPACITY = PassResult(freed_capacity=True)
EVICTED = PassResult(evicted=True)
ENDS_TIER = PassResult(ends_tier=True)


def freed_if(is_freed: bool) -> PassResult:
    return FREED_CAPACITY if is_freed else NO_EFFECT
