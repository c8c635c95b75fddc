"""What runs where."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any

from reconciler.cluster.instance import Instance, index_order
from reconciler.cluster.resources import NOTHING
from reconciler.cluster.status import Status, Timetable
from reconciler.report.lines import Line, Tone, instances_label, nodes_label, table
from reconciler.report.plan.json import FORMAT_VERSION
from reconciler.spec.base import fingerprint
from reconciler.spec.group import Version
from reconciler.spec.units import format_duration

# A group with more like instances than this takes one line.
_MOST_SINGLE = 10
_MOST_RUNS = 5
_TONES: dict[str, Tone] = {"failed": "alert", "unknown": "alert", "lost": "alert", "complete": "faint"}


def status_json(workspace: str, cluster: Status, *, is_of_one_job: bool) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "workspace": workspace,
        "instances": [
            {
                "instance": one.name,
                "job": one.job,
                "node": one.node,
                "status": one.status,
                "resources": one.resources.as_json(),
                "healthy": one.healthy,
                **({"canary": True} if one.canary else {}),
                "restarts": one.restarts,
                "addresses": dict(one.addresses),
                "detail": one.detail,
                **(_history(one, cluster) if is_of_one_job else {}),
                **({"borrowed": cluster.borrowed[one.id].as_json()} if one.id in cluster.borrowed else {}),
            }
            for one in _ordered(cluster)
        ],
        "schedules": [
            {
                "job": job,
                "cron": one.periodic.cron,
                "time_zone": str(one.periodic.zone),
                "next": _time(one.next_at),
                "runs": [{"name": run.name, "due": _time(run.due_at), "status": run.status} for run in one.runs],
            }
            for job, one in cluster.timetables.items()
        ],
        "warnings": list(cluster.warnings),
    }


def _history(one: Instance, cluster: Status) -> dict[str, Any]:
    return {
        "started": _time(one.started_at),
        "ended": _time(one.ended_at),
        "version": _label(one.job, one.version),
        "current": cluster.is_current(one),
        "last_failure": _last_failure(one),
    }


def status_text(workspace: str, cluster: Status) -> list[Line]:
    warnings = _afterword(cluster)
    if not cluster.instances:
        return [Line(f"The workspace {workspace} has no instances."), *warnings]
    alike: dict[tuple[Any, ...], list[Instance]] = defaultdict(list)
    for one in (_marked(one, cluster) for one in _ordered(cluster)):
        alike[one.job, one.group, one.status, one.resources, one.detail, one.canary].append(one)
    sets = [each for same in alike.values() for each in ([same] if same[_MOST_SINGLE:] else ([one] for one in same))]
    heading, *rows = table([("INSTANCE", "NODE", "STATUS", "RESERVED", "DETAIL"), *map(_row, sets)])
    tones = (_TONES.get(same[0].status, "plain") for same in sets)
    return [Line(heading, "heading"), *map(Line, rows, tones), *warnings]


def job_status_text(job: str, cluster: Status) -> list[Line]:
    if not (instances := _ordered(cluster)):
        return [Line(f"The job {job} has no instances."), *_afterword(cluster)]
    titles = ("INSTANCE", "NODE", "STATUS", "AGE", "VERSION", "RESTARTS", "LAST FAILURE")
    heading, *rows = table([titles, *(_long_row(one, cluster) for one in instances)])
    lines = [Line(heading, "heading")]
    for row, one in zip(rows, instances, strict=True):
        notes = [one.detail] * (one.detail not in ("", _last_failure(one)))
        notes += [f"{label} {address}" for label, address in one.addresses.items() if one.is_live]
        lines += [Line(row, _TONES.get(one.status, "plain")), *[Line(f"  {', '.join(notes)}", "faint")] * bool(notes)]
    return lines + _afterword(cluster)


def _long_row(one: Instance, cluster: Status) -> tuple[str, ...]:
    status: str = "unhealthy" if one.status == "running" and not one.healthy else one.status
    if one.ended_at:
        status += f" {_span(cluster.taken_at - one.ended_at)} ago"
    age = _span(cluster.taken_at - one.started_at) if one.started_at else "-"
    version = _label(one.job, one.version) + " (old)" * (cluster.is_current(one) is False)
    version += " (canary)" * one.canary
    return one.name, nodes_label([one.node]), status, age, version, str(one.restarts), _last_failure(one) or "-"


def _afterword(cluster: Status) -> list[Line]:
    lines = [line for job, one in cluster.timetables.items() for line in _timetable(job, one, cluster)]
    return lines + [Line(f"Warning: {warning}", "alert") for warning in cluster.warnings]


def _timetable(job: str, timetable: Timetable, cluster: Status) -> Iterator[Line]:
    zone, condition = timetable.periodic.zone, "" if cluster.capabilities.schedules else ", if 'apply --watch' runs"
    yield Line()
    yield Line(f"{job} runs at {timetable.periodic}", "heading")
    for run in timetable.runs[-_MOST_RUNS:]:
        yield Line(
            f"  {_clock(run.due_at, zone)}  {run.status:8}  {run.name}".rstrip(), _TONES.get(run.status, "plain")
        )
    yield Line(f"  {_clock(timetable.next_at, zone)}  next{condition}" if timetable.next_at else "  it is suspended")


@cache
def _label(job: str, version: Version) -> str:
    """A slow hash, as a secret in the definition could be guessed from the version itself."""
    return fingerprint(job, "".join(version))[:7] if any(version) else ""


def _last_failure(one: Instance) -> str:
    return (one.detail if one.status == "failed" else "") or one.last_failure


def _span(seconds: float) -> str:
    unit = 3600 if seconds >= 86400 else 60 if seconds >= 3600 else 1
    return format_duration(max(seconds, 0) // unit * unit)


def _clock(seconds: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M %Z}"


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _marked(one: Instance, cluster: Status) -> Instance:
    if one.id not in cluster.borrowed:
        return one
    return replace(one, detail=", ".join(filter(None, (f"borrows {cluster.borrowed[one.id]}", one.detail))))


def _ordered(cluster: Status) -> list[Instance]:
    return sorted(cluster.instances, key=lambda one: (one.job, one.group, index_order(one.index)))


def _row(same: list[Instance]) -> tuple[str, ...]:
    first = same[0]
    details = ["canary"] * first.canary + ([first.detail] if first.detail else [])
    if len(same) == 1 and first.is_live:
        details += [f"{label} {address}" for label, address in first.addresses.items()]
        details += [f"restarts: {first.restarts}"] if first.restarts else []
    return (
        f"{first.job}/{instances_label(first.group, (one.index for one in same))}",
        nodes_label(one.node for one in same),
        first.status,
        "-" if first.resources == NOTHING else str(first.resources),
        ", ".join(details),
    )
