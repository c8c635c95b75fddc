"""The commands that make and show plans."""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reconciler.cli.group import reconciler
from reconciler.cli.options import (
    FILE,
    consolidate_option,
    keeping_garbage,
    plan_format_option,
    rebalance_option,
    target_option,
    with_workspace,
)

if TYPE_CHECKING:
    from reconciler.workspace.api import Workspace


def _copies_by_node(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Counter[str]:
    copies: Counter[str] = Counter()
    for value in values:
        if not (match := re.fullmatch(r"([1-9][0-9]{0,8}):(.+)", value)):
            raise click.BadParameter(f"{value!r} is not a number of nodes and a node to copy, such as 4:gpu-0")
        copies[match[2]] += int(match[1])
    return copies


@reconciler.command()
@click.option("--out", type=FILE, help="Save the plan, for 'show' and 'apply'.")
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 2 for changes, and 3 or 4 for blocked jobs.")
@target_option
@consolidate_option
@rebalance_option
@click.option("--snapshot", type=FILE, help="Plan against a file from 'snapshot', without contacting the cluster.")
@click.option("--drain", multiple=True, metavar="NODE", help="Suppose that this node is drained.")
@click.option(
    "--add-nodes", multiple=True, metavar="N:LIKE", callback=_copies_by_node, help="Suppose N more nodes like LIKE."
)
@plan_format_option
@keeping_garbage()
@with_workspace
def plan(
    workspace: "Workspace",
    out: Path | None,
    detailed_exitcode: bool,
    targets: tuple[str, ...],
    consolidate: bool,
    rebalance: bool,
    snapshot: Path | None,
    drain: tuple[str, ...],
    add_nodes: Counter[str],
    view: str,
) -> int:
    """Show what would change. Changes nothing.

    A plan that is made with --snapshot, --drain or --add-nodes cannot be applied.
    """
    from reconciler.cli.output import print_plan

    saved = None
    if snapshot:
        from reconciler.plan.files.snapshot import load_snapshot

        saved = load_snapshot(workspace.name, snapshot, workspace.previous_name)
    result = workspace.plan(
        targets=targets,
        snapshot=saved,
        drain=drain,
        add_nodes=add_nodes,
        consolidate=consolidate,
        rebalance=rebalance,
        with_nodes=bool(out) or view in ("markdown", "html"),
    )
    if out:
        from reconciler.plan.files.plan import save_plan

        save_plan(result, out)
    print_plan(result, view)
    return result.exit_code if detailed_exitcode else 0
