"""Which names say that the value under them is a secret, and which values are none under any name."""

import re
from functools import lru_cache

# Stored placeholders are numbered by what these words find, so a new word goes into FURTHER_WORD.
FIRST_WORD = "|".join(
    (
        r"passw(?:or)?d|passphrase|secret",
        r"(?<!max[_-])token(?!i[sz]er)",  # not MAX_TOKENS or TOKENIZER
        r"credential|authorization",
        r"webhook(?:[_-]?url|(?![\w-]))",  # not WEBHOOK_PORT
        r"(?:api|access|private)[_-]?key",
        r"auth[_-]?(?:header|basic|string)",
        r"(?<![a-z])auth(?![a-z_-])",  # as the last word
        # REDIS_AUTH_PROD, but not SHOP_AUTH_URL
        r"(?<=[_-])auth(?=[_-])(?![_-](?:ur[il]|host|port|type|mode|method|enabled|serv|provider))",
        # DB_PASS, PGPASS and SENTRY_DSN, but not BYPASS or PASS_THROUGH
        r"(?<![a-z])(?:(?:db|pg|smtp|mail|ftp|sql|mysql|redis|admin|root|user)?pass(?![_-](?:thr|host))|dsn)(?![a-z])",
        # SSH_KEY, DB_PW and DBPWD, but not a lone `key`, PWD or OLDPWD
        r"(?:(?<=[_.-])(?:key|pw)|(?<=[a-z_.-])(?<!old)pwd)(?![a-z])",
        r"(?-i:(?<=[a-z])(?:Key|Pass|Pwd)(?![a-z]))",  # signingKey, but not useKeyboard
    )
)
FURTHER_WORD = r"requirepass|masterauth|(?:root|bind)pw"
SECRET_WORD = f"{FIRST_WORD}|{FURTHER_WORD}"

_LOOKUP_KEY = r"""(?ix)
    (?<![a-z])
    (?:apt|cache|foreign|group|hash|label|log|message|object|partition|path|primary|routing|s3|shard|sort|time|topology)
    [_-]?key$"""
_ORDINARY_SETTING = r"""(?ix)
      auth | auth_basic | \w*(?:proxy|cgi|wsgi|grpc|memcached)_?pass  # a server's directives
    | (?:ch|ht)passwd                                                 # programs
    | (?:check|create|delete|fetch|generate|get|load|read|refresh|renew|rotate)[_-][\w-]+  # a script's functions"""
_HARMLESS_VALUE = r"""(?x)
      (?i:on|off|yes|no|none|required|expired|incorrect|invalid|missing)
    | \.?/[a-z0-9_./-]+                                # a path
    | \$(?:[a-z_]+|\d)                                 # a shell's variable
    | [\w./-]+\.(?:conf|crt|env|json|key|pem|txt|ya?ml)  # a file"""
REFERENCE_TO_SECRET = r"""(?sx)
      \{\{.*\}\} | ^\{\{-?$                 # a template's action, or its first word
    | \$\{[^}]+\} | ^\$\( | ^\$[A-Z_]+$     # ${NAME}, $(command) or $NAME"""


@lru_cache(maxsize=4096)  # each new job is masked, and thousands of them have most names and words in common
def looks_secret(name: str) -> bool:
    return bool(re.search(SECRET_WORD, name, re.IGNORECASE))


@lru_cache(maxsize=4096)
def is_secret_setting(name: str) -> bool:
    """It has to end in the telling word, as `password_encryption` and `token_file` hold no secret."""
    ends = (found.end() for found in re.finditer(SECRET_WORD, name, re.IGNORECASE))
    is_ordinary = re.fullmatch(_ORDINARY_SETTING, name) or is_lookup_key(name)
    return len(name.rstrip("0123456789")) in ends and not is_ordinary


def is_lookup_key(name: str) -> bool:
    """Such as `sort_key`, which opens nothing."""
    return bool(re.search(_LOOKUP_KEY, name))


def is_mere_setting(value: object) -> bool:
    """A boolean or a small number, as under `use_token` or `token_ttl`."""
    return bool(re.fullmatch(r"true|false|[0-9]{1,3}", str(value), re.IGNORECASE))


def is_harmless(value: str) -> bool:
    """A switch, a path or a shell's variable."""
    return is_mere_setting(value) or bool(re.fullmatch(_HARMLESS_VALUE, value))
