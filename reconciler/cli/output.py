"""Results go to standard output: in colour on a terminal, unless NO_COLOR is set."""

import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import click

from reconciler.errors import ReconcilerError
from reconciler.plan.model import Plan
from reconciler.report.lines import Line, one_line
from reconciler.report.plan.text import applied_text, plan_text

_STYLES = {
    "plain": "",
    "heading": "bold",
    "add": "green",
    "remove": "red",
    "evict": "bold red",
    "change": "yellow",
    "release": "cyan",
    "alert": "magenta",
    "faint": "dim",
}


def end_progress() -> None:
    if progress := click.get_current_context().meta.get("progress"):
        progress.pause()


def print_lines(lines: Iterable[Line], *, err: bool = False) -> None:
    end_progress()
    if not (sys.stderr if err else sys.stdout).isatty():
        click.echo("".join(f"{one_line(line.text)}\n" for line in lines), err=err, nl=False)
        return
    from rich.console import Console
    from rich.text import Text

    text = Text("\n").join(Text(one_line(line.text), _STYLES[line.tone]) for line in lines)
    Console(stderr=err).print(text, soft_wrap=True)


def print_json(data: Any) -> None:
    end_progress()
    text = json.dumps(data, indent=2 if sys.stdout.isatty() else None, check_circular=False)
    # The escape keeps the value, and keeps a CI runner from reading a command in it.
    click.echo(text.replace("##[", "##\\u005b").encode(), nl=False)  # as bytes, it is not searched for colours
    click.echo()  # to add the newline above would copy it all


def print_document(text: str) -> None:
    """Markdown and HTML are UTF-8, whatever the locale."""
    end_progress()
    click.echo(text.encode(), nl=False)


def print_report(view: str, lines: Iterable[Line], data: Any) -> None:
    """Print a simple report in any --format: `data` as JSON, and otherwise `lines`."""
    if view == "json":
        print_json(data)
    elif view == "markdown":
        from reconciler.report.markdown import lines_markdown

        print_document(lines_markdown(lines))
    else:
        print_lines(lines)


def print_plan(plan: Plan, view: str) -> None:
    if view == "json":
        print_json(_plan_json(plan))
    elif view == "markdown":
        from reconciler.report.plan.markdown import plan_markdown

        print_document(plan_markdown(plan))
    elif view == "html":
        from reconciler.report.plan.html import plan_html

        print_document(plan_html(plan))
    else:
        print_lines(plan_text(plan))


class Approval:
    """Show a plan, and ask whether to carry it out unless that is settled."""

    def __init__(self, view: str, *, approved: bool, destroys: bool = False, takes_plans: bool = True) -> None:
        if not approved and not (sys.stdin and sys.stdin.isatty()):
            ways = (
                "pass --auto-approve" if destroys or not takes_plans else "pass --auto-approve, or apply a saved plan"
            )
            raise ReconcilerError(f"there is no terminal to ask for approval; {ways}")
        self._view, self._approved, self._destroys = view, approved, destroys

    def __call__(self, plan: Plan) -> bool:
        if self._destroys and not plan.has_changes:
            return True
        asks = plan.has_changes and not self._approved
        if self._view == "text" or asks:
            # A plan comes up for approval only once its mass deletion has been allowed.
            lines = plan_text(replace(plan, mass_deletion=None))
            print_lines([*lines, *[Line()] * plan.has_changes], err=self._view != "text")
        if not asks:
            return True
        question = f"Type 'yes' to {f'destroy all of {plan.workspace}' if self._destroys else 'apply this plan'}"
        answer: str = click.prompt(question, default="", show_default=False, err=True)
        return answer.strip() == "yes"


def print_applied(plan: Plan, view: str, *, waited: bool) -> None:
    if view == "json":
        print_json(_plan_json(plan))
    elif view == "markdown":
        from reconciler.report.plan.markdown import plan_markdown

        outcome = applied_text(plan, waited=waited).text if plan.has_changes else None
        print_document(plan_markdown(replace(plan, mass_deletion=None), outcome))
    elif plan.has_changes:
        print_lines([applied_text(plan, waited=waited)])


def print_destroyed(plan: Plan, view: str) -> None:
    nothing = Line(f"The workspace {plan.workspace} has nothing to destroy.", "heading")
    outcome = applied_text(plan, waited=True, command="Destroy") if plan.has_changes else nothing
    print_report(view, [outcome], _plan_json(replace(plan, mass_deletion=None)))


def _plan_json(plan: Plan) -> dict[str, Any]:
    from reconciler.report.plan.json import plan_json

    return plan_json(plan)
