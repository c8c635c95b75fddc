"""A job as it is after expansion, which knows where each of its values was written."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from reconciler.errors import Problem
from reconciler.frozen import frozen
from reconciler.loader.expand.params import Params, named_by
from reconciler.loader.expand.templates import replace_at
from reconciler.loader.limits import MAX_PARAMETER_DEPTH
from reconciler.loader.references import REFERENCE
from reconciler.loader.source import Document, Position
from reconciler.spec.base import FieldPath


class Written(NamedTuple):
    """A value as it stands in a file."""

    document: Document
    path: FieldPath
    value: Any


class TemplateFile(NamedTuple):
    """A file that gave a template's `data`."""

    label: str
    text: str


@frozen()
class Expanded(Document):
    """One job of a document. `data` is plain but for its variables, and `file` is the job's own."""

    layers: Sequence[Document]
    """The bases, and last the document itself."""
    params: Params
    choices: Mapping[str, int]
    """For each parameter of the matrix, the index of this job's value."""
    id_of: "Callable[[Expanded], str]"
    templates: dict[FieldPath, TemplateFile] = field(default_factory=dict)
    variables: list[FieldPath] = field(default_factory=list)
    """The texts in `data` that use variables."""

    @property
    def uses_variables(self) -> bool:
        return bool(self.variables)

    def with_variables(self, fill: Callable[[FieldPath, Any], Any]) -> Any:
        data = dict(self.data)
        for path in self.variables:
            replace_at(data, path, fill(path, reduce(getitem, path, self.data)))
        return data

    def problem(self, path: FieldPath, message: str, *, at_key: bool = False) -> Problem:
        found = super().problem(path, message, at_key=at_key)
        if template := self.templates.get(path):
            line, column = _place_in(template.text, message)
            found = replace(found, file=template.label, line=line, column=column)
        elsewhere = f" of {self.file.label}" * (found.file != self.file.label)
        return replace(found, job=self.id_of(self) + elsewhere)

    def position_of(self, path: FieldPath, *, at_key: bool = False) -> Position:
        document, within, _ = self.origin(path, at_key=at_key)
        return document.position_of(within, at_key=at_key)

    def origin(self, path: FieldPath, *, at_key: bool = False) -> Written:
        """Where the value at `path` was written, or with `at_key` its key. The value is None if it is not there."""
        found = [Written(layer, (), layer.data) for layer in reversed(self.layers)]
        for done, step in enumerate(path):
            found = self._followed(found)
            inner = list(_within(found, step))
            if not inner:
                return Written(found[0].document, found[0].path + path[done:], None)
            found = inner
        return (found if at_key else self._followed(found))[0]

    def _followed(self, found: list[Written], depth: int = 0) -> list[Written]:
        """With the places of its value instead of each reference to a parameter."""
        result: list[Written] = []
        for one in found:
            name = named_by(one.value) if depth < MAX_PARAMETER_DEPTH else None
            result += (name and self._places_of(name, depth + 1)) or [one]
            if not isinstance(result[-1].value, dict):
                break
        return result

    def _places_of(self, name: str, depth: int) -> list[Written]:
        first, *keys = name.split(".")
        section = "matrix" if first in self.choices else "params"
        found = [
            Written(layer, (section,), layer.data[section]) for layer in self.layers[::-1] if section in layer.data
        ]
        steps: FieldPath = (first, self.choices[first], *keys) if first in self.choices else (first, *keys)
        for step in steps:
            found = self._followed(list(_within(found, step)), depth) or found[: step != first]
        return found if found and found[0].value is not None else []


def _within(found: Sequence[Written], step: str | int) -> Iterator[Written]:
    """What each has under `step`, strongest first, down to one that replaces the rest."""
    for index, (document, path, value) in enumerate(found):
        if isinstance(value, dict):
            if step in value:
                yield Written(document, (*path, step), value[step])
            continue
        if isinstance(value, list) and isinstance(step, int) and step < len(value) and not index:
            yield Written(document, (*path, step), value[step])
        elif isinstance(value, str) and REFERENCE.fullmatch(value):  # what a variable holds is charged to its use
            yield Written(document, (*path, step), value)
        return


def _place_in(text: str, message: str) -> tuple[int, int]:
    """The line and column of the reference that a message is about, or else of the file's start."""
    references = re.finditer(r"(?<!\$)\$\{(?:var|param)\.([^}]{0,256})\}", text)
    start = next((one.start() for one in references if f"'{one[1]}'" in message), 0)
    return text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
