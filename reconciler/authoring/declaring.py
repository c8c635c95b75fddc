"""Take what looks secret out of an imported job, and declare a sensitive variable for each such value."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import yaml

from reconciler.errors import ReconcilerError
from reconciler.loader.source import SourceFile
from reconciler.spec.base import FieldPath, Unquoted, typed
from reconciler.spec.job import Job
from reconciler.spec.masked_job import BY_NAME, FREE_TEXT
from reconciler.text.secret_names import REFERENCE_TO_SECRET, is_mere_setting, looks_secret
from reconciler.text.secret_shapes import with_secrets_replaced

_FILE_PATH = re.compile(r"(?:\.?/[a-z_.-]+|local|secrets)/[a-z0-9_./-]*")
_SETTING = re.compile(r"^([ \t]*(?:export )?[\w.-]+ ?[=:] ?)((?:(?!\{\{|\}\}|\$\{var\.)[^\n])+)$", re.MULTILINE)


class SecretsAsVariables:
    """Turns the secrets of imported jobs into sensitive variables.

    A variable, unlike `from_env`, reaches the cluster as the value did, so adopting the job restarts nothing.
    """

    def __init__(self, taken: Collection[str]) -> None:
        self.places: dict[str, str] = {}
        self._taken = taken
        self._names: dict[tuple[str, object], str] = {}

    def taken_from(self, document: Any, job: Job, path: FieldPath = ()) -> Any:
        if isinstance(document, list):
            return [self.taken_from(one, job, (*path, index)) for index, one in enumerate(document)]
        if not isinstance(document, dict):
            return document

        def reference(at: FieldPath, value: Any) -> Any:
            is_harmless = is_mere_setting(value) or _FILE_PATH.fullmatch(str(value))
            return (
                value if is_harmless or re.search(REFERENCE_TO_SECRET, str(value)) else self._reference(job, at, value)
            )

        def taken(key: str, value: Any) -> Any:
            if key not in FREE_TEXT or (path and path[-1] in BY_NAME and len(path) % 2):
                return self.taken_from(value, job, (*path, key))
            at = (*path, key)
            if not (key == "data" and looks_secret(document["destination"].rpartition("/")[2])):
                return with_secrets_replaced(value, reference, at)
            if not re.search(REFERENCE_TO_SECRET, value):
                return value and reference(at, value)
            return _SETTING.sub(lambda line: f"{line[1]}{reference(at, line[2])}", value)

        return {key: taken(key, value) for key, value in document.items()}

    def _reference(self, job: Job, path: FieldPath, value: Any) -> str:
        if (job.id, value) not in self._names:
            label = next(step for step in reversed(path) if isinstance(step, str))
            stem = re.sub(r"[^a-z0-9]+", "_", f"{job.name}_{label}".lower())[:100]
            names = (f"{stem}_{number}" if number > 1 else stem for number in range(1, 10**6))
            name = self._names[job.id, value] = next(
                one for one in names if one not in self._taken and one not in self.places
            )
            would_change_type = isinstance(value, str) and "env" not in path and typed(Unquoted(value)) != value
            hint = "; give it in a --var-file and in quotes, as it is text that reads as a number" * would_change_type
            self.places[name] = f"{job.id}: {'.'.join(map(str, path))}{hint}"
        return f"${{var.{self._names[job.id, value]}}}"


def with_declarations(file: SourceFile, places: Mapping[str, str]) -> str:
    """The text of reconciler.yaml with these variables added, and every other byte as it was."""
    newline = "\r\n" if "\r\n" in file.text else "\n"
    top = next(node for node in yaml.compose_all(file.text, yaml.BaseLoader) if isinstance(node, yaml.MappingNode))
    entries = [f"{name}: {{sensitive: true}}" for name in places]
    key, declared = next((pair for pair in top.value if pair[0].value == "variables"), (None, None))
    if isinstance(declared, yaml.MappingNode):
        start, end, text = _before_first(file.text, declared, entries, newline)
    elif key and isinstance(declared, yaml.ScalarNode):  # it is empty
        start, end = key.end_mark.index, declared.end_mark.index
        text = ":" + (
            f" {{{', '.join(entries)}}}" if top.flow_style else _indented(entries, key.start_mark.column + 2, newline)
        )
    elif top.flow_style:
        start, end, text = _before_first(file.text, top, [f"variables: {{{', '.join(entries)}}}"], newline)
    else:
        start = end = top.end_mark.index
        column, line_break = top.start_mark.column, newline * (file.text[start - 1] != "\n")
        text = f"{line_break}{' ' * column}variables:{_indented(entries, column + 2, newline)}{newline}"
    result = file.text[:start] + text + file.text[end:]
    if not _declares(result, places):
        raise ReconcilerError(f"variables cannot be added to {file.label} as it is laid out; nothing was written")
    return result


def _indented(entries: list[str], column: int, newline: str) -> str:
    return "".join(f"{newline}{' ' * column}{entry}" for entry in entries)


def _before_first(text: str, mapping: yaml.MappingNode, entries: list[str], newline: str) -> tuple[int, int, str]:
    if mapping.flow_style:
        at = text.index("{", mapping.start_mark.index) + 1
        return at, at, ", ".join(entries) + ", " * bool(mapping.value)
    first = mapping.value[0][0].start_mark
    return first.index, first.index, "".join(f"{entry}{newline}{' ' * first.column}" for entry in entries)


def _declares(text: str, names: Collection[str]) -> bool:
    try:
        settings = next(filter(None, yaml.load_all(text, yaml.BaseLoader)))
    except yaml.YAMLError:
        return False
    return all(name in settings.get("variables", ()) for name in names)
