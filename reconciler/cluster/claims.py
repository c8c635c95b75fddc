"""Storage that the cluster attaches to nodes, and that groups ask for by name."""

from collections.abc import Mapping
from typing import Literal

from reconciler.frozen import frozen

Sharing = Literal["any", "one_node", "one_instance"]


@frozen(kw_only=True)
class Claim:
    """Where one claim can be mounted by a new instance, and by how many at once."""

    nodes: Mapping[str, int] | None = None
    """None for every node. With a `stock`, the numbers say how many of its volumes each node has."""
    sharing: Sharing = "any"
    stock: str = ""
    """For a claim that has no volume yet: it takes one of those that all claims with this stock choose from."""
    why_not: str = "cannot be mounted there"
    """Why not on other nodes. It follows the claim's name."""


MISSING = Claim(nodes={}, why_not="does not exist")


def find_claim(claims: Mapping[str, Mapping[str, Claim]], namespace: str, name: str) -> Claim:
    """Nothing is known against a claim in a namespace that could not be read."""
    return claims[namespace].get(name, MISSING) if namespace in claims else Claim()
