"""Files, their documents, and the line and column of any field in them."""

import codecs
from collections.abc import Callable
from functools import cached_property, reduce
from itertools import islice
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from reconciler.errors import Problem
from reconciler.frozen import frozen
from reconciler.loader.limits import MAX_FILE_BYTES, Expansion
from reconciler.loader.yaml_reader import UNMARKED_UTF16, Parser, read_yaml
from reconciler.spec.base import FieldPath, leaves, with_leaves
from reconciler.text.masking import masked, secret_values, without

Position = tuple[str, int, int]
"""A file's label, a line and a column."""


class SourceFile:
    """One YAML file, read whole. What cannot be read is in `problems`."""

    def __init__(self, path: Path, label: str, aliases: Expansion) -> None:
        """`aliases` is shared by all the files that are held at once."""
        self.label = label
        self.text = ""
        self.documents: list[Document] = []
        self.problems: list[Problem] = []
        self._document_count = 0
        text = read_text(path, label)
        if isinstance(text, Problem):
            self.problems.append(text)
        else:
            self.text = text
            reading = read_yaml(label, self.text, aliases)
            self.problems = reading.problems
            self._document_count = len(reading.documents)
            self.documents = [Document(self, i, data) for i, data in enumerate(reading.documents) if data is not None]

    @cached_property
    def uses_variables(self) -> bool:
        return "${var." in self.text

    @cached_property
    def may_name_files(self) -> bool:
        return "file" in self.text

    @cached_property
    def trees(self) -> list[yaml.Node]:
        """The documents again, with positions: slow, and so made only once there is a mistake to point at."""
        trees: list[yaml.Node] = []
        try:
            trees.extend(islice(yaml.compose_all(self.text, Parser), self._document_count))
        except yaml.YAMLError:  # PyYAML refuses a redefined anchor, which YAML allows
            return trees
        return trees

    def only_document(self) -> "Document | None":
        if len(self.documents) > 1:
            self.problems.append(self.documents[1].problem((), "this file takes one YAML document"))
        return self.documents[0] if self.documents else None


@frozen()
class Document:
    """One YAML document of a file, which can point at any of its fields."""

    file: SourceFile
    position: int
    data: Any

    @property
    def uses_variables(self) -> bool:
        return self.file.uses_variables

    def with_variables(self, fill: Callable[[FieldPath, Any], Any]) -> Any:
        """A copy of `data` in which `fill` has replaced at least each text that uses a variable."""
        return with_leaves(self.data, fill)

    def problem(self, path: FieldPath, message: str, *, at_key: bool = False) -> Problem:
        """Point at the value at `path`, or at its key. A missing field is charged to the key of its parent."""
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{masked(step)}" for step in path).removeprefix(".")
        message = without(message, _secrets_at(self.data, path))
        return Problem(*self.position_of(path, at_key=at_key), field, message)

    def position_of(self, path: FieldPath, *, at_key: bool = False) -> Position:
        if self.position >= len(self.file.trees):
            return self.file.label, 0, 0
        key = value = self.file.trees[self.position]
        for step in path:
            child = _child(value, step)
            if child is None:
                at_key = isinstance(value, yaml.MappingNode)
                break
            key, value = child
        mark = (value if isinstance(value, yaml.ScalarNode) and value.value and not at_key else key).start_mark
        return self.file.label, mark.line + 1, mark.column + 1

    def place(self, path: FieldPath) -> str:
        found = self.problem(path, "")
        return f"{found.file}:{found.line}:{found.column}"


def _secrets_at(data: Any, path: FieldPath) -> list[str]:
    """What a message about this field may not quote."""
    field = path[-1] if path else None
    try:
        data = reduce(getitem, path, data)
    except (LookupError, TypeError):
        data = None
    # A text with a secret part goes whole, as that part may be only the start of a value that is masked later.
    texts = (text for _, text in leaves(data) if isinstance(text, str) and secret_values(text))
    return [*secret_values([{field: data}, field]), *texts]


def _child(node: yaml.Node, step: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        return node.value[step], node.value[step]
    if not isinstance(node, yaml.MappingNode):
        return None
    merged: list[yaml.Node] = []
    for key, value in node.value:
        if key.value == step:
            return key, value
        if key.value == "<<":
            merged += value.value if isinstance(value, yaml.SequenceNode) else [value]
    return next(filter(None, (_child(source, step) for source in merged)), None)


def read_text(path: Path, label: str) -> str | Problem:
    try:
        return _read_text(path)
    except OSError as error:
        return Problem(label, 0, 0, "", f"cannot be read: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = UNMARKED_UTF16 if b"\0" in error.object[:2] else "is neither UTF-8 nor UTF-16 text"
        return Problem(label, line, 1, "", cause)


def _read_text(path: Path) -> str:
    with path.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise OSError(0, f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig")
