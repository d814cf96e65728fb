"""Finds secrets three ways: by the name beside them, by their shape, and by having seen them before."""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import quote, unquote_plus

from stormproxy.session.masking import REDACTED, Mask
from stormproxy.session.secret_names import (
    is_secret_field,
    is_secret_header,
    is_secret_parameter,
    is_secret_variable,
)
from stormproxy.wire.messages import BODY_HEADERS, Headers

_REMEMBERED = 512
_NEEDED_TO_REPLAY = BODY_HEADERS | {"content-type", "host", "retry-after"}

# A key of JSON at any depth of escaping, since tool arguments and results are JSON inside JSON.
_JSON_KEY = re.compile(r'"([A-Za-z][\w.-]{1,62})(\\*)"\s*:\s*\2"')
_PARAMETER = re.compile(r"""(?:[?&#]|\\u0026)([\w.%-]{1,63})=([^&#\s"'\\<>]+)""")
_FORM_PART = re.compile(r'; name="([\w.-]{1,63})"\r\n(?:[\w-]+: [^\r\n]*\r\n)*\r\n([^\r\n]+)')
_XML_ELEMENT = re.compile(r"<(\w{1,63})>([^<]+)</\1>")
_URL_PASSWORD = re.compile(r"""://[^/\s:@"'\\]{0,128}:([^/\s@"'\\]{1,256})@""")
_COOKIE = re.compile(r"([^=;\s]+)=([^;]*)")
_SHAPES = [
    (hint, re.compile(pattern))
    for hint, pattern in (
        ("sk-", r"sk-(?=[\w-]{0,200}[A-Z0-9])[\w-]{20,}"),
        ("k_", r"(?:[sr]k_(?:live|test)|gsk)_\w{16,}"),
        ("AIza", r"AIza[\w-]{35}(?![\w+/-])"),
        ("AKIA", r"AKIA[A-Z0-9]{16}(?![\w+/-])"),
        ("ASIA", r"ASIA[A-Z0-9]{16}(?![\w+/-])"),
        ("ya29.", r"ya29\.[\w.-]{20,}"),
        ("gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),
        ("github_pat_", r"github_pat_\w{30,}"),
        ("xox", r"xox[abprs]-[\w-]{10,}"),
        ("hf_", r"hf_[A-Za-z0-9]{30,}"),
        ("lsv2_", r"lsv2_\w{20,}"),
        ("tvly-", r"tvly-[\w-]{16,}"),
        ("eyJ", r"eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]*"),
        ("Bearer ", r"(?<=Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{12,}"),
        ("/services/T", r"(?<=/services/)T\w{6,}/B\w{6,}/\w{16,}"),
        ("/bot", r"(?<=/)bot\d{6,}:[\w-]{30,}"),
        ("PRIVATE KEY-----", r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\]+(?:-----END [A-Z ]+-----)?"),
    )
]
# For a short text, such as a header, one search is quicker than one for each hint.
_SHORT = 200
_ANY_HINT = re.compile("|".join(['["=<@]', *(re.escape(hint) for hint, _ in _SHAPES)]))


class Redactor:
    """One per process, so that a key seen in a header is also found when a reply echoes it."""

    def __init__(self, environment: Mapping[str, str] | None = None, mask: Mask | None = None) -> None:
        self._mask = mask or None
        self._seen: dict[str, None] = {}
        self._pinned: set[str] = set()
        self._label_key = secrets.token_bytes(32)
        self.learn_environment(environment or {})

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if is_secret_variable(name) and not value.startswith(("/", "~")):
                self.learn(value)
            self._secrets(value)
        self._pinned.update(self._seen)

    @property
    def known(self) -> tuple[str, ...]:
        return tuple(self._seen)

    def learn(self, secret: str, *, for_good: bool = False) -> None:
        # A placeholder such as "ollama" or "not-needed" would be struck from ordinary prose.
        distinctive = len(secret) >= 12 or (
            len(secret) >= 8 and not secret.isdigit() and re.search(r"\d", secret)
        )
        if not distinctive or REDACTED in secret or len(secret) > 8192:
            return
        for form in (secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1]):
            self._seen.pop(form, None)
            self._seen[form] = None
            if for_good:
                self._pinned.add(form)
        while len(self._seen) > _REMEMBERED + len(self._pinned):
            del self._seen[next(each for each in self._seen if each not in self._pinned)]

    def headers(self, headers: Iterable[tuple[str, str]]) -> Headers:
        named = [
            (name, self._header(name, value) if is_secret_header(name) else None, value)
            for name, value in headers
        ]
        return tuple(
            (
                name,
                hidden or (self._secrets(value) if name.lower() in _NEEDED_TO_REPLAY else self.text(value)),
            )
            for name, hidden, value in named
        )

    def label_credentials(self, headers: Iterable[tuple[str, str]]) -> str | None:
        """Tells a retry with a refreshed token from an unchanged one. The key of the hash is never stored."""
        values = "\n".join(value for name, value in headers if is_secret_header(name)).encode()
        return hashlib.blake2s(values, key=self._label_key, digest_size=4).hexdigest() if values else None

    def body(self, content: bytes, media_type: str = "") -> bytes:
        text = content.decode(errors="surrogateescape")
        if media_type == "application/x-www-form-urlencoded":
            text = self.text(f"&{text}")[1:]
        elif media_type.startswith("multipart/"):
            text = self.text(_FORM_PART.sub(self._named_parameter, text))
        else:
            text = self.text(text)
        return text.encode(errors="surrogateescape")

    def text(self, text: str) -> str:
        text = self._secrets(text)
        return self._mask(text) if self._mask else text

    def _secrets(self, text: str) -> str:
        if len(text) < 8:
            return text
        if len(text) > _SHORT or _ANY_HINT.search(text):
            text = self._by_name_or_shape(text)
        for secret in sorted([secret for secret in self._seen if secret in text], key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return text

    def _by_name_or_shape(self, text: str) -> str:
        if '":' in text or '" :' in text:
            text = self._json_values(text)
        if "=" in text:
            text = _PARAMETER.sub(self._named_parameter, text)
        if "</" in text:
            text = _XML_ELEMENT.sub(lambda found: self._hide(found, 2, is_secret_field(found[1])), text)
        if "@" in text:
            text = _URL_PASSWORD.sub(lambda found: self._hide(found, 1), text)
        for hint, shape in _SHAPES:
            if hint in text:
                text = shape.sub(lambda found: self._hide(found, 0, _starts_a_word(found)), text)
        return text

    def _header(self, name: str, value: str) -> str:
        if name.lower() in ("cookie", "set-cookie"):
            # Names and attributes stay, so that a replayed cookie is still a cookie.
            count = 0 if name.lower() == "cookie" else 1
            hidden, found = _COOKIE.subn(self._cookie, value, count)
            return hidden if found else REDACTED
        scheme, _, credentials = value.partition(" ")
        if name.lower().endswith("authorization") and credentials and re.fullmatch(r"[\w-]{1,20}", scheme):
            self.learn(credentials.strip())
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    user, _, password = base64.b64decode(credentials).decode().partition(":")
                    self.learn(password or user)
            return f"{scheme} {REDACTED}"
        self.learn(value)
        return REDACTED

    def _cookie(self, found: re.Match[str]) -> str:
        if len(found[2]) >= 16:
            self.learn(found[2])
        return f"{found[1]}={REDACTED}"

    def _named_parameter(self, found: re.Match[str]) -> str:
        name, value = unquote_plus(found[1]), found[2]
        oauth_code = name == "code" and (len(value) >= 20 or "grant_type=" in found.string[:4096])
        # A short `?key=` is more likely the key of a record than of an account.
        secret = is_secret_field(name) or oauth_code or (is_secret_parameter(name) and len(value) >= 8)
        if secret:
            self.learn(unquote_plus(value))
        return self._hide(found, 2, secret)

    def _hide(self, found: re.Match[str], group: int, secret: bool = True) -> str:
        if not secret:
            return found[0]
        self.learn(found[group])
        start, end = (index - found.start() for index in found.span(group))
        return found[0][:start] + REDACTED + found[0][end:]

    def _json_values(self, text: str) -> str:
        # A stream repeats a few keys thousands of times.
        if not any(
            name.lower() == "token" or is_secret_field(name) for name, _ in set(_JSON_KEY.findall(text))
        ):
            return text
        pieces, done = [], 0
        has_logprobs = "logprob" in text or "logProb" in text
        for found in _JSON_KEY.finditer(text):
            name, start = found[1], found.end()
            bare_token = name.lower() == "token" and not has_logprobs
            if start < done or not (bare_token or is_secret_field(name)):
                continue
            end = _string_end(text, start, len(found[2]))
            value = text[start:end]
            if value and not (bare_token and (len(value) < 8 or " " in value)):
                self.learn(value)
                pieces += [text[done:start], REDACTED]
                done = end
        return "".join([*pieces, text[done:]])


_QUOTE = re.compile(r'(?<!\\)(\\*)"|\n')


def _string_end(text: str, start: int, escapes: int) -> int:
    """Where a JSON string ends, whose own quotes carry so many backslashes. It may have been cut short."""
    for found in _QUOTE.finditer(text, start):
        run = len(found[1] or "")
        if found[0] == "\n" or run < escapes:
            return found.start()
        if run % (2 * escapes + 2) == escapes:
            return found.end() - 1 - escapes
    return len(text)


def _starts_a_word(found: re.Match[str]) -> bool:
    """False inside a longer word or a run of base64, where a key's prefix turns up by chance."""
    before = found.string[max(found.start() - 2, 0) : found.start()]
    return not before or before in ("\\n", "\\t") or not (before[-1].isalnum() or before[-1] in "_-+")
