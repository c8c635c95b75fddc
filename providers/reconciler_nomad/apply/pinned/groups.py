"""The Nomad groups that stand for one exactly placed instance."""

import hashlib
import re
from dataclasses import dataclass

from reconciler.plugins import Group, Job, Placement, Secret, task_variables
from reconciler_nomad.api.client import Json, copied
from reconciler_nomad.api.jobs import groups_of
from reconciler_nomad.state.gates import gate_path, gate_template, item_key
from reconciler_nomad.translate.mends import advertise_from_tasks, mend_group

SMALLEST_MEMORY = 10
PIN_FIELDS = ("Constraints", "Affinities", "ReschedulePolicy", "Disconnect")

_HEALS = {"Unlimited": True, "Attempts": 0, "Interval": 0, "Delay": 5 * 10**9, "DelayFunction": "exponential"}
_NO_DEPLOYMENT = {"MaxParallel": 0}
# For a task that never starts. Its log collector would be a process, and would delay the stop by four seconds.
_NO_LOGS = {"Disabled": True, "MaxFiles": 1, "MaxFileSizeMB": 1}
_STAYS = {"Unlimited": False, "Attempts": 0}
# Without LostAfter, Nomad gives up an allocation whose node is out of reach, and runs it again when the node is back.
NOT_REPLACED = {"Replace": False, "LostAfter": 365 * 86400 * 10**9}


@dataclass(frozen=True)
class InstanceGroups:
    """The group that runs an instance, and the ballast or the successor that its release needs."""

    group: Json
    ballast: Json | None = None
    successor: Json | None = None


def safe_name(name: str, longest: int) -> str:
    """A name that can stand in a variable's path: no dots, and short."""
    if len(name) <= longest and "." not in name:
        return name
    return f"{name.replace('.', '-')[: longest - 7]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def group_name(placement: Placement) -> str:
    """Never used again, so that a gate that was opened once cannot let a later instance through."""
    return f"{safe_name(placement.group, 20)}-{placement.index}-{placement.id}"


def build(placement: Placement, native: Json, node_id: str, shard: str, ballast_shard: str | None) -> InstanceGroups:
    """`native` is the placement's job as `to_nomad` translates it."""
    name = group_name(placement)
    group = copied(groups_of(native)[placement.group])
    # A change to a shard's meta would restart all of it, and a deployment would time out a group at its gate.
    meta = (native.get("Meta") or {}) | (group.get("Meta") or {})
    group |= {"Name": name, "Count": 1, "Meta": _filled_in(meta, placement), "Spreads": None}
    group["Update"] = None if placement.job.runs_to_completion else _NO_DEPLOYMENT
    pin(group, node_id)
    if placement.job.gang and placement.job.runs_to_completion:
        for holder in (group, *group["Tasks"]):  # a member never restarts alone
            holder["RestartPolicy"] = {"Attempts": 0, "Mode": "fail"}
    for task in group["Tasks"]:
        task["Env"] = _filled_in(task.get("Env") or {}, placement) | _identity(placement)
        task["Meta"] = _filled_in(task.get("Meta") or {}, placement)
        gate = gate_template(gate_path(shard, name), _gated_env(placement, task["Name"]))
        task["Templates"] = [gate, *(task.get("Templates") or ())]
    mend_group(group)
    advertise_from_tasks(group)
    if placement.release == "hand_over":
        return _hand_over(placement, group, shard)
    if ballast_shard:
        return InstanceGroups(group, ballast=_split_off_ballast(placement, group, ballast_shard))
    return InstanceGroups(group)


def pin(group: Json, node_id: str) -> None:
    group |= {
        "Constraints": [{"LTarget": "${node.unique.id}", "Operand": "=", "RTarget": node_id}, *_implied(group)],
        "Affinities": None,
        "ReschedulePolicy": (group.get("ReschedulePolicy") or {}) | _STAYS,
        "Disconnect": NOT_REPLACED,
    }


def unpin(group: Json, native: Json, name: str) -> None:
    """Let Nomad move the instance by itself, within the rules of its job's group `name`."""
    declared = groups_of(native)[name]
    rules = {key: [*(native.get(key) or ()), *(declared.get(key) or ())] for key in ("Constraints", "Affinities")}
    group |= {
        "Constraints": [*rules["Constraints"], *_implied(group)] or None,
        "Affinities": rules["Affinities"] or None,
        "ReschedulePolicy": group["ReschedulePolicy"] | _HEALS | {"MaxDelay": 300 * 10**9},
        "Disconnect": group["Disconnect"] | {"Replace": True, "LostAfter": 0},
    }


def may_move_alone(job: Job, name: str) -> bool:
    """Nomad cannot see a gang, or a distinct rule, across groups and shards."""
    group = job.groups[name]
    is_distinct = any(rule.is_distinct for rule in (*job.constraints, *group.constraints))
    return job.type == "service" and not (job.gang or group.is_sticky or is_distinct)


def _implied(group: Json) -> list[Json]:
    """The constraints that Nomad adds by itself, for services and the like."""
    added = re.compile(r"\$\{attr\.(nomad\.(service_discovery|bridge)|(consul|vault)\.|plugins\.cni\.|os\.signals)")
    return [rule for rule in group.get("Constraints") or () if added.match(rule.get("LTarget") or "")]


def _identity(placement: Placement) -> dict[str, str]:
    """What the instance would be told, were it not alone in a group with another name."""
    env = task_variables(instance_id=placement.id, index=placement.index)
    env |= {"NOMAD_ALLOC_INDEX": placement.index, "NOMAD_GROUP_NAME": placement.group}
    if placement.job.gang:
        members = placement.job.members
        env |= task_variables(gang_rank=members.index((placement.group, placement.index)), gang_size=len(members))
    return env


def _filled_in(declared: dict[str, str], placement: Placement) -> dict[str, str]:
    """Nomad would fill a reference to the instance's identity in with its own value, before ours takes its place."""
    env = _identity(placement)
    reference = re.compile(r"\$\{(" + "|".join(env) + r")\}")
    return {name: reference.sub(lambda match: env[match[1]], value) for name, value in declared.items()}


def _gated_env(placement: Placement, task: str) -> dict[str, str]:
    values = placement.spec.tasks[task].env.items()
    env = {name: item_key("secret", value.from_env) for name, value in values if isinstance(value, Secret)}
    if placement.job.gang:
        leader = placement.job.groups[placement.job.members[0][0]]
        ports = {label.replace("-", "_"): item_key("port", label) for label in leader.ports}
        env |= task_variables(gang_hosts="hosts", gang_ports=ports)
    return env


def _split_off_ballast(placement: Placement, group: Json, shard: str) -> Json:
    sizes = placement.reserved()
    cpu = sizes.peak.cpu - sizes.steady.cpu
    shrink_prestart(group, placement.spec, cpu)
    same = {key: group[key] for key in ("Name", "Count", "Constraints", "ReschedulePolicy", "Disconnect")}
    return ballast_group(group, cpu, gate_path(shard, group["Name"])) | same


def shrink_prestart(group: Json, spec: Group, cpu: int) -> None:
    """Declare the prestart tasks this much smaller. They burst into the room that a ballast holds."""
    bursting = [task for task in group["Tasks"] if spec.tasks[task["Name"]].runs_once_before]
    asked = sum(task["Resources"]["CPU"] for task in bursting)
    for task in bursting:
        task["Resources"]["CPU"] = max(1, task["Resources"]["CPU"] * (asked - cpu) // asked)


def ballast_group(group: Json, cpu: int, gate: str) -> Json:
    """It takes after the group's main task, so that it can run wherever that can. Its gate is never opened."""
    main = next(task for task in group["Tasks"] if not task.get("Lifecycle"))
    holder = {
        "Name": "peak",
        "Driver": main["Driver"],
        "Config": main["Config"],
        "Resources": {"CPU": cpu, "MemoryMB": SMALLEST_MEMORY},
        "LogConfig": _NO_LOGS,
        "Templates": [gate_template(gate, {})],
    }
    return {"Update": _NO_DEPLOYMENT, "EphemeralDisk": {"SizeMB": 10}, "Tasks": [holder]}


def _hand_over(placement: Placement, group: Json, shard: str) -> InstanceGroups:
    """Run the prestart tasks with the rest held back. The successor has only the rest, and inherits `alloc/data`."""
    tasks = placement.spec.tasks
    group["EphemeralDisk"] = (group.get("EphemeralDisk") or {}) | {"Sticky": True}
    successor = group | {"Tasks": [task for task in group["Tasks"] if not tasks[task["Name"]].runs_once_before]}
    first = [task for task in group["Tasks"] if tasks[task["Name"]].lifecycle == "prestart"]
    for number, task in enumerate(
        task for task in group["Tasks"] if tasks[task["Name"]].lifecycle in (None, "poststart")
    ):
        name = f"held~{number}"
        shut = gate_template(f"{gate_path(shard, group['Name'])}/{name}", {})
        same = {key: task.get(key) for key in ("Driver", "Config", "Resources")}
        first.append(same | {"Name": name, "LogConfig": _NO_LOGS, "Templates": [shut]})
    return InstanceGroups(group | {"Tasks": first, "Services": None}, successor=successor)
