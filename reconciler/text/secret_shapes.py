"""What looks secret: a value under a telling name, or a part of a text or of a command that has a telling form."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

Path = tuple[str | int, ...]
Span = tuple[int, int]

# Stored placeholders are numbered by what the first words and forms find. Add any others to the further ones.
_FIRST_WORD = (
    r"passw(?:or)?d|passphrase|secret|(?<!max[_-])token(?!i[sz]er)|credential|authorization"
    r"|webhook(?:[_-]?url|(?![\w-]))|(?:api|access|private)[_-]?key|auth[_-]?(?:header|basic|string)"
    r"|(?<![a-z])auth(?![a-z_-])|(?<=[_-])auth(?=[_-])(?![_-](?:ur[il]|host|port|type|mode|method|enabled|serv|provider))"
    r"|(?<![a-z])(?:(?:db|pg|smtp|mail|ftp|sql|mysql|redis|admin|root|user)?pass(?![_-](?:thr|host))|dsn)(?![a-z])"
    r"|(?:(?<=[_.-])(?:key|pw)|(?<=[a-z_.-])(?<!old)pwd)(?![a-z])|(?-i:(?<=[a-z])(?:Key|Pass|Pwd)(?![a-z]))"
)
_FURTHER_WORD = r"requirepass|masterauth|(?:root|bind)pw"
SECRET_WORD = f"{_FIRST_WORD}|{_FURTHER_WORD}"
REFERENCE_TO_SECRET = r"(?s)\{\{.*\}\}|^\{\{-?$|\$\{[^}]+\}|^\$\(|^\$[A-Z_]+$"
_VALUE = r"""("[^"\n]{1,9999}"|'[^'\n]{1,9999}'|\S+)"""


def _after(setting: str, option: str) -> str:
    """The value of a setting or an option that has one of these words."""
    return rf"""
      (?=[\w-]{{1,96}}+["']?[ \t]{{0,64}}+[=:])  # it spares most places the slow search for a word
      (?:{setting})[\w-]{{0,64}}["']?[ \t]{{0,64}}(?:=|:[ \t]|(?<=["']):)[ \t]{{0,64}}
      (?:Bearer[ ]|Basic[ ]|Token[ ])?{_VALUE}
    | --[\w-]{{0,64}}?(?:{option})[ \t]{{1,64}}(?![ \t-]){_VALUE}"""


# These are slow to compile, so that is left to their first use. In each, the group that matches is the secret.
_IN_COMMAND = rf"""(?x)
      \b(?:mysql|mariadb)[\w-]{{0,20}}[ ][^\n|;&]{{0,256}}?(?<=[ ])-p{_VALUE}
    | (?<!\S)-u[ ]?[\w.-]{{1,64}}[ ]-p{_VALUE}
    | \b(?:sshpass|login|mongo\w{{0,20}})[ ][^\n|;&]{{0,256}}?(?<=[ ])-p[ ]?{_VALUE}
    | \b(?:sqlcmd|bcp)[ ][^\n|;&]{{0,256}}?(?<=[ ])-P[ ]?{_VALUE}
    | \bredis-cli[ ][^\n|;&]{{0,256}}?(?<=[ ])-a[ ]{_VALUE}
    | \bcurl[ ][^\n|;&]{{0,256}}?(?<=[ ])(?:-u[ ]?|--user[ =])[^\s:]{{0,256}}:(\S+)"""
_IN_TEXT = rf"""(?ix)
      (?s:(-----BEGIN[ ][A-Z ]{{0,20}}PRIVATE[ ]KEY.*?(?:-----END[ ][A-Z ]{{0,40}}-----|\Z)))
    | (?<![a-z])(?:pwd|password)[ ]?=[ ]?(\{{[^}}\n]{{1,256}}\}}(?=;)|[^;\n"']{{1,256}}(?=;))
    | (?<=;)(?:pwd|password)[ ]?=[ ]?([^;\n"']{{1,256}})
    | \bAuthorization:(?![ \t])(?:Bearer[ ]|Basic[ ]|Token[ ])?{_VALUE}
    | {_after(f"{_FIRST_WORD}|(?<![a-z])pwd", _FIRST_WORD)}
    | \bBearer[ ](\S+)
    | \b(?-i:Basic[ ](?![A-Z]?[a-z]+\b(?!=))([A-Za-z0-9+/]{{4,}}=*))
    | ://([^\s/:@]{{1,256}}(?=:(?:x-oauth-basic)?@)|[^\s/:@]{{20,256}}:[^\s@]{{1,256}}(?=@))
    | ://[^\s/:]{{0,256}}:(\S{{1,256}})(?=@(?!sha256:))
    | ://(?!git@)([^\s/:@]{{1,256}})(?=@)
    | :([^\s:]{{1,256}})(?=@(?:tcp|unix)\()"""
_AFTER_FURTHER_WORD = f"(?ix){_after(_FURTHER_WORD, _FURTHER_WORD)}"
# With a slash, a URL's credential reads as a host and a path. But that host would have no dot, and what follows the @
# would be no version, digest or scope. Hosts without a dot are usual in a cluster, though not over TLS or in capitals.
_IN_URL = r"""(?x)
    (?<!s3)(?<!gs)(?<!hdfs)(?<!oci)://(?:(?<=https://)|(?=[\w%~/-]{0,256}?[A-Z+=])(?!/))(?!localhost/)
    (?![\w./-]{1,256}?(?:/(?:api|v[0-9]|[Uu]sers?)/|\.git@))
    ([\w+=%~-]{0,256}+/[\w+=%~/.:-]{0,256}+)
    (?=@(?!sha\d+:|v?\d(?!\d*\.\d+\.\d+\.\d)|(?:latest|main|master|next|stable)(?![\w.-]))(?:(?<!/@)|[\w-]{1,64}\.)\w)"""
# The colon of a port, where the @ that follows is that of a package's scope or version.
_PORT = r"""(?x)
    (https?://[\w.-]{1,256}):
    (?=\d{2,5}/(?:[a-z0-9._-]{1,64}/){0,9}(?:@[a-z]|[a-z0-9._-]{1,64}@v?\d+(?:\.\d+){0,2}(?![\w.])))"""
_LITERAL = r"""(?!["']?(?:\{\{|\$[{(]|\$[A-Z_]+\b))"""
# A name and a value with only space between are most often prose, so they must be the whole line.
_SETTING = rf"""(?mx)
    ^[ \t]*+(?:(?:machine|default|user)[ \t][^\n]{{0,256}}?(?<=[ \t])(?=(?:insecure-)?password[ \t]))?
    ([A-Za-z][\w.-]{{0,64}}+)[ \t]++(?![-#=]|[{{(\[\\|]\s*$){_LITERAL}
    ("[^"\n]++"|'[^'\n]++'|\S+?);?(?:[ \t]++\#[^\n]*+|[ \t\r]*+)$"""
# Within a command, the value is no operator, and ends with the quotation that it stands in.
_WELL_KNOWN_SETTING = rf"""(?x)
    (?:requirepass|masterauth|auth-pass[ ]\S{{1,256}}+
      | (?:PASSWORD|(?i:identified[ ]by|\b(?:user|role)[ ](?:\S{{1,64}}+[ ]){{1,9}}?password))(?=[ ]'\S)
    )[ \t]++{_LITERAL}(?![-=]|[|&;<>]+\s|\.\*)
    ("[^"\n]{{1,9999}}"|'[^'\n]{{1,9999}}'|\S+?(?=["'](?:[|&;<>)\s]|$)|\s|$))"""
_NO_SECRET_KEY = (
    r"(?i)(?<![a-z])(?:apt|cache|foreign|group|hash|label|log|message|object|partition|path|primary|routing|s3|shard"
    r"|sort|time|topology)[_-]?key$"
)
_NO_SECRET_SETTING = (
    r"(?i)auth|auth_basic|\w*(?:proxy|cgi|wsgi|grpc|memcached)_?pass|(?:ch|ht)passwd"
    r"|(?:check|create|delete|fetch|generate|get|load|read|refresh|renew|rotate)[_-][\w-]+"
)
_NO_SECRET_VALUE = (
    r"(?i:on|off|yes|no|none|required|expired|incorrect|invalid|missing)|\.?/[a-z0-9_./-]+|\$(?:[a-z_]+|\d)"
    r"|[\w./-]+\.(?:conf|crt|env|json|key|pem|txt|ya?ml)"
)
_IN_PLACEHOLDER, _FURTHER_PLACEHOLDER = "\ufdd1", r"/-\d+:[0-9a-f]*~?\ufdd1"


def is_mere_setting(value: object) -> bool:
    """A boolean or a small number, as under `use_token` or `token_ttl`."""
    return bool(re.fullmatch(r"true|false|[0-9]{1,3}", str(value), re.IGNORECASE))


@lru_cache(maxsize=4096)  # each new job is masked, and thousands of them have most names and words in common
def looks_secret(name: str) -> bool:
    return bool(re.search(SECRET_WORD, name, re.IGNORECASE))


@lru_cache(maxsize=4096)
def _is_secret_setting(name: str) -> bool:
    """It has to end in the telling word, as `password_encryption` and `token_file` hold no secret."""
    ends = (found.end() for found in re.finditer(SECRET_WORD, name, re.IGNORECASE))
    is_known = re.fullmatch(_NO_SECRET_SETTING, name) or is_lookup_key(name)
    return len(name.rstrip("0123456789")) in ends and not is_known


def is_further_part(name: str) -> bool:
    """Whether only a further word or form has given a placeholder this name."""
    is_by_word = re.search(_FURTHER_WORD, name, re.IGNORECASE) and not re.search(_FIRST_WORD, name, re.IGNORECASE)
    return bool(is_by_word or re.search(r"/-\d+$", name))


def is_lookup_key(name: str) -> bool:
    """Such as `sort_key`, which opens nothing."""
    return bool(re.search(_NO_SECRET_KEY, name))


def is_harmless(value: str) -> bool:
    """A switch, a path or a shell's variable."""
    return is_mere_setting(value) or bool(re.fullmatch(_NO_SECRET_VALUE, value))


def is_secret_entry(mapping: Mapping[Any, Any], key: Any) -> bool:
    """Also the value of a pair such as {name: DB_PASSWORD, value: …}."""
    if str(key).lower() == "value":
        return any(str(label).lower() in ("name", "key") and looks_secret(str(one)) for label, one in mapping.items())
    return looks_secret(str(key)) and not _only_names_one(str(key), mapping[key])


def _only_names_one(key: str, value: Any) -> bool:
    """As a pod does that reads a Secret."""
    if isinstance(value, Mapping):
        return key in ("secretKeyRef", "configMapKeyRef", "secretRef") or (key == "secret" and "secretName" in value)
    return key in ("secretName", "imagePullSecrets")


def follows_secret_flag(words: Sequence[Any], index: int) -> bool:
    flag = words[index - 1] if index else None
    return isinstance(flag, str) and flag.startswith("-") and "=" not in flag and looks_secret(flag)


def spans_in_command(words: Sequence[Any]) -> dict[int, list[Span]]:
    """By the index of a word: its parts that are secret only in that command, as in `mysql -pX`."""
    if not all(isinstance(word, str) for word in words):
        return {}
    spans = _spans_in_words(tuple(words))
    starts = accumulate((len(word) + 1 for word in words), initial=0) if spans else ()
    return {
        index: [(start - at, min(end - at, len(word))) for start, end in spans if at <= start < at + len(word)]
        for index, (word, at) in enumerate(zip(words, starts, strict=False))
    }


@lru_cache(maxsize=1024)
def _spans_in_words(words: tuple[str, ...]) -> tuple[Span, ...]:
    return tuple(_spans(_IN_COMMAND, " ".join(re.sub(r"[\s|;&]", "_", word) for word in words)))


def with_parts_masked(text: str, mask: str, more: Iterable[Span] = ()) -> str:
    portless = re.sub(_PORT, r"\1.", text) if "@" in text else text
    spans = _merged([*_spans_in_text(portless), *_further_spans(text), *more])
    return _spliced(text, dict.fromkeys(spans, mask))


def with_secrets_replaced(
    data: Any, stand_in: Callable[[Path, Any], Any], path: Path = (), *, is_secret: bool = False
) -> Any:
    """Plain data of the same shape. `stand_in` gets each secret scalar, and each secret part of any other text."""

    def walk(value: Any, at: Path, is_secret: bool, spans: Iterable[Span] = ()) -> Any:
        if isinstance(value, Mapping):
            return {
                key: one if key == "from_env" else walk(one, (*at, key), is_secret or is_secret_entry(value, key))
                for key, one in value.items()
            }
        if isinstance(value, list | tuple):
            parts = spans_in_command(value)
            return [
                walk(one, (*at, index), is_secret or follows_secret_flag(value, index), parts.get(index, ()))
                for index, one in enumerate(value)
            ]
        if is_secret:
            return value if value in (None, "") else stand_in(at, value)
        if isinstance(value, str):
            parts_of_text = _numbered_parts(value, spans).items()
            text = _spliced(value, {span: stand_in((*at, key), value[slice(*span)]) for span, key in parts_of_text})
            return value if text == value else text
        return value

    return walk(data, path, is_secret)


def _numbered_parts(text: str, more: Iterable[Span]) -> dict[Span, int]:
    """Stored placeholders bear these numbers. So the further forms count down from -1, and only fill the gaps."""
    if re.search(_FURTHER_PLACEHOLDER, text):
        return {}
    first = [] if _IN_PLACEHOLDER in text else _merged([*_spans_in_text(text), *more])
    parts = {span: number for number, one in enumerate(first) if (span := _literal(text, one))}
    further = (_literal(text, one) for one in _merged(_further_spans(text)))
    gaps = (gap for one in further if one and _IN_PLACEHOLDER not in text[slice(*one)] for gap in _gaps(one, parts))
    return parts | {gap: -number for number, gap in enumerate(gaps, 1)}


def _literal(text: str, span: Span) -> Span | None:
    """Without its quotes. None if it only refers to a secret."""
    start, end = span
    if end - start > 2 and text[start] == text[end - 1] and text[start] in "'\"":
        start, end = start + 1, end - 1
    return None if re.search(REFERENCE_TO_SECRET, text[start:end]) else (start, end)


def _gaps(span: Span, taken: Iterable[Span]) -> Iterator[Span]:
    start, end = span
    for low, high in (*taken, (end, end)):
        if start < min(low, end):
            yield start, min(low, end)
        start = max(start, high)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _spliced(text: str, parts: Mapping[Span, object]) -> str:
    pieces, done = list[str](), 0
    for start, end in sorted(parts):
        pieces += text[done:start], str(parts[start, end])
        done = end
    return "".join(pieces) + text[done:] if parts else text


def _spans_in_text(text: str) -> Iterator[Span]:
    yield from _spans(_IN_TEXT, text)
    yield from _spans(_IN_COMMAND, text)


def _further_spans(text: str) -> Iterator[Span]:
    yield from _spans(_AFTER_FURTHER_WORD, text)
    if "@" in text:
        yield from _spans(_IN_URL, text)
    if " " in text or "\t" in text:
        lines = (line.span(2) for line in re.finditer(_SETTING, text) if _is_secret_setting(line[1]))
        for start, end in (*_spans(_WELL_KNOWN_SETTING, text), *lines):
            if not is_harmless(text[start:end].strip("'\"")):
                yield start, end


def _spans(pattern: str, text: str) -> Iterator[Span]:
    found = re.finditer(pattern, text) if re.search(r"[ \t=:]", text) else ()  # no form is a single bare word
    return (match.span(match.lastindex or 0) for match in found)
