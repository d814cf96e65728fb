"""Finds secrets three ways: by the name beside them, by their shape, and by having seen them before."""

import base64
import copy
import hashlib
import itertools
import re
import secrets
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import unquote_plus

from stormproxy.redaction.colours import Uncoloured
from stormproxy.redaction.field_rules import FieldRules, hints_under
from stormproxy.redaction.inline_files import sparing_files
from stormproxy.redaction.known_secrets import KnownSecrets
from stormproxy.redaction.markers import REDACTED, Labeller, Role, without_labels
from stormproxy.redaction.masking import Mask
from stormproxy.redaction.named_values import named_secrets
from stormproxy.redaction.secret_names import (
    Hint,
    field_hint,
    is_secret_header,
    names_a_record,
    names_the_caller,
    variable_hint,
)
from stormproxy.redaction.secret_places import placed_secrets
from stormproxy.redaction.secret_shapes import keys_in, passwords_in
from stormproxy.redaction.secret_values import is_secret
from stormproxy.redaction.subprotocols import keys_in_subprotocols
from stormproxy.redaction.traceparents import is_traceparent, sparing_traceparents
from stormproxy.wire.messages import BODY_HEADERS, Headers

_NEEDED_TO_REPLAY = BODY_HEADERS | {"content-type", "host", "retry-after"}
_COOKIE = re.compile(r"(?<![^;\s])([^=;\s]+)=([^;]*)")
# This is a fast path. A short text, such as a header, that does not match the pattern below needs no full search.
_SHORT = 200
_MAY_HOLD_A_SECRET = re.compile(r"[:=<,@\s\\]|--|/services/|[\w-]{16}|\.[\w.-]{16}")


@dataclass(frozen=True)
class RedactionSettings:
    mask: Mask = field(default_factory=Mask)
    fields: FieldRules = field(default_factory=FieldRules)
    command: Sequence[str] = ()
    """The agent's command line, which may hold secrets."""
    label_key: bytes | None = field(default=None, repr=False)
    """The key for the labels of guessable secrets. Without one, labels can be compared only within this process."""


class _Replacement(NamedTuple):
    start: int
    end: int
    replacement: str


class Redactor:
    """A process has one redactor, so that a key seen in a header is also found when a reply echoes it."""

    def __init__(
        self, environment: Mapping[str, str] | None = None, settings: RedactionSettings | Mask | None = None
    ) -> None:
        if not isinstance(settings, RedactionSettings):
            settings = RedactionSettings(settings or Mask())
        self.fields = settings.fields
        self._hint_for = hints_under(self.fields)
        self._mask = settings.mask or None
        self.known_secrets = KnownSecrets()
        self._labeller = Labeller(settings.label_key)
        self._credential_key = secrets.token_bytes(32)
        self.learn_command(settings.command)
        self.learn_environment(environment or {})

    def under(self, fields: FieldRules) -> Self:
        """A redactor with other rules for fields, which shares this one's knowledge of secrets."""
        if fields == self.fields:
            return self
        other = copy.copy(self)
        other.fields, other._hint_for = fields, hints_under(fields)
        return other

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            hint = self._hint_for(name, False) if self.fields.names(name) else variable_hint(name)
            if hint and is_secret(hint, value):
                self._marker(value, "key", hint)
            self._secrets(value)
        self.known_secrets.pin_all()

    def learn_command(self, words: Sequence[str]) -> None:
        for option, value in itertools.pairwise(words):
            hint = self._hint_for(option.lstrip("-"), True) if re.fullmatch(r"-[\w-]+", option) else None
            if hint and not value.startswith("-") and is_secret(hint, value):
                self._marker(value, "key", hint)
        for text in (*words, shlex.join(words)):
            self._secrets(text)
        self.known_secrets.pin_all()

    @property
    def known(self) -> tuple[str, ...]:
        return tuple(self.known_secrets)

    def learn(self, secret: str, *, for_good: bool = False) -> None:
        self._marker(secret, "key", Hint.PASSWORD)
        if for_good:
            self.known_secrets.pin(secret)

    def headers(self, headers: Iterable[tuple[str, str]]) -> Headers:
        # The secret headers come first, so that their values are known if another header repeats one.
        named = [(name, self._header(name, value), value) for name, value in headers]
        return tuple(
            (
                name,
                hidden
                or (self._secrets(value) if name.lower() in _NEEDED_TO_REPLAY else self.traffic(value)),
            )
            for name, hidden, value in named
        )

    def label_credentials(self, headers: Iterable[tuple[str, str]]) -> str | None:
        """A hash of the credentials, which shows whether a retry has a new token. Its key is never stored."""
        values = "\n".join(value for name, value in headers if is_secret_header(name)).encode()
        return (
            hashlib.blake2s(values, key=self._credential_key, digest_size=4).hexdigest() if values else None
        )

    def body(self, content: bytes, media_type: str = "") -> bytes:
        text = content.decode(errors="surrogateescape")
        is_form = media_type == "application/x-www-form-urlencoded"
        text = self.traffic(f"&{text}")[1:] if is_form else self.traffic(text)
        return text.encode(errors="surrogateescape")

    def traffic(self, text: str) -> str:
        """Redact text that may be replayed or compared. Each secret's marker has a label."""
        return sparing_traceparents(text, self._beside_files)

    def text(self, text: str) -> str:
        """Redact text that people read. Each secret becomes a plain `[REDACTED]`."""
        return without_labels(self.traffic(text))

    def holds_credential(self, text: str) -> bool:
        """A key says who is calling. Other secrets, such as a password reset link, may be the user's own."""
        return "[REDACTED-key" in self.traffic(text) or any(keys_in(text))

    def model_text(self, text: str) -> str:
        """Secrets in a tool call's arguments get labels, since a later request repeats them. Those in prose do not."""
        return self.traffic(text) if text.lstrip().startswith("{") else self.text(text)

    def without_known(self, text: str) -> str:
        """Remove only secrets seen before. This is for our own messages, whose examples may look like secrets."""
        return without_labels(self.known_secrets.remove_from(text))

    def _beside_files(self, text: str) -> str:
        return sparing_files(text, self._masked, self._is_clean_file)

    def _is_clean_file(self, text: str) -> bool:
        return (
            not (self._mask and self._mask.has_pattern_in(text))
            and self.known_secrets.remove_from(text) is text
        )

    def _masked(self, text: str) -> str:
        text = self._secrets(text)
        return self._mask(text) if self._mask else text

    def _secrets(self, text: str) -> str:
        if len(text) > _SHORT or _MAY_HOLD_A_SECRET.search(text):
            pieces, done, plain = [], 0, Uncoloured(text)
            for found in sorted(self._find(plain.text), key=lambda found: (found.start, -found.end)):
                start, end = plain.original_span(found.start, found.end)
                if start >= done:
                    pieces += [text[done:start], found.replacement]
                done = max(done, end)
            text = "".join([*pieces, text[done:]])
        return self.known_secrets.remove_from(text)

    def _find(self, text: str) -> Iterator[_Replacement]:
        named = itertools.chain(named_secrets(text, self._hint_for), placed_secrets(text, self._hint_for))
        for start, end, name, hint, quote, in_url in named:
            value = unquote_plus(text[start:end]) if in_url else text[start:end]
            marker = self._marker(value, _role_of(name, hint), hint)
            if in_url:
                self.known_secrets.add(text[start:end], marker)
            yield _Replacement(start, end, quote + marker + quote)
        for hint, spans in ((Hint.CREDENTIAL, keys_in(text)), (Hint.PASSWORD, passwords_in(text))):
            for start, end in spans:
                yield _Replacement(start, end, self._marker(text[start:end], "secret", hint))

    def _marker(self, secret: str, role: Role, hint: Hint) -> str:
        """Returns the secret's marker, and remembers it so that the secret gets the same one everywhere."""
        is_password = hint in (Hint.PASSWORD, Hint.LISTED)
        marker = self.known_secrets.marker_of(secret) or self._labeller.marker(
            secret, role, is_password=is_password
        )
        self.known_secrets.add(secret, marker, is_listed=hint is Hint.LISTED)
        return marker

    def _header(self, name: str, value: str) -> str | None:
        """Returns the value to record, or None if the header is to be searched like any other text."""
        if is_traceparent(name, value):
            return value
        hint, name = self._hint_for(name, False), name.lower()
        if name == "sec-websocket-protocol" and (keys := list(keys_in_subprotocols(value))):
            for key in keys:
                self._marker(key, "key", Hint.CREDENTIAL)
                value = re.sub(rf"{re.escape(key)}(?=\s*(?:,|$))", REDACTED, value)
            return self.traffic(value)
        if not (hint is Hint.LISTED or is_secret_header(name)):
            return None
        if name in ("cookie", "set-cookie"):
            # Names and attributes stay, so that a replayed cookie is still a cookie.
            hidden, found = _COOKIE.subn(self._cookie, value, 0 if name == "cookie" else 1)
            return hidden if found else REDACTED
        if name.endswith("authorization"):
            return self._authorization(value)
        if field_hint(name) is Hint.CREDENTIAL:
            self._marker(value, "key", Hint.CREDENTIAL)
            return REDACTED
        if not value or "REDACTED" in value or (hint is None and self.fields.names(name)):
            return None
        # Any other secret header may be an idempotency key, so different values get different labels.
        if is_secret(hint or Hint.AMBIGUOUS, value):
            return self._marker(value, "secret", hint or Hint.AMBIGUOUS)
        return self._labeller.marker(value, "secret", is_password=True)

    def _authorization(self, value: str) -> str:
        scheme, _, credentials = value.partition(" ")
        if not (credentials and re.fullmatch(r"[\w-]{1,20}", scheme)):
            self._marker(value, "key", Hint.CREDENTIAL)
            return REDACTED
        self._marker(credentials.strip(), "key", Hint.CREDENTIAL)
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(credentials).decode().partition(":")
                self.learn(password or user)
        return f"{scheme} {REDACTED}"

    def _cookie(self, found: re.Match[str]) -> str:
        if len(found[2]) >= 16:
            self._marker(found[2], "key", Hint.CREDENTIAL)
        return f"{found[1]}={REDACTED}"


def _role_of(name: str, hint: Hint) -> Role:
    if hint is Hint.LISTED or names_a_record(name):
        return "value"
    return "key" if names_the_caller(name) else "secret"
