"""The node list, with a unique name for each node."""

from collections import Counter
from functools import cached_property
from typing import Literal

from reconciler_nomad.api.client import Client, Json, in_parallel

_SHORT_ID = 8


class Nodes:
    """One reading of the node list."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.listed = {node["ID"]: node for node in client.every("nodes", resources="true")}
        self._up = {key for key, node in self.listed.items() if status_of(node) != "down"}
        # Nomad's node names need not be unique. A machine that has rejoined keeps its name, and its ghost does not.
        uses = Counter(node["Name"] for node in self.listed.values())
        uses_up = Counter(self.listed[key]["Name"] for key in self._up)
        self.names: dict[str, str] = {
            key: name
            if uses[name := node["Name"]] == 1 or (uses_up[name] == 1 and key in self._up)
            else f"{name}-{key[:8]}"
            for key, node in self.listed.items()
        }
        self.ids = {name: key for key, name in self.names.items()}

    @cached_property
    def short_ids(self) -> dict[str, str]:
        """As the `nomad` command shows them, unless two begin alike."""
        starts = Counter(key[:_SHORT_ID] for key in self.listed)
        return {key: key[:_SHORT_ID] if starts[key[:_SHORT_ID]] == 1 else key for key in self.listed}

    def is_up(self, node_id: str) -> bool:
        return node_id in self._up

    @cached_property
    def allocation_limits(self) -> dict[str, int]:
        """Each `node_max_allocs` that is set. The list does not show it, but can be filtered by it."""
        if self._client.version < (1, 10, 2):
            return {}
        limited = self._client.every("nodes", filter="NodeMaxAllocs != 0")
        read = in_parallel(lambda node: self._client.find(f"node/{node['ID']}"), limited)
        return {node["ID"]: node["NodeMaxAllocs"] for node in read if node and node["NodeMaxAllocs"]}

    @cached_property
    def details(self) -> dict[str, Json]:
        """The list has neither meta nor attributes, so each node must be read: done only if a rule asks for one."""
        read = in_parallel(lambda key: self._client.find(f"node/{key}") or {}, self.listed)
        return dict(zip(self.listed, read, strict=True))


def status_of(node: Json) -> Literal["ready", "ineligible", "draining", "down"]:
    if node["Status"] not in ("ready", "initializing"):
        return "down"
    if node["Drain"]:
        return "draining"
    return "ready" if (node["Status"], node["SchedulingEligibility"]) == ("ready", "eligible") else "ineligible"
