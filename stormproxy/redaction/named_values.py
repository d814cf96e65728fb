"""Finds values whose names suggest a secret, in JSON, YAML, dotenv, code, URLs, XML and commands.

The text is never parsed or decoded. It may be cut short, and a tool's result is text inside JSON inside JSON,
so a quote or a line break may carry any number of backslashes. Replacing a value must leave JSON valid.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote_plus

from stormproxy.redaction.scalars import BREAK, QUOTE, SCHEME, ValueSpan, scalar_at
from stormproxy.redaction.secret_names import Hint
from stormproxy.redaction.secret_values import is_path, is_secret, reads_as_words

type HintFor = Callable[[str, bool], Hint | None]
"""Takes a name, and whether it is that of a URL's parameter or a command's option."""


class Named(NamedTuple):
    start: int
    end: int
    name: str
    hint: Hint
    quote: str = ""
    """The quote that a number's replacement needs on each side."""
    in_url: bool = False


# This runs on the reversed text, where it can start at the separator. That is much quicker than starting at each word.
_NAME_REVERSED = re.compile(r""":[ \t]{0,40}+(?:\]?["']\\*+|\*\*|D5%B5%|\]\[)?([\w.-]{2,64}+)""", re.ASCII)
_SEPARATOR = re.compile(rf"({QUOTE})?(?:\*\*|%5B%5D|\[?\])?[ \t]*(=>|:=|[:=](?![:=]))(?:\*\* )?[ \t]*")
_OPTION = re.compile(rf"--(?<![\w-]--)([A-Za-z][\w-]{{1,40}}+)(?: +|{QUOTE}, ?(?={QUOTE}))(?!\\*[\"']?-)")
_SENTENCE = re.compile(r" is(?:(?<=assword is)|(?<=API key is)):? ")
# `name: DB_PASSWORD, value: …`, as Kubernetes, AWS and XML settings write it. A `type` may stand between the two.
# This too runs on the reversed text.
_GAP_REVERSED = r"""(?:[\s,]|[nr"']\\++|["']){1,40}+"""
_SEPARATOR_REVERSED = r"""(?:["']\\*+)? ?:(?:["']\\*+)?"""
_PAIR_REVERSED = re.compile(
    rf"eula[Vv]{_GAP_REVERSED}(?:\w{{1,20}}+{_SEPARATOR_REVERSED}epy[Tt]{_GAP_REVERSED})?"
    rf"((?:[\w./-]|:(?=\w)(?!ema[Nn]|ye[Kk])){{2,128}}+){_SEPARATOR_REVERSED}(?:ema[Nn]|ye[Kk])"
)
# One pattern for each bracket is much quicker than one for both, because it then begins with fixed text.
_HEADER_PAIRS = [
    re.compile(rf"\{bracket}{QUOTE}([\w-]{{3,40}}){QUOTE}, ?(?={QUOTE}[^\"'\\]+{QUOTE}[\])])")
    for bracket in "[("
]
_XML_ELEMENT = re.compile(r"<((?:\w{1,20}:)?([\w-]{1,63}))(?: [^<>]{0,200})?>([^<\"\n]+)</\1>")
_FORM_PART = re.compile(r'; name="([\w.-]{1,63})"\r\n(?:[\w-]+: [^\r\n]*\r\n){0,8}\r\n([^\r\n]+)')

_IN_QUERY = re.compile(r"""[^&#\s"'`\\<>]+""")
_ITEM = re.compile(rf"(?:[\s,]|{BREAK})*+")
_COMMA = re.compile(r" *,")
_YAML_ITEM = re.compile(rf"{BREAK}[ \t]*- +(?![\w-]+: )")
_BEGINS_A_LIST = re.compile(r"\[|:\Z|[a-z]=\Z")
_YAML_BLOCK = re.compile(rf"[|>][+-]?{BREAK}[ \t]+")
_FLAT_OBJECT = re.compile(r"\{[^{}]*+")
_MEMBER = re.compile(rf"""(value{QUOTE})?: ?{QUOTE}([^\s"'\\,:]+)(?={QUOTE})""")
_WORD_BREAK = re.compile(r"""[\s"'`\\<]|[;&,][\w ]{1,30}=""")
_TEST_RESULT = re.compile(r"PASS: +(?:[Tt]est|[A-Za-z]{2,}+(?:[_/.]|::)[a-z]{2,}+(?![A-Z]))")
_LINE_START = re.compile(r'(?:\A|\n|\\n|")[ \t]*\Z')


def named_secrets(text: str, hint_for: HintFor) -> Iterator[Named]:
    # With one separator for both, the patterns begin with fixed text, which is quicker to find.
    backwards = text[::-1].replace("=", ":")
    yield from _assignments(text, backwards, hint_for)
    for found in _OPTION.finditer(text) if "--" in text else ():
        if hint := hint_for(found[1], True):
            yield from _values(text, found.end(), found[1], hint)
    for found in _SENTENCE.finditer(text) if "assword is" in text or "API key is" in text else ():
        values = _values(text, found.end(), "password", Hint.PASSWORD)
        yield from (each for each in values if not text[each.start : each.end].replace("-", "").isalpha())
    for found in _PAIR_REVERSED.finditer(backwards):
        name = found[1][::-1].replace("/", ".")
        separator = _SEPARATOR.match(text, len(text) - found.start())
        if separator and (hint := hint_for(name, False)):
            yield from _values(text, separator.end(), name, hint, separator[1] or "")
    for found in (found for pair in _HEADER_PAIRS for found in pair.finditer(text)) if "," in text else ():
        # A list of two field names, as in a schema's `required`, has the same form as a header's pair.
        if hint := hint_for(found[1], False):
            values = _values(text, found.end(), found[1], hint)
            yield from (each for each in values if not reads_as_words(text[each.start : each.end]))
    for found in _XML_ELEMENT.finditer(text) if "</" in text else ():
        if (hint := hint_for(found[2], False)) and is_secret_value(found[2], hint, found[3]):
            yield Named(*found.span(3), found[2], hint)
    for found in _FORM_PART.finditer(text) if '; name="' in text else ():
        if (hint := hint_for(found[1], True)) and is_secret_value(found[1], hint, found[2]):
            yield Named(*found.span(2), found[1], hint)


def _assignments(text: str, backwards: str, hint_for: HintFor) -> Iterator[Named]:
    """Find secrets written as `name: value` or `name=value`, with or without quotes."""

    def suggests_a_secret(name: str) -> bool:
        # The name may begin with the tail of an escape: \n, or \u0026 for an ampersand.
        forms = (name, name[1:] if name[0] in "nrt" else name[5:] if name.startswith("u00") else name)
        return any(hint_for(form, True) or (form == "code" and "code=" in text) for form in forms)

    # Each distinct name is judged only once, because a stream repeats a few keys thousands of times.
    suspect_names = {name for name in set(_NAME_REVERSED.findall(backwards)) if suggests_a_secret(name[::-1])}
    if not suspect_names:
        return
    has_logprobs = "logprob" in text or "logProb" in text
    places = [found.span(1) for found in _NAME_REVERSED.finditer(backwards) if found[1] in suspect_names]
    done = previous = in_one_word = 0
    for start, end in ((len(text) - right, len(text) - left) for left, right in reversed(places)):
        if start < done or not (separator := _SEPARATOR.match(text, end)):
            continue
        # A word such as `auth=auth=auth=…` would be read to its end once for each name in it.
        in_one_word = 0 if _WORD_BREAK.search(text, previous, end + 1) else in_one_word + 1
        previous = end
        if in_one_word > 8:
            continue
        if text[start - 1 : start] == "\\":
            start += 5 if text[start] == "u" else 1
        name, before, at = text[start:end], text[max(start - 6, 0) : start], separator.end()
        if _TEST_RESULT.match(text, start) or (name == "passwd" and before.endswith("/")):
            continue
        if separator[0].endswith("=") and before.endswith(("?", "&", "#", "\\u0026", "&amp;")):
            values = list(_parameter(text, at, name, hint_for))
        else:
            name = f"api_{name}" if before.lower().endswith("api ") else name
            hint = hint_for(name, name.startswith("--"))
            if not hint or (has_logprobs and name.lower() in ("token", "tokens")):
                continue
            is_setting = name.islower() and bool(_LINE_START.search(text[max(start - 40, 0) : start]))
            values = list(_values(text, at, name, hint, separator[1] or "", is_setting=is_setting))
        yield from values
        done = values[-1].end if values else done


def _parameter(text: str, at: int, name: str, hint_for: HintFor) -> Iterator[Named]:
    if not (found := _IN_QUERY.match(text, at)):
        return
    value, hint = unquote_plus(found[0]), hint_for(name, True)
    if name == "code" and (len(value) >= 20 or "grant_type=" in text[:4096]):
        hint = hint or Hint.CREDENTIAL
    if hint and is_secret_value(name, hint, value):
        yield Named(found.start(), found.end(), name, hint, in_url=True)


def _values(
    text: str, at: int, name: str, hint: Hint, key_quote: str = "", *, is_setting: bool = False
) -> Iterator[Named]:
    """The secrets in the one value, list or object that starts here."""
    if found := _FLAT_OBJECT.match(text, at):
        for member in _MEMBER.finditer(text, *found.span()):
            if is_secret(hint if member[1] else Hint.FAINT, member[2]):
                yield Named(*member.span(2), name, hint)
        return
    for start, end, _, quote in _scalars(text, at, name, key_quote, is_setting):
        if hint is not Hint.PASSWORD and (scheme := SCHEME.match(text, start, end)):
            if is_secret(Hint.AMBIGUOUS, text[scheme.end() : end]):
                yield Named(scheme.end(), end, name, hint)
        elif is_secret_value(name, hint, text[start:end]):
            yield Named(start, end, name, hint, quote)


def _scalars(text: str, at: int, name: str, key_quote: str, is_setting: bool) -> Iterator[ValueSpan]:
    """The value that starts here or, if it is a list, its items."""
    if text.startswith("[REDACTED", at):
        return
    between = _ITEM if text.startswith("[", at) else _YAML_ITEM if _YAML_ITEM.match(text, at) else None
    if between is None:
        block = _YAML_BLOCK.match(text, at)
        if value := scalar_at(text, block.end() if block else at, name, key_quote, is_setting):
            yield value
        return
    at += between is _ITEM
    while (gap := between.match(text, at)) and (item := scalar_at(text, gap.end(), name, key_quote, False)):
        # Stopping where another list may begin keeps any item from being read over and over.
        if item.end == item.next and _BEGINS_A_LIST.search(text, item.start, item.end):
            return
        yield item
        at = item.next
        if between is _ITEM and not _COMMA.match(text, at):
            return


def is_secret_value(name: str, hint: Hint, value: str) -> bool:
    if hint is not Hint.LISTED:
        # `pwd` can also be the working folder, and `pass` can be a grade or a count.
        if name.lower() in ("pwd", "oldpwd") and is_path(value):
            return False
        if name.lower() == "pass" and (len(value) < 6 or value.replace(".", "").isdecimal()):
            return False
        if name.lower().endswith("cookie") and "=" in value:
            hint = Hint.CREDENTIAL
    return is_secret(hint, value)
