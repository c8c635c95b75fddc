"""The plan as a pull request's comment. Where it would not fit, the least important is cut first."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reconciler.plan.model import Action, JobPlan, Plan
from reconciler.plan.usage import Load, pool_use, resources_of
from reconciler.report.lines import Line, one_line
from reconciler.report.markdown import MOST_BYTES, cell, code, fenced, fitting, is_too_long, size
from reconciler.report.plan.fields import sides_of
from reconciler.report.plan.outages import outages_of
from reconciler.report.plan.premise import premise_text
from reconciler.report.plan.risks import blocked_jobs, blocked_share, deletions_of, evictions_of, why_blocked
from reconciler.report.plan.steps import actions_by_job
from reconciler.report.plan.text import job_facts, job_sections, verdict, warnings_of
from reconciler.report.quotas import COLUMNS, share_row
from reconciler.text.wording import and_more, counted

_CUT = "*This report was cut to fit. The text, JSON and HTML formats have all of it.*\n"
# For headings, and for the lines that count what was cut.
_SPARE = 2000
_MOST_FOR_CAPACITY = 4000
_LEAST_FOR_A_JOB = 1500
_MOST_LISTED = 3


class _Part(NamedTuple):
    """A piece of the comment, and whether any of it was left out."""

    text: str
    is_cut: bool = False


class _List(NamedTuple):
    """A table or a list, which can lose rows from its end."""

    head: str
    rows: Sequence[str]

    @property
    def need(self) -> int:
        return sum(map(size, self.rows))

    def within(self, room: int) -> _Part:
        kept = []
        for row in self.rows:
            if (room := room - size(row)) < 0:
                break
            kept.append(row)
        rest = len(self.rows) - len(kept)
        text = self.head + "".join(kept) + (f"\n… {and_more(rest)}.\n" if rest else "")
        return _Part(text if self.rows else "", bool(rest))


def plan_markdown(plan: Plan, outcome: str | None = None) -> str:
    """`outcome` takes the place of the verdict, for a plan that has been carried out."""
    warnings = _List("#### Warnings\n\n", [f"- {code(warning)}\n" for warning in warnings_of(plan)])
    outages = _table("Outages", ("job", "what happens"), [tuple(map(cell, row)) for row in outages_of(plan).items()])
    alerts = [outages, warnings, _evictions(plan), _deletions(plan), _blocked(plan), _policy(plan)]
    sign = "⚠️ " if any(alert.rows for alert in alerts) else ""
    sign += "Outage · " * bool(outages.rows)
    top = f"### {sign}{code(plan.workspace)} · {outcome or verdict(plan, code)}\n"
    top += f"\n> {premise_text(plan.premise, code)}\n" if plan.premise else ""
    room = MOST_BYTES - _SPARE - size(top)
    shares = _shares([alert.need for alert in alerts], room)
    first = [alert.within(share) for alert, share in zip(alerts, shares, strict=True)]
    room -= sum(size(part.text) for part in first)
    capacity = _capacity(plan).within(min(room, _MOST_FOR_CAPACITY))
    quotas = _quotas(plan).within(min(room - size(capacity.text), _MOST_FOR_CAPACITY))
    parts = [_Part(top), *first, *_jobs(plan, room - size(capacity.text + quotas.text)), quotas, capacity]
    parts += [_Part(_CUT)] * any(part.is_cut for part in parts)
    return "\n".join(part.text for part in parts if part.text)


def _shares(needs: Sequence[int], room: int) -> list[int]:
    """The small get all that they need, and the large divide the rest evenly."""
    shares = [0] * len(needs)
    for served, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = min(needs[index], room // (len(needs) - served))
        room -= shares[index]
    return shares


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> _List:
    heading, rule, *body = (f"| {' | '.join(cells)} |\n" for cells in (columns, ["---"] * len(columns), *rows))
    return _List(f"#### {title}\n\n{heading}{rule}", body)


def _evictions(plan: Plan) -> _List:
    rows = [tuple(map(cell, eviction)) for eviction in evictions_of(plan)]
    return _table("Evictions", ("job", "instances", "on", "to make room for", "afterwards"), rows)


def _policy(plan: Plan) -> _List:
    changes = ((one.path, *sides_of(one)) for one in plan.policy_diff)
    rows = [tuple("" if value is None else cell(str(value)) for value in change) for change in changes]
    return _table("The published policy", ("setting", "before", "after"), rows)


def _quotas(plan: Plan) -> _List:
    rows = map(share_row, plan.sharing.shares if plan.sharing else ())
    return _table("Quotas afterwards", COLUMNS, [(cell(name), cell(resource), *rest) for name, resource, *rest in rows])


def _deletions(plan: Plan) -> _List:
    rows = [(cell(job), f"{stops:,}") for job, stops in deletions_of(plan).items()]
    return _table("Deletions", ("job", "instances stopped"), rows)


def _blocked(plan: Plan) -> _List:
    rows = []
    for job in blocked_jobs(plan):
        reasons = why_blocked(job)
        listed = [*map(cell, reasons[:_MOST_LISTED]), *["…"] * (len(reasons) > _MOST_LISTED)]
        rows.append((cell(job.job), blocked_share(job), "<br>".join(listed)))
    return _table("Blocked", ("job", "instances", "why"), rows)


def _capacity(plan: Plan) -> _List:
    pools = pool_use(plan)
    resources = resources_of(plan)
    rows = [
        (
            cell(pool.name),
            _from_to(f"{pool.before.nodes:,}", f"{pool.after.nodes:,}"),
            *(_use(pool.before, pool.after, resource) for resource in resources),
        )
        for pool in pools
    ]
    return _table("Capacity in use, before → after", ("pool", "ready nodes", *map(cell, resources)), rows)


def _use(before: Load, after: Load, resource: str) -> str:
    used, capacity = (
        [getattr(load, side).amount(resource) for load in (before, after)] for side in ("used", "capacity")
    )
    if not any(capacity):
        return "–"
    amount = _memory if resource == "memory" else "{:,}".format
    shares = (f"{part / whole:.0%}" if whole else "–" for part, whole in zip(used, capacity, strict=True))
    text = f"{_from_to(*shares)} ({_from_to(*map(amount, used))} of {_from_to(*map(amount, capacity))})"
    excess = [load.excess.amount(resource) for load in (before, after)]
    return text + f", overbooked by {_from_to(*map(amount, excess))}" * any(excess)


def _memory(mebibytes: int) -> str:
    return f"{mebibytes}Mi" if mebibytes < 1024 else f"{mebibytes / 1024:,.1f}".removesuffix(".0") + "Gi"


def _from_to(before: str, after: str) -> str:
    return before if before == after else f"{before} → {after}"


def _jobs(plan: Plan, room: int) -> Iterator[_Part]:
    actions, sections = actions_by_job(plan), list(job_sections(plan))
    folds, needs, promised = {}, [], 0
    for at, (job, lines) in sorted(enumerate(sections), key=lambda one: _rank(one[1][0], actions[one[1][0].job])):
        fold = _Fold.of(job, lines, actions[job.job])
        frame = size(fold.around([])) + 1
        need = size(fold.around(fold.lines)) + 1 - frame
        if (promised := promised + min(need, _LEAST_FOR_A_JOB)) > room - frame:
            break
        room -= frame
        folds[at] = fold
        needs.append(need)
    yield _Part("#### Jobs\n" if sections else "")
    for at, need, share in sorted(zip(folds, needs, _shares(needs, room), strict=True)):
        fold = folds[at]
        shown = fold.lines if share >= need else fitting(fold.lines, share)
        yield _Part(fold.around(shown), shown != fold.lines or any(map(is_too_long, shown)))
    if rest := len(sections) - len(folds):
        yield _Part(f"… and {counted(rest, 'more job')}.\n", is_cut=True)


def _rank(job: JobPlan, actions: list[Action]) -> int:
    """Which jobs are kept. A diff or a definition is shown nowhere else, and a mere note matters least."""
    return {"update": 0, "adopt": 0, "forget": 0, "create": 1, "delete": 3, "none": 2 if actions else 4}[job.change]


def _html_code(text: str) -> str:
    return f"<code>{html.escape(one_line(text))}</code>"


class _Fold(NamedTuple):
    """One job's details, folded under a summary."""

    summary: str
    lines: list[str]

    @classmethod
    def of(cls, job: JobPlan, lines: list[Line], actions: list[Action]) -> "_Fold":
        facts = job_facts(job, actions, _html_code)
        heading = f"{_html_code(lines[0].text.strip())} {', '.join(facts)}".rstrip()
        # Without the indent, a sign stands where a diff has it, and is coloured.
        body = [re.sub("^ {1,4}", "", line.text) for line in lines[1:]]
        return cls(heading, body or ["# no instance changes"])

    def around(self, lines: Sequence[str]) -> str:
        return f"<details><summary>{self.summary}</summary>\n\n{fenced(lines, 'diff')}\n</details>\n"
