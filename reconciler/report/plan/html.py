"""The plan as one page that loads nothing. Users' text travels as JSON, and the page's script sets it as text."""

import base64
import hashlib
import html
import json
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

from reconciler.cluster.resources import NOTHING
from reconciler.cluster.shares import Share
from reconciler.plan.model import Action, JobPlan, Plan
from reconciler.plan.usage import excess_of, pool_use, resources_of
from reconciler.report.lines import Line, one_line
from reconciler.report.plan.fields import sides_of
from reconciler.report.plan.node_rows import node_rows
from reconciler.report.plan.outages import outages_of
from reconciler.report.plan.premise import premise_text
from reconciler.report.plan.risks import blocked_jobs, blocked_share, deletions_of, evictions_of, risk_of, why_blocked
from reconciler.report.plan.steps import actions_by_job
from reconciler.report.plan.text import job_facts, job_sections, verdict, warnings_of
from reconciler.report.quotas import COLUMNS, share_row
from reconciler.text.wording import counted


def plan_html(plan: Plan) -> str:
    page, style, script = (
        files("reconciler.report.plan").joinpath(f"page/plan.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        policy=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; img-src data:",
        workspace=html.escape(one_line(plan.workspace)),
        verdict=html.escape("Outage. " * any(job.outage for job in plan.jobs) + verdict(plan)),
        style=style,
        script=script,
        data=json.dumps(_data(plan), separators=(",", ":")).replace("<", "\\u003c"),
    )


def _hash(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _data(plan: Plan) -> dict[str, Any]:
    actions, resources = actions_by_job(plan), resources_of(plan)
    return {
        "notices": [(kind, one_line(text)) for kind, text in _notices(plan)],
        "jobs": [_job(job, lines, actions[job.job]) for job, lines in job_sections(plan)],
        "resources": [*map(one_line, resources)],
        "pools": [one_line(pool.name) for pool in pool_use(plan)],
        "nodes": node_rows(plan, resources),
        "quotas": [_quota(share) for share in (plan.sharing.shares if plan.sharing else ())],
    }


def _notices(plan: Plan) -> Iterator[tuple[str, str]]:
    """In the order of their risk."""
    yield from (("Outage", f"{job} {text}.") for job, text in outages_of(plan).items())
    for one in evictions_of(plan):
        yield "Eviction", f"{one.job} loses {one.instances} on {one.nodes} to {one.winner}: {one.fate}."
    for name, stops in deletions_of(plan).items():
        yield "Deletion", f"{name} is deleted, which stops {counted(stops, 'instance')}."
    for job in blocked_jobs(plan):
        yield "Blocked", f"{job.job} ({blocked_share(job)}): {'; '.join(why_blocked(job))}."
    for node in plan.nodes:
        if (excess := excess_of(node, node.after)) != NOTHING:
            yield "Overbooked", f"{node.name} holds more than it has, by {excess}."
    for change in plan.policy_diff:
        old, new = ("not set" if side is None else side for side in sides_of(change))
        yield "Published policy", f"{change.path}: {old} → {new}"
    yield from (("Warning", text) for text in warnings_of(plan))
    if plan.premise:
        yield "Preview", premise_text(plan.premise)


def _job(job: JobPlan, lines: list[Line], actions: list[Action]) -> dict[str, Any]:
    risk = risk_of(job, actions)
    return {
        "name": one_line(job.job),
        "facts": one_line(", ".join(fact for fact in job_facts(job, actions) if fact != risk)),
        "risk": risk,
        "nodes": sorted(map(one_line, {*(action.node for action in actions), *job.stuck_on, *job.misses})),
        "lines": [(one_line(line.text), line.tone) for line in lines],
    }


def _quota(share: Share) -> dict[str, Any]:
    namespace, resource, *amounts = map(one_line, share_row(share))
    facts = [
        f"{column} {one}"
        for column, one in zip(COLUMNS[2:], amounts, strict=True)
        if one != "0" or column in ("quota", "used")
    ]
    return {"name": namespace, "resource": resource, "facts": facts}
