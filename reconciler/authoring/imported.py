"""Write imported jobs into a workspace as YAML."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from reconciler.authoring.declaring import SecretsAsVariables, with_declarations
from reconciler.authoring.template_files import move_templates
from reconciler.errors import ReconcilerError
from reconciler.frozen import frozen
from reconciler.loader.editing import replace_texts
from reconciler.loader.files import WorkspaceFiles
from reconciler.loader.references import REFERENCE
from reconciler.loader.repository import OutsideError
from reconciler.spec.base import with_leaves
from reconciler.spec.job import Job
from reconciler.spec.rules.job import job_mistakes
from reconciler.text.masking import secret_values, without

_FITS_A_BLOCK = re.compile(r"\n*[^\s][\t\n -~\xa0-\u2027\u202a-\ud7ff]*")
_LONGEST_INLINE = 80
# These fields, and each entry of the next ones, read best on one line.
_INLINE_FIELDS = frozenset({"network", "resources", "restart", "update"})
_INLINE_ENTRIES = frozenset({"affinities", "checks", "constraints", "ports", "spread", "volumes"})


@frozen()
class Imported:
    """The files that an import has written, and the variables that it has declared."""

    paths: list[Path]
    variables: dict[str, str]
    """The sensitive variables that were declared, each with the place that its value came from."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The jobs of a namespace that were left out, each with the reason."""


def write_jobs(files: WorkspaceFiles, documents: Sequence[Mapping[str, Any]]) -> Imported:
    """Write each job to a new file under jobs/, and its long templates under templates/. Writes all of them or none."""
    texts: dict[Path, str] = {}
    root, secrets = files.root, SecretsAsVariables(files.variables.defaults)
    for document in documents:
        try:
            job, path = new_job(files, document)
            if path in texts:
                raise ReconcilerError(f"{job.id} is imported twice")
            data = secrets.taken_from(_escaped(document), job)
            templates = move_templates(data, path, root / "templates" / job.namespace / job.name)
            for template in templates:
                files.repository.resolve(template)
        except (ReconcilerError, OutsideError) as error:
            raise ReconcilerError(f"{error}; nothing was written") from None
        texts |= {path: _serialized(data), **templates}
    settings = with_declarations(files.config_document.file, secrets.places) if secrets.places else None
    _create_all(texts, lambda: replace_texts(root, {files.config_document.file: settings} if settings else {}))
    return Imported(list(texts), secrets.places)


def new_job(files: WorkspaceFiles, document: Mapping[str, Any]) -> tuple[Job, Path]:
    """The job and the file to write it to. Raises if it cannot be imported."""
    job = _checked(document)
    path = files.root / "jobs" / ("" if job.namespace == "default" else job.namespace) / f"{job.name}.yaml"
    if path.exists() or path.is_symlink():
        raise ReconcilerError(f"{path.relative_to(files.root)} already exists")
    try:
        files.repository.resolve(path)
    except OutsideError as error:
        raise ReconcilerError(str(error)) from None
    return job, path


def job_yaml(document: Mapping[str, Any]) -> str:
    return _serialized(_escaped(document))


def _escaped(document: Mapping[str, Any]) -> Any:
    def escaped(path: object, text: Any) -> Any:
        return REFERENCE.sub(lambda reference: "$" + reference[0], text) if isinstance(text, str) else text

    return with_leaves(json.loads(json.dumps(document)), escaped)


def _serialized(document: Mapping[str, Any]) -> str:
    return yaml.serialize(_node(document), Dumper=_Dumper, allow_unicode=True, width=2**30)


def _checked(document: Mapping[str, Any]) -> Job:
    try:
        job = Job.model_validate(document)
        mistakes = list(job_mistakes(job))
    except ValidationError as failure:
        mistakes = [(error["loc"], error["msg"].removeprefix("Value error, ")) for error in failure.errors()]
    for at, message in mistakes:
        name = f"{document.get('namespace', 'default')}/{document.get('name')}"
        cause = without(message, secret_values(document))
        raise ReconcilerError(f"{name} cannot be imported: {'.'.join(map(str, at))}: {cause}")
    return job


def _create_all(texts: Mapping[Path, str], finish: Callable[[], None]) -> None:
    created: list[Path] = []
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                created.append(path)
                file.write(text)
        finish()
        created.clear()
    except OSError as error:
        raise ReconcilerError(f"{error.filename or path} cannot be written: {error.strerror}") from None
    finally:
        for written in created:
            written.unlink()


class _Dumper(yaml.SafeDumper):
    """Writes YAML as a person would."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent a list under its key."""
        super().increase_indent(flow, False)

    def analyze_scalar(self, scalar: str) -> Any:
        """PyYAML would quote a script for one tab or trailing space, though a block holds both exactly."""
        analysis = super().analyze_scalar(scalar)
        analysis.allow_block = analysis.allow_block or bool(_FITS_A_BLOCK.fullmatch(scalar))
        return analysis


def _node(value: Any, field: str = "", parent: str = "") -> yaml.Node:
    if isinstance(value, Mapping):
        pairs = [(_text(key), _node(item, key, field)) for key, item in value.items()]
        short = _fits_a_line([node for pair in pairs for node in pair])
        inline = short and (field in _INLINE_FIELDS or parent in _INLINE_ENTRIES)
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=inline)
    if isinstance(value, list | tuple):
        items = [_node(item, parent=field) for item in value]
        return yaml.SequenceNode("tag:yaml.org,2002:seq", items, flow_style=_fits_a_line(items))
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, float):  # the loader reads no exponents
        digits = format(Decimal(repr(value)), "f")
        return yaml.ScalarNode("tag:yaml.org,2002:float", digits if "." in digits else f"{digits}.0")
    return yaml.representer.SafeRepresenter().represent_data(value)


def _text(text: str) -> yaml.ScalarNode:
    style = None
    if "\n" in text:
        style = "|"
    elif text.lower() in ("true", "false"):  # the loader takes these in any case
        style = "'"
    if any(line_break in text for line_break in "\x85\u2028\u2029"):
        style = '"'
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style=style)


def _fits_a_line(nodes: Sequence[yaml.Node]) -> bool:
    plain = all(isinstance(node, yaml.ScalarNode) and "\n" not in node.value for node in nodes)
    return plain and sum(len(node.value) + 2 for node in nodes) <= _LONGEST_INLINE
