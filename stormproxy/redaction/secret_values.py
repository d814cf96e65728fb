"""Judges a value, to tell a secret from ordinary data that has the same name."""

import base64
import re
from contextlib import suppress

from stormproxy.redaction.secret_names import Hint

# These are placeholders for a secret, such as a variable, a template's slot or a row of stars.
_REFERENCE = re.compile(
    r"\$\{[^}]*\}?|\$\(.*|\$[A-Z_]+|%[A-Z_]+%|%s|\$?\{\{.*|\{[a-z_.]*\}|<[A-Za-z _-]+>"
    r"|(?:[\w-]{0,8}[-_])?(?:\*{3,}|•{3,}|\.\.\.|…)|(?i:your[-_ ][a-z_ -]+)"
)
_STATUS = re.compile(
    r"true|false|null|none|nil|nan|-?infinity|undefined|yes|no|n/a|ok|on|off|str|string|secretstr|bool(?:ean)?|int"
    r"|required|optional|missing|invalid|incorrect|valid|expired|revoked|changed|unchanged|updated|hidden"
    r"|(?:not )?set|unset|enabled|disabled",
    re.IGNORECASE,
)
# These are messages about the field, as from a form's validation or a tool's description.
_MESSAGE = re.compile(
    r"(?:is|was|must|should|can't|cannot|does not|doesn't|too|this field|field|please|enter|invalid|missing) "
    r"|(?:the |your |an? )?(?:[\w']+ )?(?:password|key|token|secret) (?:is|must|should|for|to|of|used|has) ",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?:~|\.{0,2})/(?:[\w.@ -]+/)*[\w.@ -]*|[A-Za-z]:[\\/].*")
# The start of a long value is enough to tell what it is.
_CHARACTERS_JUDGED = 200
_PIECE = re.compile(r"[^\W_]+")
_WORDS = re.compile(
    r"(?:[a-z]{2,20}|[A-Z][a-z]{1,19})(?:[A-Z][a-z]{2,15}){0,5}\d{0,4}|[A-Z]{2,15}\d{0,4}|\d{1,10}"
)
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}", re.IGNORECASE)
_SAYS_SO = re.compile(r"secret|passw|token[-_]|[-_]token", re.IGNORECASE)
_PUBLIC = re.compile(r"0x[0-9a-fA-F]{40}|[\w.+-]{1,64}@[\w-]+\.[\w.]+|\d{4}-\d\d-\d\dT[\d:.+Z-]+")
_CONNECTION = re.compile(r"[a-z][\w+:.-]{0,30}://|[A-Za-z ]{2,30}=[^;=]+;")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")


def is_secret(hint: Hint, value: str) -> bool:
    if not value or "REDACTED" in value:
        return False
    if hint is Hint.LISTED:
        return value not in ("null", "true", "false", "None")
    if hint is Hint.PIN:
        return value.isdecimal() and 3 <= len(value) <= 8
    if _REFERENCE.fullmatch(value) or _STATUS.fullmatch(value) or _MESSAGE.match(value):
        return False
    if hint in (Hint.PASSWORD, Hint.CREDENTIAL):
        return not (_PATH.fullmatch(value) and reads_as_words(value))
    # A connection string is kept, because the password in it is found and removed separately.
    if _PUBLIC.fullmatch(value) or _CONNECTION.match(value):
        return False
    if hint is Hint.FAINT:
        return len(value) >= 12 and " " not in value and not reads_as_words(value)
    return not reads_as_words(value) or (" " not in value and bool(_SAYS_SO.search(value)))


def is_path(value: str) -> bool:
    return bool(_PATH.fullmatch(value))


def reads_as_words(value: str) -> bool:
    """Whether it is made of words, numbers and short codes, as `PROJ-1234` is and a generated token is not."""
    codes = 0
    for piece in _PIECE.findall(value, 0, _CHARACTERS_JUDGED):
        is_word = piece.isalpha() if not piece.isascii() else _WORDS.fullmatch(piece)
        if not is_word or _UNPRONOUNCEABLE.search(piece):
            codes += len(piece)
            if len(piece) > 6 or codes > 8:
                return False
    return True


def is_unguessable(value: str) -> bool:
    """Whether it is too long and too random for any dictionary. In doubt, the answer is no."""
    if not re.fullmatch(r"[\w.+/=-]{20,}", value) or len(set(value)) < 12 or len(_RUN.findall(value)) < 10:
        return False
    # `user:password` in base64 looks random, and is not.
    with suppress(ValueError):
        return not base64.b64decode(value + "==", b"-_").decode().strip().isprintable()
    return True
