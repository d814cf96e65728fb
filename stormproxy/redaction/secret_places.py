"""Finds secrets that no `:` or `=` ties to a name, by their place in a statement, a file or a table.

Every search begins with fixed text, which is quick to find. Letter case is ignored by searching a lower-case copy.
"""

import re
from collections.abc import Iterator

from stormproxy.redaction.columns import secrets_in_columns
from stormproxy.redaction.named_values import HintFor, Named, is_secret_value
from stormproxy.redaction.scalars import BREAK, QUOTE
from stormproxy.redaction.secret_names import Hint
from stormproxy.redaction.secret_values import reads_as_words

_LOOK_BACK = 160
_LINE_START = r'(?:\A|\n|\\n|")'
_LINE_END = rf'(?={BREAK}|\\*+"|\Z)'
_SPACE = r"(?:[ \t]|\\++t)"
_GAP = rf"(?:{_SPACE}|{BREAK})++"
_WORD = r"""[^\s"'`\\]{1,256}+"""
_ORACLE_LOGIN = r"""\w++/(?P<secret>[^\s"'\\/]{1,128})@"""
_QUOTED = rf"""{QUOTE}(?P<secret>(?![,.)+:;])[^\s"'`\\][^\n"'`\\]{{0,256}}+){QUOTE}"""


class _Place:
    """A fixed text, with the patterns that must follow and precede it. One of them has a group named `secret`."""

    def __init__(self, fixed: str, after: str, before: str = "") -> None:
        self.fixed = fixed
        self.pattern = re.compile(re.escape(fixed) + after)
        self.before = re.compile(rf"(?:{before})\Z")


_PLACES = [
    # SQL
    _Place("password '", r"""(?P<secret>(?![,.)+:;])[^\s"'\\]{1,256}+)'"""),
    _Place(
        "identified ",
        rf"(?:with \w+ )?by (?!password |random )(?:{QUOTE})?"
        # A quote before a comma or a bracket ends the JSON string that holds the statement.
        r"""(?P<secret>(?<=['"])(?![\s,:\]}])[^\n"'\\]+|[\w#$]+)""",
        before=r"""(?:(?:create|alter) user |grant [^;]{1,80} to )[^;]*+|['"`] """,
    ),
    # .netrc
    _Place(
        "machine ",
        rf"(?:localhost|[\w-]++\.[\w.:-]++){_GAP}(?:login {_WORD}{_GAP})?password (?P<secret>{_WORD})",
    ),
    # .pgpass, with one of PostgreSQL's usual ports or the wildcard
    _Place(
        ":",
        rf"(?:543\d|6432|\*):[a-z_*][\w-]*+:[a-z_*][\w.@-]*+:(?P<secret>{_WORD}){_LINE_END}",
        before=rf"{_LINE_START}[\w.*-]++",
    ),
    # The connection strings of Go's MySQL driver, and of Oracle
    _Place("@", r"(?:tcp|unix)\(", before=r"""\w:(?!//)(?P<secret>[^\s"'`\\:]++)"""),
    _Place("oracle:", rf"\w++:{_ORACLE_LOGIN}"),
    _Place("sqlplus ", rf"(?:-\w++ ){{0,4}}(?:{QUOTE})?{_ORACLE_LOGIN}"),
    _Place(
        "@",
        r"(?://)?[a-z][\w.-]*+(?::\d{4}[/:]|/)\w",
        before=r"""(?:\A|[\s"'=]|\\n)\w++/(?P<secret>(?=[a-z]*+[\d!#$%])[\w!#$%]{6,}+)""",
    ),
    # A user and a password for an HTTP client: `auth=("ada", "…")`, `BasicAuth("ada", "…")`
    _Place("auth", rf"(?: ?= ?)?\((?:{QUOTE}[\w.@+-]*+{QUOTE}|[\w.]++), ?{_QUOTED}\)"),
]

# A name that suggests a secret holds one of these words. What follows it shows whether it heads a column,
# or has its value after a space, as in a Dockerfile, redis.conf or a table of two columns.
_AFTER_A_NAME = (
    rf"[\w-]{{0,30}}+(?:{_SPACE}++(?:{QUOTE})?(?P<value>(?![=:|,\]}}]){_WORD})(?:{QUOTE})? *+{_LINE_END}"
    rf"|(?:{QUOTE})? *+(?:[,;](?! )|\||\t|\\++t|{BREAK}))"
)
_NAMES = {word: re.compile(word + _AFTER_A_NAME) for word in ("pass", "secret", "key", "token")}
_NAME_BEGINS_LINE = re.compile(rf"{_LINE_START}{_SPACE}*+(ENV +)?([\w.-]{{3,64}}+){_SPACE}++(?:{QUOTE})?\Z")


def placed_secrets(text: str, hint_for: HintFor) -> Iterator[Named]:
    # Unlike `text.lower()`, this keeps every character at its position.
    lower = text.encode("latin-1", "replace").lower().decode("latin-1")
    for place in _PLACES if hint_for("password", False) else ():
        for found in place.pattern.finditer(lower) if place.fixed in lower else ():
            if context := place.before.search(lower, max(found.start() - _LOOK_BACK, 0), found.start()):
                start, end = (found if place.pattern.groups else context).span("secret")
                if is_secret_value("password", Hint.PASSWORD, text[start:end]):
                    yield Named(start, end, "password", Hint.PASSWORD)
    names = [found for word, pattern in _NAMES.items() if word in lower for found in pattern.finditer(lower)]
    for found in names:
        if found["value"]:
            yield from _after_a_space(text, *found.span("value"), hint_for)
    if names:
        yield from secrets_in_columns(text, sorted(found.start() for found in names), hint_for)


def _after_a_space(text: str, start: int, end: int, hint_for: HintFor) -> Iterator[Named]:
    """The value of a line that holds only a name and a value."""
    if not (line := _NAME_BEGINS_LINE.search(text, max(start - _LOOK_BACK, 0), start)):
        return
    name, value = line[2], text[start:end]
    # Two words alone on a line are often a heading, such as "Password reset", or code, such as "Token next();".
    is_setting = bool(line[1]) or name == "requirepass"
    is_chosen = bool(re.search(r"[A-Za-z]{3}.*\d|\d.*[A-Za-z]{3}", value)) or not reads_as_words(value)
    if not is_setting and (not is_chosen or re.search(r"[(\[<]|[,;:]\Z|://", value)):
        return
    if (hint := hint_for(name, False)) and is_secret_value(name, hint, value):
        yield Named(start, end, name, hint)
