"""Keep secrets out of what people read: by the name that a value stands under, and by the value where it is known."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "(sensitive)"
# What a snapshot holds in the place of a value.
SEAL = re.compile(r"\(sensitive:(?P<cost>1[0-4]):(?P<salt>[0-9a-f]{16}):[0-9a-f]{16}\)")

_SECRET_WORD = (
    r"passw(?:or)?d|passphrase|secret|(?<!max[_-])token(?!i[sz]er)|credential|authorization|webhook[_-]?url"
    r"|(?:api|access|private)[_-]?key|(?<![a-z])(?:(?:db|pg)?pass|auth|dsn)(?![a-z_-])|(?<=[_.-])(?:key|pwd?)(?![a-z])"
    r"|(?-i:(?<=[a-z])(?:Key|Pass|Pwd))(?![a-z])"
)
# These are slow to compile, so that is left to their first use.
_SECRET_NAME = rf"(?i){_SECRET_WORD}"
_SECRET_VARIABLE = rf"(?i)(?:{_SECRET_WORD})$"
# In free text: NAME=value or NAME: value, --name value, and the password of a URL.
_SECRET_IN_TEXT = rf"""(?ix)
         (?:(?:{_SECRET_WORD})[\w-]{{0,64}}["']?[ \t]{{0,64}}(?:=|:[ \t]|(?<=["']):)[ \t]{{0,64}}(?:Bearer[ ]|Basic[ ])?
           | --[\w-]{{0,64}}?(?:{_SECRET_WORD})[ ](?!-))
         (?P<value>"[^"\n]{{1,9999}}"|'[^'\n]{{1,9999}}'|\S+)
       | ://[^\s/:@]{{0,256}}:(?P<password>[^\s/]{{1,256}})(?=@)"""
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL)
_SHORTEST_FRAGMENT = 8
# To mask every 1 would garble a report, and give the value away.
_SHORTEST_SECRET = 3

# Like the environment itself, this belongs to the process.
_secret_variables: set[str] = set()


def looks_secret(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name))


def masked(data: Any) -> Any:
    """Plain data for showing: of the same shape, with a mask for each value under a name that looks secret."""
    if isinstance(data, Mapping):
        return {key: MASK if _is_secret_entry(data, key) else masked(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [MASK if _follows_secret_flag(data, index) else masked(item) for index, item in enumerate(data)]
    if not isinstance(data, str):
        return data
    return re.sub(_SECRET_IN_TEXT, _mask_value, _PRIVATE_KEY.sub(MASK, SEAL.sub(MASK, data)))


def secret_values(data: Any, *, is_secret: bool = False) -> Iterator[str]:
    """The texts that stand under names that look secret."""
    if isinstance(data, Mapping):
        for key, item in data.items():
            if key != "from_env":
                yield from secret_values(item, is_secret=is_secret or _is_secret_entry(data, key))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from secret_values(item, is_secret=is_secret)
    elif is_secret and data:
        yield str(data)


def sensitive_values(variables: Any) -> frozenset[str]:
    """The values of the variables whose names look secret. A boolean or a small number would mask all its likes."""
    values = secret_values(variables)
    return frozenset(value for value in values if len(value) > 3 and value.lower() not in ("true", "false"))


def conceal_variables(names: Iterable[str]) -> None:
    """From now on, `redacted` knows that these environment variables hold secrets."""
    _secret_variables.update(names)


def redacted(text: str, values: Iterable[str] = ()) -> str:
    """Text from outside, without `values`, the concealed variables' values, or the environment's tokens."""
    known = [
        value
        for name, value in os.environ.items()
        if name in _secret_variables or (len(value) >= _SHORTEST_FRAGMENT and re.search(_SECRET_VARIABLE, name))
    ]
    return without(text, [value for value in (*values, *known) if len(value) >= _SHORTEST_SECRET])


def without(text: str, values: Iterable[str]) -> str:
    """Mask each value, also as JSON, Python or a URL would escape it. A short one counts only as a whole word."""
    found = sorted({form for value in values for form in _spellings(value) if form in text}, key=len, reverse=True)
    patterns = [
        re.escape(one) if len(one) >= _SHORTEST_FRAGMENT else rf"(?<!\w){re.escape(one)}(?!\w)" for one in found
    ]
    return re.sub("|".join([re.escape(MASK), *patterns]), MASK, text) if found else text


def _spellings(value: str) -> set[str]:
    as_json = json.dumps(value, ensure_ascii=False)[1:-1]
    as_go_json = re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", as_json)
    raw = value.encode(errors="replace")
    escaped = {as_json, as_go_json, json.dumps(value)[1:-1], repr(value)[1:-1], quote(raw, safe=""), quote_plus(raw)}
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_FRAGMENT}
    return {form for form in (value, " ".join(value.split()), *escaped, *lines) if form.strip()}


def _is_secret_entry(mapping: Mapping[Any, Any], key: Any) -> bool:
    """Also the value of a pair such as {name: DB_PASSWORD, value: …}."""
    if str(key).lower() == "value":
        return any(str(label).lower() in ("name", "key") and looks_secret(str(one)) for label, one in mapping.items())
    return looks_secret(str(key))


def _follows_secret_flag(words: list[Any] | tuple[Any, ...], index: int) -> bool:
    flag = words[index - 1] if index else None
    return isinstance(flag, str) and flag.startswith("-") and "=" not in flag and looks_secret(flag)


def _mask_value(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start("value" if match["value"] else "password")] + MASK
