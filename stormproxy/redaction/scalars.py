"""Finds where one value ends, in text whose format and depth of escaping are unknown."""

import re
from typing import NamedTuple

from stormproxy.redaction.secret_names import field_hint
from stormproxy.redaction.secret_values import reads_as_words

BREAK = r"(?:\r?\n|(?:\\++r)?\\++n)"
QUOTE = r"""\\*+["'`]"""
_OPENING = re.compile(rf"(?:(?:SecretStr\()?[bfr]?)({QUOTE})")
_AFTER_A_STRING = re.compile(rf"\s*(?:[,:}}\]]|\Z)|{BREAK}")
_DOUBLE_QUOTE = re.compile(r'(?<!\\)(\\*+)"|\n')
_IN_SINGLE_QUOTES = re.compile(r"""(?:[^'`"\\\n]|\\++[^'`"n\n]|\\*+"(?!\s*(?:[,:}\]]|\Z)))*+""")
_NUMBER = re.compile(r"-?\d[\d.eE+-]*+(?![^\s,}\])\\\"'])")
_BARE = re.compile(r"""(?:[^\s"'`\\<]++|\\++[^\s"'`nrt\\])++""")
_TO_LINE_END = re.compile(r"""(?:[^\r\n"'`\\<]++|\\++[^\s"'`nrt\\])++""")
_NEXT_SETTING = re.compile(r"[;&,](?=[\w ]{1,30}=)")
SCHEME = re.compile(r"(?:Bearer|Basic|Token|Bot|ApiKey|Api-Key|Key|Negotiate|SSWS) +(?=[^\s\"'\\])", re.I)
_CODE = re.compile(
    r"[A-Za-z_][A-Za-z_.]*[(\[]|(?:self|this|os|process|env|settings|config|args|req|var)\.[A-Za-z_]"
    # The last parameter's type in a function's signature.
    rf"|[A-Za-z_.]+\)(?: ->|:(?:{BREAK}|{QUOTE}|\Z))"
)
_SNAKE_CASE = re.compile(r"[a-z]{1,12}(?:_[a-z]{1,12})+_?\d?")


class ValueSpan(NamedTuple):
    start: int
    end: int
    next: int
    """Where the text goes on, after any closing quote."""
    quote: str = ""
    """The quote that a number's replacement needs on each side."""


def scalar_at(text: str, at: int, name: str, key_quote: str, is_setting: bool) -> ValueSpan | None:
    """`key_quote` is the quote that closed the name. `is_setting` says that the name began its line, as in YAML."""
    if opening := _OPENING.match(text, at):
        quote, start = opening[1], opening.end()
        # In `"Enter your password: ", …` the quote ends a string, and does not begin one.
        if quote != key_quote and quote.endswith('"') and _AFTER_A_STRING.match(text, start):
            return None
        end = _string_end(text, start, quote)
        return (
            ValueSpan(start, end, end + len(quote))
            if text.startswith(quote, end)
            else ValueSpan(start, end, len(text))
        )
    if key_quote:
        number = _NUMBER.match(text, at)
        return number and ValueSpan(*number.span(), number.end(), key_quote)
    return _unquoted(text, at, name, is_setting)


def _string_end(text: str, start: int, quote: str) -> int:
    """Where a string ends that opened with this quote and its backslashes. It may have been cut short."""
    if not quote.endswith('"'):
        found = _IN_SINGLE_QUOTES.match(text, start)
        return found.end() if found else start
    escapes = len(quote) - 1
    for found in _DOUBLE_QUOTE.finditer(text, start):
        run = len(found[1] or "")
        if found[0] == "\n":
            return found.start()
        if run % (2 * escapes + 2) == escapes:
            return found.end() - 1 - escapes
        if run % (escapes + 1) != escapes:  # This quote ends an outer string.
            return found.start()
    return len(text)


def _unquoted(text: str, at: int, name: str, is_setting: bool) -> ValueSpan | None:
    scheme = SCHEME.match(text, at)
    start = scheme.end() if scheme else at
    # The limits keep the work linear when one long word holds many names.
    limit = _NEXT_SETTING.search(text, start, start + 300)
    stop = limit.start() if limit and not name.lower().endswith("cookie") else start + 4096
    if _CODE.match(text, start, start + 80) or not (found := _BARE.match(text, start, stop)):
        return None
    word, after = found[0], text[found.end() : found.end() + 2]
    is_prose = word.rstrip(",.").isalpha() and after[:1] == " " and after[1:].isalpha() and not scheme
    if text[at - 1] != "=" and is_prose and not is_setting:
        return None
    if (is_prose and is_setting) or (name.lower().endswith("cookie") and "=" in word):
        word = (_TO_LINE_END.match(text, start, stop) or found)[0].partition(" #")[0]
    # The punctuation around a value belongs to the sentence or the code that holds it.
    is_whole = "REDACTED" in word or word.startswith(("$", "{"))
    value = word if is_whole else word.removesuffix("):").rstrip(" ,;.)]}")
    is_code = value != word or text[at - 2 : at] == "= "
    if not value.strip("*[") or (is_code and _is_variable(value, name)):
        return None
    if text[at - 2 : at].rstrip().endswith("=") and _is_variable_for_a_key(value, name):
        return None
    return ValueSpan(at, start + len(value), start + len(value))


def _is_variable(word: str, name: str) -> bool:
    """True for the right side of `connect(password=db_password)`."""
    if not re.fullmatch(r"[A-Za-z_.]+\d?", word):
        return False
    return word.lower() in name.lower() or (("_" in word or "." in word) and field_hint(word) is not None)


def _is_variable_for_a_key(word: str, name: str) -> bool:
    """True for `api_key=from_vault2`. A person may choose such words as a password, but keys are generated."""
    is_argument = name.isidentifier() and not name.isupper() and name.lower().endswith(("key", "token"))
    if not (is_argument and _SNAKE_CASE.fullmatch(word)):
        return False
    return reads_as_words(word) and "secret" not in word and field_hint(word) is None
