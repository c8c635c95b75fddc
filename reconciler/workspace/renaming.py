"""A workspace keeps the mark that it began with: a cluster cannot change the mark on a task without a restart.

So a rename leaves all where it is, and stores a link under the new name and under the mark.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from reconciler.cluster.instance import Instance
from reconciler.errors import ReconcilerError
from reconciler.formats.envelope import Format
from reconciler.frozen import frozen
from reconciler.loader.files import WorkspaceFiles
from reconciler.loader.references import REFERENCE
from reconciler.plugins import Lister, Provider
from reconciler.spec.inputs import Inputs
from reconciler.spec.job import Job
from reconciler.store.keys import Key
from reconciler.store.records import applied_inputs, recorded_jobs

Opener = Callable[[str], Provider]
"""The provider for a mark."""

_KEY = "name"


@frozen()
class _Link:
    """A workspace's present name, and the mark that it began with."""

    name: str
    mark: str


_LINK = Format("workspace's name", _Link)


class Home(NamedTuple):
    """Where a workspace's state and instances are."""

    provider: Provider
    mark: str
    name: str
    """What the cluster calls the workspace. That is its previous name until an apply has renamed it."""

    def rename(self, name: str, open_provider: Opener) -> None:
        """Until the second write, the rename is still to be done."""
        for provider in (open_provider(name), self.provider):
            key = Key(provider.store, _KEY)
            key.read()
            key.write(_LINK.dump(_Link(name, self.mark)))


def find_home(name: str, previous_name: str | None, open_provider: Opener) -> Home:
    here = _follow(name, open_provider)
    there = _follow(previous_name, open_provider) if previous_name and previous_name != name else None
    if there and (there.name != previous_name or applied_inputs(there.provider.store) is None):
        there = None
    if there and there.mark == here.mark:
        return there
    if here.name != name:
        raise ReconcilerError(
            f"the workspace '{name}' has been renamed to '{here.name}'; use that name, or for a new workspace another"
        )
    if there is None or not recorded_jobs(here.provider.store):
        return there or here
    if recorded_jobs(there.provider.store):
        raise ReconcilerError(
            f"both '{name}' and its previous_name '{previous_name}' have jobs; destroy one of the two workspaces first"
        )
    return here


def refuse_accidental_rename(files: WorkspaceFiles, home: Home, jobs: Sequence[Job], open_provider: Opener) -> None:
    """For a workspace that has never been applied. One that the same files give with other variables is no rename."""
    assert files.config
    says_it_is_new = "previous_name" in files.config.model_fields_set and files.config.previous_name is None
    if says_it_is_new or not isinstance(home.provider, Lister):
        return
    found = []
    for mark in set(home.provider.workspaces()) - {home.mark}:
        with suppress(ReconcilerError):  # its state is another's, and may be damaged or of a later release
            other = _follow(mark, open_provider)
            variables = (applied_inputs(other.provider.store) or Inputs()).variables
            if other.name not in (files.name_with(variables), files.name_with(variables, "previous_name")):
                is_unlikely = files.name_with(variables) != home.name
                found += [(is_unlikely, other.name, job) for job in _doubled(jobs, other.provider)]
    if found:
        _, name, job = min(found)
        raise ReconcilerError(
            f"{job} belongs to the workspace '{name}', and this would start a second copy\n"
            f"If that workspace was renamed to '{home.name}', add 'previous_name: {_with_references(name, files)}' to"
            " reconciler.yaml. If both are meant to run, add 'previous_name: null'."
        )


def _with_references(name: str, files: WorkspaceFiles) -> str:
    """Where a variable tells environments apart, each must take over its own."""
    for found in REFERENCE.finditer(files.config_document.data["name"]):
        name = re.sub(rf"(?<![^_.-]){re.escape(str(files.variables.plain(found[2])))}(?![^_.-])", found[0], name)
    return name


def _doubled(jobs: Sequence[Job], other: Provider) -> list[str]:
    """Those that the other workspace runs, or has run to their end as they are."""
    recorded = recorded_jobs(other.store)
    shared = {job.id: job for job in jobs if job.id in recorded}
    instances = (one for one in (other.observe().instances if shared else ()) if one.job in shared)

    def is_done_already(one: Instance) -> bool:
        job = shared[one.job]  # another mark gives placeholders other fingerprints
        return one.status == "complete" and (bool(job.placeholders) or one.version == job.versions.get(one.group))

    return [one.job for one in instances if one.is_running or is_done_already(one)]


def _follow(name: str, open_provider: Opener) -> Home:
    provider = open_provider(name)
    stored = Key(provider.store, _KEY).read()
    link = _Link(name, name) if stored is None else _LINK.load(stored, f"the name of the workspace '{name}'")
    return Home(provider, name, link.name) if link.mark == name else _follow(link.mark, open_provider)
