"""What a name says about the value beside it."""

import re
from enum import Enum, auto
from functools import lru_cache


class Hint(Enum):
    """How strongly a name suggests a secret. `secret_values.is_secret` uses it to judge the value."""

    PASSWORD = auto()
    """The value is a password. A person may have chosen it, so even a plain word is a secret."""
    CREDENTIAL = auto()
    """The value is an API key or a similar credential, which identifies the caller."""
    AMBIGUOUS = auto()
    """The name is used for ordinary data too, as in `"authorization": "approved"`."""
    FAINT = auto()
    """The name is mostly used for ordinary data, so only a long generated value is a secret."""
    PIN = auto()
    """The value is a secret if it is a few digits."""
    LISTED = auto()
    """The user named this field, so any value is a secret."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These endings do not change what a name means: `password_confirmation`, `API_KEY_PROD`.
_ENDINGS = _set(
    "confirmation confirm again repeat value string str text plain plaintext raw hash base b v old new "
    "prod production dev test staging live backup primary secondary"
)
# These endings name a fact about a secret: `api_key_id`, `password_file`.
_FACTS = _set(
    "id ids name arn url uri endpoint file path dir type ref hint prefix at date version fingerprint sha"
)
_PASSWORD = re.compile(
    r"(?:password|passwd|passphrase|passcode|secret)$|^(?:db|ssh|smtp|redis|require)(?:pass|pwd)$"
)
_CREDENTIAL = re.compile(
    r"(?:api|secret|private|auth|subscription|signing|encryption|consumer|functions|master)keys?$"
    r"|(?:api|access|auth|refresh|bearer|session|security|bot)tokens?$"
    r"|(?:client|app|api|consumer)secret$|secretaccesskey$|^codeverifier$|^clientassertion$"
    r"|(?:client|private)keydata$"
)
_AMBIGUOUS = _set(
    "authorization auth cookie cookies jwt pat credential credentials creds secrets bearer assertion dsn"
)
# `license_key` and `stripe_key` may be secrets. `sort_key` is not one.
_SECRET_KEYS = _set(
    "access app application client license licence account service admin role shared hmac jwt webhook deploy "
    "session storage openai anthropic gemini google azure aws stripe sendgrid mailgun twilio cohere groq "
    "mistral"
)
_ORDINARY_KEYS = _set(
    "public publishable pub gpg sort partition cache idempotency dedup object foreign row routing issue project"
)
_ORDINARY_TOKENS = _set(
    "page next continuation sync cursor pagination resume progress idempotency request client start stop end "
    "eos bos pad unk mask first last per"
)
_ORDINARY_PASSES = _set("boarding day season first second render guest bus mountain test")
# These tokens say which record a request is about, and not who is calling.
_RECORD_TOKENS = _set(
    "card payment source customer device reset invite invitation verification confirmation order share link"
)
_IN_URLS = _set("key sig signature appid")
_IN_HEADERS = _set("key token signature auth authentication session")
_HARMLESS_HEADERS = re.compile("idempotency|sec-websocket|rate-?limit|surrogate|cache|access-control")
_ACCOUNT_HEADERS = _set("openai-organization openai-project anthropic-organization-id")


def _words(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    while len(words) > 1 and words[-1] in _ENDINGS:
        words.pop()
    return words


def _hint_of(words: list[str]) -> Hint | None:
    before, last = ["", *words][-2:]
    if _CREDENTIAL.search("".join(words)):
        return Hint.CREDENTIAL
    if _PASSWORD.search(last) or last in ("pwd", "pw", "passwords"):
        return Hint.PASSWORD
    if last == "pass":
        return None if before in _ORDINARY_PASSES else Hint.PASSWORD
    if last in ("pin", "otp", "totp", "cvv", "cvc"):
        return Hint.PIN
    if last in _AMBIGUOUS or (last == "key" and before in _SECRET_KEYS):
        return Hint.AMBIGUOUS
    if last.endswith("token"):
        return None if (last.removesuffix("token") or before) in _ORDINARY_TOKENS else Hint.AMBIGUOUS
    return Hint.FAINT if words == ["tokens"] else None


@lru_cache(4096)
def field_hint(name: str) -> Hint | None:
    """The hint for a key in JSON, a form or a configuration file, where `key` and `signature` are ordinary data."""
    words = _words(name)
    if words[-1] in ("connection", "conn") and name.lower().endswith(("string", "str")):
        return Hint.AMBIGUOUS
    if hint := _hint_of(words):
        return hint
    if name.isupper() and len(words) > 1 and words[-1] == "key" and words[-2] not in _ORDINARY_KEYS:
        return Hint.FAINT
    # In a name such as `OPENAI_API_KEY_WORK`, the words that suggest a secret are not the last ones.
    suggests_a_secret = len(words) > 1 and _hint_of(words[:-1]) in (Hint.PASSWORD, Hint.CREDENTIAL)
    return Hint.FAINT if suggests_a_secret and words[-1] not in _FACTS else None


@lru_cache(4096)
def parameter_hint(name: str) -> Hint | None:
    """The hint for a parameter in a URL's query, or for an option on a command line."""
    is_faint = name.lower() in _IN_URLS or _words(name)[-1] == "signature"
    return field_hint(name) or (Hint.FAINT if is_faint else None)


def variable_hint(name: str) -> Hint | None:
    return None if name in ("PWD", "OLDPWD") else parameter_hint(name.upper()) or field_hint(name)


def is_secret_field(name: str) -> bool:
    """Whether the name alone is reason enough not to show a value."""
    return field_hint(name) not in (None, Hint.FAINT)


@lru_cache(4096)
def is_secret_header(name: str) -> bool:
    name = name.lower()
    if _HARMLESS_HEADERS.search(name):
        return False
    return is_secret_field(name) or _words(name)[-1] in _IN_HEADERS or name in _ACCOUNT_HEADERS


@lru_cache(4096)
def names_the_caller(name: str) -> bool:
    """Whether the value says who is calling, so that a new or dummy one leaves the request the same."""
    words = _words(name)
    return (
        field_hint(name) is Hint.CREDENTIAL
        or words[-1] in _IN_URLS
        or words[-1] in ("authorization", "auth", "cookie", "jwt", "assertion", "credential", "credentials")
    )


@lru_cache(4096)
def names_a_record(name: str) -> bool:
    before, last = ["", *_words(name)][-2:]
    return last == "token" and before in _RECORD_TOKENS
