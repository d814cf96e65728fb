"""Which names mean that a value is a secret."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

_ALWAYS = frozenset(
    {"password", "passwd", "pwd", "passphrase", "secret", "apikey", "authorization", "cookie", "jwt", "pat"}
    | {"apitoken", "accesstoken", "authtoken", "secretkey", "clientsecret", "credential", "credentials"}
)
# `api_key` is a secret and `sort_key` is not; `refresh_token` is one and `page_token` is not.
_SECRET_KEYS = frozenset(
    {"api", "secret", "access", "private", "auth", "subscription", "app", "application", "client", "master"}
    | {"signing", "encryption", "license", "account", "service", "admin", "consumer", "functions"}
)
_HARMLESS_TOKENS = frozenset(
    {"page", "next", "continuation", "sync", "cursor", "pagination", "resume", "progress", "idempotency"}
    | {
        "request",
        "client",
        "start",
        "stop",
        "end",
        "eos",
        "bos",
        "pad",
        "unk",
        "mask",
        "first",
        "last",
        "per",
    }
)
_OAUTH_FIELDS = frozenset({"code_verifier", "client_assertion", "assertion", "connection_string"})
_IN_URLS = frozenset({"key", "token", "sig", "signature", "auth", "appid"})
_IN_HEADERS = frozenset({"key", "token", "signature", "auth", "authentication", "session"})
_HARMLESS_HEADERS = (
    "idempotency",
    "sec-websocket",
    "ratelimit",
    "rate-limit",
    "surrogate",
    "cache",
    "access-control",
)
_ACCOUNT_HEADERS = frozenset({"openai-organization", "openai-project", "anthropic-organization-id"})


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)] or [""]


@lru_cache(4096)
def is_secret_field(name: str) -> bool:
    """For the keys of JSON and forms, where `key`, `token` and `signature` alone are ordinary data."""
    *before, last = _words(name)
    if last in _ALWAYS or name in _OAUTH_FIELDS:
        return True
    if last == "key":
        return bool(before) and before[-1] in _SECRET_KEYS
    return last == "token" and bool(before) and before[-1] not in _HARMLESS_TOKENS


def is_secret_parameter(name: str) -> bool:
    return is_secret_field(name) or name.lower() in _IN_URLS or _words(name)[-1] == "signature"


@lru_cache(4096)
def is_secret_header(name: str) -> bool:
    name = name.lower()
    if any(part in name for part in _HARMLESS_HEADERS):
        return False
    return is_secret_field(name) or _words(name)[-1] in _IN_HEADERS or name in _ACCOUNT_HEADERS


def is_secret_variable(name: str) -> bool:
    return name not in ("PWD", "OLDPWD") and (is_secret_field(name) or _words(name)[-1] in ("key", "token"))
