"""A plan saved for review, and for a later apply."""

from dataclasses import replace
from pathlib import Path

from reconciler.errors import ReconcilerError
from reconciler.formats.envelope import Format, write_private
from reconciler.plan.model import Plan
from reconciler.spec.placeholders import without_aliases

_FORMAT = Format("plan file", Plan, version=3, sealed=True)


def save_plan(plan: Plan, path: Path) -> None:
    # An alias is a quick digest of a sensitive value, from which that could be guessed. Apply finds it again.
    write_private(path, _FORMAT.dump(replace(plan.with_specs(without_aliases), secrets=dict(plan.secrets))))


def load_plan(path: Path) -> Plan:
    try:
        return _FORMAT.load(path.read_bytes(), str(path))
    except OSError as error:
        raise ReconcilerError(f"cannot read {path}: {error.strerror}") from error
