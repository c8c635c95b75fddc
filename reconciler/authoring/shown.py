"""A job as it is after expansion, for people to read."""

from typing import Any

from reconciler.loader.files import WorkspaceFiles
from reconciler.loader.references import OUR_VARIABLES
from reconciler.spec.base import typed, with_leaves
from reconciler.spec.job import Job
from reconciler.spec.masked_job import masked_job
from reconciler.text.masking import without


def shown_job(files: WorkspaceFiles, job: Job) -> dict[str, Any]:
    """In the words and units of its files, with secrets masked."""
    data, _ = files.references.fill_job(files.document_of(job), OUR_VARIABLES)
    hidden = files.variables.sensitive
    shown = with_leaves(
        masked_job(typed(data), {*job.secret_params, *hidden}),
        lambda path, text: without(text, hidden) if isinstance(text, str) else text,
    )
    first = [key for key in Job.model_fields if key in shown and key != "groups"]
    return {key: shown[key] for key in (*first, "groups")}
