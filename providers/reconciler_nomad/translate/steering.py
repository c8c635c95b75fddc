"""Changes to a Nomad job that decide where its allocations go, and that restart none of them.

Only constraints are used, as a changed affinity restarts tasks before Nomad 1.10.
"""

from collections.abc import Collection, Iterable, Mapping

from reconciler_nomad.api.client import Json
from reconciler_nomad.api.jobs import groups_of

_NODE = "${node.unique.id}"
_NOWHERE = {"LTarget": _NODE, "Operand": "=", "RTarget": "none, while reconciler makes room"}
_DISTINCT_HOSTS = {"LTarget": "", "Operand": "distinct_hosts", "RTarget": "true"}
# An allocation that breaks a group's new constraints is due for an update, and Nomad makes only as many of those at
# once as MaxParallel exceeds the allocations that it is placing or that are not yet healthy. These are never healthy,
# so while one is being added, the others stay where they are.
_HOLD = {"MaxParallel": 1, "Canary": 0, "AutoPromote": False, "AutoRevert": False, "HealthCheck": "manual"}


def only_on(nodes: Collection[str], most: int | None = None) -> list[Json]:
    """Constraints to these short node ids, with at most so many of the group's allocations on each."""
    # Nomad tries this on most nodes for each allocation. It would split a set anew each time, and it matches a pattern
    # fastest if that is short and anchored at both ends.
    rules = [{"LTarget": _NODE, "Operand": "regexp", "RTarget": f"^(?:{'|'.join(sorted(nodes))}).*$"}]
    return rules + [{"LTarget": _NODE, "Operand": "distinct_property", "RTarget": str(most)}] * bool(most)


def away_from(nodes: Collection[str]) -> list[Json]:
    """At least one constraint, so that the job has a new version even if no node is to be avoided."""
    avoided = ({"LTarget": _NODE, "Operand": "!=", "RTarget": node} for node in sorted(nodes))
    return [{"LTarget": _NODE, "Operand": "is_set", "RTarget": ""}, *avoided]


def constrained(part: Json, rules: Iterable[Json]) -> Json:
    return part | {"Constraints": [*(part.get("Constraints") or ()), *rules]}


def adding(job: Json, name: str, count: int, nodes: Collection[str], most: int | None) -> Json:
    """Have Nomad add allocations on these nodes, and leave the group's others alone. `count` is above their number."""
    group = groups_of(job)[name]
    group = group | {"Count": count, "Update": (group.get("Update") or {}) | _HOLD}
    # Nomad gets through a job's constraints, and through distinct_hosts, much faster than through the alternatives.
    rules = [*only_on(nodes), _DISTINCT_HOSTS] if most == 1 else only_on(nodes, most)
    if len(job["TaskGroups"]) == 1:
        job, rules = constrained(job, rules[:1]), rules[1:]
    return with_groups(job, {name: constrained(group, rules)})


def held_back(group: Json) -> Json:
    """No node will do, so Nomad places no allocation. It stops none that it cannot replace."""
    return constrained(group, [_NOWHERE])


def let_go(job: Json) -> Json:
    held = (group for group in job["TaskGroups"] if _NOWHERE in (group.get("Constraints") or ()))
    free = (group | {"Constraints": [one for one in group["Constraints"] if one != _NOWHERE] or None} for group in held)
    return with_groups(job, {group["Name"]: group for group in free})


def paused(group: Json) -> Json:
    """With no canary or revert."""
    return group | {"Update": (group.get("Update") or {}) | _HOLD}


def frozen(group: Json) -> Json:
    return paused(held_back(group))


def with_groups(job: Json, changed: Mapping[str, Json]) -> Json:
    return job | {"TaskGroups": [changed.get(group["Name"], group) for group in job["TaskGroups"]]}


def with_outgoing(job: Json, live: Json, names: Collection[str]) -> Json:
    """The job, and beside its own groups these of the live one, which are to run on untouched for a while."""
    outgoing = [group for group in live["TaskGroups"] if group["Name"] in names]
    if not outgoing or (job.get("Meta") or {}) == (live.get("Meta") or {}):
        return job | {"TaskGroups": [*job["TaskGroups"], *outgoing]}
    # A task restarts if the sum of its job's and its group's meta changes. So each group takes its own job's along.
    groups = [
        group | {"Meta": (its.get("Meta") or {}) | (group.get("Meta") or {})}
        for its, members in ((job, job["TaskGroups"]), (live, outgoing))
        for group in members
    ]
    return job | {"Meta": None, "TaskGroups": groups}


def has_own_canaries(job: Json) -> bool:
    return any((part.get("Update") or {}).get("Canary") for part in (job, *job["TaskGroups"]))


def with_canaries(group: Json, count: int, *, is_manual: bool = False) -> Json:
    """A canary is Nomad's way to start a new allocation before it stops an old one."""
    return group | {
        "Update": (group.get("Update") or {}) | {"Canary": count, "AutoPromote": count > 0 and not is_manual}
    }


def has_manual_canaries(job: Json) -> bool:
    updates = ((job.get("Update") or {}) | (group.get("Update") or {}) for group in job["TaskGroups"])
    return any(update.get("Canary") and not update.get("AutoPromote") for update in updates)


def promoting_itself(job: Json) -> Json:
    """Of a job as Nomad gives it back."""
    counts = {name: (group.get("Update") or {}).get("Canary") for name, group in groups_of(job).items()}
    return with_groups(
        job, {name: with_canaries(groups_of(job)[name], count) for name, count in counts.items() if count}
    )
