"""Workspace variables: where their values come from, and which of them are sensitive."""

import os
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cached_property
from itertools import count
from typing import Any

from reconciler.errors import ReconcilerError
from reconciler.loader.overrides import Overrides
from reconciler.spec.base import FieldPath, Unquoted, leaves, typed, with_leaves
from reconciler.spec.inputs import Earlier
from reconciler.spec.placeholders import ENDS, Values, placeholder, revealed_text, variable_of
from reconciler.text.secret_names import is_mere_setting, looks_secret
from reconciler.text.secret_shapes import with_secrets_replaced
from reconciler.text.wording import suggest

ENVIRONMENT_PREFIX = "RECONCILER_VAR_"

_NO_TEXT = f"{ENDS.pattern}|[\ud800-\udfff]"
# A shorter value would mask all its likes.
_SHORTEST_MASKED = 4


class Variables:
    """A workspace's variables, with the value that each has in this command."""

    def __init__(self, declared: Any, overrides: Mapping[str, Any], earlier: Earlier) -> None:
        # `declared` is not validated yet, as the file that holds it may itself use variables.
        declarations = declared.items() if isinstance(declared, dict) else ()
        self._declared = {name: one if isinstance(one, dict) else {} for name, one in declarations}
        self.defaults = {name: one.get("default") for name, one in self._declared.items()}
        self._earlier = earlier
        self._own = _storable(self._from_environment() | dict(overrides))
        for (name, *_), _ in (leaf for leaf in leaves(self._own) if re.search(_NO_TEXT, str(leaf[1]))):
            raise ReconcilerError(f"the value of the variable '{name}' is not UTF-8 text, or holds a noncharacter")
        from_files = overrides.from_files if isinstance(overrides, Overrides) else None
        reused = earlier.reused.variables if from_files is None else {}
        self.given = {name: value for name, value in reused.items() if name in self.defaults} | self._own
        self.as_text = {name for name in earlier.reused.as_text if name in self.given and name not in self._own}
        self.as_text |= self._own.keys() - (from_files or set())
        self._texts: dict[str, str] = {}
        self._sealed: dict[str, Any] = {}
        self._exposed: dict[str, str] = {}
        self._wholes: dict[str, str] = {}

    def undeclared(self) -> list[str]:
        return [
            f"a value is given for the undeclared variable '{name}'{suggest(name, self.defaults)}"
            for name in self.given
            if name not in self.defaults
        ]

    def plain(self, name: str) -> Any:
        """The value itself, for the files that are no jobs."""
        given = self._lookup(name)
        value = self.defaults[name] if _has_placeholder(given) else given
        if value is None:
            raise ValueError(no_value(name))
        return as_written(value)

    def sealed(self, name: str) -> Any:
        """The value with placeholders. One that is sensitive need not be given: it is then taken to be as it was."""
        if name not in self._sealed:
            value = self._lookup(name)
            if self.given.get(name) is None:
                value = self._last_sensitive_value(name) or value
            if value is None and not self._is_sensitive(name):
                raise ValueError(no_value(name))
            self._sealed[name] = placeholder((name,), None) if value is None else self._seal(name, value)
        return self._sealed[name]

    def in_parts(self, name: str) -> Any:
        """The value, with a reference for each scalar in it. `sealed` knows their names from then on."""
        numbers = count()

        def reference(path: FieldPath, scalar: Any) -> str | None:
            part = f"{name}[{next(numbers)}]"
            self._sealed[part], self._wholes[part] = scalar, name
            return None if scalar is None else f"${{var.{part}}}"

        return with_leaves(self.sealed(name), reference)

    def is_text(self, name: str) -> bool:
        return self._wholes.get(name, name) in self.as_text

    def expose(self, placeholder: str) -> str:
        """The value, for a field that cannot hold a placeholder. It is then stored as any other is."""
        name = variable_of(placeholder)
        if self._choice(name):
            raise ValueError(f"the variable '{name}' is sensitive, and this field is stored and shown as it is")
        if placeholder not in self._texts:
            raise ValueError(no_value(name))
        return self._exposed.setdefault(placeholder, self._texts[placeholder])

    @property
    def known(self) -> Values:
        """The values behind the placeholders that have been handed out."""
        return self._texts

    def values(self) -> Values:
        """Behind all placeholders, and behind those that an earlier release would have stored, had it had any."""
        for name, value in (*self._earlier.applied.variables.items(), *self._earlier.reused.variables.items()):
            self._seal(name, value)
        present = [self.sealed(name) for name in self.defaults if self._lookup(name) is not None]
        texts = "".join(str(text) for _, text in leaves(present))
        return dict(sorted(self._texts.items(), key=lambda entry: entry[0] in texts))

    def to_store(self) -> dict[str, Any]:
        kept = [name for name in self.defaults if self._last_sensitive_value(name)]
        sealed = {name: self.sealed(name) for name in sorted({*self.given, *kept}) if name in self.defaults}
        return dict(typed(with_leaves(sealed, lambda path, text: revealed_text(text, self._exposed))))

    def to_share(self) -> dict[str, Any]:
        """What a snapshot may say of the variables last applied: placeholders, and which were not the default."""
        sealed = {name: self._seal(name, value) for name, value in self._earlier.applied.variables.items()}
        return {
            name: typed(value) if _has_placeholder(value) else "(given)"
            for name, value in sealed.items()
            if name in self.defaults and (_has_placeholder(value) or value != as_written(self.defaults[name]))
        }

    def fallbacks(self) -> list[str]:
        """The variables that were given at the last apply, and now take a default that differs."""
        return [name for name in self.given_up() if self.given.get(name) is None]

    def given_up(self) -> dict[str, Any]:
        """The values of the last apply, of the variables that now have their defaults instead."""
        last = {name: self._seal(name, value) for name, value in self._earlier.applied.variables.items()}
        return {
            name: typed(value)
            for name, value in last.items()
            if self.defaults.get(name) is not None
            and value != self.sealed(name) == self._seal(name, self.defaults[name])
        }

    @cached_property
    def sensitive(self) -> frozenset[str]:
        """The texts that no diff or mistake may show."""
        return self.given_secrets | self._secrets_in(self.defaults)

    @cached_property
    def given_secrets(self) -> frozenset[str]:
        """Those that are in no file of the workspace, and so are hidden wherever they turn up."""
        return self._secrets_in(self.given) | self._secrets_in(self._earlier.applied.variables)

    def _secrets_in(self, variables: Mapping[str, Any]) -> frozenset[str]:
        found = set[str]()

        def note(path: FieldPath, text: str) -> str:
            found.add(str(text))
            return text

        for name, value in variables.items():
            self._with_secrets_replaced(name, value, note)
        return frozenset(text for text in found if len(text) >= _SHORTEST_MASKED)

    def _lookup(self, name: str) -> Any:
        if name not in self.defaults:
            raise ValueError(f"the variable '{name}' is not declared in reconciler.yaml{suggest(name, self.defaults)}")
        return self.given.get(name, self.defaults[name])

    def _from_environment(self) -> dict[str, Unquoted]:
        found = {name: os.environ.get(ENVIRONMENT_PREFIX + name) for name in self.defaults}
        # CI systems hand a withheld secret over as an empty variable.
        return {
            name: Unquoted(text)
            for name, text in found.items()
            if text or (text == "" and not self._is_sensitive(name))
        }

    def _choice(self, name: str) -> bool | None:
        word = self._declared.get(name, {}).get("sensitive")
        return None if word is None else str(word).lower() not in ("false", "no", "off", "0", "n", "f")

    def _is_sensitive(self, name: str) -> bool:
        return looks_secret(name) if (choice := self._choice(name)) is None else choice

    def _last_sensitive_value(self, name: str) -> Any:
        values = (one.variables.get(name) for one in (self._earlier.reused, self._earlier.applied))
        return next((value for value in values if _has_placeholder(self._seal(name, value))), None)

    def _seal(self, name: str, value: Any) -> Any:
        return self._with_secrets_replaced(name, value, self._placeholder)

    def _placeholder(self, path: FieldPath, text: str) -> str:
        found = placeholder(path, text, self._earlier.salt)
        self._texts[found] = str(text)
        return found

    def _with_secrets_replaced(self, name: str, value: Any, stand_in: Callable[[FieldPath, str], str]) -> Any:
        """Unless the declaration decides, a part that looks secret is sensitive too, such as a URL's password."""
        choice, value = self._choice(name), as_written(value)
        if choice is False:
            return value

        def replaced(path: FieldPath, text: Any) -> Any:
            return text if _has_placeholder(text) or (not choice and is_mere_setting(text)) else stand_in(path, text)

        return with_secrets_replaced(value, replaced, (name,), is_secret=self._is_sensitive(name))


def no_value(name: str) -> str:
    return f"the variable '{name}' has no value; give it a default, --var {name}=… or {ENVIRONMENT_PREFIX}{name}"


def _has_placeholder(value: Any) -> bool:
    return any(isinstance(text, str) and ENDS.search(text) for _, text in leaves(value))


def _storable(value: Any) -> Any:
    """Given values are stored with types, for `drift`. One that would come back respelt, such as `True`, is text."""

    def stored(path: FieldPath, text: Any) -> Any:
        return str(text) if isinstance(text, Unquoted) and as_written(typed(text)) != text else text

    return with_leaves(value, stored)


def as_written(value: Any) -> Any:
    """Spell a number or boolean that came from Python, or from the store, as a file would."""

    def spelt(path: FieldPath, scalar: Any) -> Any:
        if isinstance(scalar, float):
            return Unquoted(f"{Decimal(repr(scalar)):f}")  # 0.00001, and not 1e-05
        return Unquoted(str(scalar).lower()) if isinstance(scalar, int) else scalar

    return with_leaves(value, spelt)
