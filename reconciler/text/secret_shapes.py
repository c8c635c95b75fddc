"""What looks secret: a value under a telling name, or a part of a text or of a command that has a telling form."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

Path = tuple[str | int, ...]
Span = tuple[int, int]

SECRET_WORD = (
    r"passw(?:or)?d|passphrase|secret|(?<!max[_-])token(?!i[sz]er)|credential|authorization"
    r"|requirepass|masterauth|(?:root|bind)pw"
    r"|webhook(?:[_-]?url|(?![\w-]))|(?:api|access|private)[_-]?key|auth[_-]?(?:header|basic|string)"
    r"|(?<![a-z])auth(?![a-z_-])|(?<=[_-])auth(?=[_-])(?![_-](?:ur[il]|host|port|type|mode|method|enabled|serv|provider))"
    r"|(?<![a-z])(?:(?:db|pg|smtp|mail|ftp|sql|mysql|redis|admin|root|user)?pass(?![_-](?:thr|host))|dsn)(?![a-z])"
    r"|(?:(?<=[_.-])(?:key|pw)|(?<=[a-z_.-])(?<!old)pwd)(?![a-z])|(?-i:(?<=[a-z])(?:Key|Pass|Pwd)(?![a-z]))"
)
REFERENCE_TO_SECRET = r"(?s)\{\{.*\}\}|^\{\{-?$|\$\{[^}]+\}|^\$\(|^\$[A-Z_]+$"
_VALUE = r"""("[^"\n]{1,9999}"|'[^'\n]{1,9999}'|\S+)"""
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
    | (?=[\w-]{{1,96}}+["']?[ \t]{{0,64}}+[=:])  # it spares most places the slow search for a word
      (?:{SECRET_WORD}|(?<![a-z])pwd)[\w-]{{0,64}}["']?[ \t]{{0,64}}(?:=|:[ \t]|(?<=["']):)[ \t]{{0,64}}
      (?:Bearer[ ]|Basic[ ]|Token[ ])?{_VALUE}
    | --[\w-]{{0,64}}?(?:{SECRET_WORD})[ \t]{{1,64}}(?![ \t-]){_VALUE}
    | \bBearer[ ](\S+)
    | \b(?-i:Basic[ ](?![A-Z]?[a-z]+\b(?!=))([A-Za-z0-9+/]{{4,}}=*))
    | ://([^\s/:@]{{1,256}}(?=:(?:x-oauth-basic)?@)|[^\s/:@]{{20,256}}:[^\s@]{{1,256}}(?=@))
    | ://[^\s/:]{{0,256}}:(\S{{1,256}})(?=@(?!sha256:))
    | ://(?!git@)([^\s/:@]{{1,256}})(?=@)
    | :([^\s:]{{1,256}})(?=@(?:tcp|unix)\()"""
# With a slash, a URL's credential reads as a host and a path. But that host would have no dot, and what follows the @
# would be no version, digest or scope. Hosts without a dot are usual in a cluster, though not over TLS or in capitals.
_IN_URL = r"""(?x)
    ://(?:(?<=https://)|(?=[\w%~/-]{0,256}?[A-Z+=])(?!/))(?!localhost/)
    ([\w+=%~-]{0,256}+/[\w+=%~/.:-]{0,256}+)
    (?=@(?!sha\d+:|v?\d(?!\d*\.\d+\.\d+\.\d)|(?:latest|main|master|next|stable)(?![\w.-]))(?:(?<!/@)|[\w-]{1,64}\.)\w)"""
_LITERAL = r"""(?!["']?(?:\{\{|\$[{(]|\$[A-Z_]+\b))"""
# A name and a value with only space between are most often prose, so they must be the whole line.
_SETTING = rf"""(?mx)
    ^[ \t]*+(?:(?:machine|default|user)[ \t][^\n]{{0,256}}?(?<=[ \t])(?=(?:insecure-)?password[ \t]))?
    ([A-Za-z][\w.-]{{0,64}}+)[ \t]++(?![-#=]|[{{(\[\\|]\s*$){_LITERAL}
    ("[^"\n]++"|'[^'\n]++'|\S+?);?(?:[ \t]++\#[^\n]*+|[ \t\r]*+)$"""
_WELL_KNOWN_SETTING = rf"""(?x)
    (?:requirepass|masterauth|auth-pass[ ]\S{{1,256}}+|(?:PASSWORD|password|IDENTIFIED[ ]BY)(?=[ ]'\S))[ \t]++
    {_LITERAL}(?![-=]){_VALUE}"""
_NO_SECRET_SETTING = r"(?i)auth|\w*(?:proxy|cgi|wsgi|grpc|memcached)_?pass|\w*cache_key"
_NO_SECRET_VALUE = r"(?i:on|off|yes|no|none)|\.?/[a-z0-9_./-]+"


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
    return len(name.rstrip("0123456789")) in ends and not re.fullmatch(_NO_SECRET_SETTING, name)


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


def with_parts_replaced(text: str, stand_in: Callable[[int, str], str], more: Iterable[Span] = ()) -> str:
    """`stand_in` is given the number of each secret part, and its text."""
    merged: list[list[int]] = []
    for start, end in sorted([*_spans_in_text(text), *more]):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    pieces, done = list[str](), 0
    for number, (start, end) in enumerate(merged):
        pieces += text[done:start], stand_in(number, text[start:end])
        done = end
    return "".join(pieces) + text[done:] if merged else text


def with_secrets_replaced(
    data: Any, stand_in: Callable[[Path, Any], Any], path: Path = (), *, is_secret: bool = False
) -> Any:
    """Plain data of the same shape. `stand_in` gets each secret scalar, and each secret part of any other text."""

    def replace_part(at: Path, number: int, part: str) -> str:
        quote = part[0] if part[2:] and part[0] == part[-1] and part[0] in "'\"" else ""
        text = part.removeprefix(quote).removesuffix(quote)
        return part if re.search(REFERENCE_TO_SECRET, text) else f"{quote}{stand_in((*at, number), text)}{quote}"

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
            text = with_parts_replaced(value, partial(replace_part, at), spans)
            return value if text == value else text
        return value

    return walk(data, path, is_secret)


def _spans_in_text(text: str) -> Iterator[Span]:
    yield from _spans(_IN_TEXT, text)
    yield from _spans(_IN_COMMAND, text)
    if "@" in text:
        yield from _spans(_IN_URL, text)
    if " " in text or "\t" in text:
        yield from _spans(_WELL_KNOWN_SETTING, text)
        for line in re.finditer(_SETTING, text):
            if _is_secret_setting(line[1]) and not (
                is_mere_setting(line[2]) or re.fullmatch(_NO_SECRET_VALUE, line[2])
            ):
                yield line.span(2)


def _spans(pattern: str, text: str) -> Iterator[Span]:
    found = re.finditer(pattern, text) if re.search(r"[ \t=:]", text) else ()  # no form is a single bare word
    return (match.span(match.lastindex or 0) for match in found)
