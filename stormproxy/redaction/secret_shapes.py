"""Finds secrets that have no name beside them, by a vendor's prefix or by their place in a URL or command."""

import re
import string
from collections.abc import Iterator

from stormproxy.redaction.secret_names import Hint
from stormproxy.redaction.secret_values import is_secret, reads_as_words

# Each of these is followed by at least 16 characters that do not read as words.
_PREFIXES = (
    # Models, and services for agents
    r"sk-|sk_|gsk_|xai-|pplx-|r8_|hf_|nvapi-|csk-|fw_|tgp_v1_|pcsk_|pa-|jina_|lsv2_|ls__|tvly-|fc-|e2b_|apify_api_"
    # Code and packages
    r"|gh[pousr]_|github_pat_|gl(?:pat|ptt|dt|rt|cbt|oas)-|npm_|pypi-|dckr_pat_|rubygems_|ATATT|ATBB|AKCp|sq[pau]_"
    # Clouds and databases
    r"|GOCSPX-|do[opr]_v1_|dapi|sbp_|sb_secret_|pscale_(?:tkn|pw|oauth)_|nfp_|HRKU-|pul-|tskey-|AGE-SECRET-KEY-"
    # Payments, messages and other services
    r"|rk_(?:live|test)_|whsec_|sq0(?:atp|csp)-|shp(?:at|ca|pa|ss)_|xox[abeprs]-|xapp-|xkeysib-|ntn_|secret_"
    r"|lin_api_|figd_|PMAK-|NRAK-|glsa_|glc_|sntry[su]_|phx_|pat-(?:na|eu)\d-"
)
_KEY = re.compile(
    rf"(?:{_PREFIXES})(?P<rest>[\w-]{{16,}})"
    r"|(?:AIza[\w-]{35}|(?:AKIA|ASIA)[A-Z0-9]{16}|SK[0-9a-f]{32}|key-[0-9a-f]{32}|[0-9a-f]{32}-us\d\d?"
    r"|re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24})(?![\w+/-])"
    r"|(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{60,}=*",
    re.ASCII,
)
_KEY_CHARACTERS = (string.ascii_letters + string.digits + "_-").encode()
_AS_X = bytes(ord("x") if code in _KEY_CHARACTERS else ord(" ") for code in range(256))
_LONG_WORD = b"x" * 19

# Each pattern begins with fixed text, which is quick to search for. Its group, if it has one, is the secret.
_SHAPES = [
    (start, re.compile(re.escape(start) + rest, re.ASCII))
    for start, rest in (
        ("eyJ", r"(?<![\w-]{2}eyJ)[\w-]{8,4096}+\.eyJ[\w-]{8,}+\.[\w-]*"),
        ("ya29.", r"[\w.-]{20,}"),
        ("SG.", r"[\w-]{16,32}\.[\w-]{30,}"),
        ("hvs.", r"[\w-]{24,}"),
        ("dp.", r"(?:pt|st|sa)\.(?:\w{1,35}\.)?\w{40,}"),
        ("Bearer ", r"((?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{12,})"),
        ("/services/", r"(T\w{6,}/B\w{6,}/\w{16,})"),
        ("/api/webhooks/", r"\d{6,}/([\w-]{30,})"),
        ("/bot", r"(\d{6,}:[\w-]{30,})"),
        (
            "-----BEGIN ",
            r"[A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
            r"(?:[\w\s+/=:,]|-(?!-)|\\+[nr/])++(?:-----END [A-Z ]+-----)?",
        ),
    )
]
_USERINFO = re.compile(r"""://([^/\s:@"'\\]{0,128})(?::([^/\s"'\\]{1,256}))?@""")
_QUOTE = r"""(?:\\*["'])?"""
_ARGUMENT = r"""([^\s"'\\]+)"""
_ARGUMENTS = r"(?: [^\n]{0,300}?)?"
_COMMANDS = [
    (program, re.compile(program + rest))
    for program, rest in (
        ("curl", rf"{_ARGUMENTS} (?:-u ?|--(?:proxy-)?user[ =]){_QUOTE}[\w.@+-]*:{_ARGUMENT}"),
        ("mysql", rf"(?:dump|admin)?{_ARGUMENTS} -p{_QUOTE}{_ARGUMENT}"),
        ("sshpass", rf" -p ?{_QUOTE}{_ARGUMENT}"),
        ("redis-cli", rf"{_ARGUMENTS} -a {_QUOTE}{_ARGUMENT}"),
        ("docker login", rf"{_ARGUMENTS} -p {_QUOTE}{_ARGUMENT}"),
    )
]


def keys_in(text: str) -> Iterator[tuple[int, int]]:
    """Where the text holds a key of a well-known form."""
    # Prefixes are tried only where a long word starts, so adding more of them does not slow the search.
    words, end = text.encode("latin-1", "replace").translate(_AS_X) + b" ", 0
    while (start := words.find(_LONG_WORD, end)) >= 0:
        end = words.index(b" ", start)
        # The word may begin with the tail of an escape, such as \n or %20.
        start += {"\\": 5 if text[start] == "u" else 1, "%": 2}.get(text[start - 1 : start], 0)
        if (found := _KEY.match(text, start)) and not (found["rest"] and _is_a_phrase(found["rest"])):
            yield found.span()
    for fixed, shape in _SHAPES:
        if fixed in text:
            yield from (found.span(shape.groups) for found in shape.finditer(text))


def _is_a_phrase(rest: str) -> bool:
    """True for the rest of `sk-learn-tutorial-for-beginners`."""
    return ("-" in rest or "_" in rest) and reads_as_words(rest)


def passwords_in(text: str) -> Iterator[tuple[int, int]]:
    """Where a URL or a well-known command holds a password."""
    for found in _USERINFO.finditer(text) if "@" in text else ():
        if found[2] and is_secret(Hint.PASSWORD, found[2]):
            yield found.span(2)
        if is_secret(Hint.FAINT, found[1]):
            yield found.span(1)
    for program, command in _COMMANDS if " -" in text else ():
        if program in text:
            yield from (
                found.span(1) for found in command.finditer(text) if is_secret(Hint.PASSWORD, found[1])
            )
