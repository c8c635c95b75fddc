"""A snapshot as a file, for planning without credentials."""

from dataclasses import replace
from pathlib import Path

from reconciler.cluster.snapshot import Snapshot
from reconciler.errors import ReconcilerError
from reconciler.formats.envelope import Format, write_private
from reconciler.frozen import frozen
from reconciler.text.masking import masked


@frozen()
class _Saved:
    """The content of a snapshot file."""

    workspace: str
    snapshot: Snapshot


_FORMAT = Format("snapshot", _Saved, version=3)


def save_snapshot(workspace: str, snapshot: Snapshot, path: Path) -> None:
    """The snapshot has been sealed already."""
    cluster = snapshot.cluster
    # A provider may fetch these only when they are read.
    nodes = tuple(replace(node, meta=dict(node.meta), attributes=dict(node.attributes)) for node in cluster.nodes)
    # No plan reads an address, and a task's last words may quote anything.
    instances = tuple(
        replace(one, addresses={}, detail="", last_failure="", edits=tuple(masked(one.edits)))
        for one in sorted(cluster.instances, key=lambda one: (one.job, one.group))
    )
    saved = replace(
        snapshot, cluster=replace(cluster, nodes=nodes, instances=instances, foreign_use=dict(cluster.foreign_use))
    )
    write_private(path, _FORMAT.dump(_Saved(workspace, saved)))


def load_snapshot(workspace: str, path: Path, previous_name: str | None = None) -> Snapshot:
    try:
        saved = _FORMAT.load(path.read_bytes(), str(path))
    except OSError as error:
        raise ReconcilerError(f"cannot read {path}: {error.strerror}") from error
    if saved.workspace not in (workspace, previous_name):
        raise ReconcilerError(f"{path} is a snapshot of the workspace '{saved.workspace}', and this is '{workspace}'")
    return replace(saved.snapshot, mark=saved.snapshot.mark or saved.workspace)
