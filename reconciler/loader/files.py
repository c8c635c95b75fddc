"""Read a workspace's folder. Mistakes are gathered, not raised, so that one run reports them all."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.errors import Problem, ReconcilerError, WorkspaceError
from reconciler.loader.expand.expanded import Expanded
from reconciler.loader.expand.index import BaseIndex
from reconciler.loader.expand.jobs import JobExpander
from reconciler.loader.expand.linked import LinkedFiles
from reconciler.loader.limits import MAX_INSTANCES, MAX_NODES, MAX_PROBLEMS, Expansion
from reconciler.loader.references import OUR_VARIABLES, REFERENCE, References
from reconciler.loader.repository import OutsideError, Repository, folder_of
from reconciler.loader.reuse import KnownParts
from reconciler.loader.salvage import Review, remaining_mistakes
from reconciler.loader.source import Document, SourceFile
from reconciler.loader.validation import validate
from reconciler.loader.variables import Variables, as_written
from reconciler.spec.base import FieldPath, is_name, leaves
from reconciler.spec.config import DEFAULT_INCLUDE, Config, DeclaredNode, ProviderChoice
from reconciler.spec.inputs import Earlier
from reconciler.spec.job import Job
from reconciler.spec.placeholders import ENDS
from reconciler.spec.rules.job import job_mistakes, policy_mistakes
from reconciler.spec.rules.order import order_mistakes
from reconciler.spec.rules.scaling import scaling_mistakes
from reconciler.spec.secret_params import with_secret_params
from reconciler.text.masking import without

CONFIG_FILE = "reconciler.yaml"

_READ_AS_JOB = "this file is read as a job too; if it is only a {}, move it out of the job folders, for example to {}/"


class WorkspaceFiles:
    """One reading of a workspace's folder, with the mistakes found so far."""

    def __init__(self, root: Path, overrides: Mapping[str, Any], earlier: Earlier | None = None) -> None:
        self.root = root.resolve()
        self.earlier = earlier or Earlier()
        self.problems: list[Problem] = []
        self.blank_files: list[str] = []
        """The job files with nothing in them, not even a comment, as a failed write leaves one."""
        self.repository = Repository(self.root)
        self._aliases = Expansion("aliases")
        self.linked = LinkedFiles(self.root, self.repository, self._aliases, self.problems)
        self._include_problems: list[Problem] = []
        self._job_documents: dict[str, Document] = {}
        self._secret_params: set[str] = set()
        self._bases = BaseIndex()
        self._known = KnownParts(self._bases.references)
        if not (self.root / CONFIG_FILE).exists():
            raise ReconcilerError(f"there is no {CONFIG_FILE} in {self.root}; run 'reconciler init', or use -C DIR")
        try:
            self._config_path = self.repository.resolve(self.root / CONFIG_FILE)
        except OutsideError as error:
            raise ReconcilerError(str(error)) from None
        document = self._single_document(CONFIG_FILE, "needs a name and a provider")
        if document is None:
            raise WorkspaceError(self.problems)
        self.config_document = document
        self.variables = Variables(_entry(document.data, "variables"), overrides, self.earlier)
        self.references = References(self.variables, self.problems)
        self.problems += [document.problem(("variables",), message) for message in self.variables.undeclared()]
        self._settings = self.references.fill(document)
        self.config = validate(Config, self._settings, document, self.problems)

    def workspace_name(self) -> str:
        """Known even if the rest of the configuration is wrong, so that a comment can say that a plan failed."""
        name = _entry(self._settings, "name")
        if not (isinstance(name, str) and is_name(name)):
            self.raise_problems()
        return str(name)

    def name_with(self, variables: Mapping[str, Any], field: str = "name") -> str:
        """What `name` or `previous_name` would be with these variables and the defaults."""
        values, written = self.variables.defaults | dict(variables), self.config_document.data.get(field) or ""
        return REFERENCE.sub(lambda found: str(as_written(values.get(found[2]))), written)

    def raise_problems(self) -> None:
        if self.problems:
            hidden = self.variables.sensitive | self._secret_params
            raise WorkspaceError(
                replace(one, message=without(one.message, hidden), job=without(one.job, hidden))
                for one in self.problems
            )

    def blame(self, job: Job, mistakes: Iterable[tuple[FieldPath, str]]) -> None:
        for path, message in mistakes:
            self.problems.append(self._job_documents[job.id].problem(path, message))

    def document_of(self, job: Job) -> Document:
        return self._job_documents[job.id]

    def provider_choice(self) -> ProviderChoice | None:
        """Known even if the rest of the configuration is wrong, so that the provider can find mistakes too."""
        return validate(ProviderChoice, _entry(self._settings, "provider"), self.config_document, [])

    def read_jobs(self, review: Review = lambda job: (), expands: str = OUR_VARIABLES) -> list[Job]:
        """`review` names what the provider refuses in a job, and `expands` matches what it fills in by itself."""
        jobs, instances, faulty = [], 0, dict[str, Document]()
        for written in self._documents():
            mistakes = len(self.problems)
            for document in self.expander.jobs_of(written):
                if job := self._job(document, review, expands):
                    jobs.append(job)
                    before, instances = instances, instances + sum(group.first_count for group in job.groups.values())
                    if before <= MAX_INSTANCES < instances:
                        self.blame(job, [(("groups",), f"a workspace may have {MAX_INSTANCES:,} instances in all")])
            if len(self.problems) > mistakes:
                faulty[written.file.label] = written
        # To take a file for a mere base once something extends it would delete the job that it declares.
        for labels, *words in ((self.linked.bases, "base", "lib"), (self.linked.texts, "template", "conf")):
            self.problems += [
                faulty[label].problem((), _READ_AS_JOB.format(*words)) for label in faulty.keys() & labels
            ]
        # A job with a mistake of its own would look as if it were missing.
        for job, path, message in () if self.problems else order_mistakes(jobs, self.expander.disabled):
            self.blame(job, [(path, message)])
        for job in (job for job in jobs if self.config and job.id in self.config.forget):
            self.blame(job, [(("name",), f"{job.id} is under 'forget' in reconciler.yaml; remove it here or there")])
        return sorted(jobs, key=lambda job: job.id)

    def read_nodes(self) -> list[DeclaredNode] | None:
        """The provider's `nodes`: a list, or the name of a file that holds one."""
        at: FieldPath = ("provider", "nodes")
        entries = _entry(_entry(self._settings, "provider"), "nodes")
        if not isinstance(entries, str):
            return None if entries is None else self._nodes(entries, self.config_document, at)
        if not self._has_file(entries):
            self.problems.append(self.config_document.problem(at, f"there is no file '{entries}' in the repository"))
            return []
        # An emptied file must not read as a cluster that lost every node.
        document = self._single_document(entries, "must hold a list of nodes; [] is an empty one")
        if document is None:
            return []
        return self._nodes(self.references.fill(document), document, ())

    def _documents(self) -> Iterator[Document]:
        paths = self.job_paths
        self.problems += self._include_problems
        for path in paths:
            file = self._open(path)
            self.problems += file.problems
            if not file.text or file.text.isspace():
                self.blank_files.append(file.label)
            for document in file.documents:
                if self._gives_up_at(document, ()):
                    return
                yield document

    def _job(self, document: Document, review: Review, expands: str) -> Job | None:
        secrets = document.params.secrets() if isinstance(document, Expanded) else set()
        self._secret_params |= secrets
        sealed, data = self.references.fill_job(document, expands)
        job = self._validated(data, document)
        if job is None:
            self.problems += [document.problem(*one) for one in remaining_mistakes(data, self.config, review)]
            return None
        first = self._job_documents.setdefault(job.id, document)
        if first is not document:
            self.problems.append(_declared_twice(job, first, document))
            return None
        self.blame(job, job_mistakes(job))
        self.blame(job, policy_mistakes(job, self.config) if self.config else ())
        self.blame(job, scaling_mistakes(job, self.config.metrics) if self.config else ())
        # Nothing can be said of a value that is not given.
        unknown = (
            {path for path, text in leaves(data) if ENDS.search(str(text))} if self.references.placeholders else ()
        )
        self.blame(job, (refusal for refusal in review(job) if refusal[0] not in unknown))
        job = job if sealed is data or sealed == data else self._validated(sealed, document)
        return with_secret_params(job, secrets) if job and secrets else job

    def _validated(self, data: Any, document: Document) -> Job | None:
        key = self._known.key_of(_entry(data, "groups"))
        job = validate(Job, self._known.put_in(data, key), document, self.problems)
        if job:
            self._known.learn(data, key, job)
        return job

    def _nodes(self, entries: Any, document: Document, at: FieldPath) -> list[DeclaredNode]:
        if not isinstance(entries, list):
            self.problems.append(document.problem(at, "must be a list of nodes"))
            return []
        nodes, names, count = [], set[str](), 0
        for index, entry in enumerate(entries):
            if self._gives_up_at(document, (*at, index)):
                break
            if node := validate(DeclaredNode, entry, document, self.problems, (*at, index)):
                count += node.count or 1
                if count > MAX_NODES:
                    self.problems.append(document.problem((*at, index), f"a cluster may have {MAX_NODES:,} nodes"))
                    return []
                if twice := names.intersection(node.names):
                    self.problems.append(document.problem((*at, index, "name"), f"'{min(twice)}' is declared twice"))
                names.update(node.names)
                nodes.append(node)
        return nodes

    def _gives_up_at(self, document: Document, path: FieldPath) -> bool:
        if len(self.problems) < MAX_PROBLEMS:
            return False
        self.problems.append(document.problem(path, f"reading stops here, after {MAX_PROBLEMS:,} mistakes"))
        return True

    @cached_property
    def expander(self) -> JobExpander:
        return JobExpander(self.linked, self.references, self.problems, self._bases, self._is_job_file)

    def _is_job_file(self, label: str) -> bool:
        return Path(os.path.normpath(self.root / label)) in self.job_paths

    @cached_property
    def job_paths(self) -> list[Path]:
        patterns = _entry(self._settings, "include")
        paths: set[Path] = set()
        for index, pattern in enumerate(patterns if isinstance(patterns, list) else DEFAULT_INCLUDE):
            try:
                paths.update(self.repository.matches(pattern) if isinstance(pattern, str) else ())
                folder = folder_of(pattern) if isinstance(pattern, str) and isinstance(patterns, list) else None
                if folder and not (self.root / folder).is_dir():
                    raise ValueError(f"there is no folder '{folder}'; git keeps an empty one only with a .gitkeep")
            except ValueError as error:
                self._include_problems.append(self.config_document.problem(("include", index), str(error)))
            except OSError as error:
                label = os.path.relpath(error.filename, self.root)
                self._include_problems.append(Problem(label, 0, 0, "", f"cannot be read: {error.strerror}"))
        return sorted(paths - {self._config_path})

    def _has_file(self, name: str) -> bool:
        try:
            return self.repository.resolve(self.root / name).is_file()
        except (OSError, ValueError):
            return False

    def _open(self, path: Path) -> SourceFile:
        return SourceFile(path, os.path.relpath(path, self.root), self._aliases)

    def _single_document(self, name: str, if_empty: str) -> Document | None:
        file = self._open(self.root / name)
        document = file.only_document()
        self.problems += file.problems or ([] if document else [Problem(file.label, 1, 1, "", if_empty)])
        return document


def _declared_twice(job: Job, first: Document, second: Document) -> Problem:
    """Each is named by its own file, even if the name comes from a base."""
    one, other = (each.layers[-1] if isinstance(each, Expanded) else each for each in (first, second))
    if one is other:
        return second.problem(("matrix",), "two combinations give one name; use each parameter of the matrix in 'name'")
    return other.problem(("name",), f"the job {job.id} is already declared at {one.place(('name',))}")


def _entry(data: Any, key: str) -> Any:
    return data.get(key) if isinstance(data, dict) else None
