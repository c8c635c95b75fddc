"""Write job files for what the cluster runs already."""

from collections.abc import Sequence

from reconciler.authoring.import_all import import_all
from reconciler.authoring.imported import Imported, write_jobs
from reconciler.errors import ReconcilerError
from reconciler.loader.files import WorkspaceFiles
from reconciler.loader.variables import ENVIRONMENT_PREFIX
from reconciler.plugins import BulkImporter, Importer, Imports, NamespaceImporter, Provider
from reconciler.text.events import Event, Listener
from reconciler.workspace.load import read_jobs


def import_sources(files: WorkspaceFiles, provider: Provider, sources: Sequence[str], listener: Listener) -> Imported:
    if not isinstance(provider, Importer | BulkImporter):
        raise ReconcilerError("this workspace's provider has no jobs of its own to import")
    found = [
        provider.import_source(one) if isinstance(provider, BulkImporter) else Imports([provider.import_job(one)])
        for one in sources
    ]
    imported = write_jobs(files, [document for one in found for document in one.documents])
    for other in (other for one in found for other in one.passed_over):
        listener(Event(f"Passed over {other}"))
    return _announced(imported, listener)


def import_namespace(files: WorkspaceFiles, provider: Provider, namespace: str | None, listener: Listener) -> Imported:
    if not isinstance(provider, NamespaceImporter):
        raise ReconcilerError("this workspace's provider cannot list jobs to import")
    declared = {job.id for job in read_jobs(files, provider)} | files.expander.disabled
    return _announced(import_all(files, provider, namespace, declared), listener)


def _announced(imported: Imported, listener: Listener) -> Imported:
    for name, place in imported.variables.items():
        listener(Event(f"Set {ENVIRONMENT_PREFIX}{name} to the secret that was in {place}"))
    return imported
