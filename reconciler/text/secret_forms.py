"""The forms in which a secret stands within a text, such as `--password X` or `db://me:X@host`.

In each pattern, the last group that matches is the secret. Repeats have bounds, so that a long text stays quick. The
patterns are slow to compile, so that is left to their first use.

Stored placeholders are numbered by what the first forms find, so a new form goes among the further ones.
"""

import re
from collections.abc import Iterator

from reconciler.text.secret_names import FIRST_WORD, FURTHER_WORD, is_harmless, is_secret_setting
from reconciler.text.spans import Span

_NO_BREAK_SPACE = "\u00a0"
_QUOTED = r""" "[^"\n]{1,9999}" | '[^'\n]{1,9999}' """
_VALUE = rf"({_QUOTED}|\S+)"
_SCHEME = r"(?:Bearer[ ]|Basic[ ]|Token[ ])?"
_OTHER_ARGUMENTS = r"[ ][^\n|;&]{0,256}?(?<=[ ])"
_NO_REFERENCE = r"""(?!["']?(?:\{\{|\$[{(]|\$[A-Z_]+\b))"""


def _any_of(flags: str, *forms: str) -> str:
    return f"(?{flags})" + "\n|".join(forms)


def _setting(word: str) -> str:
    """`db_token = X`, `token: X` or `"token":X`."""
    return rf"""
        (?=[\w-]{{1,96}}+["']?[ \t]{{0,64}}+[=:])  # this spares most places the slow search for a word
        (?:{word})[\w-]{{0,64}}["']?
        [ \t]{{0,64}} (?: = | :[ \t] | (?<=["']): ) [ \t]{{0,64}}
        {_SCHEME}{_VALUE}"""


def _option(word: str) -> str:
    """`--db-token X`."""
    return rf"--[\w-]{{0,64}}?(?:{word}) [ \t]{{1,64}} (?![ \t-]){_VALUE}"


# The first forms.

_CLIENT_OPTION = _any_of(
    "x",
    rf"\b(?:mysql|mariadb)[\w-]{{0,20}} {_OTHER_ARGUMENTS} -p{_VALUE}",
    rf"(?<!\S)-u[ ]?[\w.-]{{1,64}}[ ] -p{_VALUE}",  # -uroot -pX, where an image names the program
    rf"\b(?:sshpass|login|mongo\w{{0,20}}) {_OTHER_ARGUMENTS} -p[ ]?{_VALUE}",
    rf"\b(?:sqlcmd|bcp) {_OTHER_ARGUMENTS} -P[ ]?{_VALUE}",
    rf"\bredis-cli {_OTHER_ARGUMENTS} -a[ ]{_VALUE}",
    rf"\bcurl {_OTHER_ARGUMENTS} (?:-u[ ]?|--user[ =]) [^\s:]{{0,256}}:(\S+)",
)
_IN_TEXT = _any_of(
    "ix",
    r"(?s:(-----BEGIN[ ][A-Z ]{0,20}PRIVATE[ ]KEY .*? (?:-----END[ ][A-Z ]{0,40}-----|\Z)))",
    # In a connection string, a password may hold spaces: Pwd=X Y; or Pwd={X;Y}; or, at the end, ;Pwd=X Y
    r"""(?<![a-z])(?:pwd|password)[ ]?=[ ]? ( \{[^}\n]{1,256}\}(?=;) | [^;\n"']{1,256}(?=;) )""",
    r"""(?<=;)(?:pwd|password)[ ]?=[ ]? ([^;\n"']{1,256})""",
    rf"\bAuthorization:(?![ \t]) {_SCHEME}{_VALUE}",  # with a space, it is a setting
    _setting(f"{FIRST_WORD}|(?<![a-z])pwd"),
    _option(FIRST_WORD),
    r"\bBearer[ ](\S+)",
    r"\b(?-i:Basic[ ] (?![A-Z]?[a-z]+\b(?!=)) ([A-Za-z0-9+/]{4,}=*))",  # base64, and not "Basic authentication"
    # A token as a URL's user: ://X:@host, ://X:x-oauth-basic@host, or a long one with any password
    r"://( [^\s/:@]{1,256}(?=:(?:x-oauth-basic)?@) | [^\s/:@]{20,256}:[^\s@]{1,256}(?=@) )",
    r"://[^\s/:]{0,256}: (\S{1,256}) (?=@(?!sha256:))",  # ://me:X@host, and not an image's digest
    r"://(?!git@) ([^\s/:@]{1,256}) (?=@)",  # ://X@host
    r": ([^\s:]{1,256}) (?=@(?:tcp|unix)\()",  # me:X@tcp(host)
)
# In http://host:4873/@scope and http://host:8080/pkg@1.2, what reads as a password is a port and a path.
_PORT_BEFORE_PACKAGE = r"""(?x)
    (https?://[\w.-]{1,256}):
    (?= \d{2,5}/ (?:[a-z0-9._-]{1,64}/){0,9}
        (?: @[a-z] | [a-z0-9._-]{1,64}@v?\d+(?:\.\d+){0,2}(?![\w.]) ) )"""

# The further forms.

_AFTER_FURTHER_WORD = _any_of("ix", _setting(FURTHER_WORD), _option(FURTHER_WORD))
# The token in https://X/Y@host reads as a host and a path, so all that speaks for those is ruled out.
_TOKEN_WITH_SLASH = r"""(?x)
    (?<!s3)(?<!gs)(?<!hdfs)(?<!oci)://                          # not a bucket or a registry
    (?: (?<=https://) | (?=[\w%~/-]{0,256}?[A-Z+=])(?!/) )      # a host without a dot seldom has TLS or capitals
    (?!localhost/)
    (?![\w./-]{1,256}?(?:/(?:api|v[0-9]|[Uu]sers?)/|\.git@))    # not the path of an API or a repository
    ( [\w+=%~-]{0,256}+ / [\w+=%~/.:-]{0,256}+ )                # no dot before the first slash
    (?= @
        (?! sha\d+:                                             # not a digest,
          | v?\d(?!\d*\.\d+\.\d+\.\d)                           # a version, though an IP address will do,
          | (?:latest|main|master|next|stable)(?![\w.-]) )      # a tag,
        (?: (?<!/@) | [\w-]{1,64}\. ) \w )                      # or a package's /@scope"""
# A name and a value with only space between are most often prose, so they must be the whole line.
_NAME_AND_VALUE = rf"""(?mx)
    ^[ \t]*+
    (?: (?:machine|default|user)[ \t][^\n]{{0,256}}?(?<=[ \t])  # what comes first in a line of .netrc
        (?=(?:insecure-)?password[ \t]) )?
    ([A-Za-z][\w.-]{{0,64}}+) [ \t]++
    (?! [-#=] | [{{(\[\\|]\s*$ ) {_NO_REFERENCE}                # not an option, a comment or the start of a block
    ( "[^"\n]++" | '[^'\n]++' | \S+? )
    ;? (?: [ \t]++\#[^\n]*+ | [ \t\r]*+ )$"""
# These need not be the whole line, and so may stand within a command.
_WELL_KNOWN_SETTING = rf"""(?x)
    (?: requirepass | masterauth | auth-pass[ ]\S{{1,256}}+     # Redis
      | (?: PASSWORD | (?i: identified[ ]by | \b(?:user|role)[ ](?:\S{{1,64}}+[ ]){{1,9}}?password ) )
        (?=[ ]'\S) )                                            # SQL, with its quotes
    [ \t]++ {_NO_REFERENCE}
    (?! [-=] | [|&;<>]+\s | \.\* )                              # not an option, a shell's operator or a pattern
    ( {_QUOTED}
    | \S+? (?= ["'](?:[|&;<>)\s]|$) | \s | $ ) )                # it ends with the quotation that it stands in"""


def first_spans(text: str) -> Iterator[Span]:
    yield from _spans(_IN_TEXT, text)
    yield from client_option_spans(text)


def client_option_spans(text: str) -> Iterator[Span]:
    """What is secret only after a certain program's name, as in `mysql -pX`."""
    return _spans(_CLIENT_OPTION, text)


def further_spans(text: str) -> Iterator[Span]:
    yield from _spans(_AFTER_FURTHER_WORD, text)
    if "@" in text:
        yield from _spans(_TOKEN_WITH_SLASH, text)
    if " " in text or "\t" in text:
        lines = (line.span(2) for line in re.finditer(_NAME_AND_VALUE, text) if is_secret_setting(line[1]))
        for start, end in (*_spans(_WELL_KNOWN_SETTING, text), *lines):
            if not is_harmless(text[start:end].strip("'\"")):
                yield start, end


def spans_to_mask(text: str) -> list[Span]:
    """Those of all forms. As no placeholder is numbered by them, they can tell a port from a password."""
    portless = re.sub(_PORT_BEFORE_PACKAGE, r"\1.", text) if "@" in text else text
    pasted = spans_to_mask(text.replace(_NO_BREAK_SPACE, " ")) if _NO_BREAK_SPACE in text else ()
    return [*first_spans(portless), *further_spans(text), *pasted]


def _spans(pattern: str, text: str) -> Iterator[Span]:
    found = re.finditer(pattern, text) if re.search(r"[ \t=:]", text) else ()  # no form is a single bare word
    return (match.span(match.lastindex or 0) for match in found)
