"""Fill in `${param.NAME}`. Variables are filled in afterwards, so a value from outside can name no parameter."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from reconciler.loader.limits import MAX_PARAMETER_DEPTH, Expansion
from reconciler.spec.base import FieldPath, leaves, with_leaves
from reconciler.text.secret_names import REFERENCE_TO_SECRET, is_harmless, is_lookup_key, looks_secret
from reconciler.text.wording import suggest

PARAMETER = re.compile(r"(\$?)\$\{param\.([^}]{0,256})\}")
SIGN = "${param."

# The last word of a name whose value is only about a secret.
_ABOUT = r"""(?x)(?:[_.-]|(?<=[a-z])(?=[A-Z]))
    (?i:name|file|path|dir|env|var|type|mode|method|backend|provider|endpoint|host|port|cmd|command|script|image
      |version|limit|count|length|size|ttl)$"""
# A shorter value would mask all its likes.
_SHORTEST_SECRET = 3


def named_by(value: Any) -> str | None:
    """The parameter, if the value is one reference and nothing else."""
    whole = PARAMETER.fullmatch(value) if isinstance(value, str) and value.startswith(SIGN) else None
    return whole[2] if whole else None


class Params:
    """The parameters of one job, and how often each has been used."""

    def __init__(
        self,
        written: Mapping[str, Any],
        size: Expansion,
        parts: Callable[[Any], Any],
        references: Mapping[int, list[Any]],
    ) -> None:
        """`parts` spells out a variable that is a list or a mapping, and `references` is that of `BaseIndex`."""
        self.written, self._size, self._parts, self._references = written, size, parts, references
        self.uses: dict[str, int] = {}
        self._values: dict[str, Any] = {}
        self._chain: list[str] = []

    def opened(self, value: Any) -> Any:
        """The list or mapping that a reference stands for. Any other value, or a wrong one, stays as it is."""
        if not (isinstance(value, str) and value.startswith("${")):
            return value
        try:
            name = named_by(value)
            found = self._parts(_escaped(self._lookup(name)) if name else value)
        except ValueError:
            return value
        if not isinstance(found, dict | list):
            return value
        if name:
            self.uses[name] = self.uses.get(name, 0) + 1
        return found

    def listed(self, axis: Any) -> Any:
        """The values of a matrix's parameter, which a reference may give."""
        return self._parts(_escaped(self.filled_text(axis)) if isinstance(axis, str) else axis)

    def fill(
        self, data: Any, fail: Callable[[FieldPath, ValueError], None], variables: list[FieldPath], path: FieldPath = ()
    ) -> Any:
        """A list or a mapping with the values in it. A reference that cannot be filled in goes to `fail`, and stays.

        The paths of the texts that use variables are added to `variables`.
        """
        keys: Any = self._references.get(id(data))
        if keys is None:
            keys = data if isinstance(data, dict) else range(len(data))
        result = data.copy() if keys else data
        for key in keys:
            item, at = data[key], (*path, key)
            if isinstance(key, str) and SIGN in key:
                fail(at, ValueError("a parameter can stand in a value, but not in a key"))
            if not isinstance(item, str):
                result[key] = item and self.fill(item, fail, variables, at)
                continue
            if SIGN in item:
                try:
                    item = result[key] = self.filled_text(item, len(at))
                except ValueError as error:
                    fail(at, error)
            if not isinstance(item, str):
                variables += [inner for inner, text in leaves(item, at) if "${var." in text]
            elif "${var." in item:
                variables.append(at)
        return result

    def filled_text(self, text: str, depth: int = 0) -> Any:
        name = named_by(text)
        return PARAMETER.sub(self._as_text, text) if name is None else self._use(name, depth)

    def secrets(self) -> set[str]:
        """The texts that were used under a name which looks secret, and which do not only refer to a secret."""
        texts = list[str]()
        for name in self.uses:
            if looks_secret(name) and not (re.search(_ABOUT, name) or is_lookup_key(name)):
                with suppress(ValueError):  # the matrix may have used a value that it then replaces
                    texts += (str(text) for _, text in leaves(self._lookup(name)))
        return {
            text
            for text in texts
            if len(text) >= _SHORTEST_SECRET and not (is_harmless(text) or re.search(REFERENCE_TO_SECRET, text))
        }

    def _as_text(self, reference: re.Match[str]) -> str:
        if reference[1]:
            return reference[0][1:]
        value = self._use(reference[2], 0)
        if isinstance(value, dict | list):
            raise ValueError(f"the parameter '{reference[2]}' is a list or a mapping, so it cannot be part of a text")
        if value.endswith("$") and reference.string.startswith("${var.", reference.end()):
            raise ValueError(f"the parameter '{reference[2]}' ends in '$', which would escape the variable after it")
        return str(value)

    def _use(self, name: str, depth: int) -> Any:
        value = self._lookup(name)
        self.uses[name] = self.uses.get(name, 0) + 1
        self._size.add(value, depth)
        return value

    def _lookup(self, name: str) -> Any:
        value = self.written.get(name)
        if isinstance(value, str) and SIGN not in value:
            return value
        first, *keys = name.split(".")
        if first not in self.written:
            if not self.written:
                raise ValueError(
                    f"the parameter '{first}' is not given; add it to 'params', or write $${{param.{name}}}"
                )
            raise ValueError(
                f"the parameter '{first}' is not given in 'params' or 'matrix'{suggest(first, self.written)}"
            )
        value = self._value(first)
        for key in keys:
            value = self._parts(value)
            if not isinstance(value, dict):
                raise ValueError(f"the parameter '{name}' does not exist, as what comes before '.{key}' is no mapping")
            if key not in value:
                raise ValueError(f"the parameter '{name}' does not exist{suggest(key, value)}")
            value = value[key]
        if value is None:
            raise ValueError(f"the parameter '{name}' has no value; give it one in the job's 'params'")
        return value

    def _value(self, name: str) -> Any:
        if name not in self._values:
            if name in self._chain:
                raise ValueError(f"the parameter '{name}' needs itself: {' -> '.join([*self._chain, name])}")
            if len(self._chain) >= MAX_PARAMETER_DEPTH:
                raise ValueError(f"parameters use each other more than {MAX_PARAMETER_DEPTH} deep")
            self._chain.append(name)
            try:
                self._values[name] = self.fill([self.written[name]], _raise, [])[0]
            finally:
                self._chain.pop()
        return self._values[name]


def _escaped(value: Any) -> Any:
    """For a value that is filled in already, and is to be gone through again."""

    def escaped(path: FieldPath, text: Any) -> Any:
        return PARAMETER.sub(lambda found: f"${found[0]}", text) if isinstance(text, str) and SIGN in text else text

    return with_leaves(value, escaped)


def _raise(path: FieldPath, error: ValueError) -> None:
    raise error
