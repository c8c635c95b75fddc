"""Bring stored content from an earlier format to the present one.

To change a format, raise its `Format.version`, add the steps to `MIGRATIONS`, and record it under tests/formats/.
A step edits plain JSON data in place. It uses no model and no message of today's, as those go on changing.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

Content = dict[str, Any]

_CAUSES_OF_FORMAT_1 = {
    "new instance": "new",
    "was waiting for room": "waiting",
    "its definition changed": "changed",
    "a secret changed": "secret_changed",
    "rerun, as its tasks changed": "rerun",
    "it is missing from the cluster": "missing",
    "it failed": "failed",
    "it was lost": "lost",
    "it was reserved but never started": "never_started",
    "it was edited in the cluster": "edited",
    "its node no longer meets its constraints": "misplaced",
    "its node is draining": "draining",
    "it was evicted": "evicted",
    "its gang is replaced whole": "gang",
    "its gang cannot run whole": "gang_broken",
    "no longer wanted": "surplus",
    "its job is deleted": "deleted",
    "its prestart tasks have succeeded": "prestart_done",
    "its checks, services or restart policy changed": "upkeep",
    "rolled back": "rollback",
}


def _nest_variables(content: Content) -> None:
    """The variables were the only inputs that were remembered."""
    content["inputs"] = {"variables": content.pop("variables", {})}


def _code_causes(plan: Content) -> None:
    """A cause was stored as its sentence."""
    for action in plan["actions"]:
        action["cause"] = _CAUSES_OF_FORMAT_1[action["cause"]]


def _mark_targeted(plan: Content) -> None:
    """Only a warning told of --target."""
    plan["is_targeted"] = any("was compared with the files" in warning for warning in plan.get("warnings", ()))


def _mark_outages(plan: Content) -> None:
    """Format 1 did not say which jobs go down. It kept no health either, so all that ran is taken to have been up."""
    changes: dict[str, Counter[tuple[int, int]]] = defaultdict(Counter)
    for action in plan["actions"]:
        if action["verb"] == "place":
            changes[action["job"]][action["wave"], 1] += 1
        elif action["verb"] in ("stop", "evict") and any(action["resources"]):
            changes[action["job"]][action["wave"], 0] -= 1
    for job in plan["jobs"]:
        steps = [count for _, count in sorted(changes[job["job"]].items())]
        counts = list(accumulate(steps, initial=job["placed"] - sum(steps)))
        is_service = job["spec"] and job["spec"].get("type", "service") in ("service", "system")
        job["outage"] = bool(is_service and counts[0] and not min(counts))


def _pack_instances(content: Content) -> None:
    """Each instance was stored by itself."""
    cluster = content["snapshot"]["cluster"]
    cluster["instances"] = [{"first": one, "count": 1, "columns": {}} for one in cluster["instances"]]


MIGRATIONS: Mapping[tuple[str, int], Sequence[Callable[[Content], None]]] = {
    ("journal", 1): [_nest_variables],
    ("plan file", 1): [_nest_variables, _code_causes, _mark_targeted, _mark_outages],
    ("snapshot", 2): [_pack_instances],
    ("workspace record", 1): [_nest_variables],
}
"""By kind and format: the steps to the next format. One that only lacks fields with defaults needs none."""


def migrate(kind: str, content: Any, stored: int, present: int) -> None:
    for version in range(stored, present):
        for step in MIGRATIONS.get((kind, version), ()):
            step(content)
