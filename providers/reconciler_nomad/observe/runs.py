"""The runs that Nomad launches for a periodic or parameterized job. Each is a job of its own."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from reconciler.plugins import Instance
from reconciler_nomad.api.allocations import Allocation, GroupKey
from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import JobKey
from reconciler_nomad.api.nodes import Nodes

KEPT_RUNS = 3


def runs_by_parent(listed: Mapping[JobKey, Json]) -> dict[str, list[JobKey]]:
    """Oldest first. A run that is older than its parent was launched by an earlier job of that name."""
    runs = defaultdict(list)
    for key, run in sorted(
        (item for item in listed.items() if item[1]["ParentID"]), key=lambda item: item[1]["CreateIndex"]
    ):
        parent = listed.get(JobKey(key.namespace, run["ParentID"]))
        if parent and parent["CreateIndex"] < run["CreateIndex"]:
            runs[f"{key.namespace}/{run['ParentID']}"].append(key)
    return runs


class Runs:
    """Finds the allocations that a launching job's instance has had in its runs."""

    def __init__(
        self, listed: Mapping[JobKey, Json], allocations: Mapping[GroupKey, list[Allocation]], nodes: Nodes
    ) -> None:
        self._runs, self._allocations, self._nodes = runs_by_parent(listed), allocations, nodes

    def of(self, job: str) -> list[JobKey]:
        return self._runs.get(job, [])

    def allocations_of(self, one: Instance, *, is_system: bool) -> list[Allocation]:
        """Oldest first."""
        found = (each for run in self._runs.get(one.job, ()) for each in self._allocations.get((*run, one.group), ()))
        return [
            each
            for each in found
            if (self._nodes.names.get(each.node_id) if is_system else str(each.index)) == one.index
        ]

    def as_last_ended(self, one: Instance, *, is_system: bool) -> Instance:
        ended = [each for each in self.allocations_of(one, is_system=is_system) if not each.holds_room]
        if not ended:
            return one
        last = ended[-1]
        one = replace(
            one, id=last.id, node=self._nodes.names.get(last.node_id) or last.node_name, restarts=last.restarts
        )
        one = replace(one, started_at=last.started_at, ended_at=last.ended_at)
        run = f"its latest run, {last.job_id},"
        if last.status != "complete":
            return one.ended("failed", f"{run} failed: {last.trouble or f'its allocation is {last.status}'}")
        return one.ended("complete", f"{run} {'succeeded' if last.has_finished(last.main_tasks) else 'was stopped'}")
